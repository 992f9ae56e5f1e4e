"""What a feature is: a function from candidates and history to named columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from ltr.arrays import Flags, Floats, Ints
from ltr.features.history import History
from ltr.ranking.candidates import Candidates

Trend = Literal[-1, 0, 1]
RISING: Trend = 1
FALLING: Trend = -1


@dataclass(frozen=True)
class Column:
    name: str
    values: Floats | Ints | Flags | float  # one for each candidate, or one for the query; NaN is unknown
    trend: Trend = 0  # RISING: all else equal, more never ranks lower


Definition = Callable[[Candidates, History], Iterator[Column]]
DEFINITIONS: list[Definition] = []


def feature(definition: Definition) -> Definition:
    """The names yielded may depend on the column roles and on which records exist, never on the query."""
    DEFINITIONS.append(definition)
    return definition
