"""Parquet, whose typed and nested values are flattened to columns of text."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any
from uuid import UUID

import polars as pl

from ltr.errors import InputError
from ltr.files.contents import ALWAYS_UNPACKED, too_large
from ltr.files.ga4_nesting import is_ga4_schema, unnested_frame
from ltr.files.headers import MAX_COLUMNS, usable_names
from ltr.files.records import MAX_MISSING_KEYS

MAX_ROWS = 500_000_000
PART_BYTES = 256 * 2**20
MAX_PACKING = 2000  # a log that repeats each search's query and browser in every row packs over 100 to 1
VECTORS = pl.List(pl.Float32)
VECTOR_NUMBERS = 16  # a list of at least this many floats is taken for a vector


def read_parquet(path: Path, source: IO[bytes], rows: int) -> Iterator[tuple[pl.DataFrame, range]]:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
        size = _checked_size(path, source, file.metadata)
        rows = min(rows, PART_BYTES * file.metadata.num_rows // size + 1)
        batches = file.iter_batches(rows) if file.metadata.num_rows else [file.read()]
        done = 0
        for batch in batches:
            columns = list(map(_series, usable_names(batch.schema.names), batch.columns))
            if is_ga4_schema({column.name: column.dtype for column in columns}):
                columns = unnested_frame(pl.DataFrame(columns)).get_columns()
            frame = pl.DataFrame([flat for column in columns for flat in _as_text(column)])
            yield frame, range(done + 1, done + len(batch) + 1)
            done += len(batch)
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        pyarrow.ArrowException,
        OSError,
        ValueError,
    ) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Copy or export it again.") from None


def _checked_size(path: Path, source: IO[bytes], metadata: Any) -> int:
    if metadata.num_rows > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows. Split it into smaller files.")
    limit = max(ALWAYS_UNPACKED, MAX_PACKING * path.stat().st_size)
    size = 1  # the caller divides by it
    for more in _unpacked_sizes(source, metadata):
        size += more
        if size > limit:
            raise too_large(path, limit)
    return size


def _unpacked_sizes(source: IO[bytes], metadata: Any) -> Iterator[int]:
    """A value that repeats is stored once, so a file's own figures do not say how much it becomes."""
    import pyarrow.compute
    import pyarrow.parquet

    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    chunks = [list(map(group.column, range(group.num_columns))) for group in groups]
    yield sum(chunk.total_uncompressed_size + chunk.num_values for group in chunks for chunk in group)
    for number, group in enumerate(chunks):
        texts = [
            each.path_in_schema for each in group if each.physical_type == "BYTE_ARRAY" and each.has_dictionary_page
        ]
        if not texts:
            continue
        file = pyarrow.parquet.ParquetFile(
            source, metadata=metadata, read_dictionary=texts, buffer_size=2**20, pre_buffer=False
        )
        for batch in file.iter_batches(row_groups=[number], columns=texts):
            for coded in _dictionaries(batch.columns):
                yield pyarrow.compute.binary_length(coded.dictionary).take(coded.indices).sum().as_py() or 0


def _dictionaries(arrays: Iterable[Any]) -> Iterator[Any]:
    for array in arrays:
        if hasattr(array, "dictionary"):
            yield array
        elif array.type.num_fields:  # a list or a struct
            yield from _dictionaries([array.values] if hasattr(array, "values") else array.flatten())


def _series(name: str, array: Any) -> pl.Series:
    if getattr(array.type, "extension_name", "") == "arrow.uuid":  # polars would take it for any bytes
        return pl.Series(name, [each and str(each) for each in array.to_pylist()], pl.String)
    return pl.Series(name, array)


def _as_text(column: pl.Series) -> list[pl.Series]:
    dtype = column.dtype
    name = column.name
    if isinstance(dtype, pl.BaseExtension):
        return _as_text(column.ext.storage())
    if isinstance(dtype, pl.Map):
        keys = column.map.keys().explode().drop_nulls().unique(maintain_order=True)
        if len(keys) > MAX_COLUMNS or len(keys) * len(column) > MAX_MISSING_KEYS:
            raise ValueError(f"{name} has {len(keys):,} different keys, and each would be a column")
        return [flat for key in keys for flat in _as_text(column.map.get(key).alias(f"{name}.{key}"))]
    if isinstance(dtype, pl.Array):
        return _as_text(column.arr.to_list())
    if isinstance(dtype, pl.Struct):
        return [flat for field in column.struct.unnest() for flat in _as_text(field.alias(f"{name}.{field.name}"))]
    if not isinstance(dtype, pl.List):
        return [pl.select(_scalars(pl.lit(column), dtype)).to_series().alias(name)]
    if isinstance(dtype.inner, pl.Map):
        return _as_text(column.list.eval(pl.element().map.entries()))
    if isinstance(dtype.inner, pl.Struct):
        fields = {field.name: column.list.eval(pl.element().struct[field.name]) for field in dtype.inner.fields}
        return [flat for key, field in fields.items() for flat in _as_text(field.alias(f"{name}.{key}"))]
    if dtype.inner.is_float() and (column.list.len() >= VECTOR_NUMBERS).any():  # far too many to spell out
        return [column.cast(VECTORS)]
    if dtype.inner.is_nested():
        return _as_text(column.list.eval(pl.element().explode()))
    return [column.list.eval(_scalars(pl.element(), dtype.inner))]


def _scalars(values: pl.Expr, dtype: Any) -> pl.Expr:
    if dtype == pl.Duration:
        return _scalars(values.dt.total_seconds(fractional=True), pl.Float64)
    if dtype == pl.Binary:  # older writers store text without saying so; images are left out
        return values.map_elements(_bytes_as_text, pl.String)
    if dtype.is_float() or dtype.is_decimal():
        return values.cast(pl.String).str.replace(r"\.0+$|^NaN$", "")
    return values.cast(pl.String)


def _bytes_as_text(value: bytes) -> str | None:
    text = value.decode(errors="replace")
    if "\ufffd" not in text:
        return text
    return str(UUID(bytes=value)) if len(value) == 16 else None  # inside a list or a struct, only its length tells
