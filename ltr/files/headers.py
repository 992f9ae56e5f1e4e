"""Header rows: where one stands, and column names as people spell them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import polars as pl

from ltr.errors import InputError

MAX_COLUMNS = 5000
SAMPLE_ROWS = 60

_TWICE_IN_WOOCOMMERCE = "交叉销售"  # its Chinese export has this for both upsells and cross-sells
_DAY = re.compile(r"\d[-/.]\d\d?[-/.]\d")


class HeaderGuess(NamedTuple):
    score: tuple[float, ...]  # how much the rows look like a table
    title_rows: int  # that stand above the header


def header_key(name: str) -> str:
    """The same for `Doc ID`, `docId` and `doc_id`."""
    return re.sub(r"[\s_.\-\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def usable_names(names: Sequence[str]) -> list[str]:
    """Number the columns that have no name, or one that polars would take for a pattern."""
    return [f"column_{n}" if re.fullmatch(r"\*?|\^.*\$", name) else name for n, name in enumerate(names, 1)]


def find_header(rows: list[list[str]], expected: set[str]) -> HeaderGuess:
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return HeaderGuess((0, 0, 0), 0)
    known = [len(expected.intersection(map(header_key, row))) for row in rows]
    start = known.index(max(known)) if any(known) else _first_wide_row(rows, filled)
    widths = [len(row) for row in rows[start:] if row]
    regularity = widths.count(widths[0]) / len(rows) if filled[start] > 1 else 0.0
    return HeaderGuess((known[start], regularity, filled[start]), start)


def _first_wide_row(rows: list[list[str]], filled: list[int]) -> int:
    """A title row is mostly empty, a comment, or short and dated. If every row is one, the fullest."""
    usual = median(count for count in filled if count)
    for i, (count, row) in enumerate(zip(filled, rows, strict=True)):
        if count <= max(1, usual / 2) or row[0].startswith("# "):
            continue
        if count >= usual or not any(map(_DAY.search, row)):
            return i
    return filled.index(max(filled))


def column_names(path: Path, where: str, header: Sequence[str]) -> list[str]:
    names = usable_names(["" if name == _TWICE_IN_WOOCOMMERCE else name for name in header])
    check_width(path, len(names))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path}, {where}: two columns are named {repeated[0]!r}. Rename or remove one.")
    return names


def without_repeated_headers(frame: pl.DataFrame, header: Sequence[str]) -> pl.DataFrame:
    """Files joined end to end repeat their header, which is blanked. Columns with no name and no value go."""
    named = dict(zip(frame.columns, header, strict=True))
    if named:
        repeats = [pl.col(name).str.strip_chars(" \ufeff") == cell for name, cell in named.items()]
        # Worked out first: inside the next expression it would be repeated for every column.
        is_header = frame.select(pl.all_horizontal(repeats)).to_series()
        if is_header.any():
            frame = frame.select(pl.when(~is_header.fill_null(False)).then(pl.all()))
    return frame.drop(name for name, cell in named.items() if not cell and not (frame[name] != "").any())


def match_headers(path: Path, found: Sequence[str], expect: Collection[str]) -> dict[str, str]:
    """The renaming that gives columns their expected names. An exact match is never displaced."""
    renaming: dict[str, str] = {}
    spare = {name: header_key(name) for name in found if name not in expect}
    for wanted in expect:
        alike = [] if wanted in found else [name for name, key in spare.items() if key == header_key(wanted)]
        if len(alike) > 1:
            raise InputError(f"{path}: both {alike[0]!r} and {alike[1]!r} could be {wanted!r}. Rename or remove one.")
        renaming.update(dict.fromkeys(alike, wanted))
    return renaming


def check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns. Give it one row or object for each record.")
