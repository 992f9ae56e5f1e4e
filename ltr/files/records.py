"""JSON and Parquet, whose typed and nested values are flattened to columns of text."""

import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from ltr.errors import InputError
from ltr.files.headers import check_width, header_key

MAX_DEPTH = 32
MAX_PARQUET_ROWS = 50_000_000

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
            return _columns(path, array, "row", []), None
        return _columns(path, chain([first, second][: len(lines)], values), "line", lines), lines
    except RecursionError:
        raise InputError(f"{path}, line {lines[-1]}: nested more than {MAX_DEPTH} levels deep. Flatten it.") from None


def read_parquet(path: Path, data: bytes) -> pl.DataFrame:
    try:
        if pl.scan_parquet(io.BytesIO(data)).select(pl.len()).collect().item() > MAX_PARQUET_ROWS:
            raise InputError(f"{path} has more than {MAX_PARQUET_ROWS:,} rows. Split it into smaller files.")
        return pl.DataFrame([flat for column in pl.read_parquet(io.BytesIO(data)) for flat in _as_text(column)])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Copy or export it again.") from None


def _as_text(column: pl.Series) -> list[pl.Series]:
    dtype = column.dtype
    if isinstance(dtype, pl.Struct):
        fields = column.struct.unnest()
        return [flat for field in fields for flat in _as_text(field.alias(f"{column.name}.{field.name}"))]
    if isinstance(dtype, pl.List | pl.Array):
        items = column.to_frame("item").with_row_index("row").explode("item")
        return [
            pl.DataFrame({"row": items["row"], "item": flat.cast(pl.List(pl.String))})
            .explode("item")
            .group_by("row", maintain_order=True)
            .agg("item")
            .join(
                pl.DataFrame({"row": range(len(column))}, {"row": pl.UInt32}), "row", "right", maintain_order="right"
            )["item"]
            .alias(flat.name)
            for flat in _as_text(items["item"].alias(column.name))
        ]
    if dtype.is_float() or dtype.is_decimal():
        column = column.fill_nan(None) if dtype.is_float() else column
        return [column.cast(pl.String).str.replace(r"\.0+$", "")]
    if isinstance(dtype, pl.Duration):
        return [column.dt.total_seconds(fractional=True).cast(pl.String)]
    if isinstance(dtype, pl.Binary):  # older writers store text without saying so; images are left out
        return [pl.Series(column.name, [_utf8(value) for value in column], pl.String)]
    return [column.cast(pl.String)]


def _utf8(value: bytes | None) -> str | None:
    return None if value is None or "\ufffd" in (text := value.decode(errors="replace")) else text


def _values(path: Path, text: str, lines: list[int]) -> Iterator[Any]:
    """Each top-level value in turn, noting in `lines` where it starts."""
    line, previous, end = 1, 0, 0
    while content := _CONTENT.search(text, end):
        line += text.count("\n", previous, content.start())
        previous = content.start()
        lines.append(line)
        try:
            value, end = _DECODER.raw_decode(text, previous)
        except json.JSONDecodeError as error:
            # In JSON Lines, a record that is cut short is only noticed on the next line.
            place = line if len(lines) > 1 else error.lineno
            raise InputError(f"{path}, line {place}: not valid JSON ({error.msg}). Mend or remove it.") from None
        yield value


def _array(value: Any, expect: Collection[str]) -> list[Any] | None:
    """The records of `[...]`, or of a wrapper such as `{"products": [...]}` that is not itself a record."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    keys = set(map(header_key, value))
    arrays = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    return arrays[0] if len(arrays) == 1 and keys.isdisjoint({"id", "sku", *map(header_key, expect)}) else None


def _columns(path: Path, records: Iterable[Any], unit: str, lines: list[int]) -> pl.DataFrame:
    columns: dict[str, list[Any]] = {}
    count = 0
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            place = lines[row] if lines else row + 1
            raise InputError(f'{path}, {unit} {place}: not a JSON object. Write each record as {{"name": value}}.')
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
    return pl.DataFrame([_series(name, cells + [None] * (count - len(cells))) for name, cells in columns.items()])


def _flatten(value: Any, name: str, cells: dict[str, Any], depth: int, listed: bool = False) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        for key, item in value.items():
            if not name and type(item) is str:  # the usual case, without a call
                cells[key] = item
            else:
                _flatten(item, f"{name}.{key}" if name else key, cells, depth + 1, listed)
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
    # Through JSON text, because polars builds lists slowly from Python's, and refuses half an emoji.
    if listed:
        cells = [json.dumps([cell] if isinstance(cell, str) else cell, ensure_ascii=False) for cell in cells]
    try:
        column = pl.Series(name, cells, pl.String)
    except (UnicodeEncodeError, TypeError):
        column = pl.Series(name, [cell and cell.encode(errors="ignore").decode() for cell in cells], pl.String)
    return column.str.json_decode(pl.List(pl.String)) if listed else column
