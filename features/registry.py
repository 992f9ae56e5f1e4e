"""What a feature is: a function from candidates and history to named columns."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ltr.features.history import History
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Flags, Floats, Ints

Subject = Literal["general", "engine", "visitor"]
Trend = Literal[-1, 0, 1]
RISING: Trend = 1
FALLING: Trend = -1


class Column(NamedTuple):
    name: str
    values: Floats | Ints | Flags | float  # one for each candidate, or one for the query; NaN is unknown
    trend: Trend = 0  # RISING: all else equal, more never ranks lower


Definition = Callable[[Candidates, History], Iterator[Column]]
DEFINITIONS: dict[Subject, list[Definition]] = {"general": [], "engine": [], "visitor": []}


def _about(subject: Subject) -> Callable[[Definition], Definition]:
    def register(definition: Definition) -> Definition:
        DEFINITIONS[subject].append(definition)
        return definition

    return register


# The names yielded may depend on the column roles and on which records exist, never on the query.
feature = _about("general")
# These two run only for a request that has a known visitor, or the caller's scores. Neither may read the query,
# or compare candidates: training gives them just the results that were shown.
visitor_feature, engine_feature = _about("visitor"), _about("engine")
