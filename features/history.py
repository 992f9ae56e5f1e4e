"""What visitors and judges have said of (query, document) pairs, frozen at one moment."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from ltr.features.spellings import Spellings
from ltr.runtime.arrays import Floats, Ints, safe_divide
from ltr.runtime.kernels import kernel
from ltr.storage.batches import write_parquet

NEIGHBOURS = 30
MAX_EXPECTED_CLICKS = 4.0  # one frequent query must not speak for all the others
MAX_NEIGHBOUR_QUERIES = 20_000  # the most frequent ones; this keeps the look-up near a millisecond

# Clicks out of those that a relevant result would have had, or a grade out of the top one.
PAIRS = pl.Schema({"query": pl.String(), "doc_id": pl.String(), "hits": pl.Float64(), "expected_clicks": pl.Float64()})
# For a recall leg: clicks that fade with age, or grades; and how many people they came from.
VOTES = pl.Schema({"votes": pl.Float64(), "visitors": pl.Float64()})
_STORED_EXPECTED_CLICKS = "chances"  # that column's name on disk
_OWN, _OWN_CAPPED, _FIRST_NEIGHBOUR = range(3)  # the rows that `_tallies` gives


@dataclass(frozen=True)
class Tally:
    hits: Floats
    expected_clicks: Floats


@dataclass(frozen=True)
class Reading:
    """A record's word on each of a query's candidates. Only `own` holds anything from this query."""

    own: Tally  # [document]
    other_queries: Tally  # [document]
    neighbours: Tally  # [similar query, document]
    closeness: Floats  # [similar query], as cosines, the highest first


class Votes(NamedTuple):
    """By (query, document) pair."""

    offsets: Ints  # where each query's pairs start
    document: Ints
    votes: Floats
    visitors: Floats


@dataclass(frozen=True)
class History:
    """No click at or after `until` is in it. A record is None when the model has no such data."""

    until: datetime | None = None
    clicks: "PairRecord | None" = None
    judgments: "PairRecord | None" = None
    context_clicks: "PairRecord | None" = None  # by attribute, against the clicks expected of all visitors


def stored_name(key: str) -> str:
    """People type names and addresses. A hash hides them from a reader, though not from one who guesses."""
    return hashlib.blake2b(key.encode(), digest_size=10).hexdigest()


class PairRecord:
    def __init__(self, pairs: pl.DataFrame, vectors: Ints, spellings: Spellings | None = None) -> None:
        """`pairs` is grouped by query, and `vectors` embeds its leading queries, as `_quantize` rounds them.

        With `spellings`, it has VOTES too.
        """
        self.pairs = pairs
        self.spellings = spellings
        self._vectors = vectors
        self._scales = safe_divide(np.ones(len(vectors)), np.linalg.norm(vectors, axis=1))
        runs = pairs["query"].rle().struct.unnest()
        self._queries = {key: number for number, key in enumerate(runs["value"])}
        self._offsets = np.concatenate([[0], np.cumsum(runs["len"].to_numpy(), dtype=np.int64)])
        self._documents = {doc_id: number for number, doc_id in enumerate(pairs["doc_id"].unique(maintain_order=True))}
        self._document_of = np.array([self._documents[doc_id] for doc_id in pairs["doc_id"]], np.int64)
        self._values = np.array([pairs["hits"].to_numpy(), pairs["expected_clicks"].to_numpy()])
        self._capped = self._values / np.maximum(self._values[1] / MAX_EXPECTED_CLICKS, 1)
        # By document, with a last column of zeros for one that is not known.
        self._totals = np.array([np.bincount(self._document_of, row, len(self._documents) + 1) for row in self._capped])
        self._ids = list(self._documents)
        votes, visitors = np.array([pairs[name].to_numpy() for name in VOTES]) if spellings else np.zeros((2, 0))
        self.votes = Votes(self._offsets, self._document_of, votes, visitors)
        self._nearest = lru_cache(64)(self._search)  # a leg asks, and then the features do

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """For training's workers, which work the rest out again."""
        return type(self), (self.pairs, self._vectors, self.spellings)

    @classmethod
    def build(cls, pairs: pl.DataFrame, vectors: dict[str, Floats], spelt: Collection[str] | None = None) -> Self:
        """The queries of `vectors` may serve as neighbours in meaning, and those that are `spelt` in spelling."""
        embedded = pl.col("query").is_in(list(vectors))
        traffic = pl.col("expected_clicks").sum().over("query").round(6)
        columns = PAIRS.names() if spelt is None else PAIRS.names() + VOTES.names()
        pairs = pairs.select(columns).sort(~embedded, -traffic, "query", "doc_id")
        leading = pairs.filter(embedded)["query"].unique(maintain_order=True)[:MAX_NEIGHBOUR_QUERIES]
        leading_vectors = np.array([vectors[key] for key in leading]) if len(leading) else np.zeros((0, 1))
        names = {key: stored_name(key) for key in pairs["query"].unique()}
        spellings = None
        if spelt is not None:
            numbered = enumerate(pairs["query"].unique(maintain_order=True))
            spellings = Spellings.build({key: number for number, key in numbered if key in spelt})
        return cls(pairs.with_columns(pl.col("query").replace(names)), _quantize(leading_vectors), spellings)

    @classmethod
    def load(cls, stem: Path) -> Self:
        stored = pl.read_parquet(stem.with_suffix(".parquet"), glob=False)
        pairs = stored.rename({_STORED_EXPECTED_CLICKS: "expected_clicks"})
        has_votes = "votes" in pairs.columns
        spellings = Spellings(pl.read_parquet(_spellings_file(stem), glob=False)) if has_votes else None
        return cls(pairs, np.load(stem.with_suffix(".npy")), spellings)

    def save(self, stem: Path) -> None:
        write_parquet(stem.with_suffix(".parquet"), self.pairs.rename({"expected_clicks": _STORED_EXPECTED_CLICKS}))
        np.save(stem.with_suffix(".npy"), self._vectors)
        if self.spellings:
            write_parquet(_spellings_file(stem), self.spellings.postings)

    def without(self, keys: Collection[str]) -> Self:
        """With nothing left of these queries: no name, vector, spelling or count."""
        gone = {stored_name(key) for key in keys} & self._queries.keys()
        if not gone:
            return self
        is_kept = np.array([name not in gone for name in self._queries])
        spellings = self.spellings.keeping(is_kept) if self.spellings else None
        pairs = self.pairs.filter(~pl.col("query").is_in(list(gone)))
        return type(self)(pairs, self._vectors[is_kept[: len(self._vectors)]], spellings)

    def number_of(self, key: str) -> int:
        """-1 for a query that it does not have."""
        return self._queries.get(stored_name(key), -1)

    def ids_of(self, documents: Ints) -> list[str]:
        return [self._ids[number] for number in documents.tolist()]

    def nearest(self, vector: Floats | None, but: int = -1) -> tuple[Ints, Floats]:
        """The most similar queries other than `but`, by number, and their cosines."""
        if vector is None or not len(self._vectors):
            return np.zeros(0, np.int64), np.zeros(0)
        return self._nearest(vector.astype(np.float32, copy=False).tobytes(), but)

    def _search(self, vector: bytes, but: int) -> tuple[Ints, Floats]:
        (codes,) = _quantize(np.frombuffer(vector, np.float32)[None])
        return _nearest(self._vectors, self._scales, codes, but)

    def read(self, key: str, vector: Floats | None, ids: list[str]) -> Reading:
        own = self.number_of(key)
        nearest, closeness = self.nearest(vector, own)
        documents = np.fromiter(map(self._documents.get, ids, repeat(-1)), np.int64, len(ids))
        found = _tallies(self._offsets, self._document_of, self._values, self._capped, own, nearest, documents)
        hits, expected_clicks = found[0], found[1]
        others = np.maximum(self._totals.take(documents, 1) - found[:, _OWN_CAPPED], 0)
        return Reading(
            own=Tally(hits[_OWN], expected_clicks[_OWN]),
            other_queries=Tally(others[0], others[1]),
            neighbours=Tally(hits[_FIRST_NEIGHBOUR:], expected_clicks[_FIRST_NEIGHBOUR:]),
            closeness=closeness,
        )


def _spellings_file(stem: Path) -> Path:
    return stem.with_name(f"{stem.name}-spellings.parquet")


def _quantize(vectors: Floats) -> Ints:
    """A byte a number, which moves a cosine by under 0.002 and is read five times as fast."""
    codes: Ints = np.rint(vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True, initial=1e-12)).astype(np.int8)
    return codes


@kernel
def _nearest(codes: Ints, scales: Floats, query: Ints, but: int) -> tuple[Ints, Floats]:
    numbers = np.full(NEIGHBOURS, -1)
    best = np.full(NEIGHBOURS, -np.inf)
    for number in range(len(codes)):
        row = codes[number]
        total = np.int32(0)
        for i in range(len(query)):  # each cast keeps the sum in 32 bits, as the processor's dot product is
            total = np.int32(total + np.int32(np.int32(row[i]) * np.int32(query[i])))
        product = total * scales[number]
        rank = NEIGHBOURS - 1
        if product > best[rank] and number != but:
            while rank and product > best[rank - 1]:  # insertion sort
                numbers[rank] = numbers[rank - 1]
                best[rank] = best[rank - 1]
                rank -= 1
            numbers[rank] = number
            best[rank] = product
    filled = numbers >= 0
    query_norm = max(np.sqrt((query.astype(np.float64) ** 2).sum()), 1)
    return numbers[filled], best[filled] / query_norm


@kernel
def _tallies(
    offsets: Ints, document_of: Ints, values: Floats, capped: Floats, own: int, nearest: Ints, documents: Ints
) -> Floats:
    """[hits or expected clicks, query, document]: the query's own, then the same capped, then its neighbours'."""
    found = np.zeros((2, _FIRST_NEIGHBOUR + len(nearest), len(documents)))
    size = 2 * len(documents) + 1
    column_at = np.full(size, -1, np.int32)  # a hash table; numba's dictionary takes three times as long

    def slot_of(document: int) -> int:
        slot = document % size
        while column_at[slot] >= 0 and documents[column_at[slot]] != document:
            slot = (slot + 1) % size
        return slot

    for column, document in enumerate(documents):
        column_at[slot_of(document)] = column
    first_row = _OWN if own >= 0 else _FIRST_NEIGHBOUR
    for row in range(first_row, found.shape[1]):
        query = nearest[row - _FIRST_NEIGHBOUR] if row >= _FIRST_NEIGHBOUR else own
        source = values if row == _OWN else capped
        for i in range(offsets[query], offsets[query + 1]):
            column = column_at[slot_of(document_of[i])]
            if column >= 0:
                found[0, row, column] = source[0, i]
                found[1, row, column] = source[1, i]
    return found
