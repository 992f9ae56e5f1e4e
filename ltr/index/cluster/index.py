"""The `Index` protocol on a cluster: one round trip recalls ids, and one fetches their documents.

Evidence is then made here, from their tokens and the term statistics, so features are those of the embedded index.
"""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from ltr.catalog.documents import ID
from ltr.filters import Condition
from ltr.index.cluster.analysing import CachingAnalyser
from ltr.index.cluster.attached_layout import AttachedLayout
from ltr.index.cluster.client import Cluster, Json
from ltr.index.cluster.index_summary import IndexSummary
from ltr.index.cluster.layout import Fetched, Layout, all_of, among
from ltr.index.cluster.local import KnownIds, LocalEncodings, LocalVectors
from ltr.index.cluster.managed_layout import ManagedLayout
from ltr.index.cluster.own_analyzer import OwnAnalyzer
from ltr.index.cluster.query_dsl import QueryDsl
from ltr.index.cluster.recall import ClusterRecall
from ltr.index.cluster.session import MAX_HITS, Link, Session
from ltr.index.cluster.stored_tokens import Packing
from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.index.evidence import Evidence
from ltr.index.interface import EVERYTHING, Counts, Extent, IndexSearch, Matches, Scope, Similarities
from ltr.index.lexicon import Lexicon, Names, read_names
from ltr.index.manifest import SUMMARY, IndexManifest, opening
from ltr.index.own_vectors import unit_vectors
from ltr.neural.identity import QueryVector, Stage
from ltr.runtime.arrays import Floats, Ints
from ltr.text.categories import with_ancestors

FRESH_SECONDS = 5  # the cluster's documents change without a new version
JOINT_COUNT_LIMIT = 1000  # the cluster stops counting there
_GONE = Fetched(dict)


class ClusterIndex:
    is_remote = True

    def __init__(self, folder: Path, timeout_ms: int | None = None) -> None:
        """With a `timeout_ms`, it answers with what has come by then, and its `shortfalls` say so."""
        manifest = IndexManifest.read(folder)
        summary = IndexSummary.read(folder)
        files = folder / SUMMARY
        self.version = folder.name
        self.signature = manifest.signature
        self.edits_applied = manifest.edits_applied
        self.place = summary.place
        self.fresh_seconds = FRESH_SECONDS if timeout_ms else math.inf
        self._vector_size = summary.vector_size
        with opening(folder, manifest):
            names: list[Names] = []
            for each in manifest.segments:
                names.append(read_names(files / each.name, sum(len(earlier.terms) for earlier in names)))
            self._lexicon = Lexicon(names, load_array(files, "frequencies"), summary.totals)
            self._known = KnownIds(files)
            self._local = None
            if self.signature.encoder and not self.place.knn and manifest.segments:
                self._local = LocalVectors(files, manifest.segments, summary.vector_size)
            self._encodings = {each: LocalEncodings(files, manifest.segments, each) for each in self.signature.stages}
            self._packing = Packing(files, self.signature) if self.place.is_packed else None
            self._own_analyzer = None
            layout: Layout = ManagedLayout(self.signature, summary.vector_size, self._packing)
            if self.place.fields is not None:  # an attached index
                spellings = dict(pl.read_parquet(files / "spellings.parquet", glob=False).iter_rows())
                layout = attached = AttachedLayout(self.signature, self.place.fields, spellings)
                if attached.own_analyzer_fields:
                    self._own_analyzer = OwnAnalyzer(attached, self.signature.fields)
        self._queries = QueryDsl(layout, self._lexicon, summary.steps)
        self._recall = ClusterRecall(self.signature, self._queries, self._known, self._local, self.place.knn)
        cluster = Cluster(self.place.hosts, timeout_ms / 1000) if timeout_ms else Cluster(self.place.hosts)
        shard_ms = timeout_ms // 2 if timeout_ms else None
        self._link = Link(cluster, self.place.searched(self.signature), self._queries, shard_ms)
        self._analyser = CachingAnalyser(self.signature, self._lexicon)
        self._own_session: Session | None = None

    def reader(self) -> Self:
        reader = copy.copy(self)
        reader._own_session = Session(self._link)
        return reader

    @property
    def _session(self) -> Session:
        return self._own_session or Session(self._link)

    @property
    def shortfalls(self) -> Sequence[str]:
        return self._session.shortfalls

    def __len__(self) -> int:
        return len(self._known.ids)

    def __contains__(self, doc_id: str) -> bool:
        # One that a partial answer lacked is no new arrival, which would be shown whatever the rules say.
        fetched = self._session.documents
        if doc_id in fetched and (fetched[doc_id] or not self.shortfalls):
            return fetched[doc_id] is not None
        return bool(self._known.indices([doc_id])[0] >= 0)

    def idf(self, term: str) -> float:
        return self._lexicon.idf(term)

    def document_frequency(self, term: str) -> int:
        return self._lexicon.frequency(term)

    def joint_frequencies(self, groups: Sequence[Sequence[str]], scope: Scope = EVERYTHING) -> list[int]:
        counts = [min(map(self._most_with, terms)) for terms in groups]
        counting = {"size": 0, "track_total_hits": JOINT_COUNT_LIMIT}
        searches = {
            f"count {number}": counting | {"query": all_of([self._queries.having(terms), self._queries.scope(scope)])}
            for number, terms in enumerate(groups)
            if counts[number] and (len(terms) > 1 or scope != EVERYTHING or not self._lexicon.frequency(terms[0]))
        }
        replies = self._session.search(searches)
        for name in searches:  # one that failed finds nothing, and so reveals nothing
            number = int(name.split()[1])
            found = replies[name]["hits"]["total"]["value"] if name in replies else 0
            counts[number] = min(counts[number], found)  # an attached index may not tell `-k` from `k`
        return counts

    def near_words(self, word: str, edits: int) -> list[str]:
        return self._lexicon.near_words(word, edits)

    def completions(self, beginning: str) -> list[str]:
        return self._lexicon.completions(beginning)

    def fields_with(self, term: str) -> set[str]:
        return set(compress(self.signature.fields, self._lexicon.frequencies_by_field(term)))

    def recall(self, searches: Mapping[str, IndexSearch], scope: Scope) -> dict[str, list[str]]:
        return self._recall.recall(self._session, searches, scope)

    def fetch(self, recalled: list[str], named: Sequence[str], scope: Scope) -> tuple[list[str], list[str]]:
        session = self._session
        self._fetch(session, list(dict.fromkeys([*recalled, *named])), scope)
        return session.admit(recalled, scope), session.admit(named, scope)

    def admit(self, ids: Sequence[str], scope: Scope) -> list[str]:
        return self._session.admit(ids, scope)

    def select(
        self, matches: Matches | None, scope: Scope, keys: Sequence[str], count: int, *, in_turn: bool = False
    ) -> list[str]:
        session = self._session
        weights = matches.weights if matches else {}
        body = self._queries.ordered(self._matching(matches, scope), keys, weights, in_turn=in_turn)
        body |= self._queries.layout.only_ids
        return session.ids_in(session.search({"ordering": body | {"size": min(count, MAX_HITS)}})["ordering"])

    def count(
        self, matches: Matches | None, scope: Scope, facets: Sequence[str], values: int, ids: Sequence[str]
    ) -> Counts:
        session = self._session
        layout = self._queries.layout
        buckets = 3 * values + 20  # more than are wanted, since spellings that differ in case are one value
        measures = self.signature.measures
        tallies: dict[str, Json] = {}
        for number, name in enumerate(facets):
            if name in measures:
                tallies[str(number)] = {"stats": {"field": layout.sort_field(name)}}
            else:
                tallies[str(number)] = {"terms": {"field": layout.facet_field(name), "size": buckets}}
        tallies["all"] = {"filter": {"match_all": {}}}
        body = {"query": self._matching(matches, scope), "aggs": tallies, "post_filter": among(ids), "size": len(ids)}
        reply = session.search({"count": body | layout.only_ids})["count"]
        found = reply["aggregations"]
        by_name = {name: found[str(number)] for number, name in enumerate(facets)}
        return Counts(
            total=found["all"]["doc_count"],
            facets={name: self._commonest(by_name[name]["buckets"], values) for name in facets if name not in measures},
            extents={name: self._extent(name, by_name[name]) for name in facets if name in measures},
            matching=set(session.ids_in(reply)),
        )

    def range_counts(self, matches: Matches | None, scope: Scope, ranges: Sequence[Condition]) -> list[int]:
        tallies = {str(number): {"filter": self._queries.condition(each)} for number, each in enumerate(ranges)}
        body = {"query": self._matching(matches, scope), "aggs": tallies, "size": 0}
        found = self._session.search({"ranges": body})["ranges"]["aggregations"]
        return [found[name]["doc_count"] for name in tallies]

    def evidence(self, ids: Sequence[str], terms: Sequence[str]) -> Evidence:
        documents = self._fetched(ids)
        if self._packing:
            store = self._packing.analysed([each.packed for each in documents])
        else:
            store = self._analyser.analysed(ids, documents)
        rows = np.arange(len(ids))
        evidence = self._lexicon.evidence([(store, rows, rows)], len(ids), terms)
        if self._own_analyzer:
            self._own_analyzer.add_matches(self._session, ids, evidence)
        return replace(evidence, known=evidence.known | evidence.counts.any(axis=(0, 1)))

    def similarities(self, ids: Sequence[str], vector: QueryVector) -> Similarities:
        query = self.signature.checked(vector)
        best, first, titles = self._compared(ids, query)
        return Similarities(best, np.vecdot(titles, query), first, titles)

    def passage_cosines(self, ids: Sequence[str], vector: QueryVector) -> list[Floats]:
        query = self.signature.checked(vector)

        def cosines(index: int, document: Fetched) -> Floats:
            if self._local and index >= 0:
                return self._local.passage_cosines(index, query)
            return np.zeros(1, np.float32) if document.vectors is None else document.vectors[1:] @ query

        return list(map(cosines, self._known.indices(ids).tolist(), self._fetched(ids)))

    def vectors_of(self, ids: Sequence[str]) -> Floats:
        own = self.signature.own_vectors
        if own and not own.searched:
            return unit_vectors(self.documents(ids, [own.column]), own)
        return self._compared(ids, np.zeros(self._vector_size, np.float32))[1]

    def encodings(self, ids: Sequence[str], stage: Stage) -> tuple[Ints, Ints]:
        return self._encodings[stage].of(self._known.indices(ids))

    def measures(self, ids: Sequence[str]) -> Floats:
        if self._packing:
            return self._packing.measures([each.packed for each in self._fetched(ids)])
        names = self.signature.measures
        rows = [list(map(each.values.get, names)) for each in self._fetched(ids)]
        return np.array(rows, np.float64).reshape(len(ids), len(names))

    def keywords(self, ids: Sequence[str], column: str) -> list[list[str]]:
        return [with_ancestors(map(str.lower, self._cell(document, column))) for document in self._fetched(ids)]

    def fields(self, doc_id: str, columns: Sequence[str]) -> dict[str, Any]:
        (document,) = self._fetched([doc_id])
        return {column: self._cell(document, column) for column in columns if column in self.signature.columns}

    def documents(self, ids: Sequence[str], columns: Sequence[str] | None = None) -> pl.DataFrame:
        schema = self.signature.document_schema
        fetched = self._fetched(ids)
        return pl.DataFrame(
            pl.Series(name, list(ids) if name == ID else [self._cell(each, name) for each in fetched], schema[name])
            for name in (schema.names() if columns is None else [ID, *columns])
        )

    def sample(self, count: int, seed: int) -> pl.DataFrame:
        indices = np.random.default_rng(seed).choice(len(self), min(count, len(self)), replace=False)
        reader = self.reader()
        return reader.documents(reader.fetch([], self._known.ids.gather(indices).to_list(), EVERYTHING)[1])

    def _commonest(self, buckets: list[Json], limit: int) -> list[tuple[str, int]]:
        """An attached index has no buckets for the categories above, so those add up the ones below."""
        counts = Counter[str]()
        spelling: dict[str, str] = {}
        for bucket in buckets:  # the commonest first
            value = str(bucket.get("key_as_string", bucket["key"]))
            for each in with_ancestors([value]) if self.signature.is_attached else [value]:
                counts[each.lower()] += bucket["doc_count"]
                spelling.setdefault(each.lower(), each)
        return [(spelling[key], counts[key]) for key in sorted(counts, key=lambda key: (-counts[key], key))[:limit]]

    def _extent(self, column: str, stats: Json) -> Extent | None:
        in_milliseconds = self.signature.is_attached and self.signature.columns[column] == "date"
        scale = 1000 if in_milliseconds else 1
        return (scale * stats["min"], scale * stats["max"]) if stats["count"] else None

    def _fetch(self, session: Session, ids: Sequence[str], scope: Scope) -> None:
        if self._local:  # only a document that is newer than the local vectors brings its own
            session.fetch(ids, scope, (self._known.indices(ids) < 0).tolist())
        else:
            session.fetch(ids, scope, [bool(self.signature.encoder)] * len(ids))

    def _fetched(self, ids: Sequence[str]) -> list[Fetched]:
        session = self._session
        if lacking := [doc_id for doc_id in ids if doc_id not in session.documents]:
            self._fetch(session, lacking, EVERYTHING)
        return [session.documents[doc_id] or _GONE for doc_id in ids]

    def _cell(self, document: Fetched, column: str) -> Any:
        return document.cell(column, self.signature.columns[column])

    def _most_with(self, term: str) -> int:
        """An index's own analyzer may find a word that no document spells."""
        frequency = self._lexicon.frequency(term)
        return JOINT_COUNT_LIMIT if not frequency and self._own_analyzer and term.isalnum() else frequency

    def _compared(self, ids: Sequence[str], query: Floats) -> tuple[Floats, Floats, Floats]:
        if self._local:
            indices = self._known.indices(ids)
            best, first, titles = self._local.compare(indices, query)
            remote = np.flatnonzero(indices < 0).tolist()
        else:
            best = np.zeros(len(ids), np.float32)
            first, titles = np.zeros((2, len(ids), len(query)), np.float32)
            remote = list(range(len(ids))) if len(query) else []
        documents = zip(remote, self._fetched([ids[row] for row in remote]), strict=True)
        if brought := {row: each.vectors for row, each in documents if each.vectors is not None}:
            rows = list(brought)
            vectors = np.concatenate(list(brought.values()), dtype=np.float32)
            starts = np.cumsum([0, *map(len, brought.values())])[:-1]
            cosines = np.vecdot(vectors, query)
            cosines[starts] = -np.inf  # a title is no passage
            best[rows] = np.maximum.reduceat(cosines, starts)
            titles[rows] = vectors[starts]
            first[rows] = vectors[starts + 1]
        return best, first, titles

    def _matching(self, matches: Matches | None, scope: Scope) -> Json:
        if matches is None:
            return self._queries.scope(scope)
        best = 0.0
        if matches.parts:
            covering = {"must": self._queries.coverage(matches.parts), "filter": self._queries.scope(scope.visible)}
            body = {"size": 1, "query": {"bool": covering}} | self._queries.layout.only_ids
            best = self._session.search({"best match": body})["best match"]["hits"]["max_score"] or 0
        return all_of([self._queries.scope(scope), self._queries.matches(matches, best)])
