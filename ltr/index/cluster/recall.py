"""Every leg's search in one round trip."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ltr.errors import ClusterError
from ltr.index.cluster import knn
from ltr.index.cluster.client import Json
from ltr.index.cluster.layout import all_of, among, worth
from ltr.index.cluster.local import KnownIds, LocalVectors
from ltr.index.cluster.managed_layout import sparse_query
from ltr.index.cluster.query_dsl import QueryDsl
from ltr.index.cluster.session import MAX_HITS, Session
from ltr.index.interface import EVERYTHING, EXACT_DEPTH, IndexSearch, Scope, SparseSearch, TermSearch, VectorSearch
from ltr.index.signature import Signature
from ltr.runtime.arrays import best_first

# With local vectors and a scope, in multiples of the leg's depth:
LEAST_OFFERED = 8  # of the nearest, for the cluster to test against the scope
RETURNED = 3  # of those that pass; more than the depth, since the cluster orders them only by tier


@dataclass(frozen=True)
class _Plan:
    """How one leg is answered."""

    bodies: dict[str, Json] = field(default_factory=dict)  # for the cluster, under the names that a shortfall gives
    ids: list[str] = field(default_factory=list)  # the answer itself, where the cluster need not be asked


@dataclass(frozen=True)
class ClusterRecall:
    signature: Signature
    queries: QueryDsl
    known: KnownIds
    local: LocalVectors | None
    knn: knn.Knn | None

    def recall(self, session: Session, searches: Mapping[str, IndexSearch], scope: Scope) -> dict[str, list[str]]:
        allowed = self.queries.scope(scope)
        plans: dict[str, _Plan] = {}
        for leg, search in searches.items():
            if isinstance(search, TermSearch):
                plans[leg] = self._plan_terms(leg, search, allowed)
            elif isinstance(search, SparseSearch):
                query = {"bool": {"must": sparse_query(search.weights), "filter": allowed}}
                plans[leg] = _Plan({f"{leg} leg": {"size": search.depth, "query": query}})
            else:
                plans[leg] = self._plan_vector(leg, search, scope, allowed)
        only_ids = self.queries.layout.only_ids
        bodies = {name: body | only_ids for plan in plans.values() for name, body in plan.bodies.items()}
        try:
            replies = session.search(bodies, preference=_preference(searches))
        except ClusterError:
            if not (session.may_degrade and any(plan.ids for plan in plans.values())):
                raise
            session.shortfalls += [f"the cluster's {leg} leg failed" for leg, plan in plans.items() if plan.bodies]
            return {leg: plan.ids for leg, plan in plans.items()}

        found: dict[str, list[str]] = {}
        for leg, plan in plans.items():
            ids = list(dict.fromkeys(doc_id for name in plan.bodies for doc_id in session.ids_in(replies.get(name))))
            search = searches[leg]
            if ids and isinstance(search, VectorSearch):
                ids = self._nearest_first(ids, search)
            found[leg] = ids or plan.ids
        return found

    def _plan_terms(self, leg: str, search: TermSearch, allowed: Json) -> _Plan:
        if not (search.weights and search.depth):
            return _Plan()
        bm25 = self.queries.bm25(search.weights)
        bodies = {f"{leg} leg": {"size": search.depth, "query": {"bool": {"must": bm25, "filter": allowed}}}}
        for number, phrase in enumerate(search.exact, start=1):
            query = {"bool": {"must": bm25, "filter": [allowed, self.queries.layout.phrase(phrase)]}}
            bodies[f"{leg} leg's exact match {number}"] = {"size": min(search.depth, EXACT_DEPTH), "query": query}
        if search.head:
            query = {"bool": {"must": bm25, "filter": [allowed, self.queries.layout.term(search.head)]}}
            bodies[f"{leg} leg's main products"] = {"size": min(search.depth, EXACT_DEPTH), "query": query}
        return _Plan(bodies)

    def _plan_vector(self, leg: str, search: VectorSearch, scope: Scope, allowed: Json) -> _Plan:
        vector = self.signature.checked(search.vector)
        depth = search.depth
        if not (depth and len(self.known.ids)):
            return _Plan()
        if self.local is None:
            layout = self.queries.layout
            narrowed = None if scope == EVERYTHING else all_of([allowed, layout.any_document])
            body = knn.nearest(self.knn or "opensearch", layout.vector_field, vector, depth, narrowed)
            return _Plan({f"{leg} leg": body})
        if scope == EVERYTHING:
            return _Plan(ids=self.known.ids.gather(self.local.nearest(vector, depth)).to_list())

        # Only the cluster knows what passes. If few documents do, all are compared; if many, enough are among the
        # nearest `offered`. The two meet when that is the geometric mean of the depth and the catalog's size.
        is_narrow = bool(scope.filter or scope.within or scope.required or scope.only)
        offered = LEAST_OFFERED * depth
        if is_narrow:
            offered = max(offered, 2 * math.isqrt(depth * len(self.known.ids)))
        offered = min(offered, MAX_HITS)
        nearest = self.known.ids.gather(self.local.nearest(vector, offered)).to_list()
        query = {"bool": {"filter": allowed, "should": _tiers(nearest, depth, offered), "minimum_should_match": 1}}
        bodies: dict[str, Json] = {f"{leg} leg": {"size": RETURNED * depth, "query": query}}
        if is_narrow:
            bodies[f"{leg} leg's list of the filter's documents"] = {
                "size": offered,
                "query": allowed,
                "sort": ["_doc"],
            }
        return _Plan(bodies)

    def _nearest_first(self, ids: list[str], search: VectorSearch) -> list[str]:
        if self.local is None:  # the cluster's k-NN has ordered them
            return ids
        cosines = self.local.compare(self.known.indices(ids), self.signature.checked(search.vector))[0]
        return [ids[row] for row in best_first(cosines, search.depth)]


def _tiers(nearest: Sequence[str], depth: int, offered: int) -> list[Json]:
    """Queries that score the first `depth` ids highest, those up to twice that depth next, and so on."""
    cuts = [0, *(depth << tier for tier in range((offered // depth).bit_length() + 1))]
    return [worth(among(nearest[start:end]), len(cuts) - tier) for tier, (start, end) in enumerate(pairwise(cuts))]


def _preference(searches: Mapping[str, IndexSearch]) -> str:
    """Copies of a shard score a little differently, so one query keeps to one copy: that of its first term search."""
    terms = next((sorted(search.weights) for search in searches.values() if isinstance(search, TermSearch)), [])
    return hashlib.blake2b(ascii(terms).encode(), digest_size=4).hexdigest()
