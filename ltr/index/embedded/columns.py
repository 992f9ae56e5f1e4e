"""Filtering, counting and sorting on an index's keywords, numbers and dates."""

import operator
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from cachetools import LRUCache

from ltr.filters import ID, Condition, Filter
from ltr.index.embedded.rows import Rows
from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.index.interface import Extent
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
        self._standings: LRUCache[tuple[tuple[str, ...], bool], Floats] = LRUCache(CACHED_ORDERS)
        self._caching = threading.Lock()

    def passing(self, conditions: Filter) -> Flags:
        mask = self._rows.live.copy()
        for condition in conditions:
            mask &= self._meeting(condition) != condition.negated
        return mask

    def _meeting(self, condition: Condition) -> Flags:
        if condition.keywords is None:
            return _within(self._series(condition.column), condition)
        if condition.column == ID:
            return self._rows.among(condition.keywords)
        mask = np.zeros(len(self.measures), bool)
        for segment, _, own in self._rows.each(mask):
            keywords = segment.keywords[condition.column]
            own |= keywords.having(condition.keywords)
            if condition.blank:
                own |= keywords.blank()
        return mask

    def extent(self, column: str, mask: Flags) -> Extent | None:
        values = self.measures[mask, self._signature.measures.index(column)]
        values = values[~np.isnan(values)]
        return (float(values.min()), float(values.max())) if len(values) else None

    def range_counts(self, ranges: Sequence[Condition], mask: Flags) -> list[int]:
        values = {column: self._series(column).filter(mask) for column in {each.column for each in ranges}}
        return [int(_within(values[each.column], each).sum()) for each in ranges]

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

    def standing(self, keys: tuple[str, ...], *, in_turn: bool) -> Floats:
        """Higher is first, from a row's ranks under each key, such as `price` or `-rating`. Blanks are last."""
        with self._caching:
            total: Floats | None = self._standings.get((keys, in_turn))
        if total is None:
            total = np.zeros(len(self.measures))
            for number, key in enumerate(keys):
                if in_turn and number:  # so that this key can only break ties
                    total = pl.Series(total).rank("dense").to_numpy() * (len(total) + 1.0)
                ranks = self._series(key.removeprefix("-")).rank(descending=not key.startswith("-"))
                total += ranks.fill_null(0).to_numpy()
            if in_turn and len(keys) > 1:  # small again, or BM25's fraction would be lost in rounding
                total = pl.Series(total).rank("dense").to_numpy().astype(np.float64)
            with self._caching:
                self._standings[keys, in_turn] = total
        return total

    def _series(self, column: str) -> pl.Series:
        values = pl.Series(column, self.measures[:, self._signature.measures.index(column)], nan_to_null=True)
        if self._signature.columns[column] == "date":
            return values.cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
        return values


def _commonest(counts: pl.DataFrame, limit: int) -> pl.DataFrame:
    return counts.sort("count", "key", descending=[True, False]).head(limit)


def _within(values: pl.Series, condition: Condition) -> Flags:
    column = local_times(pl.lit(values), condition.zone) if condition.zone else pl.lit(values)
    within = (pl.all_horizontal(_COMPARE[name](column, value) for name, value in bounds) for bounds in condition.ranges)
    met = pl.any_horizontal(column.is_null() & condition.blank, *within).fill_null(False)
    return pl.select(met).to_series().to_numpy()
