"""What the catalog's numbers and dates say of a document, whatever the query."""

from collections.abc import Iterator

import numpy as np

from ltr.arrays import best_first
from ltr.features.history import History
from ltr.features.registry import Column, feature
from ltr.ranking.candidates import Candidates

RIVALS = 10
_YEAR = 31_556_952e6  # microseconds


@feature
def numbers_and_dates(candidates: Candidates, history: History) -> Iterator[Column]:
    """Each value, and its standing among the query's best matches: a cheap laptop costs more than a dear cable."""
    rivals = best_first(candidates.even_blend[: candidates.recalled])[:RIVALS]
    measures = candidates.measures
    differences = measures - measures[rivals, None]  # [rival, candidate, column]
    standings = np.where(np.isnan(measures), np.nan, (differences > 0).sum(axis=0) - (differences < 0).sum(axis=0))
    for name, values, standing in zip(candidates.signature.measures, measures.T, standings.T, strict=True):
        yield Column(f"value.{name}", 1970 + values / _YEAR if candidates.signature.columns[name] == "date" else values)
        yield Column(f"standing.{name}", standing)
