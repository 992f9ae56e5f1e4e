"""xlsx workbooks, with each cell as the text that stands for its value."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from datetime import date, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ltr.errors import InputError
from ltr.files.contents import too_large, unpacked_limit
from ltr.files.headers import SAMPLE_ROWS, check_width, column_names, find_header, header_key, without_repeated_headers

MAX_CELLS = 50_000_000
EXACT_DIGITS = 15  # a spreadsheet rounds longer numbers


class Sheet(NamedTuple):
    frame: pl.DataFrame  # the rows under the header
    row_numbers: list[int]


def read_workbook(path: Path, data: bytes, expect: Collection[str], wanted: Sequence[str]) -> dict[str, Sheet]:
    """The sheets that are `wanted`, or else those with the expected columns, if they are all one table."""
    expected = set(map(header_key, expect))
    wanted_keys = set(map(header_key, wanted))
    sheets = {name: _under_header(path, name, rows, expected) for name, rows in _sheets(path, data, wanted_keys)}
    if named := {name: sheet for name, sheet in sheets.items() if header_key(name) in wanted_keys}:
        return named
    sheets = {name: sheet for name, sheet in sheets.items() if sheet.frame.width > 1} or sheets  # one column is notes
    headers = {name: frozenset(map(header_key, sheet.frame.columns)) for name, sheet in sheets.items()}
    most = max((len(header & expected) for header in headers.values()), default=0)
    chosen = [name for name, header in headers.items() if len(header & expected) >= min(most, 2)]
    if len({headers[name] for name in chosen}) > 1 or (wanted and len(chosen) > 1):
        raise InputError(
            f"{path} has tables on the sheets {', '.join(map(repr, chosen))}. "
            "Name each one to read with --sheet, or in files.sheets."
        )
    return {name: sheets[name] for name in chosen}


def _sheets(path: Path, data: bytes, wanted: set[str]) -> list[tuple[str, dict[int, list[str]]]]:
    import openpyxl

    try:
        limit = unpacked_limit(len(data))
        _require_size(path, zipfile.ZipFile(io.BytesIO(data)), limit)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            chosen = [sheet for sheet in book.worksheets if header_key(sheet.title) in wanted] or visible
            sheets = [(sheet.title, dict(_filled_rows(path, sheet, limit))) for sheet in chosen]
            return [(title, rows) for title, rows in sheets if rows]
    except InputError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{path} is a zip file but no readable xlsx workbook. Save it as xlsx or CSV.") from None


def _require_size(path: Path, archive: zipfile.ZipFile, limit: int) -> None:
    """Cells are counted by their tags first, since openpyxl takes minutes to read as many as are allowed."""
    if sum(part.file_size for part in archive.infolist()) > limit:
        raise too_large(path, limit)
    large = [part for part in archive.infolist() if part.file_size > MAX_CELLS]
    for part in large:
        with archive.open(part) as file:
            if sum(chunk.count(b"<c ") for chunk in iter(partial(file.read, 2**24), b"")) > MAX_CELLS:
                raise _too_many_cells(path)


def _too_many_cells(path: Path) -> InputError:
    return InputError(f"{path} has more than {MAX_CELLS:,} cells on a sheet. Save it as CSV.")


def _filled_rows(path: Path, sheet: Any, limit: int) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some writers state them wrongly, which would cut rows off
    cells = characters = 0
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cells += len(row) + 1
        if cells > MAX_CELLS:
            raise _too_many_cells(path)
        texts = [_text(cell) for cell in row]
        characters += sum(map(len, texts))
        if characters > limit:  # a text that repeats is stored once
            raise too_large(path, limit)
        while texts and not texts[-1].strip():
            texts.pop()
        if texts:
            check_width(path, len(texts))
            yield number, texts


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date | time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if abs(value) >= 10**EXACT_DIGITS:
        return f"{value:.{EXACT_DIGITS - 1}E}"
    if re.fullmatch("0{2,}", cell.number_format) and value == int(value):  # 7, shown as 007
        return f"{int(value):0{len(cell.number_format)}}"
    # 15% is stored as 0.15, and saved to CSV as it is shown.
    return f"{value * 100:.{EXACT_DIGITS}g}%" if cell.number_format.endswith("%") else f"{value:.{EXACT_DIGITS}g}"


def _under_header(path: Path, sheet: str, rows: dict[int, list[str]], expected: set[str]) -> Sheet:
    numbers = list(rows)
    width = max(map(len, rows.values()))
    if len(rows) * width > MAX_CELLS:
        raise _too_many_cells(path)
    padded = list(rows.values())
    for row in padded:
        row += [""] * (width - len(row))
    start = find_header(padded[:SAMPLE_ROWS], expected).title_rows
    header = [cell.strip() for cell in padded[start]]
    names = column_names(path, f"sheet {sheet!r}, row {numbers[start]}", header)
    frame = pl.DataFrame(padded[start + 1 :], dict.fromkeys(names, pl.String), orient="row")
    return Sheet(without_repeated_headers(frame, header), numbers[start + 1 :])
