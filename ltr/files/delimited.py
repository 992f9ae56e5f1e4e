"""CSV and its relatives. The csv module reads them because it knows each row's line, and polars does not."""

import csv
import math
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl

from ltr.errors import InputError
from ltr.files.headers import SAMPLE_ROWS, column_names, find_header, header_key, without_repeated_headers

BATCH_ROWS = 500  # short-lived batches keep the garbage collector from rescanning rows
_SAMPLE_LINES = 1000 * SAMPLE_ROWS  # a quoted cell may span many lines
_ESCAPE = re.compile(r'\\(["\\])')


def read_delimited(
    path: Path, open_lines: Callable[[], Iterator[str]], expect: Collection[str], part_rows: float
) -> Iterator[tuple[pl.DataFrame, list[int], str]]:
    """In parts: the rows under the header, the line on which each starts, and the separator."""
    csv.field_size_limit(2**31 - 1)
    declared = re.match(r'"?sep=(.)', next(open_lines(), ""), re.IGNORECASE)

    def lines() -> Iterator[str]:
        return chain(["\n"], islice(open_lines(), 1, None)) if declared else open_lines()

    def sample(separator: str) -> list[list[str]]:
        reader = csv.reader(islice(lines(), _SAMPLE_LINES), delimiter=separator, skipinitialspace=True)
        return list(islice(reader, SAMPLE_ROWS))

    expected = {header_key(name) for name in expect}
    separators = declared[1] if declared else ",\t;|"
    headers = {separator: find_header(sample(separator), expected) for separator in separators}
    separator = max(headers, key=lambda separator: headers[separator].score)
    title_rows = headers[separator].title_rows
    quoted = separator != "\t" or _is_quoted(islice(lines(), title_rows, None))
    escaped = quoted and _escapes_quotes(list(islice(lines(), title_rows, _SAMPLE_LINES)), separator)
    source = map(_with_doubled_quotes, lines()) if escaped else lines()
    try:
        for frame, numbers in _read_rows(path, source, separator, title_rows, part_rows, quoted=quoted):
            yield frame, numbers, separator
    except csv.Error as error:
        raise InputError(str(error)) from None


def _is_quoted(lines: Iterator[str]) -> bool:
    """Databases write tab-separated text with no quoting at all."""
    return _readable_lines(lines, "\t") == math.inf


def _escapes_quotes(lines: list[str], separator: str) -> bool:
    """Spark and MySQL write a quote inside a cell after a backslash. A path that ends in one reads well as it is."""
    if not any('\\"' in line for line in lines):
        return False
    return _readable_lines(map(_with_doubled_quotes, lines), separator) > _readable_lines(lines, separator)


def _with_doubled_quotes(line: str) -> str:
    return _ESCAPE.sub(lambda match: '""' if match[1] == '"' else "\\", line) if "\\" in line else line


def _readable_lines(lines: Iterable[str], separator: str) -> float:
    """How far they read before a fault in their quoting."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        deque(reader, maxlen=0)
    except csv.Error:
        return reader.line_num
    return math.inf


def _read_rows(
    path: Path, source: Iterator[str], separator: str, title_rows: int, part_rows: float, *, quoted: bool
) -> Iterator[tuple[pl.DataFrame, list[int]]]:
    top = csv.reader(source, delimiter=separator, skipinitialspace=True)
    header = [cell.strip().lstrip("\ufeff") for cell in next(islice(top, title_rows, None), [])]
    names = column_names(path, f"line {top.line_num}", header)

    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)  # type: ignore[arg-type]
    schema = dict.fromkeys(names, pl.String)
    width = len(names)
    line = first_line = top.line_num + 1
    batches, rows, lines = [], [], []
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
                if len(lines) >= part_rows:
                    yield without_repeated_headers(pl.concat(batches, rechunk=True), header), lines
                    batches, lines = [], []
            line = first_line + reader.line_num
    except csv.Error:
        raise csv.Error(
            f'{path}, line {line}: a quoted cell is not closed properly. Close it, and write a quote inside it as "".'
        ) from None
    batches.append(pl.DataFrame([row[:width] for row in rows], schema, orient="row"))
    yield without_repeated_headers(pl.concat(batches, rechunk=True), header), lines
