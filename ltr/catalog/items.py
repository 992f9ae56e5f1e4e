"""The catalog that Metarank's item events describe."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from ltr.errors import InputError
from ltr.files.tables import Table, read_tables, stacked
from ltr.settings import FileSettings

ITEM = "item"
CATALOG_PART_ROWS = 25_000
_FIELD = "fields."
_KINDS = ["item", "user", "ranking", "interaction"]


def event_kinds(table: Table) -> pl.Series:
    return table.text("event").str.to_lowercase()


def is_metarank(table: Table) -> bool:
    kinds = event_kinds(table).is_in(_KINDS)
    return {"event", "timestamp"} <= set(table.frame.columns) and kinds.sum() > len(kinds) / 2


def read_catalog(path: Path, expect: list[str], settings: FileSettings) -> tuple[Iterator[Table], bool]:
    """Parts with a row for each document, and whether they came from events."""
    rest = read_tables(path, expect, settings, CATALOG_PART_ROWS)
    first = next(rest)
    tables = chain([first], rest)
    if not is_metarank(first):
        return tables, False
    about_items = [
        table.filter(table.text(ITEM).is_not_null() & event_kinds(table).ne_missing("interaction")) for table in tables
    ]
    return iter([_latest_items(stacked(path, about_items))]), True


def _latest_items(events: Table) -> Table:
    """An event need not repeat the fields that it leaves as they are."""
    unknown = ~event_kinds(events).is_in(_KINDS).fill_null(False) & events.text(ITEM).is_not_null()
    if unknown.any():
        raise InputError(
            f"{events.where(unknown.arg_true()[0])}: event is not one of {', '.join(_KINDS)}. Mend or remove it."
        )
    items = events.filter(event_kinds(events).eq_missing("item"))
    if items.frame.is_empty():
        raise InputError(f"{events.path} has Metarank events, but none of the kind item, which describe the catalog.")
    fields = [name for name in items.frame.columns if name.startswith(_FIELD) and name != _FIELD + ITEM]
    fields = [name for name in fields if items.frame[name].count()]
    times = items.times(items.text("timestamp"), ZoneInfo("UTC"))
    rows = items.frame.select(fields).with_columns(items.ids(ITEM)).with_row_index("row").sort(times, "row")
    latest = rows.group_by(ITEM, maintain_order=True).agg(pl.all().drop_nulls().last())
    frame = latest.select(pl.exclude("row")).rename(lambda name: name.removeprefix(_FIELD))
    parts = None if items.parts is None else items.parts[latest["row"]]
    return replace(items, frame=frame, lines=items.lines[latest["row"]], parts=parts)
