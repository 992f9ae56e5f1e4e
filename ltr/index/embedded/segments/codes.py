"""4-bit product codes, which give a shortlist of the vectors that may be nearest to a query.

In a very large segment they are grouped into cells (an inverted file). A fixed number of cells would not do: a vague
query lies far from every document, and needs most of them. So a search reads those whose centre is almost as near as
the nearest, which for most queries is a few.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from ltr.index.manifest import Approximation
from ltr.runtime.arrays import Flags, Floats, Ints
from ltr.runtime.cores import CORES

CHECKED_DEPTH = 100
WANTED_RECALL = 0.99
CELLS_FROM = 200_000  # vectors; fewer are all scanned in about a millisecond and a half
IN_READ_CELLS = 0.98  # the share of the true neighbours
WANTED_RECALL_WITH_CELLS = 0.974  # on the build's own queries, which are vaguer than people's
MOSTLY = 0.7  # of the vectors, and of the nearest cell's; a filter that keeps fewer has every cell read
LONGEST_SHORTLIST = 20_000
_TRAINING_POINTS = 10_000
_POINTS_A_CELL = 40  # that its centre is found from
_CLUSTERING_ROUNDS = 8
_BATCH = 50_000
_READ_SHORTLISTS = 8  # the cells that are read hold at least this many, on average
_SHORTLIST_GROWTH = 1.4  # at each try, until the recall is reached
_ONE_QUERY_AT_A_TIME = 11  # faiss's name for a scan that groups no queries; its default takes a third longer on one
_MIN_SHORTLIST_SHARE = 0.6  # a search for fewer than CHECKED_DEPTH still compares this much of the shortlist


class Codes:
    def __init__(self, path: Path, approximation: Approximation) -> None:
        self._index = faiss.read_index(str(path))
        self._shortlist = approximation.shortlist
        self._margin = approximation.margin
        if self._margin is not None:
            self._centres = self._index.quantizer.reconstruct_n(0, self._index.nlist)
            self._index.implem = _ONE_QUERY_AT_A_TIME

    def shortlist_for(self, count: int) -> int:
        return math.ceil(self._shortlist * max(count / CHECKED_DEPTH, _MIN_SHORTLIST_SHARE))

    def search(self, query: Floats, count: int, allowed: Flags | None = None, allowed_count: int = 0) -> Ints:
        bits = None if allowed is None else np.packbits(allowed, bitorder="little")
        options = {} if bits is None else {"sel": faiss.IDSelectorBitmap(bits)}
        if self._margin is None:
            return self._found(query, count, faiss.SearchParameters(**options) if options else None)
        nearness = self._centres @ query
        if allowed is None or self._keeps_most(allowed, allowed_count, int(nearness.argmax())):
            near_cells = int(np.count_nonzero(nearness >= nearness.max() - self._margin))
            cells = max(near_cells, math.ceil(_READ_SHORTLISTS * count * len(nearness) / self._index.ntotal))
            found = self._found(query, count, faiss.SearchParametersIVF(nprobe=cells, **options))
            if len(found) == count:
                return found
        return self._found(query, count, faiss.SearchParametersIVF(nprobe=len(nearness), **options))

    def _found(self, query: Floats, count: int, parameters: Any) -> Ints:
        indices: Ints = self._index.search(query[None], count, params=parameters)[1][0]
        return indices[indices >= 0]

    def _keeps_most(self, allowed: Flags, allowed_count: int, cell: int) -> bool:
        """As edits and hide rules do. Under a tighter filter, the nearest that pass may be in any cell."""
        lists = self._index.invlists
        if allowed_count < MOSTLY * len(allowed) or not lists.list_size(cell):
            return False
        members = faiss.rev_swig_ptr(lists.get_ids(cell), lists.list_size(cell))
        return bool(allowed[members].mean() >= MOSTLY)


def write_codes(path: Path, vectors: Floats, queries: Floats, cells_from: int = CELLS_FROM) -> Approximation:
    """The shortlist is made as long, and the margin as wide, as `queries` need for their recall."""
    nearest = faiss.ResultHeap(len(queries), CHECKED_DEPTH, keep_max=True)
    with threadpool_limits(CORES):
        codes, centre = _with_cells(vectors) if len(vectors) >= cells_from else _flat(vectors)
        for start, batch in batches(vectors):
            codes.add(batch - centre)
            cosines, indices = faiss.knn(queries, batch, CHECKED_DEPTH, faiss.METRIC_INNER_PRODUCT)
            nearest.add_result(cosines, indices + start)
    save_index(path, codes)
    margin = _margin(codes, vectors, queries, nearest.I) if len(vectors) >= cells_from else None
    first_try = Approximation(shortlist=2 * CHECKED_DEPTH, recall=0, margin=margin)
    return _with_recall(Codes(path, first_try), first_try, vectors, queries, thresholds=nearest.D.min(axis=1) - 1e-6)


def batches(vectors: Floats) -> Iterator[tuple[int, Floats]]:
    for start in range(0, len(vectors), _BATCH):
        yield start, vectors[start : start + _BATCH].astype(np.float32)


def _flat(vectors: Floats) -> tuple[Any, Floats]:
    """Trained and empty, with what to subtract from each vector."""
    size = vectors.shape[1]
    codes = faiss.IndexPQFastScan(size, _codes_a_vector(size), 4, faiss.METRIC_INNER_PRODUCT)
    codes.pq.cp.min_points_per_centroid = 1
    sample = _sample(vectors, _TRAINING_POINTS)
    centre = sample.mean(axis=0)  # it adds the same to every product, so the codes need not spend bits on it
    codes.train(sample - centre)
    return codes, centre


def _with_cells(vectors: Floats) -> tuple[Any, Floats]:
    """Likewise. Each code is of what is left after its cell's centre, so nothing more is subtracted."""
    size = vectors.shape[1]
    cells = math.isqrt(len(vectors))
    sample = _sample(vectors, _POINTS_A_CELL * cells)
    clustering = faiss.Kmeans(size, cells, niter=_CLUSTERING_ROUNDS, spherical=True, min_points_per_centroid=1)
    clustering.train(sample)
    # One length for all, so that a vector still goes to the nearest in angle; and the one that leaves least to code.
    length = clustering.index.search(sample, 1)[0].mean()
    centres = faiss.IndexFlatIP(size)
    centres.add(length * clustering.centroids)
    codes = faiss.IndexIVFPQFastScan(centres, size, cells, _codes_a_vector(size), 4, faiss.METRIC_INNER_PRODUCT)
    codes.by_residual = True
    codes.pq.cp.min_points_per_centroid = 1
    codes.train(_sample(vectors, _TRAINING_POINTS))
    return codes, np.zeros(size, np.float32)


def _codes_a_vector(size: int) -> int:
    return size // next(width for width in (4 if size > 512 else 3, 2, 1) if size % width == 0)


def _sample(vectors: Floats, count: int) -> Floats:
    return vectors[:: max(len(vectors) // count, 1)].astype(np.float32)


def _margin(codes: Any, vectors: Floats, queries: Floats, neighbours: Ints) -> float:
    """How much further than the nearest centre those of the true neighbours' cells are."""
    nearness = queries @ codes.quantizer.reconstruct_n(0, codes.nlist).T
    their_cells = codes.quantizer.assign(vectors[neighbours.ravel()].astype(np.float32), 1).reshape(neighbours.shape)
    gaps = nearness.max(axis=1, keepdims=True) - np.take_along_axis(nearness, their_cells, axis=1)
    return float(np.quantile(gaps, IN_READ_CELLS))


def _with_recall(
    codes: Codes, first_try: Approximation, vectors: Floats, queries: Floats, thresholds: Floats
) -> Approximation:
    """A vector is among a query's true neighbours if their cosine reaches that query's threshold."""
    wanted = WANTED_RECALL if first_try.margin is None else WANTED_RECALL_WITH_CELLS
    shortlist = first_try.shortlist
    while True:
        hits = [
            (vectors[codes.search(query, min(shortlist, len(vectors)))] @ query >= threshold).sum()
            for query, threshold in zip(queries, thresholds, strict=True)
        ]
        recall = float(np.minimum(hits, CHECKED_DEPTH).mean() / CHECKED_DEPTH)
        if recall >= wanted or shortlist >= min(len(vectors), LONGEST_SHORTLIST):
            return first_try.model_copy(update={"shortlist": shortlist, "recall": recall})
        shortlist = math.ceil(shortlist * _SHORTLIST_GROWTH)


def save_index(path: Path, index: Any) -> None:
    try:
        faiss.write_index(index, str(path))
    except RuntimeError as error:  # such as a full disk
        raise OSError(f"{path} could not be written: {str(error).rpartition('(')[2].rstrip(')')}") from None
    # faiss does not say if the last bytes fail as it closes the file.
    try:
        faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
    except RuntimeError:
        raise OSError(f"{path} could not be written whole.") from None
