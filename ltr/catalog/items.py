"""The catalog that Metarank's item events describe."""

from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from ltr.errors import InputError
from ltr.files.tables import Table, read_table
from ltr.settings import FileSettings

ITEM = "item"
_FIELD, _KINDS = "fields.", ["item", "user", "ranking", "interaction"]


def event_kinds(table: Table) -> pl.Series:
    return table.text("event").str.to_lowercase()


def is_metarank(table: Table) -> bool:
    kinds = event_kinds(table).is_in(_KINDS)
    return {"event", "timestamp"} <= set(table.frame.columns) and kinds.sum() > len(kinds) / 2


def read_catalog(path: Path, expect: list[str], settings: FileSettings) -> tuple[Table, bool]:
    """A row for each document, and whether they came from events."""
    table = read_table(path, expect, settings)
    return (_latest_items(table), True) if is_metarank(table) else (table, False)


def _latest_items(events: Table) -> Table:
    """An event need not repeat the fields that it leaves as they are."""
    if (strange := ~event_kinds(events).is_in(_KINDS).fill_null(False) & (events.text(ITEM).is_not_null())).any():
        raise InputError(
            f"{events.where(strange.arg_true()[0])}: event is not one of {', '.join(_KINDS)}. Mend or remove it."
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
