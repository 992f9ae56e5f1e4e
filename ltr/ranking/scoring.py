"""Scoring one request's candidates with the ranker that it asks for, or with the next best that can answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ltr.errors import FeatureError
from ltr.neural.cross_encoder import UnavailableError
from ltr.ranking.candidates import Candidates
from ltr.ranking.diversity import diversified
from ltr.ranking.exact import hold_down_strangers, literal_scores, protect_exact_matches
from ltr.ranking.fusion import reciprocal_rank_fusion, with_late_interaction
from ltr.ranking.legs.leg import BM25, LATE_INTERACTION, SPARSE
from ltr.ranking.matches import Matcher
from ltr.ranking.messages import Ranker, ServedRanker
from ltr.ranking.reranker import Reranker
from ltr.ranking.trained_rankers import Scorer, TrainedRankers
from ltr.runtime.arrays import Floats, Ints, best_first
from ltr.settings import Settings

USING_TREES = ("auto", "lambdamart")
_OPTIONAL = {"sparse": SPARSE, "late-interaction": LATE_INTERACTION}  # rankers, and the legs that they need
_BLIND_TO_WORDS = ("vector", "given")  # so exact matches are not lifted for them


@dataclass(frozen=True)
class Extras:
    diversity: float | None = None  # None leaves it to the settings
    cross_encoder: bool = False  # on top of LambdaMART
    overloaded: bool = False
    passages: str = ""  # the column whose passages the reply will have


NO_EXTRAS = Extras()


@dataclass(frozen=True)
class Ranking:
    ranker: ServedRanker
    scores: Floats  # for every candidate; minus infinity where it is not ranked
    order: Ints
    degraded: list[str]


def indices_to_rank(candidates: Candidates, ranker: Ranker, given: Sequence[str] | None, matcher: Matcher) -> Ints:
    if given is not None:
        return np.array([candidates.indices[doc_id] for doc_id in given if doc_id in candidates.indices], np.int64)
    if matcher.finds_nothing(candidates):
        return np.zeros(0, np.int64)
    if ranker in candidates.legs:
        return candidates.found_by(candidates.leg_for(ranker))
    if candidates.query.literal and ranker != "given":  # what is merely near an identifier is no answer
        return candidates.found_by(BM25, *candidates.listing_legs)
    return np.arange(candidates.recalled)


@dataclass
class Scoring:
    """Made for one ranking. Each step down to a simpler ranker leaves its reason in `degraded`."""

    candidates: Candidates
    trained: TrainedRankers
    reranker: Reranker
    settings: Settings
    extras: Extras
    degraded: list[str] = field(default_factory=list)

    def rank(self, indices: Ints, asked: Ranker) -> Ranking:
        candidates = self.candidates
        ranker = self._suited_to_the_query(asked)
        unranked = np.full(len(candidates), -np.inf)
        unranked[indices] = 0
        if ranker in candidates.legs or ranker in ("rrf", "given"):
            served: ServedRanker = ranker
            scores = self._untrained_scores(indices, ranker) + unranked
        else:
            served, scores = self._rescored(self.trained.blend.score(candidates) + unranked, ranker)
        if ranker not in _BLIND_TO_WORDS and not candidates.query.literal:
            scores = protect_exact_matches(candidates, scores)
        return Ranking(served, scores, indices[best_first(scores[indices])], self.degraded)

    def _suited_to_the_query(self, asked: Ranker) -> Ranker:
        query = self.candidates.query
        if asked in _OPTIONAL and _OPTIONAL[asked] not in self.candidates.legs:
            self._step_down("no_stage", f"the index has no {asked} model; name one under [models], and run `ltr index`")
            return "blend"
        if query.literal and asked not in _BLIND_TO_WORDS:
            return "bm25"
        if not query.text and asked in USING_TREES and not self.trained.list_scorer:
            self._step_down("no_model", "no model has learnt from lists with no query")
            return "given"
        return asked

    def _untrained_scores(self, indices: Ints, ranker: Ranker) -> Floats:
        candidates = self.candidates
        if ranker == BM25 and candidates.query.literal:
            return literal_scores(candidates, candidates.query.literal)
        if ranker in candidates.legs:
            return candidates.leg_scores(candidates.leg_for(ranker))
        if ranker == "rrf":
            return reciprocal_rank_fusion(candidates.leg_ranks, candidates.leg_weights, self.settings.recall.rrf_k)
        as_given = np.zeros(len(candidates))
        as_given[indices] = np.arange(len(indices), 0, -1)
        return as_given

    def _rescored(self, blended: Floats, asked: Ranker) -> tuple[ServedRanker, Floats]:
        """By LambdaMART. Without it, late interaction and then the cross-encoder refine the blend, where they can."""
        by_trees = self._by_trees(blended) if asked in USING_TREES else None
        served: ServedRanker = "blend" if by_trees is None else "lambdamart"
        scores = blended if by_trees is None else by_trees
        if served == "blend" and asked != "blend" and LATE_INTERACTION in self.candidates.legs:
            served = "late-interaction"
            scores = with_late_interaction(self.candidates, blended)
        scores = self._diversified(scores)

        is_fallback = served != "lambdamart" and asked not in ("blend", "late-interaction")
        wants_cross_encoder = self.extras.cross_encoder or is_fallback
        if wants_cross_encoder and np.isfinite(blended).any():
            reranked = self._by_cross_encoder(scores, asked)
            if reranked is not None:
                return "lambdamart+cross-encoder" if served == "lambdamart" else "cross-encoder", reranked
        return served, scores

    def _by_trees(self, blended: Floats) -> Floats | None:
        trace = self.candidates.trace
        scorer = self.trained.scorer_for(self.candidates)
        if scorer is None:
            self._step_down("no_model", self.trained.no_scorer)
            return None
        scores = None
        try:
            with trace.timing("lambdamart"):
                scores = _best_rescored(scorer, self.candidates, blended, self.settings.funnel.lambdamart_depth)
                scores = hold_down_strangers(self.candidates, scores)
        except FeatureError as error:
            self._step_down("feature_failed", str(error))
        if "not_personalised" in trace.fallbacks:
            self.degraded.append("the visitor's earlier clicks could not be read")
        return scores

    def _diversified(self, scores: Floats) -> Floats:
        funnel = self.settings.funnel
        diversity = funnel.diversity if self.extras.diversity is None else self.extras.diversity
        if not (diversity and self.candidates.vector):
            return scores
        with self.candidates.trace.timing("diversity"):
            return diversified(scores, self.candidates.similarities.vectors, diversity, funnel.diversity_depth)

    def _by_cross_encoder(self, scores: Floats, asked: Ranker) -> Floats | None:
        asked_by_name = asked == "cross-encoder" or self.extras.cross_encoder
        if self.trained.no_cross_encoder and not asked_by_name:
            self._step_down("cross_encoder_dropped", self.trained.no_cross_encoder)
            return None
        depth = self.settings.funnel.cross_encoder_depth
        column = self.extras.passages or self.candidates.signature.passages
        try:
            with self.candidates.trace.timing("cross_encoder"):
                return self.reranker.rescore(self.candidates, scores, depth, column, overloaded=self.extras.overloaded)
        except UnavailableError as reason:
            self._step_down(f"cross_encoder_{reason.kind}", str(reason))
            return None

    def _step_down(self, metric_label: str, reason: str) -> None:
        self.candidates.trace.fallbacks.append(metric_label)
        self.degraded.append(reason)


def _best_rescored(scorer: Scorer, candidates: Candidates, fused: Floats, depth: int) -> Floats:
    """The trees order the best `depth`; the rest stay below them, in the fused order."""
    if 0 < len(fused) <= depth and np.isfinite(fused).all():
        return scorer.score(candidates)
    top = best_first(fused)[: min(depth, int(np.isfinite(fused).sum()))]
    if not len(top):
        return fused
    tree_scores = scorer.score(candidates, top)
    scores: Floats = fused.astype(np.float64) - fused[top[-1]] + tree_scores.min() - 1
    scores[top] = tree_scores
    return scores
