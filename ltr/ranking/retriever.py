"""Recall: from a typed query to its candidates, with both legs' evidence for every one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ltr.arrays import Floats
from ltr.index.evidence import terms_of
from ltr.index.interface import Index, Scope, Similarities
from ltr.neural.encoder import Encoder
from ltr.ranking.candidates import Candidates
from ltr.settings import Settings
from ltr.text.query import Query, QueryParser

EXACT_DEPTH, MAX_MODEL_NUMBERS = 30, 3


class Retriever:
    def __init__(self, index: Index, encoder: Encoder | None, settings: Settings) -> None:
        self.index = index
        self.encoder = encoder
        self._depths = settings.recall.bm25_depth, settings.recall.vector_depth
        self.parser = QueryParser(settings.queries, index, encoder.knows_word if encoder else lambda word: False)

    def gather(self, typed: str, also: Sequence[str] = (), filters: Mapping[str, Any] | None = None) -> Candidates:
        """The recalled documents, then those of `also` that exist and are in scope."""
        query = self.parser.parse(typed)
        if query.required and not query.literal and not self._anything_has(query):
            # A pasted sentence may quote words that no document does. The reply shows what was searched.
            query = self.parser.parse(typed, unquote=True)
        scope = Scope(filters or {}, query.required, query.excluded)
        vector = self.encoder.encode_query(query.text) if self.encoder and query.text else None
        by_terms, by_vector = self.index.recall(query.weights, vector, self._depths, scope)
        by_terms = list(dict.fromkeys(by_terms + self._exact_matches(query, scope)))
        recalled = dict.fromkeys(by_terms + by_vector)
        ids = list(recalled | dict.fromkeys(self.index.admit(also, scope) if also else ()))

        phrases = (*query.model_numbers, *([query.literal] if query.literal else []))
        no_similarity = Similarities(*np.zeros((2, len(ids))), *np.zeros((2, len(ids), 0)))
        return Candidates(
            typed=typed,
            query=query,
            vector=vector,
            signature=self.index.signature,
            ids=ids,
            recalled=len(recalled),
            bm25_ranks=_ranks(ids, by_terms),
            vector_ranks=_ranks(ids, by_vector),
            evidence=self.index.evidence(ids, list(dict.fromkeys([*query.weights, *terms_of(*phrases)]))),
            similarities=self.index.similarities(ids, vector) if vector else no_similarity,
            documents=self.index.documents(ids),
        )

    def _anything_has(self, query: Query) -> bool:
        return any(self.index.recall(query.weights, None, (1, 0), Scope(required=query.required)))

    def _exact_matches(self, query: Query, scope: Scope) -> list[str]:
        """An identifier's parts may be so common that near misses fill the whole leg."""
        phrases = [query.literal] if query.literal else query.model_numbers[:MAX_MODEL_NUMBERS]
        depths = min(self._depths[0], EXACT_DEPTH), 0
        scopes = [replace(scope, required=(*scope.required, phrase)) for phrase in phrases]
        return [doc_id for exact in scopes for doc_id in self.index.recall(query.weights, None, depths, exact)[0]]


def _ranks(ids: list[str], leg: list[str]) -> Floats:
    rank_of = {doc_id: rank for rank, doc_id in enumerate(leg, start=1)}
    return np.array([rank_of.get(doc_id, np.inf) for doc_id in ids], np.float64)
