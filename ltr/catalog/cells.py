"""A catalog column as its role needs it. Inference reads through here too, so it never picks a role that fails."""

import csv
import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from ltr.catalog.manuals.from_html import read_html
from ltr.catalog.markup import MARKUP, is_page, on_one_line, without_markup
from ltr.errors import InputError
from ltr.files.parquet import VECTORS
from ltr.files.tables import Table, items_of, rewrite
from ltr.files.values import without_placeholders
from ltr.filters import INSTANT
from ltr.settings import CatalogSettings, Role

_NULLS = ["NULL", "\\N"]  # as databases write them; `None` may be a real answer
_ITEM = r"""(?:"(?:[^"\\\n\r]|\\.)*"|[^"{},\\\n\r]+)"""
_POSTGRES_LIST = rf"^\{{(?:{_ITEM}(?:, ?{_ITEM})*)?\}}$"
_LIST_OF_TEXTS = r"""(?s)^\[\s*(["'].*["']\s*)?\]$"""
_LISTS_BY_COMMAS = re.compile(r"(?i)(?:tags|keywords|labels|genres|categories|collections|groups|roles)$|标签|关键词")
_COMMA = re.compile(r"(?<!\\)(?!(?<=\d),\d{3}\b)[,，、]")
_GUID = re.compile(r"\{[\da-fA-F-]{36}\}")


def read_configured(table: Table, column: str, catalog: CatalogSettings) -> pl.Series:
    """In the column of passages, a cell that is a web page keeps its headings, code blocks and tables."""
    values = read_column(table, column, catalog.columns[column], catalog.timezone)
    if column != catalog.passages or table.is_plain:
        return values
    written = table.text(column)
    rows = is_page(written).arg_true()
    return (
        values.scatter(rows, [read_html(page).text or None for page in written.gather(rows)]) if len(rows) else values
    )


def read_column(table: Table, column: str, role: Role, zone: ZoneInfo) -> pl.Series:
    if role in ("keyword", "private"):
        return composed(_keywords(table, column))
    if role == "vector":
        return _vectors(table, column)
    values = table.text(column)
    if role == "stored":
        return _as_stored(table.frame[column]) if table.frame.schema.get(column) == pl.List else values
    if role in ("title", "text"):
        return values if table.is_plain else _texts(values, role)
    values = without_placeholders(values)
    if role == "number":
        parsed = table.numbers(values)
        example = "1234.5"
    else:
        values = values.replace("0", None)  # exports write 0 for a year that is not known
        parsed = _dates(table, values, zone)
        example = "2024-01-31"
    unread = values.is_not_null() & parsed.is_null()
    if unread.any():
        row = unread.arg_true()[0]
        raise InputError(
            f"{table.where(row)}: {column} {values[row][:80]!r} is not a {role} like the column's others. "
            f'Write it like {example}, leave it blank, or give the column the role "keyword" in ltr.toml.'
        )
    return parsed


def _texts(values: pl.Series, role: Role) -> pl.Series:
    texts = without_markup(rewrite(values, _LIST_OF_TEXTS, lambda cell: ", ".join(items_of(cell))))
    return on_one_line(texts) if role == "title" else texts


def _as_stored(lists: pl.Series) -> pl.Series:
    cells = [json.dumps(items, ensure_ascii=False) if items else None for items in lists.to_list()]
    return pl.Series(lists.name, cells, pl.String)


def restored(cell: str | None) -> Any:
    """A stored column's text, or the list that it spells in JSON."""
    if cell and cell.startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(json.dumps(json.loads(cell), ensure_ascii=False, allow_nan=False).encode())
    return cell


def composed(keywords: pl.Series) -> pl.Series:
    """`é` as one character and as two are one value."""
    items = keywords.explode()
    if items.str.normalize("NFC").equals(items):
        return keywords
    return keywords.list.eval(pl.element().str.normalize("NFC"))


def _dates(table: Table, values: pl.Series, zone: ZoneInfo) -> pl.Series:
    """Midnight UTC stands for a day, so 08:00 in Shanghai is kept as the instant after it."""
    times = table.times(values, zone, calendar=True)
    if zone.key == "UTC":
        return times
    at_midnight = times == times.dt.truncate("1d")
    if not at_midnight.any():
        return times
    is_local = times != table.times(values, ZoneInfo("UTC"), calendar=True)
    has_clock = ~values.str.extract(r"(\d{1,2}:\d\d)").is_in(["0:00", "00:00"])
    return (times + INSTANT).zip_with((at_midnight & (is_local | has_clock)).fill_null(False), times)


def _vectors(table: Table, column: str) -> pl.Series:
    """Lists of numbers, also as text in any brackets and with any separator. A blank is null."""
    if table.frame.schema.get(column) == VECTORS:
        numbers = table.frame[column]
    else:
        numbers = table.text(column).str.extract_all(r"[^\s,;|\[\](){}]+").cast(VECTORS, strict=False)
    sizes = numbers.list.len().replace(0, None)
    usual = sizes.drop_nulls().mode().max()
    finite = numbers.list.eval(pl.element().is_finite().fill_null(False)).list.all()
    wrong = (sizes != usual) | ~finite
    if wrong.any():
        raise InputError(
            f"{table.where(wrong.arg_true()[0])}: {column} is not a vector of {usual!s} numbers like the column's "
            'others. Mend it, leave it blank, or give the column the role "ignored" in ltr.toml.'
        )
    return pl.select(pl.when(sizes > 0).then(numbers)).to_series().alias(column)


def _keywords(table: Table, column: str) -> pl.Series:
    if table.frame.schema.get(column) == pl.String:
        values = rewrite(table.frame[column].replace(_NULLS, None), _POSTGRES_LIST, _as_json)
        if is_split_by_commas(column):
            values = rewrite(values, r"^[^\[|]*[,，、][^|]*$", lambda cell: json.dumps(comma_list(cell)))
        table = replace(table, frame=values.to_frame())
    lists = table.lists(column)
    items = lists.explode().drop_nulls()
    html_items = items.filter(items.str.contains(MARKUP)).unique()
    if html_items.is_empty():
        return lists
    return lists.list.eval(pl.element().replace(html_items, on_one_line(without_markup(html_items))).drop_nulls())


def is_split_by_commas(column: str) -> bool:
    return bool(_LISTS_BY_COMMAS.search(column))


def comma_list(cell: str) -> list[str]:
    """A comma after a backslash, or inside a number such as 1,000, separates nothing."""
    items = (item.strip().replace("\\,", ",") for item in _COMMA.split(cell))
    return [item for item in items if item]


def database_list(cell: str) -> list[str]:
    """The items of `{a,"b c"}`, as PostgreSQL writes a list."""
    items = [cell]
    if re.match(_POSTGRES_LIST, cell) and not _GUID.fullmatch(cell):
        items = next(csv.reader([cell[1:-1]], escapechar="\\", skipinitialspace=True), [])
    return [item.strip() for item in items if item.strip() not in ("", *_NULLS)]


def _as_json(cell: str) -> str:
    return json.dumps(database_list(cell))
