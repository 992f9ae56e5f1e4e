"""What the catalog's numbers and dates say of a document, whatever the query."""

from collections.abc import Iterator

import numpy as np

from ltr.arrays import best_first
from ltr.features.history import History
from ltr.features.registry import Column, feature
from ltr.ranking.candidates import Candidates

RIVALS = 10
_YEAR = np.timedelta64(31_556_952, "s")


@feature
def numbers_and_dates(candidates: Candidates, history: History) -> Iterator[Column]:
    """Each value, and its standing among the query's best matches: a cheap laptop costs more than a dear cable."""
    rivals = best_first(candidates.even_blend[: candidates.recalled])[:RIVALS]
    for name in sorted(candidates.signature.named("number", "date")):
        values = candidates.documents[name].to_numpy()
        if candidates.signature.columns[name] == "date":
            values = 1970 + (values - np.datetime64(0, "us")) / _YEAR
        standing = np.sign(values[:, None] - values[rivals])
        yield Column(f"value.{name}", values)
        yield Column(f"standing.{name}", np.where(np.isnan(values), np.nan, np.nansum(standing, axis=1)))
