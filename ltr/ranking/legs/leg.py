"""What a recall leg is: a named way to find candidates, and to score any candidate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from ltr.index.interface import IndexSearch, Scope
from ltr.neural.identity import QueryVector
from ltr.runtime.arrays import Floats
from ltr.text.query import Query

if TYPE_CHECKING:  # candidates hold their legs
    from ltr.ranking.candidates import Candidates

# The legs that every index has, even one with no vectors.
BM25 = "bm25"
VECTOR = "vector"
# Those that settings, or `ltr finetune`, may add.
SPARSE = "sparse"
LATE_INTERACTION = "late_interaction"
TUNED_VECTOR = "tuned_vector"
PASSAGE = "passage"
SCORING_ONLY = (LATE_INTERACTION, PASSAGE)


@dataclass(frozen=True)
class ScopedQuery:
    """What a leg is asked to recall for."""

    typed: str
    query: Query
    vector: QueryVector | None
    scope: Scope  # the leg need not enforce it


@dataclass(frozen=True)
class IdList:
    """What a leg has found by itself, best first. Ids that are unknown or out of scope are dropped for it."""

    ids: Sequence[str]


class Leg(Protocol):
    @property
    def name(self) -> str:
        """Its label in `explain` and the metrics, and part of its features' names."""

    @property
    def weight(self) -> float:
        """In RRF and the blend. At 0 it only adds candidates for the trees."""

    def search(self, asked: ScopedQuery) -> IndexSearch | IdList | None:
        """How to recall, as data, so that a cluster answers all legs in one round trip. None recalls nothing.

        An empty query is put to no leg.
        """

    def score(self, candidates: "Candidates") -> Floats:
        """A finite score for every candidate, whichever leg found it. Higher is better, and 0 is no evidence."""
