"""The layout of an index that ltr loads. Text is analysed here, so the cluster needs no plugin and agrees with ltr."""

import json
import zlib
from collections.abc import Iterator, Sequence
from datetime import UTC
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pybase64

from ltr.catalog.documents import ID
from ltr.filters import INSTANT, Bound
from ltr.index.bm25 import boosts_of
from ltr.index.cluster import knn
from ltr.index.cluster.client import Json
from ltr.index.cluster.layout import EPOCH, Fetched, all_of, any_of, as_numbers
from ltr.index.cluster.stored_tokens import Packing
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.signature import Signature
from ltr.neural.document_encoders import SPARSE_RECORD
from ltr.runtime.arrays import Floats
from ltr.text.analyzer import OVERLAY, STOP, VALUE_START, analyze, whole_form, words_of
from ltr.text.categories import with_ancestors
from ltr.text.identifiers import Phrase, is_identifier

_DAY = 86_400_000_000  # microseconds
_NEXT_VALUE = "\n"
_STOP = " |"  # a token that no phrase crosses
_MAX_REPEATS = 10  # of a boosted field's terms
_MAX_PASSAGES = 1_000_000  # of one document; a cluster's default is 10,000


class ManagedLayout:
    """Fields are named by the column's number, since its name may be anything."""

    vector_field = knn.NESTED_FIELD

    def __init__(self, signature: Signature, vector_size: int, packing: Packing | None) -> None:
        """`packing` is None for an index that ltr 0.2 loaded, whose documents are read from their source."""
        self._signature = signature
        self._packing = packing
        self._vector_size = vector_size
        self.only_ids = {"stored_fields": "_none_", "docvalue_fields": ["id"]}  # no document is decompressed
        self.any_document = {"term": {"is_document": True}}
        self.ties = [{"id": "asc"}]

    def id_of(self, hit: Json) -> str:
        doc_id: str = hit["fields"]["id"][0]
        return doc_id

    def wanting(self, *, vectors: bool) -> Json:
        if self._packing:
            return self.only_ids | {"docvalue_fields": ["id", "packed", "values", *(["vectors"] if vectors else [])]}
        return {"_source": True, "docvalue_fields": ["id"], "stored_fields": ["vectors"] if vectors else ["_id"]}

    def read(self, hit: Json) -> Fetched:
        fields = hit["fields"]
        vectors = None
        if "vectors" in fields:
            vectors = np.frombuffer(_decoded(fields["vectors"][0]), "<f2").reshape(-1, self._vector_size)
        if self._packing:
            return Fetched(partial(_inflated, fields["values"][0]), vectors, _decoded(fields["packed"][0]))
        return Fetched(hit["_source"].get("document", {}).copy, vectors)

    def term(self, term: str, weight: float = 1) -> Json:
        return {"term": {"terms": {"value": term, "boost": weight}}}

    def clauses_of(self, term: str) -> int:
        return 1

    def phrase(self, phrase: Phrase) -> Json:
        if phrase.forms:
            with_stops = [form + _STOP * stop for form, stop in zip(phrase.forms, phrase.stops, strict=True)]
            ways = {" ".join(phrase.forms), " ".join(with_stops).removesuffix(_STOP)}
            if phrase.whole:
                ways.add(phrase.whole_form)
            return any_of([{"match_phrase": {"forms": way}} for way in sorted(ways)])
        whole = [self.term(phrase.whole)] if phrase.whole else []
        return any_of([{"match_phrase": {"phrases": " ".join(phrase.terms)}}, *whole])

    def keywords(self, column: str, keys: tuple[str, ...]) -> Json:
        field = f"keyword_{self._signature.keywords.index(column)}"
        return {"terms": {field: list(keys)}} if keys else any_of([])

    def within(self, column: str, bounds: tuple[Bound, ...], zone: str | None) -> Json:
        field = self.sort_field(column)
        in_utc = {"range": {field: as_numbers(bounds, UTC)}}
        if zone in (None, "UTC"):
            return in_utc
        # A day with no time is stored as midnight UTC, and is that day everywhere.
        in_zone = {"range": {field: as_numbers(bounds, ZoneInfo(str(zone)))}}
        is_day = {"term": {"days": field}}
        return any_of([all_of([is_day, in_utc]), {"bool": {"filter": in_zone, "must_not": is_day}}])

    def facet_field(self, column: str) -> str:
        return f"spelt_{self._signature.keywords.index(column)}"

    def sort_field(self, column: str) -> str:
        return f"measure_{self._signature.measures.index(column)}"

    def definition(self, maker: knn.Knn | None) -> Json:
        words = {"type": "text", "analyzer": "whitespace"}
        fields: Json = {
            "id": {"type": "keyword", "index": False},
            "is_document": {"type": "boolean", "doc_values": False},
            "document": {"type": "object", "enabled": False},
            "terms": words | {"index_options": "freqs"},
            "phrases": words | {"norms": False},
            "forms": words | {"norms": False},
            "days": {"type": "keyword", "doc_values": False},
            "vectors": {"type": "binary", "store": True},
        }
        if self._packing:  # doc values, which the cluster reads with no decompressing or parsing
            fields |= {name: {"type": "binary", "doc_values": True} for name in ("packed", "values", "vectors")}
        for number, column in enumerate(self._signature.keywords):
            fields[f"keyword_{number}"] = {"type": "keyword", "doc_values": False}
            fields[self.facet_field(column)] = {"type": "keyword", "index": False}
        fields |= {self.sort_field(column): {"type": "double"} for column in self._signature.measures}
        if "sparse" in self._signature.stages:
            fields["sparse"] = {"type": "rank_features"}
        if maker:
            fields[knn.PASSAGES] = knn.vector_mapping(maker, self._vector_size)
        scoring = {"type": "BM25", "k1": self._signature.bm25.k1, "b": self._signature.bm25.b}
        settings: Json = {"similarity": {"default": scoring}, "mapping.nested_objects.limit": _MAX_PASSAGES}
        if maker == "opensearch":
            settings["knn"] = True
        return {
            "settings": settings,
            "mappings": {"dynamic": "strict", "_source": {"includes": ["document"]}, "properties": fields},
        }

    def sources(self, index: EmbeddedIndex, ids: list[str], terms: pl.Series, *, for_knn: bool) -> Iterator[Json]:
        """What to send for each of `ids`. `terms` has the index's terms by number."""
        signature = self._signature
        own = signature.own_vectors
        columns = [name for name in signature.columns if not (own and own.searched and name == own.column)]
        documents = index.documents(ids, columns).with_columns(pl.col(pl.Datetime).to_physical())
        packed = self._packing.pack(index, ids) if self._packing else None
        for row, (all_terms, phrases) in zip(documents.iter_rows(named=True), _words(index, ids, terms), strict=True):
            doc_id = row.pop(ID)
            source = {"id": doc_id, "is_document": True, "document": row, "terms": all_terms, "phrases": phrases}
            source |= self._filter_fields(row) | {"forms": self._forms(doc_id, row)}
            if packed:
                source["packed"] = _encoded(next(packed))
                source["values"] = _encoded(zlib.compress(json.dumps(row, ensure_ascii=False).encode()))
            if "sparse" in signature.stages:
                weighted = index.encodings([doc_id], "sparse")[0].view(SPARSE_RECORD).ravel()
                source["sparse"] = {str(term): weight for term, weight in weighted.tolist()}
            if signature.encoder:
                vectors = index.stored_vectors(doc_id)
                source["vectors"] = _encoded(vectors.astype("<f2").tobytes())
                if for_knn:
                    passages = vectors[1:][vectors[1:].any(axis=1)]  # zeros have no cosine, and are refused
                    source[knn.PASSAGES] = [{"vector": each} for each in knn.as_json(passages)]
            yield source

    def _forms(self, doc_id: str, row: dict[str, Any]) -> list[str]:
        """For quotes: each value's words as they are spelt, and then each word that is written in parts."""
        signature = self._signature
        values = [value for name in signature.searched("title", "text") if (value := row[name])]
        values += [value for name in signature.searched("keyword") for value in row[name] or ()]
        values += [
            str((EPOCH + row[name] * INSTANT).year) for name in signature.searched("date") if row[name] is not None
        ]
        texts = []
        wholes = {whole_form(word) for word in words_of(doc_id)[:1] if is_identifier(word)}
        for tokens in map(analyze, values):
            placed = (token for token in tokens if not token.marks & OVERLAY)
            texts.append(" ".join(token.form + _STOP * bool(token.marks & STOP) for token in placed))
            wholes.update(token.form for token in tokens if token.marks & OVERLAY and token.form)
        return texts + sorted(wholes)

    def _filter_fields(self, row: dict[str, Any]) -> Json:
        fields: Json = {self.sort_field(column): row[column] for column in self._signature.measures}
        dates = (column for column in self._signature.named("date") if row[column] is not None)
        fields["days"] = [self.sort_field(column) for column in dates if row[column] % _DAY == 0]
        for number, column in enumerate(self._signature.keywords):
            first_spelling = {value.lower(): value for value in reversed(with_ancestors(row[column] or ()))}
            fields[f"keyword_{number}"] = list(first_spelling)
            fields[self.facet_field(column)] = list(first_spelling.values())
        return fields


def sparse_query(weights: Floats) -> Json:
    """The dot product, to the nine bits in which the cluster keeps each weight."""
    terms = np.flatnonzero(weights > 0).tolist()
    clauses = [{"field": f"sparse.{term}", "linear": {}, "boost": float(weights[term])} for term in terms]
    return any_of([{"rank_feature": clause} for clause in clauses])


def _encoded(data: bytes) -> str:
    return pybase64.b64encode_as_string(data)


def _decoded(text: str) -> bytes:
    """OpenSearch leaves the padding out. With `validate`, it takes the fast path."""
    return pybase64.b64decode(text + "=" * (-len(text) % 4), validate=True)


def _inflated(text: str) -> dict[str, Any]:
    values: dict[str, Any] = json.loads(zlib.decompress(_decoded(text)))
    return values


def _words(index: EmbeddedIndex, ids: Sequence[str], terms: pl.Series) -> Iterator[tuple[str, list[str]]]:
    """Each document's terms together, a boosted field's repeated; and those that have a position, value by value."""
    tokens = index.evidence(ids, []).tokens
    fields = index.signature.fields
    boosts = boosts_of(index.signature.bm25, fields)
    repeats = np.rint(boosts / boosts.min()).clip(max=_MAX_REPEATS).astype(np.int64)
    frame = pl.DataFrame(
        {
            "document": tokens.cell // len(fields),
            "term": terms.gather(tokens.term),
            "repeats": repeats[tokens.cell % len(fields)],
            "has_position": tokens.marks & OVERLAY == 0,
            "separator": np.where(tokens.marks & VALUE_START, _NEXT_VALUE, " "),
        }
    )
    texts = frame.group_by("document").agg(
        terms=pl.col("term").repeat_by("repeats").explode().str.join(" "),
        phrases=(pl.col("separator") + pl.col("term")).filter("has_position").str.join(""),
    )
    found = {document: (words, phrases.strip().split(_NEXT_VALUE)) for document, words, phrases in texts.iter_rows()}
    return (found.get(document, ("", [])) for document in range(len(ids)))
