"""What a feature is: a function from candidates and history to named columns."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, overload

from ltr.features.history import History
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Flags, Floats, Ints

# What a request must bring for a feature to run: nothing, attributes, its engine's scores, or a visitor with a past.
Subject = Literal["general", "context", "engine", "visitor"]
Group = Literal["words", "meaning", "clicks", "product", "visitor"]
Trend = Literal[-1, 0, 1]
RISING: Trend = 1
FALLING: Trend = -1


class Column(NamedTuple):
    name: str
    values: Floats | Ints | Flags | float  # one for each candidate, or one for the query; NaN is unknown
    trend: Trend = 0  # RISING: all else equal, more never ranks lower


Definition = Callable[[Candidates, History], Iterator[Column]]


@dataclass(frozen=True)
class Description:
    """For people who ask why a hit ranks where it does."""

    group: Group
    en: str
    zh: str


About = Mapping[str, Description]  # by a feature's name, in which `{}` stands for a column or the like


@dataclass(frozen=True)
class Feature:
    definition: Definition
    subject: Subject
    version: int  # raised when its values change their meaning, so that no earlier model is fed them
    about: About = field(default_factory=dict, compare=False)

    def describe(self, name: str) -> Description | None:
        for pattern, description in self.about.items():
            if match := re.fullmatch(re.escape(pattern).replace(r"\{\}", "(.+?)"), name, re.DOTALL):
                texts = (text.format(*match.groups()) for text in (description.en, description.zh))
                return Description(description.group, *texts)
        return None


@dataclass(frozen=True)
class _Marker:
    """Written `@feature`, or `@feature(version=2, about=...)`. A feature counts wherever its module is named."""

    subject: Subject

    @overload
    def __call__(self, definition: Definition, /) -> Feature: ...

    @overload
    def __call__(self, /, *, version: int = 1, about: About | None = None) -> Callable[[Definition], Feature]: ...

    def __call__(
        self, definition: Definition | None = None, /, *, version: int = 1, about: About | None = None
    ) -> Feature | Callable[[Definition], Feature]:
        def mark(marked: Definition) -> Feature:
            return Feature(marked, self.subject, version, about or {})

        return mark(definition) if definition else mark


# The names yielded may depend on the column roles and on which records exist, never on the query.
feature = _Marker("general")
context_feature = _Marker("context")
# These two may not read the query or compare candidates: training gives them just the results that were shown.
engine_feature = _Marker("engine")
visitor_feature = _Marker("visitor")
