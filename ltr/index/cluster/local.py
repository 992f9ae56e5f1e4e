"""What a server knows of a cluster's documents without asking: their ids, and perhaps their encodings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from ltr.index.embedded.segments.encodings import Encodings, gathered
from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.index.embedded.segments.vectors import Vectors
from ltr.index.manifest import SegmentManifest
from ltr.neural.identity import Stage
from ltr.runtime.arrays import Floats, Ints, best_first


class KnownIds:
    """Sorted and memory-mapped, so that workers share them."""

    def __init__(self, folder: Path) -> None:
        self.ids = pl.DataFrame(pa.ipc.open_file(pa.memory_map(str(folder / "ids.arrow"))).read_all()).to_series()

    def indices(self, ids: Sequence[str]) -> Ints:
        """-1 for an id that is not there."""
        if not len(self.ids) or not ids:
            return np.full(len(ids), -1)
        asked = pl.Series(ids, dtype=pl.String)
        indices = self.ids.search_sorted(asked).to_numpy().clip(max=len(self.ids) - 1).astype(np.int64)
        return np.where((self.ids.gather(indices) == asked).to_numpy(), indices, -1)


class LocalEncodings:
    def __init__(self, folder: Path, segments: Sequence[SegmentManifest], stage: Stage) -> None:
        self._stores = [Encodings(folder / each.name, stage) for each in segments]
        self._starts = np.cumsum([0, *(each.rows for each in segments)])
        self._row_of = load_array(folder, "rows")

    def of(self, indices: Ints) -> tuple[Ints, Ints]:
        """As `Index.encodings`. An index of -1 has no records."""
        rows = np.full(len(indices), -1)
        rows[indices >= 0] = self._row_of[indices[indices >= 0]]
        return gathered(self._stores, self._starts, rows)


class LocalVectors:
    def __init__(self, folder: Path, segments: Sequence[SegmentManifest], size: int) -> None:
        self._stores = [Vectors(folder / each.name, each.approximation) for each in segments]
        self._size = size
        self._starts = np.cumsum([0, *(each.rows for each in segments)])
        self._index_of = load_array(folder, "id_ranks")
        self._row_of = load_array(folder, "rows")
        live = [self._index_of[start:end] >= 0 for start, end in zip(self._starts, self._starts[1:], strict=False)]
        self._live = [None if each.all() else each for each in live]

    def nearest(self, query: Floats, depth: int) -> Ints:
        """Indices among the known ids, best first."""
        found = [store.search(query, depth, live) for store, live in zip(self._stores, self._live, strict=True)]
        rows = np.concatenate([rows + start for (rows, _), start in zip(found, self._starts, strict=False)])
        indices: Ints = self._index_of[rows[best_first(np.concatenate([cosines for _, cosines in found]), depth)]]
        return indices

    def passage_cosines(self, index: int, query: Floats) -> Floats:
        row = self._row_of[index]
        segment = int(np.searchsorted(self._starts, row, "right")) - 1
        return self._stores[segment].passage_cosines(row - self._starts[segment], query)

    def compare(self, indices: Ints, query: Floats) -> tuple[Floats, Floats, Floats]:
        """As `Vectors.compare`, with zeros for an index of -1."""
        best = np.zeros(len(indices), np.float32)
        first, titles = np.zeros((2, len(indices), self._size), np.float32)
        rows = np.where(indices >= 0, self._row_of[indices], -1)
        for store, start, end in zip(self._stores, self._starts, self._starts[1:], strict=False):
            here = np.flatnonzero((rows >= start) & (rows < end))
            if len(here):
                best[here], first[here], titles[here] = store.compare(rows[here] - start, query)
        return best, first, titles
