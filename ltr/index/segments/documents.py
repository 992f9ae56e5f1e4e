"""A segment's documents, in a memory-mapped Arrow file. Their numbers change too often to be kept here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ltr.arrays import Ints
from ltr.catalog.documents import ID
from ltr.index.segments.arrays import Append

FILE = "documents.arrow"


@contextmanager
def writing_documents(folder: Path, schema: pl.Schema) -> Iterator[Append]:
    def arrow(documents: pl.DataFrame) -> Any:
        return documents.select(schema.names()).rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())

    with (folder / FILE).open("wb") as file, pa.ipc.new_file(file, arrow(schema.to_frame()).schema) as writer:
        yield lambda documents: writer.write_table(arrow(documents))


class StoredDocuments:
    def __init__(self, folder: Path) -> None:
        self._table = pa.ipc.open_file(pa.memory_map(str(folder / FILE))).read_all()
        self._columns = dict(zip(self._table.column_names, self._table.columns, strict=True))
        self._batches = self._table.to_batches()
        self._starts = np.cumsum([0, *map(len, self._batches)])
        self.ids: list[str] = self._columns[ID].to_pylist()

    def cell(self, row: int, column: str) -> Any:
        return self._columns[column][row].as_py()

    def frame(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        """`rows` ascend. Each batch is read apart, since Arrow would first copy them all into one."""
        cuts = np.searchsorted(rows, self._starts)
        parts = [
            self._batches[number].select(columns).take(rows[cuts[number] : cuts[number + 1]] - self._starts[number])
            for number in np.flatnonzero(np.diff(cuts))
        ]
        return pl.DataFrame(pa.Table.from_batches(parts, self._table.select(columns).schema)).rechunk()
