"""Recall: from a typed query to its candidates, with every leg's evidence for each."""

import copy
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Self

import numpy as np
from cachetools import TTLCache

from ltr.catalog.exposure import price_column
from ltr.filters import Condition
from ltr.index.evidence import Evidence, terms_of
from ltr.index.interface import EVERYTHING, Index, IndexSearch, Scope, Similarities, TermSearch
from ltr.neural.document_encoders import DocumentEncoder
from ltr.neural.encoder import Encoder
from ltr.neural.identity import Stage
from ltr.ranking.candidates import Candidates
from ltr.ranking.context import Activity, Visitor, Visits
from ltr.ranking.legs.bm25_leg import Bm25Leg
from ltr.ranking.legs.late_interaction_leg import LateInteractionLeg
from ltr.ranking.legs.leg import BM25, SCORING_ONLY, VECTOR, IdList, Leg, ScopedQuery
from ltr.ranking.legs.passage_leg import PassageLeg
from ltr.ranking.legs.sparse_leg import SparseLeg
from ltr.ranking.legs.vector_leg import VectorLeg
from ltr.ranking.quantity_match import quantity_terms
from ltr.ranking.trace import Trace
from ltr.ranking.visible_words import VisibleWords
from ltr.settings import Settings
from ltr.text.analyzer import analyze
from ltr.text.query import Query, QueryParser

KEPT_SCOPES = 1000
_STAGE_LEGS: dict[Stage, Callable[[DocumentEncoder], Leg]] = {
    "late_interaction": LateInteractionLeg,
    "sparse": SparseLeg,
}


@dataclass(frozen=True)
class _Recalled:
    """Ids by the leg's name, best first."""

    asked: ScopedQuery
    searched: dict[str, list[str]]  # found by the index, and so in scope
    listed: dict[str, list[str]]  # found by the leg itself, and not yet admitted
    hidden_terms: frozenset[str] = frozenset()  # of the query, which only hidden documents have


class Retriever:
    """One is made for each index, encoder and settings, so its cache cannot outlive any of them.

    Only what the index's own legs recall is cached. It depends on no person and no model, and every request is ranked
    afresh.
    """

    def __init__(
        self,
        index: Index,
        encoder: Encoder | None,
        settings: Settings,
        visits: Visits,
        stages: Mapping[Stage, DocumentEncoder] = {},
    ) -> None:
        recall = settings.recall
        self.index = index
        self.encoder = encoder
        self.stages = stages
        self.visits = visits
        self.vector_depth = recall.vector_depth
        self._open_fields = {*settings.api.fields, settings.api.snippet, *settings.api.filters}
        self.price_column = price_column(
            [name for name in settings.api.filters if name in index.signature.named("number")]
        )
        self.parser = QueryParser(
            settings.queries,
            VisibleWords(index, EVERYTHING, lambda: 0, self._open_fields),
            encoder.knows_word if encoder else lambda word: False,
            has_prices=self.price_column is not None,
        )
        self._own_legs: tuple[Leg, ...] = (
            Bm25Leg(recall.bm25_depth, weight=1 - recall.vector_weight),
            VectorLeg(recall.vector_depth, weight=recall.vector_weight),
            *(_STAGE_LEGS[stage](its_encoder) for stage, its_encoder in stages.items()),
        )
        if index.signature.passages:
            self._own_legs += (PassageLeg(index.signature.passages),)
        self.extra_legs: tuple[Leg, ...] = ()
        self.legs = _by_name(self._own_legs)
        self._cache: TTLCache[tuple[str, Scope], _Recalled] = TTLCache(recall.cached_queries, index.fresh_seconds)
        self._hidden_counts: TTLCache[Scope, int] = TTLCache(KEPT_SCOPES, index.fresh_seconds)
        self._caching = threading.Lock()

    def with_legs(self, extra: Iterable[Leg]) -> Self:
        """A cheap copy with a model's legs in place of any earlier model's. It shares the cache."""
        retriever = copy.copy(self)
        retriever.extra_legs = tuple(extra)
        retriever.legs = _by_name(self._own_legs + retriever.extra_legs)
        return retriever

    def gather(
        self, typed: str, also: Sequence[str] = (), scope: Scope = EVERYTHING, shown: Sequence[str] = ()
    ) -> Candidates:
        """The recalled documents, then those of `also` that are in scope, then those of `shown` that exist."""
        trace = Trace()
        index = self.index.reader()
        found = self._recall_with_cache(index, typed, scope, trace)
        asked = found.asked
        with trace.timing("evidence"):
            searched = _distinct(*found.searched.values())
            recalled, named = index.fetch(searched, _distinct(*found.listed.values(), also), asked.scope)
            admitted = _admitted(found.listed, named)
            if admitted:
                recalled = _distinct(recalled, *admitted.values())
            if shown:
                named += index.fetch([], shown, EVERYTHING)[1]
            ids = _distinct(recalled, named) if named else recalled
            by_leg = found.searched | admitted
            candidates = Candidates(
                typed=typed,
                query=asked.query,
                vector=asked.vector,
                scope=asked.scope,
                signature=index.signature,
                ids=ids,
                recalled=len(recalled),
                legs=self.legs,
                leg_ids=by_leg,
                listing_legs=tuple(admitted),
                evidence=_evidence_for(asked.query, ids, found.hidden_terms, index),
                similarities=index.similarities(ids, asked.vector) if asked.vector else _no_similarity(len(ids)),
                measures=index.measures(ids),
                index=index,
                trace=trace,
            )
        if asked.query.text:
            trace.leg_hits = {name: len(by_leg.get(name, ())) for name in self.legs if name not in SCORING_ONLY}
            trace.best_cosine = float(candidates.best(candidates.cosine)) if by_leg.get(VECTOR) else None
        return candidates

    def visitor(
        self, moment: datetime, user_id: str | None, session_id: str | None, index: Index | None = None
    ) -> Visitor | None:
        """`index` is the request's reader."""
        if index is None:
            index = self.index.reader()
        met = self.visits.before(moment, user_id, session_id)
        indexed = index.fetch([], list(met), EVERYTHING)[1]
        return visitor_with({doc_id: met[doc_id] for doc_id in indexed}, index) if indexed else None

    def words_in(self, scope: Scope, index: Index) -> VisibleWords:
        """`index` is the request's reader."""
        visible = scope.visible
        return VisibleWords(index, visible, partial(self._most_hidden, visible), self._open_fields)

    def parse(self, typed: str, scope: Scope, index: Index) -> Query:
        return self.parser.with_vocabulary(self.words_in(scope, index)).parse(typed)

    def count_hidden(self, scope: Scope) -> int:
        visible = scope.visible
        if not visible.hides_something:
            return 0
        with self._caching:
            count = self._hidden_counts.get(visible)
        if count is None:
            index = self.index.reader()
            count = index.count(None, EVERYTHING, (), 0, ()).total - index.count(None, visible, (), 0, ()).total
            with self._caching:
                self._hidden_counts[visible] = count
        return count

    def _most_hidden(self, visible: Scope) -> int:
        """With no look-up where documents are hidden only by their ids."""
        if visible.within or not all(each.ids for each in visible.hidden):
            return self.count_hidden(visible)
        return sum(len(each.ids) for each in visible.hidden)

    def _recall_with_cache(self, index: Index, typed: str, scope: Scope, trace: Trace) -> _Recalled:
        with self._caching:
            cached = self._cache.get((typed, scope))
        if cached is None:
            found = self._recall(index, typed, scope, trace)
            if self._cache.maxsize and scope.is_small and not index.shortfalls:
                own = _without(found, self.extra_legs) if self.extra_legs else found
                with self._caching:
                    self._cache[typed, scope] = own
            return found
        trace.cached = True
        if not self.extra_legs:
            return cached
        extra = _ask(self.extra_legs, cached.asked, index, trace)
        return replace(cached, searched=cached.searched | extra.searched, listed=cached.listed | extra.listed)

    def _recall(self, index: Index, typed: str, scope: Scope, trace: Trace, *, unquote: bool = False) -> _Recalled:
        with trace.timing("parse"):
            visible = scope.visible
            words = self.words_in(scope, index)
            if visible.hides_something:
                words.hidden_among(token.term for token in analyze(typed))  # in one look-up, and not one for each
            query = self.parser.with_vocabulary(words).parse(typed, unquote=unquote)
        if query.required or query.excluded:
            scope = replace(scope, required=query.required, excluded=query.excluded)
        if query.price and self.price_column:
            scope = replace(
                scope, filter=(*scope.filter, Condition(self.price_column, ranges=(tuple(query.price.items()),)))
            )
        with trace.timing("encode"):
            vector = self.encoder.encode_query(query.text) if self.encoder and query.text else None
        found = _ask(self.legs.values(), ScopedQuery(typed, query, vector, scope), index, trace)
        unmet = query.required and not (query.literal or found.searched.get(BM25))
        if unmet and not _any_document_quotes(query, index, visible):
            # A pasted sentence may quote words that no document does. The reply shows what was searched.
            return self._recall(index, typed, replace(scope, required=()), trace, unquote=True)
        return replace(found, hidden_terms=words.hidden_among(_evidence_terms(query)))


def visitor_with(met: Mapping[str, Activity], index: Index) -> Visitor:
    ids = list(met)
    activities = np.array(list(met.values()), float).reshape(-1, len(Activity._fields))
    shown, clicks, bought, seconds_ago, in_session = activities.T
    return Visitor(
        ids=ids,
        shown=shown,
        clicks=clicks,
        bought=bought > 0,
        seconds_ago=seconds_ago,
        in_session=in_session > 0,
        evidence=index.evidence(ids, []),
        measures=index.measures(ids),
        vectors_of=index.vectors_of,
    )


def _by_name(legs: Sequence[Leg]) -> dict[str, Leg]:
    by_name = {leg.name: leg for leg in legs}
    if len(by_name) < len(legs):
        raise ValueError(f"two recall legs share a name: {', '.join(leg.name for leg in legs)}")
    return by_name


def _ask(legs: Iterable[Leg], asked: ScopedQuery, index: Index, trace: Trace) -> _Recalled:
    """With one call to the index, however many legs there are."""
    searches: dict[str, IndexSearch] = {}
    listed: dict[str, list[str]] = {}
    with trace.timing("recall"):
        if not asked.query.text:
            return _Recalled(asked, {}, {})
        for leg in legs:
            search = leg.search(asked)
            if isinstance(search, IdList):
                listed[leg.name] = _distinct(search.ids)
            elif search is not None:
                searches[leg.name] = search
        searched = index.recall(searches, asked.scope) if searches else {}
    return _Recalled(asked, searched, listed)


def _without(found: _Recalled, legs: Sequence[Leg]) -> _Recalled:
    names = {leg.name for leg in legs}
    searched = {name: ids for name, ids in found.searched.items() if name not in names}
    listed = {name: ids for name, ids in found.listed.items() if name not in names}
    return replace(found, searched=searched, listed=listed)


def _admitted(listed: Mapping[str, list[str]], in_scope: Sequence[str]) -> dict[str, list[str]]:
    """Each leg's ids that are in scope. A leg that has none is left out."""
    if not listed:
        return {}
    allowed = set(in_scope)
    kept = {name: [doc_id for doc_id in ids if doc_id in allowed] for name, ids in listed.items()}
    return {name: ids for name, ids in kept.items() if ids}


def _any_document_quotes(query: Query, index: Index, visible: Scope) -> bool:
    """Whatever the request's filters."""
    found = index.recall({BM25: TermSearch(query.weights, depth=1)}, replace(visible, required=query.required))
    return bool(found[BM25])


def _evidence_terms(query: Query) -> list[str]:
    phrases = list(query.model_numbers)
    if query.literal:
        phrases.append(query.literal)
    return _distinct(query.weights, terms_of(*phrases), quantity_terms(query.measures), query.role_terms)


def _evidence_for(query: Query, ids: list[str], hidden_terms: frozenset[str], index: Index) -> Evidence:
    """As if no document had the hidden terms, nor any word of a longer synonym apart from the others."""
    evidence = index.evidence(ids, _evidence_terms(query))
    for alternative in query.alternatives:
        if len(alternative.terms) > 1 and alternative.adds:
            wanted = [each for each in query.alternatives if not set(alternative.adds).isdisjoint(each.terms)]
            stands = np.any([evidence.fields_with(each.terms) for each in wanted], axis=0)
            evidence.counts[..., [evidence.slots[term] for term in alternative.adds]] *= stands[..., None]
    if not hidden_terms:
        return evidence
    is_hidden = np.array([term in hidden_terms for term in evidence.terms])
    return replace(evidence, known=evidence.known & ~is_hidden, idf=np.where(is_hidden, index.idf(""), evidence.idf))


def _distinct(*groups: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(chain(*groups)))


def _no_similarity(size: int) -> Similarities:
    cosines = np.zeros(size)
    vectors = np.zeros((size, 0), np.float32)
    return Similarities(best_passage=cosines, title=cosines, vectors=vectors, title_vectors=vectors)
