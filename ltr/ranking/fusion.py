"""The legs into one score."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from ltr.index.bm25 import boosts_of
from ltr.ranking.candidates import Candidates, QueryKind
from ltr.ranking.legs.leg import BM25, LATE_INTERACTION, VECTOR
from ltr.runtime.arrays import Floats, best_first, safe_divide
from ltr.text.analyzer import CHINESE_WORD

# Added to scores that run from 0 to 1. They were chosen on training queries of four catalogs.
IN_TITLE = 0.15  # for all of a short query's words
SHORT_QUERY_WORDS = 6
WHOLE_WORD = 0.2  # for a Chinese word that is typed alone: 本田, but not 日本田径
QUANTITY_MATCHED = 0.15
QUANTITY_CONTRADICTED = -0.05
PRODUCT = 0.25  # over its accessories
ACCESSORY = -0.15

LATE_INTERACTION_WEIGHT = 0.3  # chosen on SciFact's training claims
SCALING_DEPTH = 30


def reciprocal_rank_fusion(ranks: Mapping[str, Floats], weights: Mapping[str, float], k: int) -> Floats:
    """Weighted RRF (Cormack, Clarke and Buettcher, 2009), by leg. A leg that missed a document adds nothing."""
    return np.asarray(sum(weights[name] / (k + leg_ranks) for name, leg_ranks in ranks.items()))


def with_late_interaction(candidates: Candidates, blended: Floats) -> Floats:
    """MaxSim is added with the spread that the blend's best have, so that neither scale decides."""
    best = best_first(candidates.even_blend[: candidates.recalled], SCALING_DEPTH)
    if not len(best):
        return blended
    max_sim = candidates.leg_scores(LATE_INTERACTION)
    standard = safe_divide(max_sim - max_sim[best].mean(), float(max_sim[best].std()))
    spread = float(candidates.even_blend[best].std())
    return (1 - LATE_INTERACTION_WEIGHT) * blended + LATE_INTERACTION_WEIGHT * spread * standard


class Blend(BaseModel, frozen=True):
    """The weighted sum of each leg's score over its best, computed for every candidate.

    All but `vector_weight` are set only by training on little data.
    """

    vector_weight: float = 0.5  # BM25 has the rest, and any further leg has its own weight
    vector_weight_by_kind: dict[QueryKind, float] = {}
    all_terms_bonus: float = 0.0
    boosts: dict[str, float] = {}  # multiply those of the index

    def score(self, candidates: Candidates) -> Floats:
        scores: Floats = np.zeros(len(candidates))
        for name, weight in self._weights(candidates).items():
            if weight:
                scores += weight * self._over_best(candidates, name)
        if self.all_terms_bonus:
            scores += self.all_terms_bonus * candidates.has_all_terms
        scores += _understanding(candidates)
        return scores

    def _weights(self, candidates: Candidates) -> dict[str, float]:
        vector_weight = self.vector_weight
        if self.vector_weight_by_kind:
            vector_weight = self.vector_weight_by_kind.get(candidates.kind, vector_weight)
        return candidates.leg_weights | {BM25: 1 - vector_weight, candidates.leg_for(VECTOR): vector_weight}

    def _over_best(self, candidates: Candidates, leg: str) -> Floats:
        if leg != BM25 or not self.boosts:
            return candidates.leg_over_best(leg)
        settings = candidates.signature.bm25
        fields = candidates.signature.fields
        boosts = boosts_of(settings, fields) * np.array([self.boosts.get(field, 1.0) for field in fields])
        return candidates.over_best(candidates.evidence.bm25(candidates.term_weights, boosts, settings))


def _understanding(candidates: Candidates) -> Floats:
    """What no leg can tell: where the words stand, and what they mean."""
    query = candidates.query
    scores: Floats = np.zeros(len(candidates))
    if query.text.count(" ") < SHORT_QUERY_WORDS:
        scores += IN_TITLE * candidates.title_coverage
    if query.lone_term and (word := CHINESE_WORD + query.lone_term) in query.weights:
        scores += WHOLE_WORD * candidates.evidence.fields_with([word]).any(axis=1)
    if query.measures:
        scores += QUANTITY_MATCHED * candidates.quantities_matched
        scores += QUANTITY_CONTRADICTED * candidates.quantities_contradicted
    if query.has_accessories:
        scores += PRODUCT * (candidates.is_product & candidates.has_all_terms) + ACCESSORY * candidates.is_accessory
    return scores
