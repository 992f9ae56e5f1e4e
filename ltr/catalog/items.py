"""A catalog's rows: a table's own, a folder's files, or what a shop's variants or Metarank's events add up to."""

from itertools import chain
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from ltr.catalog.manuals.folder import holds_documents, read_folder
from ltr.catalog.rows import CatalogRows
from ltr.catalog.shops import SHOPS
from ltr.errors import InputError
from ltr.files.headers import header_key
from ltr.files.tables import Table, read_tables, stacked
from ltr.settings import FileSettings, Format

ITEM = "item"
CATALOG_PART_ROWS = 25_000
_FIELD = "fields."
_KINDS = ["item", "user", "ranking", "interaction"]


def event_kinds(table: Table) -> pl.Series:
    return table.text("event").str.to_lowercase().replace("metadata", ITEM)  # its earlier name


def is_metarank(table: Table) -> bool:
    kinds = event_kinds(table).is_in(_KINDS)
    return {"event", "timestamp"} <= set(table.frame.columns) and kinds.sum() > len(kinds) / 2


def format_of(path: Path, id_column: str | None, settings: FileSettings) -> Format:
    """In a shop's export, an id other than the product's own says that each row is to be a document."""
    if holds_documents(path):
        return "documents"
    first = next(read_tables(path, [id_column] if id_column else [], settings, CATALOG_PART_ROWS))
    for name, shop in SHOPS.items():
        if shop.fits(first) and header_key(id_column or shop.id_column) == header_key(shop.id_column):
            return name
    return ""


def read_catalog(path: Path, expect: list[str], settings: FileSettings, kind: Format = "") -> CatalogRows:
    if kind == "documents":
        is_a_table = path.is_file() and not holds_documents(path)  # of edits
        return read_catalog(path, expect, settings) if is_a_table else read_folder(path, expect)
    rest = read_tables(path, [] if kind else expect, settings, CATALOG_PART_ROWS)
    first = next(rest)
    tables = chain([first], rest)
    if kind and SHOPS[kind].fits(first):
        return SHOPS[kind].read(stacked(path, list(tables))).as_rows(expect)
    if kind:  # such as a list of prices
        return read_catalog(path, expect, settings)
    if not is_metarank(first):
        return CatalogRows(tables)
    about_items = [
        table.filter(table.text(ITEM).is_not_null() & event_kinds(table).ne_missing("interaction")) for table in tables
    ]
    return CatalogRows(iter([_latest_items(stacked(path, about_items))]), ITEM)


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
    return items.with_frame(frame, latest["row"])
