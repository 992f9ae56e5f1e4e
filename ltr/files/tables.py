"""Any supported file as a table of text. What the text means is for the reader of each kind of file to say."""

import ast
import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from ltr.errors import InputError
from ltr.files.contents import ZIP, decode, is_parquet, read_bytes
from ltr.files.delimited import read_delimited
from ltr.files.folders import files_named
from ltr.files.headers import match_headers
from ltr.files.qrels import layout_of, read_qrels
from ltr.files.records import read_json, read_parquet
from ltr.files.values import parse_numbers, parse_times
from ltr.files.workbooks import read_workbook
from ltr.settings import FileSettings

# Comments and code fences above JSON are not allowed, but should be reported as JSON's mistake and not as CSV's.
_JSON = re.compile(r'\s*(?:(?:#|//|```).*\n)*(\{\s*["\'}]|\[\s*([\[\]{"]|[\d.]+\s*[,\]]))')
_LIST = r"""(?s)^\[\s*(["'\d-].*)?\]$"""
_TOTAL = "(?i)(grand )?totals?:?|sum|合计|总计"
ROUNDED = r"^\d[.,]\d+[eE]\+\d+$"  # a long id, once a spreadsheet has taken it for a number
_TEXTS = pl.List(pl.String)


@dataclass(frozen=True)
class Table:
    path: Path
    frame: pl.DataFrame  # every column is String or List(String); cells are trimmed, and null if blank
    lines: pl.Series  # where each row starts in its file, from 1
    unit: str = "line"  # "row" in Parquet, workbooks and JSON arrays
    separator: str = ""  # of a CSV file
    settings: FileSettings = FileSettings()
    parts: pl.Series | None = None  # each row's file or sheet, where there are several

    def where(self, row: int) -> str:
        return f"{self.path if self.parts is None else self.parts[row]}, {self.unit} {self.lines[row]}"

    def filter(self, rows: pl.Series) -> "Table":
        parts = None if self.parts is None else self.parts.filter(rows)
        return replace(self, frame=self.frame.filter(rows), lines=self.lines.filter(rows), parts=parts)

    def text(self, column: str) -> pl.Series:
        """The column with any lists joined, or nulls if the file lacks it."""
        if column not in self.frame.columns:
            return pl.Series(column, dtype=pl.String).extend_constant(None, self.frame.height)
        values = self.frame[column]
        return values if values.dtype == pl.String else values.list.join(", ").replace("", None)

    def lists(self, column: str, marks: str = "|") -> pl.Series:
        """The column as lists, which text may spell as JSON or Python does, or by the first of `marks` that it uses."""
        if self.frame.schema.get(column) == _TEXTS:
            return self.frame[column].fill_null([])
        values = self.text(column)
        mark = next((mark for mark in marks if values.str.contains(mark, literal=True).any()), marks[0])
        written = rewrite(values.str.extract(_LIST, 0), _LIST, lambda cell: json.dumps(items_of(cell)))
        return _trimmed(written.str.json_decode(_TEXTS).fill_null(values.str.split(mark))).fill_null([])

    def ids(self, column: str) -> pl.Series:
        """The column as ids. One that passed through floats (`7.0`) is restored; one that was rounded is refused."""
        values = self.text(column)
        if (rounded := values.str.contains(ROUNDED)).any():
            row = rounded.arg_true()[0]
            raise InputError(
                f"{self.where(row)}: {column} {values[row]!r} is a long id that was rounded as a number. "
                "Export the file again with that column formatted as text."
            )
        return values.str.strip_suffix(".0") if values.str.contains(r"^\d+(\.0)?$").all() else values

    def numbers(self, values: pl.Series) -> pl.Series:
        # Only CSV leaves the mark to the writer's locale.
        return parse_numbers(values, self.where, self.separator, self.settings.decimal_mark if self.separator else ".")

    def times(self, values: pl.Series, zone: ZoneInfo, *, calendar: bool = False) -> pl.Series:
        return parse_times(values, zone, self.where, calendar=calendar, order=self.settings.date_order)


def read_table(path: Path, expect: Collection[str] = (), settings: FileSettings = FileSettings()) -> Table:
    """A file, or a folder of them, recognised by content. Headers that match `expect` loosely take its spelling."""
    parts = [part for file in files_named(path) for part in _read_parts(file, expect, settings)]
    return parts[0] if len(parts) == 1 else _stacked(path, parts)


def items_of(cell: str) -> list[str]:
    for load in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = [str(item) for item in load(cell) if item is not None]
            return [item.encode(errors="ignore").decode() for item in items]
    return [cell]


def rewrite(values: pl.Series, pattern: str, change: Callable[[str], str]) -> pl.Series:
    """Apply Python code only to the distinct values that need it."""
    old = values.filter(values.str.contains(pattern)).unique()
    return values.replace(old, pl.Series([change(cell) for cell in old], dtype=pl.String)) if len(old) else values


def _read_parts(path: Path, expect: Collection[str], settings: FileSettings) -> list[Table]:
    def table(frame: pl.DataFrame, lines: list[int] | None, separator: str = "", sheet: str = "") -> Table:
        frame = pl.DataFrame([_trimmed(column) for column in frame]).rename(match_headers(path, frame.columns, expect))
        numbers = pl.Series("line", lines or range(1, frame.height + 1), pl.Int64)
        parts = pl.repeat(f"{path}, sheet {sheet!r}", frame.height, eager=True) if sheet else None
        whole = Table(path, frame, numbers, "row" if lines is None or sheet else "line", separator, settings, parts)
        filled = (
            whole.filter(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()) if frame.width else whole
        )
        return _without_total(filled) if separator or sheet else filled

    data = read_bytes(path)
    if is_parquet(data):
        tables = [table(read_parquet(path, data), None)]
    elif data.startswith(ZIP):
        tables = [table(*rows, sheet=name) for name, rows in read_workbook(path, data, expect, settings.sheets).items()]
    elif not (text := decode(path, data)) or text.isspace():
        tables = []
    elif _JSON.match(text):
        tables = [table(*read_json(path, text, expect))]
    elif layout := layout_of(text):
        tables = [table(*read_qrels(path, text, layout))]
    else:
        tables = [table(*read_delimited(path, text, expect))]
    if not tables or not tables[0].frame.width:
        raise InputError(f"{path} is empty. Export it again.")
    return tables


def _stacked(path: Path, tables: Sequence[Table]) -> Table:
    frames: list[pl.DataFrame] = []
    names: dict[str, None] = {}
    for table in tables:
        frames.append(table.frame.rename(match_headers(table.path, table.frame.columns, names)))
        names |= dict.fromkeys(frames[-1].columns)
    listed = {name for frame in frames for name, kind in frame.schema.items() if kind == _TEXTS}
    frames = [
        frame.with_columns(replace(table, frame=frame).lists(name) for name in listed & set(frame.columns))
        for table, frame in zip(tables, frames, strict=True)
    ]
    parts = [pl.repeat(str(t.path), t.frame.height, eager=True) if t.parts is None else t.parts for t in tables]
    return replace(
        max(tables, key=lambda table: table.separator == ";"),  # the most careful reading of numbers
        path=path,
        frame=pl.concat(frames, how="diagonal"),
        lines=pl.concat([table.lines for table in tables]),
        parts=pl.concat(parts),
    )


def _without_total(table: Table) -> Table:
    """Drop a spreadsheet's closing row of sums, which would otherwise be a record called Total."""
    if table.frame.is_empty() or None not in (last := table.frame.row(-1)):
        return table
    label, *sums = [cell for cell in last if cell]
    if not re.fullmatch(_TOTAL, label) or any(re.search(r"[^\W\d]", cell) for cell in sums):
        return table
    return table.filter(table.lines != table.lines[-1])


def _trimmed(column: pl.Series) -> pl.Series:
    def trim(cells: pl.Expr) -> pl.Expr:
        # Text pasted from a web page has no-break spaces, which would make one query into two.
        return cells.str.replace_all("\xa0", " ", literal=True).str.strip_chars().replace("", None)

    if column.dtype == pl.String:
        return column.to_frame().select(trim(pl.first())).to_series()
    return column.list.eval(trim(pl.element()).drop_nulls())
