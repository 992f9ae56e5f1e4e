"""A segment's documents, in a memory-mapped Arrow file. Their numbers change too often to be kept here."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ltr.catalog.documents import ID
from ltr.index.embedded.segments.mapped_arrays import Append
from ltr.runtime.arrays import Ints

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
        self._starts = [0, *accumulate(map(len, self._batches))]
        self._texts = {  # read from their buffers, which is several times as fast as Arrow's scalars
            field.name: [_buffers(batch[field.name]) for batch in self._batches]
            for field in self._table.schema
            if field.type == pa.large_string()
        }
        self.ids: list[str] = self._columns[ID].to_pylist()

    def cell(self, row: int, column: str) -> Any:
        texts = self._texts.get(column)
        if texts is None:
            return self._columns[column][row].as_py()
        batch = bisect_right(self._starts, row) - 1
        offsets, content = texts[batch]
        i = row - self._starts[batch]
        return str(content[offsets[i] : offsets[i + 1]], "utf-8") or None

    def frame(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        """`rows` ascend. Each batch is read apart, since Arrow would first copy them all into one."""
        cuts = np.searchsorted(rows, self._starts)
        parts = [
            self._batches[number].select(columns).take(rows[cuts[number] : cuts[number + 1]] - self._starts[number])
            for number in np.flatnonzero(np.diff(cuts))
        ]
        return pl.DataFrame(pa.Table.from_batches(parts, self._table.select(columns).schema)).rechunk()


def _buffers(texts: Any) -> tuple[memoryview, memoryview]:
    _, offsets, content = texts.buffers()
    return memoryview(offsets).cast("B").cast("q"), memoryview(content or b"")
