"""JSON, whose typed and nested values are flattened to columns of text."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from ltr.errors import InputError
from ltr.files.envelopes import named_values, unwrapped, workbench_ratings
from ltr.files.ga4_nesting import is_ga4_record
from ltr.files.headers import check_width, header_key, usable_names

MAX_DEPTH = 32
MAX_MISSING_KEYS = 50_000_000  # over the records read at once; each takes memory, though none in the file

_CONTENT = re.compile(r"[^\s\ufeff]")
# Numbers stay as they were written, so that no id is rounded.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=lambda number: number.removesuffix(".0"), parse_constant=lambda _: None, strict=False
)


def read_json(path: Path, text: str, expect: Collection[str]) -> tuple[pl.DataFrame, list[int] | None]:
    """The records and the line of each. Records that share one array have no line."""
    lines: list[int] = []
    try:
        values = _values(path, text, lines)
        first = next(values)
        second = next(values, None)
        if len(lines) == 1 and (array := _array(first, expect)) is not None:
            return columns_of(path, unwrapped(array), "row", []), None
        peeked = [first, second] if len(lines) > 1 else [first]
        return columns_of(path, unwrapped(chain(peeked, values)), "line", lines), lines
    except RecursionError:
        raise _too_deep(path, lines[-1]) from None


def is_json_lines(start: str) -> bool:
    first = start.lstrip().partition("\n")[0].rstrip()
    return "\n" in start and first.startswith('{"') and first.endswith("}")


def read_json_lines(path: Path, text: Iterable[str], rows: int) -> Iterator[tuple[pl.DataFrame, list[int]]]:
    lines: list[int] = []
    records = unwrapped(
        value for number, line in enumerate(text, start=1) for value in _values(path, line, lines, number)
    )
    try:
        while True:
            frame = columns_of(path, islice(records, rows), "line", lines)
            if not lines:
                return
            yield frame, lines.copy()
            lines.clear()
    except RecursionError:
        raise _too_deep(path, lines[-1]) from None


def _too_deep(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line}: nested more than {MAX_DEPTH} levels deep. Flatten it.")


def _values(path: Path, text: str, lines: list[int], line: int = 1) -> Iterator[Any]:
    """Each top-level value in turn, noting in `lines` where it starts."""
    previous = end = 0
    while content := _CONTENT.search(text, end):
        line += text.count("\n", previous, content.start())
        previous = content.start()
        lines.append(line)
        try:
            value, end = _DECODER.raw_decode(text, previous)
        except json.JSONDecodeError as error:
            # In JSON Lines, a record that is cut short is only noticed on the next line.
            bad_line = line if text.startswith('{"', previous) else error.lineno
            raise InputError(f"{path}, line {bad_line}: not valid JSON ({error.msg}). Mend or remove it.") from None
        yield value


def _array(value: Any, expect: Collection[str]) -> list[Any] | None:
    """The records of `[...]`, or of a wrapper such as `{"products": [...]}` that is not itself a record."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    if is_ga4_record(value):
        return None
    if (ratings := workbench_ratings(value)) is not None:
        return ratings
    keys = set(map(header_key, value))
    arrays = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    return arrays[0] if len(arrays) == 1 and keys.isdisjoint({"id", "sku", *map(header_key, expect)}) else None


def columns_of(path: Path, records: Iterable[Any], unit: str, lines: list[int]) -> pl.DataFrame:
    columns: dict[str, list[Any]] = {}
    count = filled = 0
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            number = lines[row] if lines else row + 1
            raise InputError(f'{path}, {unit} {number}: not a JSON object. Write each record as {{"name": value}}.')
        cells: dict[str, Any] = {}
        _flatten(record, "", cells, 0)
        for name, cell in cells.items():
            if (column := columns.get(name)) is None:
                column = columns[name] = []
                check_width(path, len(columns))
            if len(column) < row:
                column.extend([None] * (row - len(column)))
            column.append(cell)
        count += 1
        filled += len(cells)
        if count * len(columns) - filled > MAX_MISSING_KEYS:
            raise InputError(
                f"{path} has {len(columns):,} different keys, of which each record has few, and each key is a column. "
                'Put the rare ones in one list, such as "attributes": ["colour red", "size 42"].'
            )
    named = zip(usable_names(list(columns)), columns.values(), strict=True)
    return pl.DataFrame([_series(name, cells + [None] * (count - len(cells))) for name, cells in named])


def flattened(record: Mapping[str, Any]) -> dict[str, Any]:
    """Its cells by column, as a file's record has them: `{"size": {"cm": 4}}` is `size.cm`. Raises RecursionError."""
    cells: dict[str, Any] = {}
    _flatten(dict(record), "", cells, 0)
    return cells


def _flatten(value: Any, name: str, cells: dict[str, Any], depth: int, listed: bool = False) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        for key, item in value.items():
            if not name and type(item) is str:  # the usual case, without a call
                cells[key] = item
            else:
                _flatten(item, f"{name}.{key}" if name else key, cells, depth + 1, listed)
    elif isinstance(value, list) and value and isinstance(value[0], dict) and (named := named_values(value)):
        _flatten(named, name, cells, depth + 1, listed)
    elif isinstance(value, list):
        if not value:
            cells.setdefault(name, [])
        for item in value:
            _flatten(item, name, cells, depth + 1, listed=True)
    else:
        text = str(value).lower() if isinstance(value, bool) else value
        if listed and isinstance(cells.get(name), list):
            cells[name].append(text)
        else:
            cells[name] = [text] if listed else text


def _series(name: str, cells: list[Any]) -> pl.Series:
    listed = list in set(map(type, cells))
    if listed:  # polars reads lists from JSON far faster than from Python
        cells = [json.dumps([cell] if isinstance(cell, str) else cell, ensure_ascii=False) for cell in cells]
    try:
        column = pl.Series(name, cells, pl.String)
    except (UnicodeEncodeError, TypeError):  # half an emoji, left by an export that cut its text short
        column = pl.Series(name, [cell and cell.encode(errors="ignore").decode() for cell in cells], pl.String)
    return column.str.json_decode(pl.List(pl.String)) if listed else column
