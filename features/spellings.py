"""Finding logged queries that are spelt like a new one, by the TF-IDF cosine of their character n-grams."""

import zlib
from collections.abc import Mapping
from typing import Self

import numpy as np
import polars as pl

from ltr.runtime.arrays import Flags, Floats, Ints, sums_by
from ltr.runtime.kernels import kernel

GRAM_LENGTHS = (2, 3, 4)
MAX_LETTERS = 64  # a longer query is a sentence, whose meaning says more than its spelling
POSTINGS = pl.Schema({"gram": pl.Int64(), "query": pl.Int64()})


def grams_of(key: str) -> list[int]:
    """Spaces are ignored, so that `mw 3` is spelt as `mw3` is."""
    letters = f" {key.replace(' ', '')[:MAX_LETTERS]} "
    grams = {letters[start : start + size] for size in GRAM_LENGTHS for start in range(len(letters) - size + 1)}
    return sorted({zlib.crc32(gram.encode(errors="replace")) for gram in grams})


class Spellings:
    def __init__(self, postings: pl.DataFrame) -> None:
        """`postings` is sorted by gram."""
        self.postings = postings
        self._queries = postings["query"].to_numpy().astype(np.uint32)  # half as much to read
        self._grams, frequencies = np.unique_counts(postings["gram"].to_numpy())
        self._offsets = np.concatenate([[0], np.cumsum(frequencies)])
        size = postings["query"].n_unique()
        self._squared_idf = np.log1p(size / frequencies) ** 2
        self._squared_idf_if_unseen = np.log1p(size) ** 2
        self._norms = np.sqrt(sums_by(self._queries, np.repeat(self._squared_idf, frequencies))).clip(1e-9)

    @classmethod
    def build(cls, numbers: Mapping[str, int]) -> Self:
        """`numbers` gives each query's key the number by which it is returned."""
        rows = {"gram": list(map(grams_of, numbers)), "query": list(numbers.values())}
        lists = pl.DataFrame(rows, {"gram": pl.List(pl.Int64), "query": pl.Int64})
        return cls(lists.explode("gram").sort("gram", "query"))

    def keeping(self, is_kept: Flags) -> Self:
        """The queries that are left are numbered again, in the same order."""
        numbers = pl.Series("query", (is_kept.cumsum() - 1)[self._queries])
        return type(self)(self.postings.with_columns(numbers).filter(is_kept[self._queries]))

    def nearest(self, key: str, count: int) -> tuple[Ints, Floats]:
        index = self._grams, self._offsets, self._queries, self._squared_idf
        return _nearest(index, self._norms, np.array(grams_of(key)), self._squared_idf_if_unseen, count)


@kernel
def _nearest(
    index: tuple[Ints, Ints, Ints, Floats], norms: Floats, wanted: Ints, if_unseen: float, count: int
) -> tuple[Ints, Floats]:
    grams, offsets, queries, squared_idf = index
    products = np.zeros(len(norms))
    squared_norm = 0.0
    for gram in wanted:
        at = np.searchsorted(grams, gram)
        if at == len(grams) or grams[at] != gram:
            squared_norm += if_unseen
            continue
        squared_norm += squared_idf[at]
        for query in queries[offsets[at] : offsets[at + 1]]:
            products[query] += squared_idf[at]
    best = np.zeros(min(count, len(norms)), np.int64)
    cosines = np.full(len(best), -1.0)
    for query, product in enumerate(products):
        cosine = product / norms[query]
        rank = len(best) - 1
        if cosine > cosines[rank]:
            while rank and cosine > cosines[rank - 1]:  # insertion sort
                best[rank] = best[rank - 1]
                cosines[rank] = cosines[rank - 1]
                rank -= 1
            best[rank] = query
            cosines[rank] = cosine
    return best, cosines / np.sqrt(squared_norm)
