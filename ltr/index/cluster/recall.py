"""Both legs in one round trip."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ltr.errors import ClusterError
from ltr.index.cluster import knn
from ltr.index.cluster.client import Json
from ltr.index.cluster.layout import all_of, among, worth
from ltr.index.cluster.local import KnownIds, LocalVectors
from ltr.index.cluster.query_dsl import QueryDsl
from ltr.index.cluster.session import MAX_HITS, Session
from ltr.index.interface import EVERYTHING, EXACT_DEPTH, Scope
from ltr.runtime.arrays import Floats, best_first
from ltr.text.identifiers import Phrase

_BM25, _VECTOR, _FEW = "BM25 leg", "vector leg", "list of the filter's documents"


@dataclass(frozen=True)
class Legs:
    queries: QueryDsl
    known: KnownIds
    local: LocalVectors | None
    knn: knn.Knn | None

    def recall(
        self,
        session: Session,
        weights: Mapping[str, float],
        vector: Floats | None,
        depths: tuple[int, int],
        scope: Scope,
        exact: Sequence[Phrase],
    ) -> tuple[list[str], list[str]]:
        layout, allowed = self.queries.layout, self.queries.scope(scope)
        lexical, vector = {}, vector if depths[1] and len(self.known.ids) else None
        if weights and depths[0]:
            bm25 = self.queries.bm25(weights)
            lexical[_BM25] = {"size": depths[0], "query": {"bool": {"must": bm25, "filter": allowed}}}
            for number, phrase in enumerate(exact, start=1):
                query = {"bool": {"must": bm25, "filter": [allowed, layout.phrase(phrase)]}}
                lexical[f"exact match {number}"] = {"size": min(depths[0], EXACT_DEPTH), "query": query}
        semantic, nearest = ({}, []) if vector is None else self._vector_searches(vector, depths[1], scope, allowed)
        searches = {name: body | layout.only_ids for name, body in (lexical | semantic).items()}
        # Copies of a shard score a little differently, so one query keeps to one copy.
        preference = hashlib.blake2b(ascii(sorted(weights)).encode(), digest_size=4).hexdigest()
        try:
            replies = session.search(searches, preference=preference)
        except ClusterError:
            if not (nearest and session.may_degrade):
                raise
            session.shortfalls.append("the cluster's BM25 leg failed")
            return [], nearest
        by_terms = list(dict.fromkeys(each for name in lexical for each in session.ids_in(replies.get(name))))
        by_vector = list(dict.fromkeys(each for name in semantic for each in session.ids_in(replies.get(name))))
        if self.local and vector is not None and semantic:
            cosines = self.local.compare(self.known.indices(by_vector), vector)[0]
            by_vector = [by_vector[i] for i in best_first(cosines, depths[1])]
        return by_terms, by_vector or nearest

    def _vector_searches(
        self, vector: Floats, depth: int, scope: Scope, allowed: Json
    ) -> tuple[dict[str, Json], list[str]]:
        """What to ask the cluster, or the ids themselves where it need not be asked."""
        if self.local is None:
            narrowed = None if scope == EVERYTHING else all_of([allowed, self.queries.layout.any_document])
            return {
                _VECTOR: knn.nearest(
                    self.knn or "opensearch", self.queries.layout.vector_field, vector, depth, narrowed
                )
            }, []
        if scope == EVERYTHING:
            return {}, self.known.ids.gather(self.local.nearest(vector, depth)).to_list()
        # Only the cluster knows what passes. If few documents do, all are compared; if many, enough are among the
        # nearest `wide`. The two meet when `wide` is the geometric mean of the depth and the catalog's size.
        narrowing = scope.filter or scope.required or scope.only
        wide = min(max(2 * math.isqrt(depth * len(self.known.ids)) * bool(narrowing), 8 * depth), MAX_HITS)
        ids = self.known.ids.gather(self.local.nearest(vector, wide)).to_list()
        cuts = [0, *(depth << tier for tier in range((wide // depth).bit_length() + 1))]
        tiers = [worth(among(ids[start:end]), len(cuts) - n) for n, (start, end) in enumerate(pairwise(cuts))]
        query = {"bool": {"filter": allowed, "should": tiers, "minimum_should_match": 1}}
        few = {_FEW: {"size": wide, "query": allowed, "sort": ["_doc"]}} if narrowing else {}
        return {_VECTOR: {"size": 3 * depth, "query": query}} | few, []
