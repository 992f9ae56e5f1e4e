"""Each document's keywords as numbers, so that a filter or a facet is one pass over integers."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from ltr.index.embedded.segments.mapped_arrays import Append, growing_array, growing_offsets, load_array
from ltr.runtime.arrays import Flags, Ints, spans
from ltr.runtime.kernels import kernel
from ltr.storage.batches import write_parquet
from ltr.text.categories import with_ancestors


@contextmanager
def writing_keywords(folder: Path, columns: list[str]) -> Iterator[Append]:
    """Files are named by the column's number, since its name may be anything."""
    numbers: list[dict[str, int]] = [{} for _ in columns]
    with ExitStack() as files:
        values = [files.enter_context(growing_array(folder, f"keywords_{n}", np.int32)) for n in range(len(columns))]
        sizes = [files.enter_context(growing_offsets(folder, f"keyword_offsets_{n}")) for n in range(len(columns))]

        def append(documents: pl.DataFrame) -> None:
            for column, known, add_values, add_sizes in zip(columns, numbers, values, sizes, strict=True):
                lists = documents[column].list.drop_nulls()
                if lists.explode().str.contains(">", literal=True).any():
                    lists = pl.Series([with_ancestors(own or ()) for own in lists.to_list()], dtype=lists.dtype)
                add_values([known.setdefault(value, len(known)) for value in lists.explode().drop_nulls().to_list()])
                add_sizes(lists.list.len().fill_null(0).to_numpy())

        yield append
    for number, known in enumerate(numbers):
        spellings = pl.DataFrame({"value": list(known)}, {"value": pl.String})
        spellings = spellings.with_columns(key=pl.col("value").str.to_lowercase())
        write_parquet(folder / f"keywords_{number}.parquet", spellings)


class Keywords:
    """One column's. Spellings that differ in case are one value."""

    def __init__(self, folder: Path, number: int) -> None:
        self._values = load_array(folder, f"keywords_{number}")
        self._offsets = load_array(folder, f"keyword_offsets_{number}")
        self._file = np.memmap(folder / f"keywords_{number}.parquet", mode="r")  # it stays readable once pruned
        self._spellings: pl.DataFrame | None = None

    def having(self, keys: Collection[str]) -> Flags:
        return _having(self._values, self._offsets, self._read()["key"].is_in(list(keys)).to_numpy(writable=True))

    def blank(self) -> Flags:
        return np.asarray(np.diff(self._offsets) == 0)

    def keys_of(self, rows: Ints) -> list[list[str]]:
        keys = self._keys
        values, owners = spans(self._offsets, rows)
        found: list[list[str]] = [[] for _ in range(len(rows))]
        for owner, value in zip(owners.tolist(), self._values[values].tolist(), strict=True):
            found[owner].append(keys[value])
        return found

    @cached_property
    def _keys(self) -> list[str]:
        return self._read()["key"].to_list()

    def counts(self, rows: Flags) -> pl.DataFrame:
        """For each spelling, how many of the documents have it and no other spelling of it before."""
        spellings = self._read()
        counts = _counts(self._values, self._offsets, spellings["number"].to_numpy(writable=True), rows)
        used = np.flatnonzero(counts)
        return spellings[used].select("key", "value", count=counts[used])

    def _read(self) -> pl.DataFrame:
        if self._spellings is None:  # most columns are never filtered on
            self._spellings = pl.read_parquet(self._file.tobytes()).with_columns(number=pl.col("key").rank("dense"))
        return self._spellings


@kernel
def _having(values: Ints, offsets: Ints, wanted: Flags) -> Flags:
    found = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(found)):
        for i in range(offsets[row], offsets[row + 1]):
            found[row] |= wanted[values[i]]
    return found


@kernel
def _counts(values: Ints, offsets: Ints, key_of: Ints, rows: Flags) -> Ints:
    counts = np.zeros(len(key_of), np.int64)
    last_row = np.full(len(key_of) + 1, -1)
    for row in np.flatnonzero(rows):
        for value in values[offsets[row] : offsets[row + 1]]:
            counts[value] += last_row[key_of[value]] != row
            last_row[key_of[value]] = row
    return counts
