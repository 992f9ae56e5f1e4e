"""A catalog column as its role needs it. Inference reads through here too, so it never picks a role that fails."""

import ast
import html
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from zoneinfo import ZoneInfo

import polars as pl

from ltr.errors import InputError
from ltr.files.tables import Table
from ltr.files.values import parse_numbers, parse_times, without_placeholders
from ltr.settings import Role

_INLINE = "a|abbr|b|big|code|em|font|i|mark|s|small|span|strike|strong|sub|sup|u"
_BLOCK = (
    "article|blockquote|body|br|center|dd|div|dl|dt|figcaption|figure|footer|h[1-6]|head|header|hr|html|iframe|img|"
    "li|link|meta|o:p|ol|p|pre|script|section|source|style|table|tbody|td|tfoot|th|thead|title|tr|ul|video"
)
_ATTRIBUTES = r"""(?:\s(?:"[^"<]*"|'[^'<]*'|[^<>])*)?/?>"""
# An opening tag alone proves little: `Box<b>` and `x <a and y> z` are not HTML.
_HTML = rf"(?i)</(?:{_INLINE}|{_BLOCK})>|<(?:br|hr|p|li)\s*/?>|<(?:{_INLINE}|{_BLOCK})\s+[\w-]+=[^<>]*>"
_ENTITY = r"&(?:[a-zA-Z][a-zA-Z0-9]{1,9}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});"
_TOTAL = "(?i)(grand )?totals?:?|sum|合计|总计"
_LIST = r"""(?s)^\[\s*(["'\d-].*)?\]$"""


def without_total(table: Table) -> Table:
    """Drop a spreadsheet's closing row of sums, which would otherwise be a document called Total."""
    if not table.separator or table.frame.is_empty() or None not in (last := table.frame.row(-1)):
        return table
    label, *sums = [cell for cell in last if cell]
    if not re.fullmatch(_TOTAL, label) or any(re.search(r"[^\W\d]", cell) for cell in sums):
        return table
    return replace(table, frame=table.frame.head(-1), lines=table.lines.head(-1))


def read_column(table: Table, column: str, role: Role, zone: ZoneInfo) -> pl.Series:
    if role in ("keyword", "private"):
        return _keywords(table, column)
    values = table.text(column)
    if role in ("title", "text"):
        return _plain(_rewrite(values, r"""(?s)^\[\s*(["'].*["']\s*)?\]$""", lambda cell: ", ".join(_items(cell))))
    values = without_placeholders(values)
    if role == "number":
        parsed, example = parse_numbers(values, table.where, table.separator), "1234.5"
    else:  # exports write 0 for a year that is not known
        values = values.replace("0", None)
        parsed, example = parse_times(values, zone, table.where, calendar=True), "2024-01-31"
    if (unread := values.is_not_null() & parsed.is_null()).any():
        row = unread.arg_true()[0]
        raise InputError(
            f"{table.where(row)}: {column} {values[row][:80]!r} is not a {role} like the column's others. "
            f'Write it like {example}, leave it blank, or give the column the role "keyword" in ltr.toml.'
        )
    return parsed


def _keywords(table: Table, column: str) -> pl.Series:
    if table.frame.schema.get(column) == pl.List(pl.String):
        lists = table.frame[column]
    else:
        values = table.text(column)
        written = _rewrite(values.str.extract(_LIST, 0), _LIST, lambda cell: json.dumps(_items(cell)))
        lists = written.str.json_decode(pl.List(pl.String)).fill_null(values.str.split("|"))
    lists = lists.list.eval(pl.element().str.strip_chars().replace("", None).drop_nulls()).fill_null([])
    items = lists.explode().drop_nulls()
    marked = items.filter(items.str.contains(f"{_HTML}|{_ENTITY}")).unique()
    return lists.list.eval(pl.element().replace(marked, _plain(marked)).drop_nulls()) if len(marked) else lists


def _items(cell: str) -> list[str]:
    for load in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = [str(item) for item in load(cell) if item is not None]
            return [item.encode(errors="ignore").decode() for item in items]
    return [cell]


def _plain(values: pl.Series) -> pl.Series:
    if (marked := values.str.contains(_HTML).fill_null(False)).any():
        stripped = (
            values.str.replace_all(r"(?is)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>|<!doctype[^>]*>", " ")
            .str.replace_all(rf"(?i)</?(?:{_INLINE}){_ATTRIBUTES}", "")
            .str.replace_all(rf"(?i)</?(?:{_BLOCK}){_ATTRIBUTES}|</\w+>|<\w+\s+[\w-]+=[^<>]*>", " ")
            .str.replace_all(r"(?:\s|&nbsp;)+", " ")
        )
        values = stripped.zip_with(marked, values)
    # Only entities with their semicolon, so that `?a=1&copy=2` is left alone.
    values = _rewrite(values, _ENTITY, lambda cell: re.sub(_ENTITY, lambda match: html.unescape(match[0]), cell))
    return values.str.strip_chars().replace("", None)


def _rewrite(values: pl.Series, pattern: str, change: Callable[[str], str]) -> pl.Series:
    """Apply Python code only to the distinct values that need it."""
    old = values.filter(values.str.contains(pattern)).unique()
    return values.replace(old, pl.Series([change(cell) for cell in old], dtype=pl.String)) if len(old) else values
