"""One request's round trips to the cluster, and what they have brought so far."""

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache

from ltr.errors import ClusterError
from ltr.index.cluster.client import Cluster, Json, reason_of, shortfall_of
from ltr.index.cluster.layout import Fetched, among
from ltr.index.cluster.query_dsl import QueryDsl
from ltr.index.interface import EVERYTHING, Scope

MAX_HITS = 10_000  # a cluster's default `max_result_window`
KEPT_FOR_TRAINING = 100_000  # documents
_IN_SCOPE = "in scope"  # among a hit's `matched_queries`


@dataclass(frozen=True)
class Link:
    """What all sessions share."""

    cluster: Cluster
    index: str
    queries: QueryDsl
    # None where no visitor waits. A partial answer is then an error, and documents are kept from one query to the next.
    shard_ms: int | None
    kept: LRUCache[str, Fetched] = field(default_factory=lambda: LRUCache(KEPT_FOR_TRAINING))
    keeping: threading.Lock = field(default_factory=threading.Lock)


class Session:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._layout = link.queries.layout
        self.may_degrade = bool(link.shard_ms)
        self.shortfalls: list[str] = []
        self.documents: dict[str, Fetched | None] = {}  # None for one that the cluster lacks
        self._passing: dict[Scope, dict[str, bool]] = {}

    def search(self, searches: Mapping[str, Json], *, preference: str | None = None) -> dict[str, Json]:
        """One round trip, for searches by name. One that fails is left out, unless all do."""
        if not searches:
            return {}
        link = self._link
        header = {"preference": preference} if preference else {}
        limits: Json = {"track_total_hits": False}
        if link.shard_ms:
            limits["timeout"] = f"{link.shard_ms}ms"
        replies: dict[str, Json] = {}
        for _ in range(2):  # a node that dies in mid-search takes a shard's answer with it, and its copy has the same
            lacking = [name for name in searches if name not in replies or _is_worth_repeating(replies[name])]
            if lacking:
                answers = link.cluster.search(link.index, [limits | searches[name] for name in lacking], **header)
                replies |= dict(zip(lacking, answers, strict=True))
        shortfalls = {name: shortfall_of(reply) for name, reply in replies.items()}
        faults = [f"the cluster's {name} {shortfall}" for name, shortfall in shortfalls.items() if shortfall]
        answered = {name: reply for name, reply in replies.items() if "error" not in reply}
        reasons = list(dict.fromkeys(filter(None, map(reason_of, replies.values()))))
        if reasons and self.may_degrade:  # a reason may quote a rule or a private value, so no caller is told it
            logging.getLogger("ltr").warning("Searching %s failed: %s", link.index, "; ".join(reasons))
            reasons = []
        if faults and not (answered and self.may_degrade):
            raise ClusterError(f"Searching {link.index} failed: {'; '.join(faults + reasons)}.")
        self.shortfalls += [fault for fault in faults if fault not in self.shortfalls]
        return answered

    def ids_in(self, reply: Json | None) -> list[str]:
        return list(map(self._layout.id_of, reply["hits"]["hits"])) if reply else []

    def fetch(self, ids: Sequence[str], scope: Scope, with_vectors: Sequence[bool]) -> None:
        """One round trip for the documents, and for whether each is in `scope`."""
        if not self._link.shard_ms:
            with self._link.keeping:
                self.documents |= {each: self._link.kept[each] for each in ids if each in self._link.kept}
        is_unsettled = scope != EVERYTHING and not self._passing.get(scope, {}).keys() >= set(ids)
        wanted: dict[bool, list[str]] = {False: [], True: []}  # by whether their vectors are wanted too
        for doc_id, vectors in zip(ids, with_vectors, strict=True):
            if is_unsettled or doc_id not in self.documents:
                wanted[vectors].append(doc_id)
        replies = self.search(self._document_searches(wanted, scope if is_unsettled else None))
        hits = {self._layout.id_of(hit): hit for reply in replies.values() for hit in reply["hits"]["hits"]}
        found = {doc_id: self._layout.read(hit) for doc_id, hit in hits.items()}
        asked = wanted[False] + wanted[True]
        self.documents |= dict.fromkeys(asked) | found
        if is_unsettled:
            passing = {doc_id: _IN_SCOPE in hits.get(doc_id, {}).get("matched_queries", ()) for doc_id in asked}
            self._passing.setdefault(scope, {}).update(passing)
        if not self._link.shard_ms:
            with self._link.keeping:
                self._link.kept.update(found)

    def admit(self, ids: Sequence[str], scope: Scope) -> list[str]:
        """With no round trip for the documents that were fetched under this scope."""
        verdicts = {doc_id: self._verdict(doc_id, scope) for doc_id in ids}
        if unknown := [doc_id for doc_id, verdict in verdicts.items() if verdict is None]:
            query = {"bool": {"filter": [among(unknown), self._link.queries.scope(scope)]}}
            body = {"size": min(len(unknown), MAX_HITS), "query": query} | self._layout.only_ids
            verdicts |= dict.fromkeys(self.ids_in(self.search({"filter": body})["filter"]), True)
        return [doc_id for doc_id in ids if verdicts[doc_id]]

    def _document_searches(self, wanted: Mapping[bool, list[str]], scope: Scope | None) -> dict[str, Json]:
        tests = [{"bool": {"filter": self._link.queries.scope(scope), "_name": _IN_SCOPE}}] if scope else []
        searches = {}
        for with_vectors, ids in wanted.items():
            for start in range(0, len(ids), MAX_HITS):
                name = "documents and vectors" if with_vectors else "documents"
                if start:
                    name += f" from {start}"
                batch = ids[start : start + MAX_HITS]
                body = {"size": len(batch), "query": {"bool": {"filter": among(batch), "should": tests}}}
                searches[name] = body | self._layout.wanting(vectors=with_vectors)
        return searches

    def _verdict(self, doc_id: str, scope: Scope) -> bool | None:
        """Whether it exists and is in `scope`. None if the cluster must be asked."""
        if doc_id not in self.documents:
            return None
        if self.documents[doc_id] is None:
            return False
        return scope == EVERYTHING or self._passing.get(scope, {}).get(doc_id)


def _is_worth_repeating(reply: Json) -> bool:
    return bool(shortfall_of(reply)) and not reply.get("timed_out")
