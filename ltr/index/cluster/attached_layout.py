"""The layout of a user's own index, which ltr only reads. Each term is asked for as the index's documents spell it."""

import json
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
from ltr.text.analyzer import ACCESSORY_FOR, CHINESE_WORD, HEAD
from ltr.text.identifiers import Phrase

# Each is a clause, of which a cluster allows 1,024.
MAX_KEYWORDS = 500
MAX_PHRASE_SPELLINGS = 8
MAX_PHRASE_CLAUSES = 64  # each spelling takes one for each field
MAX_SEARCHED_FIELDS = 60
_TIE_BREAKER = 0.3  # the share that fields other than the best add to a term's score

TEXTS = ("text", "match_only_text", "search_as_you_type")
KEYWORDS = ("keyword", "constant_keyword", "wildcard")
EXACT = (*KEYWORDS, "boolean")
NUMBERS = ("long", "integer", "short", "byte", "double", "float", "half_float", "scaled_float", "unsigned_long")
DATES = ("date", "date_nanos")


class Field(BaseModel, frozen=True):
    kind: str  # as its mapping says
    exact: str | None  # the field, or sub-field, that holds its whole values
    has_doc_values: bool = True  # that of `exact`, if there is one
    has_positions: bool = True
    has_own_analyzer: bool = False  # it may match what no document spells, such as a word's beginning
    space: str | None = None  # of vectors

    def lacks_doc_values_for(self, role: Role) -> bool:
        return role in ("keyword", "number", "date") and not self.has_doc_values

    def allows(self, role: Role) -> bool:
        if self.lacks_doc_values_for(role):
            return False
        if role in ("keyword", "private"):
            return self.exact is not None
        kinds = {"number": NUMBERS, "date": DATES, "vector": (*knn.FIELD_TYPES, *NUMBERS)}.get(role, TEXTS + KEYWORDS)
        return role == "ignored" or self.kind in kinds or (role == "stored" and self.kind in EXACT + NUMBERS + DATES)


def mapped_fields(cluster: Cluster, index: str) -> dict[str, Field]:
    """By dotted name. Of an alias over several indexes, the last one's mapping stands."""
    mappings = cluster.call("GET", f"/{index}/_mapping", allow=[404])
    if not mappings:
        raise InputError(f"The cluster has no index {index!r}. Check cluster.index in ltr.toml.")

    analyzers = cluster.call("GET", f"/{index}/_settings/index.analysis.analyzer.default*", allow=[403]) or {}
    fields: dict[str, Field] = {}
    for each, definition in sorted(mappings.items()):
        analyzer = "default" if analyzers.get(each, {}).get("settings") else "standard"
        for name, field in _fields_in(definition["mappings"].get("properties", {}), "", analyzer):
            is_mixed = name in fields and fields[name].space != field.space  # their scores cannot be compared
            fields[name] = field.model_copy(update={"space": None}) if is_mixed else field
    return fields


def _fields_in(properties: Json, prefix: str, default_analyzer: str) -> Iterator[tuple[str, Field]]:
    for key, mapping in properties.items():
        name = prefix + key
        kind = mapping.get("type", "object")
        if kind == "object":
            yield from _fields_in(mapping.get("properties", {}), f"{name}.", default_analyzer)
        elif mapping.get("index", True) or kind in knn.FIELD_TYPES:
            yield name, _field_of(name, mapping, default_analyzer)


def _field_of(name: str, mapping: Json, default_analyzer: str) -> Field:
    kind = mapping["type"]
    exact, of_exact = (name, mapping) if kind in EXACT + NUMBERS else _keyword_subfield(name, mapping)
    analyzer = mapping.get("analyzer", default_analyzer)
    analyzers = {analyzer, mapping.get("search_analyzer", analyzer)}
    return Field(
        kind=kind,
        exact=exact,
        has_doc_values=(mapping if kind in DATES else of_exact).get("doc_values", True),
        has_positions=kind not in TEXTS or mapping.get("index_options") not in ("docs", "freqs"),
        has_own_analyzer=kind in TEXTS and analyzers != {"standard"},
        space=knn.space_of(mapping),
    )


def _keyword_subfield(name: str, mapping: Json) -> tuple[str | None, Json]:
    for key, subfield in mapping.get("fields", {}).items():
        if subfield["type"] == "keyword" and subfield.get("index", True):
            return f"{name}.{key}", subfield
    return None, {}


def wanted_fields(roles: Mapping[str, Role]) -> Json:
    """Dates come from the index's own reading of them, since a mapping may give them any format."""
    dates = [{"field": name, "format": "epoch_millis"} for name, role in roles.items() if role == "date"]
    return {"_source": [name for name, role in roles.items() if role != "date"], "docvalue_fields": dates}


def values_of(hit: Json, roles: Mapping[str, Role]) -> dict[str, Any]:
    def value(name: str, role: Role) -> Any:
        found = (
            hit.get("fields", {}).get(name, []) if role == "date" else list(_values_at(hit.get("_source", {}), name))
        )
        if role in ("keyword", "private"):
            return [str(each).lower() if isinstance(each, bool) else str(each) for each in found]
        if role == "stored" and len(found) > 1:
            return json.dumps(found, ensure_ascii=False)
        if role in ("title", "text", "stored"):
            return ", ".join(map(str, found)) or None
        if role == "vector":
            return found or None
        with suppress(ValueError, IndexError):  # a mapping may have let a malformed value into the source
            number = float(found[0])
            if math.isfinite(number):
                return round(number * 1000) if role == "date" else number
        return None

    return {name: value(name, role) for name, role in roles.items()}


def _values_at(source: Any, path: str) -> Iterator[Any]:
    """A dotted name may be written as one key or as objects within objects, and each may be a list."""
    if isinstance(source, list):
        for each in source:
            yield from _values_at(each, path)
    elif isinstance(source, dict):
        for key, each in source.items():
            if f"{path}.".startswith(f"{key}."):
                yield from _values_at(each, path[len(key) + 1 :])
    elif not path and source not in (None, ""):
        yield source


class AttachedLayout:
    def __init__(self, signature: Signature, fields: Mapping[str, Field], spellings: Mapping[str, list[str]]) -> None:
        """`spellings` has those of terms, of keywords whose capitals are not ASCII, and of each category's children."""
        self._signature = signature
        self._fields = fields
        self._spellings = spellings
        own = signature.own_vectors
        self.only_ids = {"_source": False}
        self.ties: list[Json] = []
        self.any_document: Json = {"match_all": {}}
        self.vector_field = own.column if own and own.searched else ""
        self._without_vectors = {name: role for name, role in signature.columns.items() if name != self.vector_field}
        self._searched = list(filter(self._is_text, signature.searched("title", "text", "keyword")))
        self._phrase_spellings = min(MAX_PHRASE_SPELLINGS, MAX_PHRASE_CLAUSES // max(len(self._searched), 1))
        self.own_analyzer_fields = [name for name in self._searched if fields[name].has_own_analyzer]

    def id_of(self, hit: Json) -> str:
        doc_id: str = hit["_id"]
        return doc_id

    def wanting(self, *, vectors: bool) -> Json:
        return wanted_fields(self._signature.columns if vectors else self._without_vectors)

    def read(self, hit: Json) -> Fetched:
        values = values_of(hit, self._signature.columns)
        vector = values.get(self.vector_field)
        if not vector:
            return Fetched(values.copy)
        title_and_passage = np.array([vector, vector], np.float32)
        return Fetched(values.copy, safe_divide(title_and_passage, float(np.linalg.norm(title_and_passage[0]))))

    def term(self, term: str, weight: float = 1) -> Json:
        return self.term_in(term, self._searched, weight)

    def term_in(self, term: str, fields: list[str], weight: float = 1) -> Json:
        if not self.clauses_of(term):
            return {"match_none": {}}
        return {
            "dis_max": {
                "queries": [self._as_phrase(each, fields) for each in self._spellings_of(term)],
                "boost": weight,
            }
        }

    def clauses_of(self, term: str) -> int:
        if term.startswith((ACCESSORY_FOR, HEAD, CHINESE_WORD)):  # only ltr's own analyzer makes these
            return 0
        return len(self._spellings_of(term)) * len(self._searched)

    def phrase(self, phrase: Phrase) -> Json:
        if phrase.forms:  # as exact as its own analyzer allows
            return any_of([self._as_phrase(" ".join(phrase.forms), self._searched), *self._as_one_word(phrase)])
        ways = islice(product(*map(self._spellings_of, phrase.terms)), max(self._phrase_spellings, 1))
        return any_of(
            [*(self._as_phrase(" ".join(words), self._searched) for words in ways), *self._as_one_word(phrase)]
        )

    def _as_one_word(self, phrase: Phrase) -> list[Json]:
        is_plain = phrase.forms and len(phrase.terms) == 1 and not phrase.is_code
        return [self.term(phrase.whole)] if phrase.whole and not is_plain else []

    def keywords(self, column: str, keys: tuple[str, ...]) -> Json:
        field = self.facet_field(column)
        if not self._is_text(column):  # `lenient`, since these fail on a value of another type
            return any_of([{"match": {field: {"query": key, "lenient": True}}} for key in _within_limit(column, keys)])
        spelt = [each for key in keys for each in self._spellings.get(keyword_key(key), ())]
        any_case = [{"term": {field: {"value": key, "case_insensitive": True}}} for key in _within_limit(column, keys)]
        return any_of([{"terms": {field: spelt}}, *any_case] if spelt else any_case)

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

    def _spellings_of(self, term: str) -> list[str]:
        return self._spellings.get(term) or [term]

    def _as_phrase(self, text: str, fields: list[str]) -> Json:
        """The index's analyzer may cut one of ltr's terms, such as a Chinese word, into several.

        A field with no positions can only tell that it has all of them.
        """
        boosted: dict[bool, list[str]] = {}  # by whether they have positions
        for name in fields:
            boost = self._signature.bm25.boosts.get(name, 1)
            boosted.setdefault(self._fields[name].has_positions, []).append(f"{name}^{boost}")
        queries = []
        for has_positions, names in boosted.items():
            how = (
                {"type": "phrase"}
                if has_positions
                else {"operator": "and", "auto_generate_synonyms_phrase_query": False}
            )
            queries.append({"multi_match": {"query": text, "fields": names, "tie_breaker": _TIE_BREAKER} | how})
        return queries[0] if len(queries) == 1 else {"dis_max": {"queries": queries, "tie_breaker": _TIE_BREAKER}}


def keyword_key(key: str) -> str:
    return f" {key}"  # no term has a space


def _within_limit(column: str, keys: tuple[str, ...]) -> tuple[str, ...]:
    if len({key.removesuffix(".0") for key in keys} - {"true", "false"}) > MAX_KEYWORDS:  # as the caller counts them
        raise RequestError(f"filters.{column}", f"on an attached index, a list may have {MAX_KEYWORDS} values")
    return keys
