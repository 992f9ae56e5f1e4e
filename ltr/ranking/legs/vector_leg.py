"""Recall by the query's meaning: the documents whose best passage is nearest to its vector."""

from dataclasses import dataclass

from ltr.index.interface import VectorSearch
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import VECTOR, ScopedQuery
from ltr.runtime.arrays import Floats


@dataclass(frozen=True)
class VectorLeg:
    depth: int
    weight: float
    name: str = VECTOR

    def search(self, asked: ScopedQuery) -> VectorSearch | None:
        return VectorSearch(asked.vector, self.depth) if asked.vector else None

    def score(self, candidates: Candidates) -> Floats:
        return candidates.cosine
