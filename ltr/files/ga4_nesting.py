"""The nesting of Google Analytics 4's BigQuery export, undone alike for JSON and Parquet.

Plain flattening would lose which value belongs to which parameter, and which index to which item. So each parameter
becomes a column, and each field of the items a list with no gaps. Of the export's hundred or so fields, few are kept.
"""

from typing import Any

import polars as pl

NOT_SET = "(not set)"  # as the export itself writes a blank
PARAMETERS = (
    "search_term", "ga_session_id", "page_location", "page_referrer", "firebase_screen", "item_list_name",
    "item_list_id",
)  # fmt: skip
ITEM_FIELDS = ("item_id", "item_list_name", "item_list_id", "item_list_index", "price", "quantity", "item_revenue")
_EVENT = ("event_name", "event_timestamp")
_KEPT = (*_EVENT, "batch_event_index", "user_id", "user_pseudo_id", "platform", "device", "geo")
_VALUES = ("string_value", "int_value", "double_value", "float_value")  # a search for 1984 is stored as a number


def is_ga4_record(record: dict[str, Any]) -> bool:
    return isinstance(record.get("event_params"), list) and all(name in record for name in _EVENT)


def unnested_record(record: dict[str, Any]) -> dict[str, Any]:
    parameters = dict.fromkeys(PARAMETERS)
    for parameter in _objects(record["event_params"]):
        key = parameter.get("key")
        typed = parameter.get("value")
        if key in PARAMETERS and isinstance(typed, dict):
            parameters[key] = next((typed[kind] for kind in _VALUES if typed.get(kind) is not None), None)
    items = _objects(record.get("items"))
    fields = {name: [_text(item.get(name)) for item in items] for name in ITEM_FIELDS}
    return {name: record[name] for name in _KEPT if name in record} | {"event_params": parameters, "items": fields}


def is_ga4_schema(schema: dict[str, Any]) -> bool:
    return set(_EVENT) <= set(schema) and {"key", "value"} <= _fields(schema.get("event_params")).keys()


def unnested_frame(frame: pl.DataFrame) -> pl.DataFrame:
    typed = _fields(frame.schema["event_params"])["value"]
    kinds = [kind for kind in _VALUES if isinstance(typed, pl.Struct) and kind in typed.to_schema()]
    columns = [pl.col(name) for name in _KEPT if name in frame.columns]
    for key in PARAMETERS:
        value = pl.col("event_params").list.filter(pl.element().struct["key"] == key).list.first().struct["value"]
        texts = [value.struct[kind].cast(pl.String) for kind in kinds]
        columns.append(pl.coalesce(*texts, pl.lit(None, pl.String)).alias(f"event_params.{key}"))
    for name in ITEM_FIELDS:
        if name in _fields(frame.schema.get("items")):
            cells = pl.element().struct[name].cast(pl.String).str.strip_chars().replace("", None).fill_null(NOT_SET)
            columns.append(pl.col("items").list.eval(cells).alias(f"items.{name}"))
    return frame.select(columns)


def _objects(values: Any) -> list[dict[str, Any]]:
    return [each for each in values if isinstance(each, dict)] if isinstance(values, list) else []


def _text(value: Any) -> str:
    """JSON's numbers are read as text."""
    return value if isinstance(value, str) and value.strip() else NOT_SET


def _fields(dtype: Any) -> dict[str, Any]:
    """Of a list of structs; none for any other type."""
    if isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct):
        return dict(dtype.inner.to_schema())
    return {}
