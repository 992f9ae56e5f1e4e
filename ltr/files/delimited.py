"""CSV and its relatives. The csv module reads them because it knows each row's line, and polars does not."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from statistics import median

import polars as pl

from ltr.errors import InputError
from ltr.files.headers import check_width, header_key, usable_names

SAMPLE_ROWS = 60
BATCH_ROWS = 500  # short-lived batches keep the garbage collector from rescanning rows

_DAY = re.compile(r"\d[-/.]\d\d?[-/.]\d")


def read_delimited(path: Path, text: str, expect: Collection[str]) -> tuple[pl.DataFrame, list[int], str]:
    """The rows under the header, the line on which each starts, and the separator."""
    csv.field_size_limit(2**31 - 1)
    declared = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    data = (re.sub(r"[^\r\n]*", "", text, count=1) if declared else text).encode()
    expected = {header_key(name) for name in expect}
    layouts = {mark: _find_header(data, mark, expected) for mark in (declared[1] if declared else ",\t;|")}
    separator = max(layouts, key=lambda mark: layouts[mark][0])
    try:
        return *_read_rows(path, data, separator, layouts[separator][1], quoted=True), separator
    except csv.Error as error:
        if separator == "\t":  # databases write tab-separated text with no quoting at all
            return *_read_rows(path, data, separator, layouts[separator][1], quoted=False), separator
        raise InputError(str(error)) from None


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _find_header(data: bytes, separator: str, expected: set[str]) -> tuple[tuple[float, ...], int]:
    """How well the separator fits, and how many title rows stand above the header."""
    rows = list(islice(csv.reader(_lines(data), delimiter=separator, skipinitialspace=True), SAMPLE_ROWS))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return (0, 0, 0), 0
    known = [len(expected.intersection(map(header_key, row))) for row in rows]
    usual = median(count for count in filled if count)
    # A title row is mostly empty, a comment, or short and dated.
    wide = [
        count > max(1, usual / 2) and not row[0].startswith("# ") and (count >= usual or not any(map(_DAY.search, row)))
        for count, row in zip(filled, rows, strict=True)
    ]
    start = known.index(max(known)) if any(known) else wide.index(True) if any(wide) else filled.index(max(filled))
    widths = [len(row) for row in rows[start:] if row]
    return (known[start], widths.count(widths[0]) / len(rows) * (filled[start] > 1), filled[start]), start


def _read_rows(path: Path, data: bytes, separator: str, start: int, *, quoted: bool) -> tuple[pl.DataFrame, list[int]]:
    source = _lines(data)
    top = csv.reader(source, delimiter=separator, skipinitialspace=True)
    header = [cell.strip().lstrip("\ufeff") for cell in next(islice(top, start, None), [])]
    names = usable_names(header)
    check_width(path, len(names))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path}, line {top.line_num}: two columns are named {repeated[0]!r}. Rename or remove one.")

    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)  # type: ignore[arg-type]
    schema, width, first = dict.fromkeys(names, pl.String), len(names), top.line_num + 1
    batches, rows, lines, line = [], [], [], first
    try:
        for row in reader:
            if len(row) == width or (len(row) > width and not "".join(row[width:]).strip()):
                rows.append(row)
                lines.append(line)
            elif "".join(row).strip():
                raise InputError(
                    f"{path}, line {line}: the row has {len(row)} cells and the header has {width}. "
                    f"Put quotes around any cell that holds {separator!r}, or mend or remove the row."
                )
            if len(rows) == BATCH_ROWS:
                batches.append(pl.DataFrame(dict(zip(names, zip(*rows, strict=False), strict=False)), schema))
                rows = []
            line = first + reader.line_num
    except csv.Error:
        raise csv.Error(
            f'{path}, line {line}: a quoted cell is not closed properly. Close it, and write a quote inside it as "".'
        ) from None
    batches.append(pl.DataFrame([row[:width] for row in rows], schema, orient="row"))
    frame = pl.concat(batches, rechunk=True)
    if names:  # files joined end to end repeat their header
        repeats = [pl.col(name).str.strip_chars(" \ufeff") == cell for name, cell in zip(names, header, strict=True)]
        frame = frame.select(pl.when(~pl.all_horizontal(repeats)).then(pl.all()))
    unused = [name for name, cell in zip(names, header, strict=True) if not cell and not (frame[name] != "").any()]
    return frame.drop(unused), lines
