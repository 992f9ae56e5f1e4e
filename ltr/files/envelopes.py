"""JSON records as Elasticsearch, OpenSearch, Metarank and Google Analytics wrap them."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from ltr.files.ga4_nesting import is_ga4_record, unnested_record

ITEM_SCORES = "items.scores"
_BULK_KEYS = {"_index", "_id", "_type", "routing", "pipeline", "version", "version_type"}


def unwrapped(values: Iterable[Any]) -> Iterator[Any]:
    """One record for each value, and an empty one for a line of the bulk API that only announces the next."""
    announced: dict[str, Any] = {}
    for value in values:
        if not isinstance(value, dict):
            yield value
            continue
        action = value.get("index", value.get("create")) if len(value) == 1 else None
        if not isinstance(action, dict):
            yield _record(value, announced)
            announced = {}
        elif action.keys() <= _BULK_KEYS:
            announced = action
            yield {}
        else:
            yield value


def _record(value: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    if isinstance(value.get("_source"), dict):
        metadata = value
        value = value["_source"]
    if is_ga4_record(value):
        return unnested_record(value)
    if "event" in value and isinstance(value.get("fields"), list):
        value = value | {"fields": _metarank_fields(value)}
    if str(value.get("event")).lower() == "ranking" and isinstance(value.get("items"), list):
        value = value | _ranked_items(value["items"])
    if "_id" in metadata and "_id" not in value:
        value = value | {"_id": metadata["_id"]}
    return value


def workbench_ratings(value: dict[str, Any]) -> list[Any] | None:
    """A record for each rating in a judgment list of OpenSearch's Workbench, also as a search for it returns it."""
    match value:
        case {"hits": {"hits": [{"_source": dict(source)}]}} | {"_source": dict(source)}:
            return workbench_ratings(source)
        case {"judgmentRatings": list(queries)}:
            return [rating for query in queries for rating in _ratings_of(query)]
    return None


def _ratings_of(query: Any) -> Iterator[Any]:
    match query:
        case {"query": text, "ratings": list(ratings)} if all(isinstance(each, dict) for each in ratings):
            yield from ({"query": text, "doc_id": each.get("docId"), "grade": each.get("rating")} for each in ratings)
        case {"query": text, "ratings": dict(by_id)}:
            yield from ({"query": text, "doc_id": doc_id, "grade": grade} for doc_id, grade in by_id.items())
        case _:
            yield query


def named_values(items: list[Any]) -> dict[str, Any] | None:
    """`[{"name": "colour", "value": "red"}]` as `{"colour": "red"}`; None for any other list."""
    if not all(isinstance(item, dict) and item.keys() == {"name", "value"} and item["name"] for item in items):
        return None
    values: dict[str, list[Any]] = {}
    for item in items:
        values.setdefault(str(item["name"]), []).append(item["value"])
    return {name: each[0] if len(each) == 1 else each for name, each in values.items()}


def _metarank_fields(owner: Any) -> dict[str, Any]:
    fields = owner.get("fields") if isinstance(owner, dict) else None
    if not isinstance(fields, list):
        return {}
    named = (each for each in fields if isinstance(each, dict) and each.get("name"))
    return {str(each["name"]).strip(): each.get("value") for each in named}


def _item_fields(item: Any) -> dict[str, Any]:
    """As in Metarank, `relevancy` is short for a field of that name, and the field stands if there are both."""
    if not isinstance(item, dict):
        return {}
    return {"relevancy": item.get("relevancy")} | _metarank_fields(item)


def _ranked_items(items: list[Any]) -> dict[str, list[str]]:
    """Two lists of equal length, since flattening would lose which item a score belongs to."""
    ids, scores = [], []
    for item in items:
        doc_id = item.get("id") if isinstance(item, dict) else item
        if isinstance(doc_id, str) and doc_id.strip():
            numbers: dict[str, float] = {}
            for name, value in _item_fields(item).items():
                with suppress(TypeError, ValueError):
                    if math.isfinite(float(value)):
                        numbers[name] = float(value)
            ids.append(doc_id)
            scores.append(json.dumps(numbers))
    return {"items": ids, ITEM_SCORES: scores}
