"""Any supported file as a table of text. What the text means is for the reader of each kind of file to say."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ltr.errors import InputError
from ltr.files.contents import decode, read_bytes
from ltr.files.delimited import read_delimited
from ltr.files.headers import match_headers
from ltr.files.records import read_json, read_parquet

# Comments and code fences above JSON are not allowed, but should be reported as JSON's mistake and not as CSV's.
_JSON = re.compile(r'\s*(?:(?:#|//|```).*\n)*(\{\s*["\'}]|\[\s*([\[\]{"]|[\d.]+\s*[,\]]))')


@dataclass(frozen=True)
class Table:
    path: Path
    frame: pl.DataFrame  # every column is String or List(String); cells are trimmed, and null if blank
    lines: pl.Series  # where each row starts in the file, from 1
    unit: str = "line"  # "row" in Parquet and JSON arrays
    separator: str = ""  # of a CSV file

    def where(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def text(self, column: str) -> pl.Series:
        """The column with any lists joined, or nulls if the file lacks it."""
        if column not in self.frame.columns:
            return pl.Series(column, dtype=pl.String).extend_constant(None, self.frame.height)
        values = self.frame[column]
        return values if values.dtype == pl.String else values.list.join(", ").replace("", None)

    def ids(self, column: str) -> pl.Series:
        """The column as ids. One that passed through floats (`7.0`) is restored; one that was rounded is refused."""
        values = self.text(column)
        if (rounded := values.str.contains(r"^\d[.,]\d+[eE]\+\d+$")).any():
            row = rounded.arg_true()[0]
            raise InputError(
                f"{self.where(row)}: {column} {values[row]!r} is a long id that was rounded as a number. "
                "Export the file again with that column formatted as text."
            )
        return values.str.strip_suffix(".0") if values.str.contains(r"^\d+(\.0)?$").all() else values


def read_table(path: Path, expect: Collection[str] = ()) -> Table:
    """Recognise the format by content. Headers that match `expect` but for case and spacing take its spelling."""
    data = read_bytes(path)
    lines, separator = None, ""
    if data.startswith(b"PAR1\x15") or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        frame = read_parquet(path, data)
    elif not (text := decode(path, data)) or text.isspace():
        raise InputError(f"{path} is empty. Export it again.")
    elif _JSON.match(text):
        frame, lines = read_json(path, text, expect)
    else:
        frame, lines, separator = read_delimited(path, text, expect)
    if not frame.width:
        raise InputError(f"{path} is empty. Export it again.")

    frame = pl.DataFrame([_trimmed(column) for column in frame]).rename(match_headers(path, frame.columns, expect))
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    numbers = pl.Series("line", lines or range(1, frame.height + 1), pl.Int64)
    return Table(path, frame.filter(filled), numbers.filter(filled), "row" if lines is None else "line", separator)


def _trimmed(column: pl.Series) -> pl.Series:
    def trim(cells: pl.Expr) -> pl.Expr:
        # Text pasted from a web page has no-break spaces, which would make one query into two.
        return cells.str.replace_all("\xa0", " ", literal=True).str.strip_chars().replace("", None)

    if column.dtype == pl.String:
        return column.to_frame().select(trim(pl.first())).to_series()
    return column.list.eval(trim(pl.element()).drop_nulls())
