"""The funnel, top to bottom. Serving, the command line and evaluation all rank with this object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from ltr.catalog.queue import UnknownDocumentError
from ltr.errors import LtrError
from ltr.index.interface import Index, Scope
from ltr.ranking.caller import Caller
from ltr.ranking.candidates import Candidates
from ltr.ranking.confidence import confidence_of
from ltr.ranking.context import Context, Visitor
from ltr.ranking.matches import Matcher
from ltr.ranking.messages import (
    MOST_PASSAGES,
    Document,
    Ranker,
    SearchReply,
    SearchRequest,
    ServedRanker,
    SimilarRequest,
)
from ltr.ranking.order import Order, browse_keys, completed
from ltr.ranking.reply import reply_to, returned_fields
from ltr.ranking.reranker import Reranker
from ltr.ranking.retriever import Retriever
from ltr.ranking.rules import Rules
from ltr.ranking.scope import open_fields, require_open, scope_of
from ltr.ranking.scoring import NO_EXTRAS, USING_TREES, Extras, Ranking, Scoring, indices_to_rank
from ltr.ranking.similar import similar_ids
from ltr.ranking.trained_rankers import TrainedRankers
from ltr.settings import Settings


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
        candidates = self.gather(request)  # every leg recalls, under the filters and hide rules
        order = self.order(request, candidates)  # fusion, LambdaMART or the cross-encoder, then the other rules
        order = self.completed(request, candidates, order)  # collapsed, and continued to the requested page
        return self.reply(request, candidates, order)  # that page, with snippets and facets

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
        candidates = self.retriever_for(request.ranker).gather(request.query, request.given or (), scope, shown or ())
        if candidates.query.corrected and (hidden := self.rules.for_candidates(candidates).hidden) != scope.hidden:
            scope = replace(scope, hidden=hidden)  # what is hidden for `kettle` is hidden for `ketle`
            candidates = self.retriever_for(request.ranker).gather(
                request.query, request.given or (), scope, shown or ()
            )
        if _is_browsing(request, candidates) and not (request.sort or shown):
            depth = self.settings.recall.bm25_depth + self.settings.recall.vector_depth
            best = candidates.index.select(None, candidates.scope, browse_keys(self.settings, signature), depth)
            candidates = self.retriever.gather(request.query, best, scope)
        look_up = partial(self._visitor, request, at or datetime.now(UTC), candidates)
        return replace(candidates, context=Context(look_up, request.engine_scores, request.attributes))

    def retriever_for(self, ranker: Ranker) -> Retriever:
        """A leg with no weight recalls for the trees alone, so other rankers answer as they did before training."""
        extra = self.retriever.extra_legs + self.trained.legs_beside_trees
        if ranker in USING_TREES or not extra:
            return self.retriever
        return self.retriever.with_legs(leg for leg in extra if leg.weight or leg.name == ranker)

    def order(self, request: SearchRequest, candidates: Candidates, *, overloaded: bool = False) -> Order:
        """Ranked, then ruled."""
        if request.sort:
            return Order(ranker="sort")
        extras = self._extras(request, overloaded=overloaded)
        if isinstance(request, SimilarRequest):
            ranking = _as_gathered(candidates, "similar")
        elif not _is_browsing(request, candidates):
            ranking = self.rank(candidates, request.ranker, request.given, extras)
        elif self.trained.list_scorer and request.ranker in USING_TREES:
            ranking = self.rank(candidates, request.ranker, candidates.ids, extras)
        else:
            ranking = _as_gathered(candidates, "quality")
        order = Order.of(ranking, candidates, self.trained.model)
        if not self.rules or request.ranker == "given":
            return order
        with candidates.trace.timing("rules"):
            may_add = request.given is None
            ruled = self.rules.apply(
                candidates, ranking.scores, ranking.order, add_pins=may_add, explain=request.explain
            )
        return order.after_rules(ruled)

    def rank(
        self, candidates: Candidates, ranker: Ranker, given: Sequence[str] | None = None, extras: Extras = NO_EXTRAS
    ) -> Ranking:
        """Order the recalled documents or, with `given`, those ids. Ties keep the order they came in."""
        indices = indices_to_rank(candidates, ranker, given, self.matcher)
        return Scoring(candidates, self.trained, self.reranker, self.settings, extras).rank(indices, ranker)

    def completed(self, request: SearchRequest, candidates: Candidates, order: Order) -> Order:
        with candidates.trace.timing("page"):
            return completed(order, request, candidates, self.matcher, self.rules, self.settings)

    def reply(self, request: SearchRequest, candidates: Candidates, order: Order) -> SearchReply:
        by_trees = order.ranker.startswith("lambdamart") and order.model == self.trained.model
        scorer = self.trained.scorer_for(candidates)
        explain = scorer.explain if request.explain and by_trees and scorer else None
        problems = [*self.problems, *self.rules.problems]
        confidence = None
        if candidates.query.text:
            calibration = self.trained.calibration
            confidence = confidence_of(candidates, self.matcher, calibration, request.given) if order.ids else 0
        if request.passages or request.budget:
            candidates = self._with_page(request, candidates, order)
        return reply_to(request, candidates, order, explain, self.matcher, self.settings, problems, confidence)

    def visible_documents(self, caller: Caller) -> int:
        index = self.retriever.index
        return len(index) - self.retriever.count_hidden(self.scope_for(caller))

    def scope_for(self, caller: Caller) -> Scope:
        """All that it may see."""
        request = SearchRequest(query="").sent_by(caller)
        return scope_of(request, self.settings, self.retriever.index.signature, self.rules)

    def document(self, doc_id: str, caller: Caller) -> Document:
        index = self._reader_with(doc_id, caller)
        names = open_fields(self.settings, index.signature)
        return Document(id=doc_id, fields=returned_fields(index.fields(doc_id, names), names, index.signature))

    def with_similar(self, request: SimilarRequest, clicked_with: Mapping[str, float]) -> SimilarRequest:
        """From here on it is as a request that brings its own candidates."""
        signature = self.retriever.index.signature
        require_open(request, self.settings, signature)
        index = self._reader_with(request.id, request.caller)
        scope = scope_of(request, self.settings, signature, self.rules)
        return request.among(similar_ids(request.id, index, scope, clicked_with))

    def _extras(self, request: SearchRequest, *, overloaded: bool) -> Extras:
        """The trees know nothing of single passages, so within a budget the cross-encoder still orders those."""
        may_rerank = bool(self.settings.models.cross_encoder) and not self.trained.no_cross_encoder
        cross_encoder = request.cross_encoder or bool(request.budget and request.ranker == "auto" and may_rerank)
        passages = self.settings.api.snippet if request.budget else ""
        return Extras(request.diversity, cross_encoder, overloaded, passages)

    def _with_page(self, request: SearchRequest, candidates: Candidates, order: Order) -> Candidates:
        """A pinned document, or one of a deep page, may be no candidate, and its passages need scores too."""
        page = order.ids[request.offset : request.offset + (MOST_PASSAGES if request.budget else request.limit)]
        if all(doc_id in candidates.indices for doc_id in page):
            return candidates
        wider = self.retriever_for(request.ranker).gather(request.query, [*candidates.ids, *page], candidates.scope)
        wider = replace(wider, context=candidates.context, trace=candidates.trace)
        if wider.ids[: len(candidates)] == candidates.ids:
            reranked = candidates.passages(self.settings.api.snippet).final
            wider.passages(self.settings.api.snippet).final[: len(reranked)] = reranked
        return wider

    def _reader_with(self, doc_id: str, caller: Caller) -> Index:
        index = self.retriever.index.reader()
        if not index.fetch([], [doc_id], self.scope_for(caller))[1]:
            raise UnknownDocumentError("id", f"no document has the id {doc_id!r}")
        return index

    def _visitor(self, request: SearchRequest, at: datetime, candidates: Candidates) -> Visitor | None:
        if not self.settings.training.personalise:
            return None
        try:
            return self.retriever.visitor(at, request.user_id, request.session_id, candidates.index)
        except LtrError:
            candidates.trace.fallbacks.append("not_personalised")
            return None


def _is_browsing(request: SearchRequest, candidates: Candidates) -> bool:
    """It has no words, and brings no ids of its own."""
    return not candidates.query.text and request.given is None


def _as_gathered(candidates: Candidates, ranker: ServedRanker) -> Ranking:
    """When browsing, that is by the columns of `funnel.browse`."""
    indices = np.arange(len(candidates))
    return Ranking(ranker, scores=1 - indices / max(len(indices), 1), order=indices, degraded=[])
