"""What visitors and judges have said of (query, document) pairs, frozen at one moment."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import polars as pl

from ltr.arrays import Floats, Ints, best_first, share, spans
from ltr.batches import write_parquet
from ltr.kernels import kernel

NEIGHBOURS = 30
MAX_CHANCES = 4.0  # one frequent query must not speak for all the others
MAX_NEIGHBOUR_QUERIES = 20_000  # the most frequent ones; this keeps the look-up near a millisecond

# `hits` out of `chances`: clicks out of those that a relevant result would have had, or a grade out of the top one.
PAIRS = pl.Schema({"query": pl.String(), "doc_id": pl.String(), "hits": pl.Float64(), "chances": pl.Float64()})


@dataclass(frozen=True)
class Tally:
    hits: Floats
    chances: Floats


@dataclass(frozen=True)
class Reading:
    """A record's word on each of a query's candidates. Only `own` holds anything from this query."""

    own: Tally  # [document]
    other_queries: Tally  # [document]
    neighbours: Tally  # [similar query, document]
    closeness: Floats  # [similar query], as cosines


class Record(Protocol):
    def read(self, key: str, vector: Floats | None, ids: list[str]) -> Reading: ...

    def save(self, stem: Path) -> None: ...


@dataclass(frozen=True)
class History:
    """No click at or after `until` is in it. A record is None when the model has no such data."""

    until: datetime | None = None
    clicks: Record | None = None
    judgments: Record | None = None


def stored_name(key: str) -> str:
    """People type names and addresses, and a model is copied to places that `ltr forget` cannot reach."""
    return hashlib.blake2b(key.encode(), digest_size=10).hexdigest()


class PairRecord:
    def __init__(self, pairs: pl.DataFrame, vectors: Ints) -> None:
        """`pairs` is grouped by query, and `vectors` embeds its leading queries, as `_in_bytes` rounds them."""
        self.pairs, self._vectors = pairs, vectors
        self._scales = share(np.ones(len(vectors)), np.linalg.norm(vectors, axis=1))
        runs = pairs["query"].rle().struct.unnest()
        self._queries = {key: number for number, key in enumerate(runs["value"])}
        self._offsets = np.concatenate([[0], np.cumsum(runs["len"].to_numpy(), dtype=np.int64)])
        self._documents = {doc_id: number for number, doc_id in enumerate(pairs["doc_id"].unique(maintain_order=True))}
        self._document_of = np.array([self._documents[doc_id] for doc_id in pairs["doc_id"]], np.int64)
        self._values = pairs.select("hits", "chances").to_numpy().T
        self._capped = self._values / np.maximum(self._values[1] / MAX_CHANCES, 1)
        self._totals = np.array([np.bincount(self._document_of, row, len(self._documents) + 1) for row in self._capped])

    @classmethod
    def build(cls, pairs: pl.DataFrame, vectors: dict[str, Floats]) -> Self:
        """`vectors` holds the queries that may serve as neighbours."""
        embedded = pl.col("query").is_in(list(vectors))
        pairs = pairs.select(PAIRS.names()).sort(
            ~embedded, -pl.col("chances").sum().over("query").round(6), "query", "doc_id"
        )
        leading = pairs.filter(embedded)["query"].unique(maintain_order=True)[:MAX_NEIGHBOUR_QUERIES]
        names = {key: stored_name(key) for key in pairs["query"].unique()}
        return cls(
            pairs.with_columns(pl.col("query").replace(names)),
            _in_bytes(np.array([vectors[key] for key in leading] or np.zeros((0, 1))))[0],
        )

    @classmethod
    def load(cls, stem: Path) -> Self:
        return cls(pl.read_parquet(stem.with_suffix(".parquet"), glob=False), np.load(stem.with_suffix(".npy")))

    def save(self, stem: Path) -> None:
        write_parquet(stem.with_suffix(".parquet"), self.pairs)
        np.save(stem.with_suffix(".npy"), self._vectors)

    def _closeness(self, vector: Floats) -> Floats:
        (codes,), (scale,) = _in_bytes(vector[None])
        closeness: Floats = _products(self._vectors, codes) * (self._scales * scale)
        return closeness

    def read(self, key: str, vector: Floats | None, ids: list[str]) -> Reading:
        own = self._queries.get(stored_name(key))
        closeness = np.zeros(0) if vector is None or not len(self._vectors) else self._closeness(vector)
        nearest = best_first(closeness, NEIGHBOURS + 1)
        nearest = nearest[nearest != own][:NEIGHBOURS]

        documents = np.fromiter(map(self._documents.get, ids, repeat(-1)), np.int64, len(ids))
        column_of = np.zeros(len(self._documents) + 1, np.int32)
        column_of[documents] = np.arange(1, len(ids) + 1)  # column 0 takes the documents that are no candidates

        def table(queries: list[int], values: Floats) -> Floats:
            places, rows = spans(self._offsets, np.array(queries, np.int64))
            filled = np.zeros((2, len(queries), len(ids) + 1))
            filled[:, rows, column_of[self._document_of[places]]] = values[:, places]
            return filled[..., 1:]

        mine = [] if own is None else [own]
        others = np.maximum(self._totals[:, documents] - table(mine, self._capped).sum(axis=1), 0)
        return Reading(
            own=Tally(*table(mine, self._values).sum(axis=1)),
            other_queries=Tally(*others),
            neighbours=Tally(*table(nearest.tolist(), self._capped)),
            closeness=closeness[nearest],
        )


def _in_bytes(vectors: Floats) -> tuple[Ints, Floats]:
    """A byte a number, which moves a cosine by under 0.002 and is read five times as fast; and each row's scale."""
    codes = np.rint(vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True, initial=1e-12))
    return codes.astype(np.int8), 1 / np.linalg.norm(codes, axis=1).clip(min=1)


@kernel
def _products(codes: Ints, query: Ints) -> Ints:
    products = np.empty(len(codes), np.int32)
    for number in range(len(codes)):
        row, total = codes[number], np.int32(0)
        for place in range(len(query)):  # each cast keeps the sum in 32 bits, as the processor's dot product is
            total = np.int32(total + np.int32(np.int32(row[place]) * np.int32(query[place])))
        products[number] = total
    return products
