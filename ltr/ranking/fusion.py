"""Two legs into one score."""

import numpy as np
from pydantic import BaseModel

from ltr.index.bm25 import boosts_of
from ltr.ranking.candidates import Candidates, QueryKind
from ltr.runtime.arrays import Floats


def reciprocal_rank_fusion(bm25_ranks: Floats, vector_ranks: Floats, vector_weight: float, k: int) -> Floats:
    """Weighted RRF (Cormack, Clarke and Buettcher, 2009). A leg that missed a document adds nothing."""
    return (1 - vector_weight) / (k + bm25_ranks) + vector_weight / (k + vector_ranks)


class Blend(BaseModel, frozen=True):
    """BM25 over its best plus cosine over its best, both computed for every candidate.

    All but `vector_weight` are set only by training on little data.
    """

    vector_weight: float = 0.5
    vector_weight_by_kind: dict[QueryKind, float] = {}
    all_terms_bonus: float = 0.0
    boosts: dict[str, float] = {}  # multiply those of the index

    def score(self, candidates: Candidates) -> Floats:
        weight = self.vector_weight
        if self.vector_weight_by_kind:
            weight = self.vector_weight_by_kind.get(candidates.kind, weight)
        scores = (1 - weight) * self._lexical(candidates) + weight * candidates.cosine_over_best
        return scores + self.all_terms_bonus * candidates.has_all_terms if self.all_terms_bonus else scores

    def _lexical(self, candidates: Candidates) -> Floats:
        if not self.boosts:
            return candidates.bm25_over_best
        settings, fields = candidates.signature.bm25, candidates.signature.fields
        boosts = boosts_of(settings, fields) * np.array([self.boosts.get(field, 1.0) for field in fields])
        return candidates.over_best(candidates.evidence.bm25(candidates.term_weights, boosts, settings))
