"""The funnel, top to bottom. Serving, the command line and evaluation all rank with this object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Protocol

import numpy as np

from ltr.errors import FeatureError, LtrError
from ltr.neural.cross_encoder import UnavailableError
from ltr.ranking.candidates import Candidates
from ltr.ranking.context import Context, Visitor
from ltr.ranking.diversity import diversified
from ltr.ranking.exact import literal_scores, protect_exact_matches
from ltr.ranking.fusion import Blend, reciprocal_rank_fusion
from ltr.ranking.legs.leg import BM25
from ltr.ranking.matches import Matcher
from ltr.ranking.messages import Explanation, Ranker, SearchReply, SearchRequest, ServedRanker
from ltr.ranking.order import Order, browse_keys, completed
from ltr.ranking.reply import reply_to
from ltr.ranking.reranker import Reranker
from ltr.ranking.retriever import Retriever
from ltr.ranking.rules import Rules
from ltr.ranking.scope import require_open, scope_of
from ltr.runtime.arrays import Floats, Ints, best_first
from ltr.settings import Settings


class Scorer(Protocol):
    def score(self, candidates: Candidates, indices: Ints | None = None) -> Floats: ...

    def explain(self, candidates: Candidates, indices: Sequence[int]) -> list[Explanation]: ...


@dataclass(frozen=True)
class TrainedRankers:
    """What training has given the cascade, if anything."""

    blend: Blend
    model: str | None = None
    scorer: Scorer | None = None
    list_scorer: Scorer | None = None  # for requests with no query
    no_scorer: str = "no model has been trained yet"
    no_cross_encoder: str | None = None  # why `auto` must not use it

    def scorer_for(self, candidates: Candidates) -> Scorer | None:
        return self.scorer if candidates.query.text else self.list_scorer


@dataclass(frozen=True)
class Extras:
    diversity: float | None = None  # None leaves it to the settings
    cross_encoder: bool = False  # on top of LambdaMART
    overloaded: bool = False


@dataclass(frozen=True)
class Ranking:
    ranker: ServedRanker
    scores: Floats  # for every candidate; minus infinity where it is not ranked
    order: Ints
    degraded: list[str]


@dataclass(frozen=True)
class Cascade:
    retriever: Retriever
    matcher: Matcher
    reranker: Reranker
    trained: TrainedRankers
    rules: Rules
    settings: Settings
    problems: tuple[str, ...] = ()  # true of every reply

    def search(self, request: SearchRequest) -> SearchReply:
        candidates = self.gather(request)
        return self.reply(request, candidates, self.completed(request, candidates, self.order(request, candidates)))

    def gather(
        self, request: SearchRequest, at: datetime | None = None, shown: Sequence[str] | None = None
    ) -> Candidates:
        """The request's candidates, with its visitor's past as of `at`. Serving and training both start here.

        Training replays a logged request with the results that it was `shown`. Those are candidates even if today's
        prices would filter them out, and the request may name columns that are closed to callers.
        """
        signature = self.retriever.index.signature
        if shown is None:
            require_open(request, self.settings, signature)
        scope = scope_of(request, self.settings, signature, self.rules)
        candidates = self.retriever.gather(request.query, request.given or (), scope, shown or ())
        if not (candidates.query.text or request.given is not None or request.sort or shown):
            keys = browse_keys(self.settings, signature)
            depth = self.settings.recall.bm25_depth + self.settings.recall.vector_depth
            best = candidates.index.select(None, candidates.scope, keys, depth)
            candidates = self.retriever.gather(request.query, best, scope)
        look_up = partial(self._visitor, request, at or datetime.now(UTC), candidates)
        return replace(candidates, context=Context(look_up, request.engine_scores, request.attributes))

    def order(self, request: SearchRequest, candidates: Candidates, *, overloaded: bool = False) -> Order:
        """Ranked, then ruled."""
        if request.sort:
            return Order(ranker="sort")
        browsing = request.given is None and not candidates.query.text
        if browsing and not (self.trained.list_scorer and request.ranker in ("auto", "lambdamart")):
            indices = np.arange(len(candidates))
            ranking = Ranking("quality", 1 - indices / max(len(indices), 1), indices, [])
        else:
            extras = Extras(request.diversity, request.cross_encoder, overloaded)
            ranking = self.rank(candidates, request.ranker, candidates.ids if browsing else request.given, extras)
        ids = list(map(candidates.ids.__getitem__, ranking.order.tolist()))
        uses_model = ranking.ranker.startswith(("lambdamart", "cross-encoder", "blend"))
        order = Order(
            ranker=ranking.ranker,
            model=self.trained.model if uses_model else None,
            ids=ids,
            scores=ranking.scores[ranking.order].tolist(),
            degraded=ranking.degraded,
        )
        if not self.rules or request.ranker == "given":
            return order
        with candidates.trace.timing("rules"):
            ruled = self.rules.apply(candidates, ranking.scores, ranking.order, add_pins=request.given is None)
        before = {doc_id: rank for rank, doc_id in enumerate(ids, start=1) if doc_id in ruled.rules}
        return order.model_copy(update=vars(ruled) | {"rank_before_rules": before})

    def completed(self, request: SearchRequest, candidates: Candidates, order: Order) -> Order:
        with candidates.trace.timing("page"):
            return completed(order, request, candidates, self.matcher, self.rules, self.settings)

    def reply(self, request: SearchRequest, candidates: Candidates, order: Order) -> SearchReply:
        by_trees = order.ranker.startswith("lambdamart") and order.model == self.trained.model
        scorer = self.trained.scorer_for(candidates)
        explain = scorer.explain if request.explain and by_trees and scorer else None
        problems = [*self.problems, *self.rules.problems]
        return reply_to(request, candidates, order, explain, self.matcher, self.settings, problems)

    def rank(
        self, candidates: Candidates, ranker: Ranker, given: Sequence[str] | None = None, extras: Extras = Extras()
    ) -> Ranking:
        """Order the recalled documents or, with `given`, those ids. Ties keep the order they came in."""
        indices = self._indices(candidates, ranker, given)
        if candidates.query.literal and ranker not in ("vector", "given"):
            ranker = "bm25"
        unranked = np.full(len(candidates), -np.inf)
        unranked[indices] = 0
        degraded: list[str] = []
        if not candidates.query.text and ranker in ("auto", "lambdamart") and not self.trained.list_scorer:
            ranker, degraded = "given", ["no model has learnt from lists with no query"]
            candidates.trace.fallbacks.append("no_model")
        if ranker in candidates.legs or ranker in ("rrf", "given"):
            served: ServedRanker = ranker
            scores = self._untrained(candidates, indices, ranker) + unranked
        else:
            served, scores = self._rescore(candidates, unranked, ranker, extras, degraded)
        if ranker not in ("vector", "given") and not candidates.query.literal:
            scores = protect_exact_matches(candidates, scores)
        return Ranking(served, scores, indices[best_first(scores[indices])], degraded)

    def _visitor(self, request: SearchRequest, at: datetime, candidates: Candidates) -> Visitor | None:
        try:
            return (
                self.retriever.visitor(at, request.user_id, request.session_id, candidates.index)
                if self.settings.training.personalise
                else None
            )
        except LtrError:
            candidates.trace.fallbacks.append("not_personalised")
            return None

    def _indices(self, candidates: Candidates, ranker: Ranker, given: Sequence[str] | None) -> Ints:
        if given is not None:
            return np.array([candidates.indices[doc_id] for doc_id in given if doc_id in candidates.indices], np.int64)
        if self.matcher.finds_nothing(candidates):
            return np.zeros(0, np.int64)
        if ranker in candidates.legs:
            return candidates.found_by(ranker)
        if candidates.query.literal and ranker != "given":  # what is merely near an identifier is no answer
            return candidates.found_by(BM25, *candidates.listing_legs)
        return np.arange(candidates.recalled)

    def _rescore(
        self, candidates: Candidates, unranked: Floats, asked: Ranker, extras: Extras, degraded: list[str]
    ) -> tuple[ServedRanker, Floats]:
        """LambdaMART, or else the cross-encoder, or else the blend; each step down leaves its reason."""
        trace, funnel, anything = candidates.trace, self.settings.funnel, bool(np.isfinite(unranked).any())
        served: ServedRanker = "blend"
        scores: Floats = self.trained.blend.score(candidates) + unranked
        if asked in ("auto", "lambdamart") and (scorer := self.trained.scorer_for(candidates)):
            try:
                with trace.timing("lambdamart"):
                    scores = _rescored(scorer, candidates, scores, funnel.lambdamart_depth)
                served = "lambdamart"
            except FeatureError as error:
                degraded.append(str(error))
                trace.fallbacks.append("feature_failed")
            if "not_personalised" in trace.fallbacks:
                degraded.append("the visitor's earlier clicks could not be read")
        elif asked in ("auto", "lambdamart"):
            degraded.append(self.trained.no_scorer)
            trace.fallbacks.append("no_model")

        diversity = funnel.diversity if extras.diversity is None else extras.diversity
        if diversity and candidates.vector:
            with trace.timing("diversity"):
                scores = diversified(scores, candidates.similarities.vectors, diversity, funnel.diversity_depth)

        if not anything or not (extras.cross_encoder or (served == "blend" and asked != "blend")):
            return served, scores
        try:
            if self.trained.no_cross_encoder and not (asked == "cross-encoder" or extras.cross_encoder):
                raise UnavailableError("dropped", self.trained.no_cross_encoder)
            with trace.timing("cross_encoder"):
                scores = self.reranker.rescore(
                    candidates, scores, funnel.cross_encoder_depth, overloaded=extras.overloaded
                )
        except UnavailableError as reason:
            degraded.append(str(reason))
            trace.fallbacks.append(f"cross_encoder_{reason.kind}")
            return served, scores
        return "lambdamart+cross-encoder" if served == "lambdamart" else "cross-encoder", scores

    def _untrained(self, candidates: Candidates, indices: Ints, ranker: Ranker) -> Floats:
        if ranker == BM25 and candidates.query.literal:
            return literal_scores(candidates, candidates.query.literal)
        if ranker in candidates.legs:
            return candidates.leg_scores(ranker)
        if ranker == "rrf":
            return reciprocal_rank_fusion(candidates.leg_ranks, candidates.leg_weights, self.settings.recall.rrf_k)
        scores = np.zeros(len(candidates))
        scores[indices] = np.arange(len(indices), 0, -1)
        return scores


def _rescored(scorer: Scorer, candidates: Candidates, fused: Floats, depth: int) -> Floats:
    """The trees order the best `depth`; the rest stay below them, in the fused order."""
    if 0 < len(fused) <= depth and np.isfinite(fused).all():
        return scorer.score(candidates)
    top = best_first(fused)[: min(depth, int(np.isfinite(fused).sum()))]
    if not len(top):
        return fused
    trained = scorer.score(candidates, top)
    scores: Floats = fused.astype(np.float64) - fused[top[-1]] + trained.min() - 1
    scores[top] = trained
    return scores
