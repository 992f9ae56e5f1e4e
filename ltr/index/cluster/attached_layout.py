"""The layout of a user's own index, which ltr only reads. Each term is asked for as the index's documents spell it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC
from itertools import islice, product
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import BaseModel

from ltr.errors import InputError, RequestError
from ltr.filters import Bound
from ltr.index.cluster import knn
from ltr.index.cluster.client import Cluster, Json
from ltr.index.cluster.layout import Fetched, any_of, as_numbers
from ltr.index.signature import Signature
from ltr.runtime.arrays import safe_divide
from ltr.settings import Role
from ltr.text.identifiers import Phrase

MAX_KEYWORDS, MAX_PHRASE_SPELLINGS = 500, 8  # each is a clause, of which a cluster allows 1,024
TEXTS, EXACT = ("text", "match_only_text", "search_as_you_type"), ("keyword", "constant_keyword", "wildcard", "boolean")
NUMBERS = ("long", "integer", "short", "byte", "double", "float", "half_float", "scaled_float", "unsigned_long")
DATES = ("date", "date_nanos")


class Field(BaseModel, frozen=True):
    kind: str  # as its mapping says
    exact: str | None  # the field, or sub-field, that holds its whole values

    def allows(self, role: Role) -> bool:
        if role in ("keyword", "private"):
            return self.exact is not None
        kinds = {"number": NUMBERS, "date": DATES, "vector": (*knn.FIELD_TYPES, *NUMBERS)}.get(role, TEXTS + EXACT[:3])
        return role == "ignored" or self.kind in kinds


def mapped_fields(cluster: Cluster, index: str) -> dict[str, Field]:
    """By dotted name. Of an alias over several indexes, the last one's mapping stands."""
    if not (mappings := cluster.call("GET", f"/{index}/_mapping", allow=[404])):
        raise InputError(f"The cluster has no index {index!r}. Check cluster.index in ltr.toml.")

    def walk(properties: Json, prefix: str) -> Iterator[tuple[str, Field]]:
        for name, mapping in properties.items():
            if (kind := mapping.get("type", "object")) == "object":
                yield from walk(mapping.get("properties", {}), f"{prefix}{name}.")
            elif mapping.get("index", True) or kind in knn.FIELD_TYPES:
                inner = (f".{sub}" for sub, each in mapping.get("fields", {}).items() if each["type"] == "keyword")
                suffix = "" if kind in EXACT + NUMBERS else next(inner, None)
                yield prefix + name, Field(kind=kind, exact=None if suffix is None else prefix + name + suffix)

    return dict(each for _, one in sorted(mappings.items()) for each in walk(one["mappings"].get("properties", {}), ""))


def wanted_fields(roles: Mapping[str, Role]) -> Json:
    """Dates come from the index's own reading of them, since a mapping may give them any format."""
    dates = [{"field": name, "format": "epoch_millis"} for name, role in roles.items() if role == "date"]
    return {"_source": [name for name, role in roles.items() if role != "date"], "docvalue_fields": dates}


def values_of(hit: Json, roles: Mapping[str, Role]) -> dict[str, Any]:
    def value(name: str, role: Role) -> Any:
        found = hit.get("fields", {}).get(name, []) if role == "date" else list(_at(hit.get("_source", {}), name))
        if role in ("keyword", "private"):
            return [str(each).lower() if isinstance(each, bool) else str(each) for each in found]
        if role in ("title", "text"):
            return ", ".join(map(str, found)) or None
        if role == "vector":
            return found or None
        with suppress(ValueError, IndexError):  # a mapping may have let a malformed value into the source
            if math.isfinite(number := float(found[0])):
                return round(number * 1000) if role == "date" else number
        return None

    return {name: value(name, role) for name, role in roles.items()}


def _at(source: Any, path: str) -> Iterator[Any]:
    """A dotted name may be written as one key or as objects within objects, and each may be a list."""
    if isinstance(source, list):
        for each in source:
            yield from _at(each, path)
    elif isinstance(source, dict):
        for key, each in source.items():
            if f"{path}.".startswith(f"{key}."):
                yield from _at(each, path[len(key) + 1 :])
    elif not path and source not in (None, ""):
        yield source


class AttachedLayout:
    def __init__(self, signature: Signature, fields: Mapping[str, Field], spellings: Mapping[str, list[str]]) -> None:
        """`spellings` has those of terms, and those of keywords whose capitals are not ASCII."""
        self._signature, self._fields, self._spellings = signature, fields, spellings
        own = signature.own_vectors
        self.only_ids, self.ties = {"_source": False}, list[Json]()
        self.any_document: Json = {"match_all": {}}
        self.vector_field = own.column if own and own.searched else ""
        self._without_vectors = {name: role for name, role in signature.columns.items() if name != self.vector_field}
        searched = filter(self._is_text, signature.searched("title", "text", "keyword"))
        self._searched = [f"{name}^{signature.bm25.boosts.get(name, 1)}" for name in searched]

    def id_of(self, hit: Json) -> str:
        doc_id: str = hit["_id"]
        return doc_id

    def wanting(self, *, vectors: bool) -> Json:
        return wanted_fields(self._signature.columns if vectors else self._without_vectors)

    def read(self, hit: Json) -> Fetched:
        values = values_of(hit, self._signature.columns)
        if not (vector := values.get(self.vector_field)):
            return Fetched(values)
        both = np.array([vector, vector], np.float32)
        return Fetched(values, safe_divide(both, float(np.linalg.norm(both[0]))))

    def term(self, term: str, weight: float = 1) -> Json:
        return {"dis_max": {"queries": list(map(self._as_phrase, self._spelt(term))), "boost": weight}}

    def phrase(self, phrase: Phrase) -> Json:
        ways = islice(product(*map(self._spelt, phrase.terms)), MAX_PHRASE_SPELLINGS)
        whole = [self.term(phrase.whole)] if phrase.whole else []
        return any_of([*(self._as_phrase(" ".join(words)) for words in ways), *whole])

    def keywords(self, column: str, keys: tuple[str, ...]) -> Json:
        field = self.facet_field(column)
        if not self._is_text(column):  # `lenient`, since these fail on a value of another type
            return any_of([{"match": {field: {"query": key, "lenient": True}}} for key in _few(column, keys)])
        spelt = [each for key in keys for each in self._spellings.get(keyword_key(key), ())]
        any_case = [{"term": {field: {"value": key, "case_insensitive": True}}} for key in _few(column, keys)]
        return any_of([{"terms": {field: spelt}}, *any_case])

    def within(self, column: str, bounds: tuple[Bound, ...], zone: str | None) -> Json:
        limits: Json = as_numbers(bounds, ZoneInfo(zone) if zone else UTC)
        if self._signature.columns[column] == "date":
            limits = {name: int(value // 1000) for name, value in limits.items()} | {"format": "epoch_millis"}
        return {"range": {column: limits}}

    def facet_field(self, column: str) -> str:
        return str(self._fields[column].exact)

    def sort_field(self, column: str) -> str:
        return column

    def _is_text(self, name: str) -> bool:
        return self._fields[name].kind not in ("boolean", *NUMBERS)

    def _spelt(self, term: str) -> list[str]:
        return self._spellings.get(term) or [term]

    def _as_phrase(self, text: str) -> Json:
        """The index's analyzer may cut one of ltr's terms, such as a Chinese word, into several."""
        return {"multi_match": {"query": text, "type": "phrase", "fields": self._searched, "tie_breaker": 0.3}}


def keyword_key(key: str) -> str:
    return f" {key}"  # no term has a space


def _few(column: str, keys: tuple[str, ...]) -> tuple[str, ...]:
    if len({key.removesuffix(".0") for key in keys} - {"true", "false"}) > MAX_KEYWORDS:  # as the caller counts them
        raise RequestError(f"filters.{column}", f"on an attached index, a list may have {MAX_KEYWORDS} values")
    return keys
