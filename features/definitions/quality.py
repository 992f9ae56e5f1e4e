"""What the catalog's numbers and dates say of a document, whatever the query."""

from collections.abc import Iterator

import numpy as np

from ltr.arrays import best_first
from ltr.features.history import History
from ltr.features.registry import Column, feature
from ltr.ranking.candidates import Candidates
from ltr.ranking.fusion import Blend

RIVALS = 10
_MICROSECONDS_A_YEAR = 365.2425 * 86_400e6


@feature
def numbers_and_dates(candidates: Candidates, history: History) -> Iterator[Column]:
    """Each value, and its standing among the query's best matches: a cheap laptop costs more than a dear cable."""
    rivals = best_first(Blend().score(candidates)[: candidates.recalled])[:RIVALS]
    for name in sorted(candidates.signature.named("number", "date")):
        values = candidates.documents[name].to_physical().to_numpy().astype(np.float64)
        if candidates.signature.columns[name] == "date":
            values = 1970 + values / _MICROSECONDS_A_YEAR
        standing = np.sign(values[:, None] - values[rivals])
        yield Column(f"value.{name}", values)
        yield Column(f"standing.{name}", np.where(np.isnan(values), np.nan, np.nansum(standing, axis=1)))
