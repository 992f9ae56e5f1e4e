"""Any supported file as a table of text. What the text means is for the reader of each kind of file to say."""

import ast
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from ltr.errors import InputError
from ltr.files.conventions import Conventions
from ltr.files.folders import files_named
from ltr.files.headers import match_headers
from ltr.files.parquet import VECTORS
from ltr.files.parts import Part, read_parts
from ltr.files.times import parse_times
from ltr.files.values import parse_numbers, without_placeholders
from ltr.settings import FileSettings

_LIST = r"""(?s)^\[\s*(["'\d-].*)?\]$"""
_NUMPY_GAP = re.compile(r"'\s+'(?![,\]])")  # Python would join the two into one
_TOTAL = "(?i)(grand )?totals?:?|sum|合计|总计"
ROUNDED = r"^\d[.,]\d+[eE]\+\d+$"  # a long id, once a spreadsheet has taken it for a number
PART_ROWS = 250_000
_TEXTS = pl.List(pl.String)


@dataclass(frozen=True)
class Table:
    path: Path
    frame: pl.DataFrame  # every column is String, List(String) or VECTORS; cells are trimmed, and null if blank
    lines: pl.Series  # where each row starts in its file, from 1
    unit: str = "line"  # "row" in Parquet, workbooks and JSON arrays
    separator: str = ""  # of a CSV file
    settings: FileSettings = FileSettings()
    parts: pl.Series | None = None  # each row's file or sheet, where there are several
    conventions: Conventions = field(default_factory=Conventions)
    is_plain: bool = False  # any markup is gone, so what looks like a tag is text

    def where(self, row: int) -> str:
        return f"{self.path if self.parts is None else self.parts[row]}, {self.unit} {self.lines[row]}"

    def locations(self) -> pl.Series:
        """As `where` gives them, for every row."""
        file = pl.lit(str(self.path) if self.parts is None else self.parts)
        return pl.select(pl.format("{}, {} {}", file, pl.lit(self.unit), self.lines)).to_series()

    def filter(self, rows: pl.Series) -> "Table":
        parts = None if self.parts is None else self.parts.filter(rows)
        return replace(self, frame=self.frame.filter(rows), lines=self.lines.filter(rows), parts=parts)

    def with_frame(self, frame: pl.DataFrame, rows: pl.Series) -> "Table":
        """`rows` says which of this table's rows each of the frame's came from, so that errors still name its line."""
        parts = None if self.parts is None else self.parts.gather(rows)
        return replace(self, frame=frame, lines=self.lines.gather(rows), parts=parts)

    def text(self, column: str) -> pl.Series:
        """The column with any lists joined, or nulls if the file lacks it."""
        if column not in self.frame.columns:
            return pl.Series(column, dtype=pl.String).extend_constant(None, self.frame.height)
        values = self.frame[column]
        return values if values.dtype == pl.String else values.cast(_TEXTS).list.join(", ").replace("", None)

    def lists(self, column: str) -> pl.Series:
        """The column as lists, which text may spell as JSON, Python or numpy does, or with bars between."""
        if self.frame.schema.get(column) == pl.List:
            return self.frame[column].cast(_TEXTS).fill_null([])
        values = self.text(column)
        written = rewrite(values.str.extract(_LIST, 0), _LIST, lambda cell: json.dumps(items_of(cell)))
        return _trimmed(written.str.json_decode(_TEXTS).fill_null(values.str.split("|"))).fill_null([])

    def id_lists(self, column: str) -> pl.Series:
        """Ids hold no separator unless they are quoted, so any bracket and any separator will do."""
        if self.frame.schema.get(column) != pl.String:
            return self.lists(column)
        values = self.frame[column]
        if values.str.contains("""^\\[\\s*['"]""").any():
            return self.lists(column)
        values = values.str.replace(r"(?s)^[\[{(](.*)[\]})]$", "$1")
        separator = self._list_separator(column, values)
        lists = _trimmed(values.str.replace_all('"', "").str.split(separator)).fill_null([])
        if self._are_whole(column, lists.explode()):
            return lists.list.eval(pl.element().str.strip_suffix(".0"))
        return lists

    def _list_separator(self, column: str, values: pl.Series) -> str:
        """The first that any part of the file has shown."""
        for separator in "|,; ":
            if values.str.contains(separator, literal=True).any():
                self.conventions.setdefault(("list separator", column), separator)
                break
        return str(self.conventions.get(("list separator", column), "|"))

    def ids(self, column: str) -> pl.Series:
        """The column as ids. One that passed through floats (`7.0`) is restored; one that was rounded is refused."""
        values = self.text(column)
        rounded = values.str.contains(ROUNDED)
        if rounded.any():
            row = rounded.arg_true()[0]
            raise InputError(
                f"{self.where(row)}: {column} {values[row]!r} is a long id that was rounded as a number. "
                "Export the file again with that column formatted as text."
            )
        return values.str.strip_suffix(".0") if self._are_whole(column, values) else values

    def _are_whole(self, column: str, ids: pl.Series) -> bool:
        others = without_placeholders(ids.filter(~ids.str.contains(r"^\d+(\.0)?$")).unique())
        whole = not others.count() and self.conventions.get(("whole ids", column), True)
        self.conventions["whole ids", column] = whole
        return bool(whole)

    def numbers(self, values: pl.Series) -> pl.Series:
        # Only CSV leaves the mark to the writer's locale.
        mark = self.settings.decimal_mark if self.separator else "."
        return parse_numbers(values, self.where, self.separator, mark, self.conventions)

    def times(self, values: pl.Series, zone: ZoneInfo, *, calendar: bool = False) -> pl.Series:
        return parse_times(
            values, zone, self.where, calendar=calendar, order=self.settings.date_order, conventions=self.conventions
        )


def read_table(path: Path, expect: Collection[str] = (), settings: FileSettings = FileSettings()) -> Table:
    """A file, or a folder of them, recognised by content. Headers that match `expect` loosely take its spelling."""
    return stacked(path, list(read_tables(path, expect, settings, PART_ROWS)))


def read_tables(path: Path, expect: Collection[str], settings: FileSettings, rows: int) -> Iterator[Table]:
    """The same in parts, of which there is at least one. Small files are read together, until they have `rows`."""
    waiting: list[Table] = []
    waiting_rows = 0
    yielded = False
    for table in read_each(path, expect, settings, rows):
        waiting.append(table)
        waiting_rows += table.frame.height
        if waiting_rows >= rows:
            yield stacked(path, waiting)
            yielded = True
            waiting = []
            waiting_rows = 0
    if not yielded or any(table.frame.height for table in waiting):
        yield stacked(path, waiting)


def read_each(path: Path, expect: Collection[str], settings: FileSettings, rows: int) -> Iterator[Table]:
    """Each file, sheet, or part of a large file."""
    conventions = Conventions()
    for file in files_named(path):
        earlier: list[str] = []
        for part in read_parts(file, expect, settings.sheets, rows):
            frame = part.frame
            if not frame.width:
                continue
            if not part.sheet:  # a part of JSON Lines lacks any key that none of its own records has
                lacking = [name for name in earlier if name not in frame.columns]
                frame = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in lacking)
            earlier = frame.columns
            yield _table(file, part._replace(frame=frame), expect, settings, conventions)
        if not earlier:
            raise InputError(f"{file} is empty. Export it again.")


def items_of(cell: str) -> list[str]:
    for load in (json.loads, _python_literal):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [str(item).encode(errors="ignore").decode() for item in load(cell) if item is not None]
    return [cell]


def _python_literal(cell: str) -> Any:
    return ast.literal_eval(_NUMPY_GAP.sub("', '", cell))


def rewrite(values: pl.Series, pattern: str, change: Callable[[str], str]) -> pl.Series:
    """Apply Python code only to the distinct values that need it."""
    old = values.filter(values.str.contains(pattern)).unique()
    return values.replace(old, pl.Series([change(cell) for cell in old], dtype=pl.String)) if len(old) else values


def _table(path: Path, part: Part, expect: Collection[str], settings: FileSettings, conventions: Conventions) -> Table:
    frame = pl.DataFrame([_trimmed(column) for column in part.frame])
    frame = frame.rename(match_headers(path, part.frame.columns, expect))
    sheets = pl.repeat(f"{path}, sheet {part.sheet!r}", frame.height, eager=True) if part.sheet else None
    lines = pl.Series("line", part.lines, pl.Int64)
    table = Table(path, frame, lines, part.unit, part.separator, settings, parts=sheets, conventions=conventions)
    table = table.filter(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
    return _without_total(table) if part.separator or part.sheet else table


def stacked(path: Path, tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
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
        frame=pl.concat(frames, how="diagonal_relaxed"),
        lines=pl.concat([table.lines for table in tables]),
        parts=pl.concat(parts),
    )


def _without_total(table: Table) -> Table:
    """Drop a spreadsheet's closing row of sums, which would otherwise be a record called Total."""
    if table.frame.is_empty():
        return table
    last = table.frame.row(-1)
    if None not in last:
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
    return column if column.dtype == VECTORS else column.list.eval(trim(pl.element()).drop_nulls())
