"""CSV and its relatives. The csv module reads them because it knows each row's line, and polars does not."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import polars as pl

from ltr.errors import InputError
from ltr.files.headers import SAMPLE_ROWS, column_names, find_header, header_key, without_repeated_headers

BATCH_ROWS = 500  # short-lived batches keep the garbage collector from rescanning rows


def read_delimited(path: Path, text: str, expect: Collection[str]) -> tuple[pl.DataFrame, list[int], str]:
    """The rows under the header, the line on which each starts, and the separator."""
    csv.field_size_limit(2**31 - 1)
    declared = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    data = (re.sub(r"[^\r\n]*", "", text, count=1) if declared else text).encode()
    expected = {header_key(name) for name in expect}
    layouts = {mark: find_header(_sample(data, mark), expected) for mark in (declared[1] if declared else ",\t;|")}
    separator = max(layouts, key=lambda mark: layouts[mark][0])
    try:
        return *_read_rows(path, data, separator, layouts[separator][1], quoted=True), separator
    except csv.Error as error:
        if separator == "\t":  # databases write tab-separated text with no quoting at all
            return *_read_rows(path, data, separator, layouts[separator][1], quoted=False), separator
        raise InputError(str(error)) from None


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _sample(data: bytes, separator: str) -> list[list[str]]:
    return list(islice(csv.reader(_lines(data), delimiter=separator, skipinitialspace=True), SAMPLE_ROWS))


def _read_rows(path: Path, data: bytes, separator: str, start: int, *, quoted: bool) -> tuple[pl.DataFrame, list[int]]:
    source = _lines(data)
    top = csv.reader(source, delimiter=separator, skipinitialspace=True)
    header = [cell.strip().lstrip("\ufeff") for cell in next(islice(top, start, None), [])]
    names = column_names(path, f"line {top.line_num}", header)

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
    return without_repeated_headers(pl.concat(batches, rechunk=True), header), lines
