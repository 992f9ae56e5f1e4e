"""A segment's vectors in faiss, at half precision. A document is as near as its nearest passage.

A large segment is searched through product codes, and only their best are compared exactly.
"""

import math
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from ltr.index.embedded.segments.codes import Codes, batches, save_index
from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.index.manifest import Approximation
from ltr.runtime.arrays import Flags, Floats, Ints, best_first
from ltr.runtime.kernels import kernel, reordering_kernel
from ltr.runtime.prefetch import AHEAD, prefetch

EXACT_UP_TO = 6000  # passages; with more, the codes and their shortlist are quicker
FEW = 200  # comparing one passage in this many exactly takes less time than reading all the codes
_SPARE_PASSAGES = 1.1  # several of the nearest may be one document's, so more are asked for
FILES = (
    *(f"{name}.faiss" for name in ("passages", "titles", "codes")),
    *(f"{name}.npy" for name in ("passage_offsets", "title_of", "passages_digests", "titles_digests")),
)


def write_exact(path: Path, vectors: Floats) -> None:
    index = faiss.IndexScalarQuantizer(vectors.shape[1], faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
    for _, batch in batches(vectors):
        index.add(batch)
    save_index(path, index)


class Vectors:
    def __init__(self, folder: Path, approximation: Approximation | None) -> None:
        self._passages = faiss.read_index(str(folder / "passages.faiss"), faiss.IO_FLAG_MMAP_IFC)
        self._titles = faiss.read_index(str(folder / "titles.faiss"), faiss.IO_FLAG_MMAP_IFC)
        self._codes = Codes(folder / "codes.faiss", approximation) if approximation else None
        self._offsets = load_array(folder, "passage_offsets")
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
        if self._codes is None:
            bits = None if allowed is None else np.packbits(allowed, bitorder="little")
            params = None if bits is None else faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
            cosines, indices = self._passages.search(query[None], count, params=params)
            return indices[0], cosines[0]
        shortlist = self._codes.shortlist_for(count)
        if allowed is not None and allowed_count <= max(shortlist, len(allowed) // FEW):
            indices = np.flatnonzero(allowed)
        else:
            indices = self._codes.search(query, min(shortlist, allowed_count), allowed, allowed_count)
        cosines = cosines_of(self._passage_bits, indices, query)
        best = best_first(cosines, count)
        return indices[best], cosines[best]

    def compare(self, rows: Ints, query: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's best cosine, its first passage and its title."""
        return _compare(self._passage_bits, self._title_bits, self._offsets, self._title_of, rows, query)

    def passage_cosines(self, row: int, query: Floats) -> Floats:
        return cosines_of(self._passage_bits, np.arange(self._offsets[row], self._offsets[row + 1]), query)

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
    if offsets[-1] == len(offsets) - 1:  # a passage each
        return passages, cosines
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
def cosines_of(bits: Ints, indices: Ints, query: Floats) -> Floats:
    cosines = np.empty(len(indices), np.float32)
    vector = np.empty(len(query), np.float32)
    for number, i in enumerate(indices):
        soon = indices[min(number + AHEAD, len(indices) - 1)]
        prefetch(bits, soon, soon + 1)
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
        soon = rows[min(number + AHEAD, len(rows) - 1)]
        prefetch(passages, offsets[soon], offsets[soon + 1])
        prefetch(titles, title_of[soon], title_of[soon] + 1)
        for i in range(offsets[row + 1] - 1, offsets[row] - 1, -1):  # backwards, so that the first is what stays
            _widen(passages[i], first_passages[number])
            best[number] = max(best[number], _dot(first_passages[number], query))
        if title_of[row] >= 0:
            _widen(titles[title_of[row]], title_vectors[number])
        else:
            _widen(passages[offsets[row]], title_vectors[number])
    return best, first_passages, title_vectors
