"""Finding logged queries that are spelt like a new one, by the TF-IDF cosine of their character n-grams."""

import zlib
from collections.abc import Mapping
from typing import Self

import numpy as np
import polars as pl

from ltr.runtime.arrays import Flags, Floats, Ints, best_first, spans, sums_by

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
        self._queries = postings["query"].to_numpy()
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
        if not len(self._grams):
            return np.zeros(0, np.int64), np.zeros(0)
        grams = np.array(grams_of(key))
        indices = np.searchsorted(self._grams, grams).clip(max=len(self._grams) - 1)
        known = indices[self._grams[indices] == grams]
        weights = self._squared_idf[known]
        norm = np.sqrt(weights.sum() + (len(grams) - len(known)) * self._squared_idf_if_unseen)
        postings, owners = spans(self._offsets, known)
        cosines = sums_by(self._queries[postings], weights[owners], len(self._norms)) / self._norms / norm
        best = best_first(cosines, count)
        return best, cosines[best]
