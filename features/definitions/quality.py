"""What the catalog's numbers and dates say of a document, whatever the query."""

from collections.abc import Iterator

import numpy as np

from ltr.features.history import History
from ltr.features.registry import Column, Description, feature
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats, Ints, best_first
from ltr.runtime.kernels import kernel

RIVALS = 10  # the query's best matches, among which a value has its standing
_YEAR = 31_556_952e6  # microseconds


@feature(
    about={
        "value.{}": Description("product", "Its {}", "其 {}"),
        "standing.{}": Description("product", "Its {}, among the ten best matches", "其 {} 在较佳匹配中的高低"),
    }
)
def numbers_and_dates(candidates: Candidates, history: History) -> Iterator[Column]:
    """Each value, and its standing among the query's best matches: a cheap laptop costs more than a dear cable."""
    rivals = best_first(candidates.even_blend[: candidates.recalled])[:RIVALS]
    measures = candidates.measures
    standings = _standings(measures, rivals)
    for name, values, standing in zip(candidates.signature.measures, measures.T, standings, strict=True):
        yield Column(f"value.{name}", 1970 + values / _YEAR if candidates.signature.columns[name] == "date" else values)
        yield Column(f"standing.{name}", standing)


@kernel
def _standings(measures: Floats, rivals: Ints) -> Floats:
    """[column, candidate]: how many rivals it is above, less how many it is below."""
    standings = np.empty(measures.T.shape)
    for row in range(len(measures)):
        for column, value in enumerate(measures[row]):
            net = 0
            for rival in rivals:
                net += int(value > measures[rival, column]) - int(value < measures[rival, column])
            standings[column, row] = np.nan if np.isnan(value) else net
    return standings
