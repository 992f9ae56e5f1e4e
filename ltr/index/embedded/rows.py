"""An index's documents by number, across its segments. A row is dead once its document is replaced or deleted."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path

import numpy as np

from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.index.embedded.segments.segment import Segment
from ltr.runtime.arrays import Flags, Floats, Ints

WORTH_PARTITIONING = 4  # with this many times the rows that are wanted, the losers are dropped before sorting


class Rows:
    def __init__(self, folder: Path, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self.id_ranks = load_array(folder, "id_ranks")  # -1 for a dead row
        self.starts: list[int] = np.cumsum([0, *(segment.manifest.rows for segment in segments)]).tolist()
        self.live: Flags = self.id_ranks >= 0
        self.count = int(self.live.sum())

    def find(self, ids: Sequence[str]) -> Ints:
        """-1 for an id that is not there."""
        rows = np.full(len(ids), -1)
        for segment, start in zip(self.segments, self.starts, strict=False):  # a later row replaces an earlier one
            own = np.fromiter(map(segment.row_of.get, ids, repeat(-1)), np.int64, len(ids))
            rows = np.where(own >= 0, own + start, rows) if start else own
        return rows if self.count == len(self.live) else np.where(self.live[rows], rows, -1)

    def find_one(self, doc_id: str) -> int:
        for number in reversed(range(len(self.segments))):
            if (own := self.segments[number].row_of.get(doc_id)) is not None:
                row = self.starts[number] + own
                return row if self.live[row] else -1
        return -1

    def by_id(self) -> Ints:
        """The live rows, in the order of their ids."""
        return self.id_ranks.argsort()[len(self.live) - self.count :]

    def among(self, ids: Sequence[str]) -> Flags:
        rows = self.find(ids)
        mask = np.zeros(len(self.live), bool)
        mask[rows[rows >= 0]] = True
        return mask

    def ids(self, rows: Ints) -> list[str]:
        if len(self.segments) == 1:
            return list(map(self.segments[0].documents.ids.__getitem__, rows.tolist()))
        return [segment.documents.ids[own] for segment, own in map(self.locate, rows.tolist())]

    def locate(self, row: int) -> tuple[Segment, int]:
        number = bisect_right(self.starts, row) - 1
        return self.segments[number], row - self.starts[number]

    def split(self, rows: Ints) -> Iterator[tuple[Segment, Ints, Ints]]:
        """Each segment that has any of `rows`, their indices among those, and its own numbers for them."""
        if len(self.segments) == 1:
            yield self.segments[0], np.arange(len(rows)), rows
            return
        for segment, start, end in zip(self.segments, self.starts, self.starts[1:], strict=False):
            indices = np.flatnonzero((rows >= start) & (rows < end))
            if len(indices):
                yield segment, indices, rows[indices] - start

    def each(self, mask: Flags) -> Iterator[tuple[Segment, int, Flags]]:
        """Each segment, its first row, and its part of `mask`."""
        for segment, start, end in zip(self.segments, self.starts, self.starts[1:], strict=False):
            yield segment, start, mask[start:end]

    def best(self, rows: Ints, scores: Floats, count: int) -> Ints:
        """Ties go by id, so that no order depends on how the index came to be."""
        if len(rows) > WORTH_PARTITIONING * count > 0:
            contenders = scores >= np.partition(scores, -count)[-count]
            rows, scores = rows[contenders], scores[contenders]
        return rows[np.lexsort((self.id_ranks[rows], -scores))[:count]]
