"""Filtering, counting and sorting on an index's keywords, numbers and dates."""

import operator
import threading
from pathlib import Path

import numpy as np
import polars as pl
from cachetools import LRUCache

from ltr.filters import Condition, Filter
from ltr.index.embedded.rows import Rows
from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.index.local_times import local_times
from ltr.index.signature import Signature
from ltr.runtime.arrays import Flags, Floats

CACHED_ORDERS = 8
_COMPARE = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


class Columns:
    def __init__(self, folder: Path, rows: Rows, signature: Signature) -> None:
        self._rows = rows
        self._signature = signature
        self.measures: Floats = load_array(folder, "measures")  # NaN for a blank, and for a dead row
        self._standings: LRUCache[tuple[str, ...], Floats] = LRUCache(CACHED_ORDERS)
        self._caching = threading.Lock()

    def passing(self, conditions: Filter) -> Flags:
        mask = self._rows.live.copy()
        for condition in conditions:
            if condition.keywords is None:
                within = _within(self._series(condition.column), condition).fill_null(False)
                mask &= pl.select(within).to_series().to_numpy()
                continue
            for segment, _, own in self._rows.each(mask):
                own &= segment.keywords[condition.column].having(condition.keywords)
        return mask

    def value_counts(self, column: str, mask: Flags, limit: int) -> list[tuple[str, int]]:
        """Commonest first, each in its commonest spelling."""
        counts = [segment.keywords[column].counts(own) for segment, _, own in self._rows.each(mask)]
        if not counts:
            return []
        by_spelling = pl.concat(counts).group_by("key", "value").agg(pl.sum("count"))
        commonest = _commonest(by_spelling.group_by("key").agg(pl.sum("count")), limit)
        totals = by_spelling.filter(pl.col("key").is_in(commonest["key"].implode()))
        named = (
            totals.sort("count", "value", descending=[True, False])
            .group_by("key")
            .agg(pl.first("value"), pl.sum("count"))
        )
        return _commonest(named, limit).select("value", "count").rows()

    def standing(self, keys: tuple[str, ...]) -> Floats:
        """Higher is first: the sum of a row's ranks under each key, such as `price` or `-rating`. Blanks are last."""
        with self._caching:
            total: Floats | None = self._standings.get(keys)
        if total is None:
            total = np.zeros(len(self.measures))
            for key in keys:
                ranks = self._series(key.removeprefix("-")).rank(descending=not key.startswith("-"))
                total += ranks.fill_null(0).to_numpy()
            with self._caching:
                self._standings[keys] = total
        return total

    def _series(self, column: str) -> pl.Series:
        values = pl.Series(column, self.measures[:, self._signature.measures.index(column)], nan_to_null=True)
        if self._signature.columns[column] == "date":
            return values.cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
        return values


def _commonest(counts: pl.DataFrame, limit: int) -> pl.DataFrame:
    return counts.sort("count", "key", descending=[True, False]).head(limit)


def _within(values: pl.Series, condition: Condition) -> pl.Expr:
    column = local_times(pl.lit(values), condition.zone) if condition.zone else pl.lit(values)
    within = (pl.all_horizontal(_COMPARE[name](column, value) for name, value in bounds) for bounds in condition.ranges)
    no_row = column.is_null() & False  # keeps the column's length when there are no ranges
    return pl.any_horizontal(no_row, *within)
