"""Recall: from a typed query to its candidates, with both legs' evidence for every one."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count, repeat

import numpy as np
from cachetools import LRUCache

from ltr.arrays import Floats
from ltr.index.evidence import terms_of
from ltr.index.interface import EVERYTHING, Index, Scope, Similarities
from ltr.neural.encoder import Encoder
from ltr.neural.identity import QueryVector
from ltr.ranking.candidates import Candidates
from ltr.ranking.context import Activity, Visitor, Visits
from ltr.ranking.trace import Trace
from ltr.settings import Settings
from ltr.text.query import Query, QueryParser

EXACT_DEPTH, MAX_MODEL_NUMBERS = 30, 3


@dataclass(frozen=True)
class _Recalled:
    query: Query
    vector: QueryVector | None
    scope: Scope
    by_terms: list[str]
    by_vector: list[str]


class Retriever:
    """One is made for each index, encoder and settings, so its cache cannot outlive any of them.

    Only recall is cached. It depends on no person, and every request is ranked afresh.
    """

    def __init__(self, index: Index, encoder: Encoder | None, settings: Settings, visits: Visits) -> None:
        self.index, self.encoder, self.visits = index, encoder, visits
        self.depths = settings.recall.bm25_depth, settings.recall.vector_depth
        self.parser = QueryParser(settings.queries, index, encoder.knows_word if encoder else lambda word: False)
        self._cache: LRUCache[tuple[str, Scope], _Recalled] = LRUCache(settings.recall.cached_queries)
        self._caching = threading.Lock()

    def gather(self, typed: str, also: Sequence[str] = (), scope: Scope = EVERYTHING) -> Candidates:
        """The recalled documents, then those of `also` that exist and are in scope."""
        trace = Trace()
        with self._caching:
            found = self._cache.get((typed, scope))
        trace.cached = found is not None
        if found is None:
            found = self._recall(typed, scope, trace)
            if self._cache.maxsize and scope.is_small:
                with self._caching:
                    self._cache[typed, scope] = found

        with trace.timing("evidence"):
            query, vector = found.query, found.vector
            recalled = dict.fromkeys(found.by_terms + found.by_vector)
            ids = list(recalled | dict.fromkeys(self.index.admit(also, found.scope) if also else ()))
            phrases = (*query.model_numbers, *([query.literal] if query.literal else []))
            candidates = Candidates(
                typed=typed,
                query=query,
                vector=vector,
                scope=found.scope,
                signature=self.index.signature,
                ids=ids,
                recalled=len(recalled),
                bm25_ranks=_ranks(ids, found.by_terms),
                vector_ranks=_ranks(ids, found.by_vector),
                evidence=self.index.evidence(ids, list(dict.fromkeys([*query.weights, *terms_of(*phrases)]))),
                similarities=self.index.similarities(ids, vector) if vector else _no_similarity(len(ids)),
                measures=self.index.measures(ids),
                stored=self.index.documents,
                trace=trace,
            )
        if query.text:
            trace.leg_hits = {"bm25": len(found.by_terms), "vector": len(found.by_vector)}
            trace.best_cosine = float(candidates.best(candidates.cosine)) if found.by_vector else None
        return candidates

    def visitor(self, moment: datetime, user_id: str | None, session_id: str | None) -> Visitor | None:
        met = {
            doc_id: each
            for doc_id, each in self.visits.before(moment, user_id, session_id).items()
            if doc_id in self.index
        }
        return self.visitor_with(met) if met else None

    def visitor_with(self, met: Mapping[str, Activity]) -> Visitor:
        ids, (shown, clicks, bought, seconds_ago, in_session) = (
            list(met),
            np.array([*met.values()], float).reshape(-1, 5).T,
        )
        found = self.index.evidence(ids, []), self.index.measures(ids), self.index.vectors_of
        return Visitor(ids, shown, clicks, bought > 0, seconds_ago, in_session > 0, *found)

    def _recall(self, typed: str, scope: Scope, trace: Trace) -> _Recalled:
        with trace.timing("parse"):
            query = self.parser.parse(typed)
            if query.required and not query.literal and not self._anything_has(query):
                # A pasted sentence may quote words that no document does. The reply shows what was searched.
                query = self.parser.parse(typed, unquote=True)
        scope = replace(scope, required=query.required, excluded=query.excluded)
        with trace.timing("encode"):
            vector = self.encoder.encode_query(query.text) if self.encoder and query.text else None
        with trace.timing("recall"):
            by_terms, by_vector = self.index.recall(query.weights, vector, self.depths, scope)
            by_terms = list(dict.fromkeys(by_terms + self._exact_matches(query, scope)))
        return _Recalled(query, vector, scope, by_terms, by_vector)

    def _anything_has(self, query: Query) -> bool:
        return any(self.index.recall(query.weights, None, (1, 0), Scope(required=query.required)))

    def _exact_matches(self, query: Query, scope: Scope) -> list[str]:
        """An identifier's parts may be so common that near misses fill the whole leg."""
        phrases = [query.literal] if query.literal else query.model_numbers[:MAX_MODEL_NUMBERS]
        depths = min(self.depths[0], EXACT_DEPTH), 0
        scopes = [replace(scope, required=(*scope.required, phrase)) for phrase in phrases]
        return [doc_id for exact in scopes for doc_id in self.index.recall(query.weights, None, depths, exact)[0]]


def _no_similarity(size: int) -> Similarities:
    return Similarities(*np.zeros((2, size)), *np.zeros((2, size, 0)))


def _ranks(ids: list[str], leg: list[str]) -> Floats:
    return np.fromiter(map(dict(zip(leg, count(1))).get, ids, repeat(np.inf)), np.float64, len(ids))
