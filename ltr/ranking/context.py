"""What a request brings beside its query: attributes, a visitor with a past, and the caller's engine's scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol, Self

from ltr.index.evidence import Evidence
from ltr.runtime.arrays import Flags, Floats
from ltr.runtime.lazy import lazy


class Activity(NamedTuple):
    """What a visitor did with one document."""

    shown: int = 0  # on how many pages
    clicks: int = 0
    bought: bool = False
    seconds_ago: float = float("nan")  # of the latest click
    in_session: bool = False  # that click


class Visits(Protocol):
    def before(self, moment: datetime, user_id: str | None, session_id: str | None) -> dict[str, Activity]:
        """By document. Nothing at or after `moment` is in it."""


@dataclass(frozen=True)
class Visitor:
    """The indexed documents that a visitor has met, as arrays."""

    ids: list[str]
    shown: Floats
    clicks: Floats
    bought: Flags
    seconds_ago: Floats
    in_session: Flags
    evidence: Evidence
    measures: Floats
    vectors_of: Callable[[list[str]], Floats]  # any documents' unit vectors; of no dimensions if there are none


@dataclass(frozen=True)
class EngineScores:
    by_name: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # then by document
    best: Mapping[str, float] = field(default_factory=dict)  # among all the candidates, shown or not

    @classmethod
    def of(cls, by_name: Mapping[str, Mapping[str, float]], best: Mapping[str, float] = {}) -> Self:
        given = {name: scores for name, scores in by_name.items() if scores}
        return cls(given, {name: best.get(name, max(scores.values())) for name, scores in given.items()})


@dataclass(frozen=True)
class Context:
    look_up: Callable[[], Visitor | None] = lambda: None
    scores: EngineScores = EngineScores()
    attributes: Mapping[str, str] = field(default_factory=dict)  # such as the device

    @lazy
    def visitor(self) -> Visitor | None:
        """Read only if a model asks. None for a stranger."""
        return self.look_up()

    @property
    def known_visitor(self) -> Visitor:
        if self.visitor is None:
            raise ValueError("only a @visitor_feature can count on a visitor")
        return self.visitor
