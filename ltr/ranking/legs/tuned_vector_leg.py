"""Recall by the vector of a tuned query encoder, among the index's own document vectors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ltr.index.interface import VectorSearch
from ltr.neural.identity import QueryVector
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import TUNED_VECTOR, ScopedQuery
from ltr.runtime.arrays import Floats


@dataclass(frozen=True)
class TunedVectorLeg:
    """It takes the vector leg's place in the blend, in RRF and as the ranker `vector`.

    The stock vector still decides what matches and which queries are alike, and the trees read both.
    """

    encode: Callable[[str], Floats]
    depth: int
    weight: float
    name: str = TUNED_VECTOR

    def search(self, asked: ScopedQuery) -> VectorSearch | None:
        if asked.vector is None:
            return None
        return VectorSearch(QueryVector(self.encode(asked.query.text), asked.vector.encoder), self.depth)

    def score(self, candidates: Candidates) -> Floats:
        if candidates.vector is None:
            return np.zeros(len(candidates))
        vector = QueryVector(self.encode(candidates.query.text), candidates.vector.encoder)
        return candidates.index.similarities(candidates.ids, vector).best_passage
