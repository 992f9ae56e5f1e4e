"""A segment's vectors in faiss, at half precision. A document is as near as its nearest passage.

A large segment is searched through 4-bit product codes, and only their best are compared exactly. Clusters would be
sublinear, but a short query lies far from every document: on the movies they had to be read nearly all.
"""

import math
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.index.manifest import Approximation
from ltr.runtime.arrays import Flags, Floats, Ints, best_first
from ltr.runtime.cores import CORES
from ltr.runtime.kernels import kernel, reordering_kernel

EXACT_UP_TO = 20_000  # passages, which take about a millisecond and a half to read through
WANTED_RECALL = 0.99
CHECKED_DEPTH = 100
LONGEST_SHORTLIST = 20_000
FEW = 200  # comparing one passage in this many exactly takes less time than reading all the codes
_TRAINING_POINTS = 10_000
_BATCH = 50_000
_SHORTLIST_GROWTH = 1.4  # at each try, until the recall is reached
_MIN_SHORTLIST_SHARE = 0.6  # a search for fewer than CHECKED_DEPTH still compares this much of the shortlist
_SPARE_PASSAGES = 1.1  # several of the nearest may be one document's, so more are asked for
FILES = (
    *(f"{name}.faiss" for name in ("passages", "titles", "codes")),
    *(f"{name}.npy" for name in ("passage_offsets", "title_of", "passages_digests", "titles_digests")),
)


def write_exact(path: Path, vectors: Floats) -> None:
    index = faiss.IndexScalarQuantizer(vectors.shape[1], faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
    for start in range(0, len(vectors), _BATCH):
        index.add(vectors[start : start + _BATCH].astype(np.float32))
    _save(path, index)


def write_codes(path: Path, vectors: Floats, queries: Floats) -> Approximation:
    """The shortlist is made as long as `queries` need for their recall."""
    size = vectors.shape[1]
    width = next(each for each in (4 if size > 512 else 3, 2, 1) if size % each == 0)  # numbers to a code
    codes = faiss.IndexPQFastScan(size, size // width, 4, faiss.METRIC_INNER_PRODUCT)
    codes.pq.cp.min_points_per_centroid = 1
    sample = vectors[:: max(len(vectors) // _TRAINING_POINTS, 1)].astype(np.float32)
    centre = sample.mean(axis=0)  # it adds the same to every product, so the codes need not spend bits on it
    nearest = faiss.ResultHeap(len(queries), CHECKED_DEPTH, keep_max=True)
    with threadpool_limits(CORES):
        codes.train(sample - centre)
        for start in range(0, len(vectors), _BATCH):
            batch = vectors[start : start + _BATCH].astype(np.float32)
            codes.add(batch - centre)
            cosines, indices = faiss.knn(queries, batch, CHECKED_DEPTH, faiss.METRIC_INNER_PRODUCT)
            nearest.add_result(cosines, indices + start)
    _save(path, codes)
    return _shortlist_for_recall(codes, vectors, queries, thresholds=nearest.D.min(axis=1) - 1e-6)


def _shortlist_for_recall(codes: Any, vectors: Floats, queries: Floats, thresholds: Floats) -> Approximation:
    """A vector is among a query's true neighbours if their cosine reaches that query's threshold."""
    shortlist = 2 * CHECKED_DEPTH
    while True:
        _, found = codes.search(queries, min(shortlist, len(vectors)))
        hits = [
            (vectors[indices] @ query >= threshold).sum()
            for indices, query, threshold in zip(found, queries, thresholds, strict=True)
        ]
        recall = float(np.minimum(hits, CHECKED_DEPTH).mean() / CHECKED_DEPTH)
        if recall >= WANTED_RECALL or shortlist >= min(len(vectors), LONGEST_SHORTLIST):
            return Approximation(shortlist=shortlist, recall=recall)
        shortlist = math.ceil(shortlist * _SHORTLIST_GROWTH)


def _save(path: Path, index: Any) -> None:
    try:
        faiss.write_index(index, str(path))
    except RuntimeError as error:  # such as a full disk
        raise OSError(f"{path} could not be written: {str(error).rpartition('(')[2].rstrip(')')}") from None
    # faiss does not say if the last bytes fail as it closes the file.
    try:
        faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
    except RuntimeError:
        raise OSError(f"{path} could not be written whole.") from None


class Vectors:
    def __init__(self, folder: Path, approximation: Approximation | None) -> None:
        self._passages = faiss.read_index(str(folder / "passages.faiss"), faiss.IO_FLAG_MMAP_IFC)
        self._titles = faiss.read_index(str(folder / "titles.faiss"), faiss.IO_FLAG_MMAP_IFC)
        self._codes = faiss.read_index(str(folder / "codes.faiss")) if approximation else None
        self._offsets = load_array(folder, "passage_offsets")
        self._shortlist = approximation.shortlist if approximation else 0
        self._title_of = load_array(folder, "title_of")  # -1 where the first passage stands for it
        self._digests = load_array(folder, "passages_digests"), load_array(folder, "titles_digests")
        self.size: int = self._passages.d
        self._passage_bits = _bits_of(self._passages)
        self._title_bits = _bits_of(self._titles)

    def search(self, query: Floats, depth: int, allowed: Flags | None) -> tuple[Ints, Floats]:
        """The nearest rows, and their cosines."""
        documents = len(self._offsets) - 1
        passages = self._passages.ntotal
        if allowed is not None and passages > documents:
            allowed = np.repeat(allowed, np.diff(self._offsets))
        allowed_count = passages if allowed is None else int(np.count_nonzero(allowed))
        wanted = math.ceil(_SPARE_PASSAGES * depth * passages / documents)
        while wanted and allowed_count:
            nearest, cosines = self._nearest(query, min(wanted, allowed_count), allowed, allowed_count)
            rows, cosines = _owners(self._offsets, nearest, cosines)
            if len(rows) >= depth or wanted >= allowed_count:
                return rows, cosines
            wanted *= 4
        return np.zeros(0, np.int64), np.zeros(0, np.float32)

    def _nearest(self, query: Floats, count: int, allowed: Flags | None, allowed_count: int) -> tuple[Ints, Floats]:
        bits = None if allowed is None else np.packbits(allowed, bitorder="little")
        params = None if bits is None else faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
        if self._codes is None:
            cosines, indices = self._passages.search(query[None], count, params=params)
            return indices[0], cosines[0]
        shortlist = math.ceil(self._shortlist * max(count / CHECKED_DEPTH, _MIN_SHORTLIST_SHARE))
        if allowed is not None and allowed_count <= max(shortlist, len(allowed) // FEW):
            indices = np.flatnonzero(allowed)
        else:
            _, found = self._codes.search(query[None], min(shortlist, allowed_count), params=params)
            indices = found[found >= 0]
        cosines = _cosines(self._passage_bits, indices, query)
        best = best_first(cosines, count)
        return indices[best], cosines[best]

    def compare(self, rows: Ints, query: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's best cosine, its first passage and its title."""
        return _compare(self._passage_bits, self._title_bits, self._offsets, self._title_of, rows, query)

    def passage_cosines(self, row: int, query: Floats) -> Floats:
        return _cosines(self._passage_bits, np.arange(self._offsets[row], self._offsets[row + 1]), query)

    def first_passages(self, rows: Ints) -> Floats:
        return self.compare(rows, np.zeros(self.size, np.float32))[1]

    def all_of(self, row: int) -> Floats:
        """Its title, then each passage, at half precision."""
        passages = self._passage_bits[self._offsets[row] : self._offsets[row + 1]]
        title = self._title_bits[self._title_of[row]] if self._title_of[row] >= 0 else passages[0]
        return np.vstack([title, passages]).view(np.float16)

    def stores(self) -> list[tuple[Ints, Any]]:
        """The digests of the texts that were embedded, each beside the faiss index of their vectors."""
        return list(zip(self._digests, (self._passages, self._titles), strict=True))


def _bits_of(index: Any) -> Ints:
    """A view of faiss's own memory, valid while the index is. Its `reconstruct_batch` is five times slower."""
    codes = faiss.rev_swig_ptr(index.codes.data(), index.codes.size()) if index.ntotal else np.zeros(0, np.uint8)
    bits: Ints = codes.view(np.int16).reshape(-1, index.d)
    return bits


@kernel
def _owners(offsets: Ints, passages: Ints, cosines: Floats) -> tuple[Ints, Floats]:
    """Each document once, where its first passage in the list stood."""
    rows = np.searchsorted(offsets, passages, "right") - 1
    first = np.ones(len(passages), np.bool_)
    for i, row in enumerate(rows):
        first[i] = offsets[row + 1] - offsets[row] == 1 or row not in rows[:i]
    return rows[first], cosines[first]


@kernel
def _widen(half: Ints, single: Floats) -> None:
    """float16 to float32: shift the sign, exponent and fraction, then correct the exponent's bias."""
    for i in range(len(half)):
        single[i] = np.int32(np.int32(half[i]) << 13 & ~0x70000000).view(np.float32) * np.float32(2.0**112)


@reordering_kernel
def _dot(first: Floats, second: Floats) -> float:
    total = np.float32(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return float(total)


@kernel
def _cosines(bits: Ints, indices: Ints, query: Floats) -> Floats:
    cosines = np.empty(len(indices), np.float32)
    vector = np.empty(len(query), np.float32)
    for number, i in enumerate(indices):
        _widen(bits[i], vector)
        cosines[number] = _dot(vector, query)
    return cosines


@kernel
def _compare(
    passages: Ints, titles: Ints, offsets: Ints, title_of: Ints, rows: Ints, query: Floats
) -> tuple[Floats, Floats, Floats]:
    best = np.full(len(rows), -1, np.float32)
    vectors = np.empty((2, len(rows), len(query)), np.float32)
    first_passages, title_vectors = vectors[0], vectors[1]
    for number, row in enumerate(rows):
        for i in range(offsets[row + 1] - 1, offsets[row] - 1, -1):  # backwards, so that the first is what stays
            _widen(passages[i], first_passages[number])
            best[number] = max(best[number], _dot(first_passages[number], query))
        if title_of[row] >= 0:
            _widen(titles[title_of[row]], title_vectors[number])
        else:
            _widen(passages[offsets[row]], title_vectors[number])
    return best, first_passages, title_vectors
