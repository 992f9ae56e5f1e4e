"""JSON records as Elasticsearch, OpenSearch and Metarank wrap them."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

ITEM_SCORES = "items.scores"
_BULK_KEYS = {"_index", "_id", "_type", "routing", "pipeline", "version", "version_type"}


def unwrapped(values: Iterable[Any]) -> Iterator[Any]:
    """One record for each value, and an empty one for a line of the bulk API that only announces the next."""
    announced: dict[str, Any] = {}
    for value in values:
        if not isinstance(value, dict):
            yield value
        elif len(value) == 1 and isinstance(about := value.get("index", value.get("create")), dict):
            if is_bulk_action := about.keys() <= _BULK_KEYS:
                announced = about
            yield {} if is_bulk_action else value
        else:
            if isinstance(value.get("_source"), dict):
                announced, value = value, value["_source"]
            if "event" in value and isinstance(value.get("fields"), list):
                value = value | {"fields": _metarank_fields(value)}
            if str(value.get("event")).lower() == "ranking" and isinstance(value.get("items"), list):
                value = value | _ranked_items(value["items"])
            yield value | {"_id": announced["_id"]} if "_id" in announced and "_id" not in value else value
            announced = {}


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
    named = (
        each for each in (fields if isinstance(fields, list) else ()) if isinstance(each, dict) and each.get("name")
    )
    return {str(each["name"]).strip(): each.get("value") for each in named}


def _ranked_items(items: list[Any]) -> dict[str, list[str]]:
    """Two lists of equal length, since flattening would lose which item a score belongs to."""
    ids, scores = [], []
    for item in items:
        doc_id = item.get("id") if isinstance(item, dict) else item
        if isinstance(doc_id, str) and doc_id.strip():
            numbers: dict[str, float] = {}
            for name, value in _metarank_fields(item).items():
                with suppress(TypeError, ValueError):
                    numbers |= {name: float(value)} if math.isfinite(float(value)) else {}
            ids.append(doc_id)
            scores.append(json.dumps(numbers))
    return {"items": ids, ITEM_SCORES: scores}
