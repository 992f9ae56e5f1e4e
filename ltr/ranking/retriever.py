"""Recall: from a typed query to its candidates, with both legs' evidence for every one."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count, repeat

import numpy as np
from cachetools import TTLCache

from ltr.index.evidence import terms_of
from ltr.index.interface import EVERYTHING, Index, Scope, Similarities
from ltr.neural.encoder import Encoder
from ltr.neural.identity import QueryVector
from ltr.ranking.candidates import Candidates
from ltr.ranking.commands import is_command
from ltr.ranking.context import Activity, Visitor, Visits
from ltr.ranking.trace import Trace
from ltr.runtime.arrays import Floats
from ltr.settings import Settings
from ltr.text.query import Query, QueryParser

MAX_MODEL_NUMBERS = 3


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
        self._cache: TTLCache[tuple[str, Scope], _Recalled] = TTLCache(
            settings.recall.cached_queries, index.fresh_seconds
        )
        self._caching = threading.Lock()

    def gather(
        self, typed: str, also: Sequence[str] = (), scope: Scope = EVERYTHING, shown: Sequence[str] = ()
    ) -> Candidates:
        """The recalled documents, then those of `also` that are in scope, then those of `shown` that exist."""
        trace, index = Trace(), self.index.reader()
        with self._caching:
            found = self._cache.get((typed, scope))
        trace.cached = found is not None
        if found is None:
            found = self._recall(index, typed, scope, trace)
            if self._cache.maxsize and scope.is_small and not index.shortfalls:
                with self._caching:
                    self._cache[typed, scope] = found

        with trace.timing("evidence"):
            query, vector = found.query, found.vector
            recalled, named = index.fetch(list(dict.fromkeys(found.by_terms + found.by_vector)), also, found.scope)
            if shown:
                named += index.fetch([], shown, EVERYTHING)[1]
            ids = list(dict.fromkeys(recalled + named)) if named else recalled
            phrases = (*query.model_numbers, *([query.literal] if query.literal else []))
            candidates = Candidates(
                typed=typed,
                query=query,
                vector=vector,
                scope=found.scope,
                signature=index.signature,
                ids=ids,
                recalled=len(recalled),
                bm25_ranks=_ranks(ids, found.by_terms),
                vector_ranks=_ranks(ids, found.by_vector),
                evidence=index.evidence(ids, list(dict.fromkeys([*query.weights, *terms_of(*phrases)]))),
                similarities=index.similarities(ids, vector) if vector else _no_similarity(len(ids)),
                measures=index.measures(ids),
                index=index,
                trace=trace,
            )
        if query.text:
            trace.leg_hits = {"bm25": len(found.by_terms), "vector": len(found.by_vector)}
            trace.best_cosine = float(candidates.best(candidates.cosine)) if found.by_vector else None
        return candidates

    def visitor(
        self, moment: datetime, user_id: str | None, session_id: str | None, index: Index | None = None
    ) -> Visitor | None:
        """`index` is the request's reader."""
        index, met = self.index.reader() if index is None else index, self.visits.before(moment, user_id, session_id)
        indexed = index.fetch([], list(met), EVERYTHING)[1]
        return visitor_with({doc_id: met[doc_id] for doc_id in indexed}, index) if indexed else None

    def _recall(self, index: Index, typed: str, scope: Scope, trace: Trace, *, unquote: bool = False) -> _Recalled:
        with trace.timing("parse"):
            query = self.parser.parse(typed, unquote=unquote, command=is_command(typed, self.index))
        if query.required or query.excluded:
            scope = replace(scope, required=query.required, excluded=query.excluded)
        with trace.timing("encode"):
            vector = self.encoder.encode_query(query.text) if self.encoder and query.text else None
        with trace.timing("recall"):
            exact = [query.literal] if query.literal else query.model_numbers[:MAX_MODEL_NUMBERS]
            by_terms, by_vector = index.recall(query.weights, vector, self.depths, scope, exact)
        unmet = query.required and not (query.literal or by_terms)
        if unmet and not any(index.recall(query.weights, None, (1, 0), Scope(required=query.required))):
            # A pasted sentence may quote words that no document does. The reply shows what was searched.
            return self._recall(index, typed, replace(scope, required=()), trace, unquote=True)
        return _Recalled(query, vector, scope, by_terms, by_vector)


def visitor_with(met: Mapping[str, Activity], index: Index) -> Visitor:
    ids, (shown, clicks, bought, seconds_ago, in_session) = list(met), np.array([*met.values()], float).reshape(-1, 5).T
    found = index.evidence(ids, []), index.measures(ids), index.vectors_of
    return Visitor(ids, shown, clicks, bought > 0, seconds_ago, in_session > 0, *found)


def _no_similarity(size: int) -> Similarities:
    return Similarities(*np.zeros((2, size)), *np.zeros((2, size, 0), np.float32))


def _ranks(ids: list[str], leg: list[str]) -> Floats:
    return np.fromiter(map(dict(zip(leg, count(1))).get, ids, repeat(np.inf)), np.float64, len(ids))
