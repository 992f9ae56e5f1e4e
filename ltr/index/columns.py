"""Filtering, counting and sorting on the stored columns."""

import operator
from collections.abc import Sequence

import numpy as np
import polars as pl

from ltr.arrays import Flags, Floats
from ltr.filters import Condition, Filter

_COMPARE = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def passing(table: pl.DataFrame, conditions: Filter) -> Flags:
    mask = np.ones(table.height, bool)
    for condition in conditions:
        mask &= table.select(_test(condition).fill_null(False)).to_series().to_numpy()
    return mask


def _test(condition: Condition) -> pl.Expr:
    column = pl.selectors.by_name(condition.column).as_expr()
    if condition.keywords is not None:
        return column.list.eval(pl.element().str.to_lowercase().is_in(list(condition.keywords))).list.any()
    if condition.zone:  # a day with no time is stored as midnight UTC, and is that day everywhere
        local = column.dt.convert_time_zone(condition.zone).dt.replace_time_zone(None)
        column = pl.when(column == column.dt.truncate("1d")).then(column.dt.replace_time_zone(None)).otherwise(local)
    within = (pl.all_horizontal(_COMPARE[name](column, value) for name, value in bounds) for bounds in condition.ranges)
    return pl.any_horizontal(column.is_null() & False, *within)


def value_counts(keywords: pl.Series, limit: int) -> list[tuple[str, int]]:
    """Commonest first. Spellings that differ in case are one value, as they are to a filter."""
    values = pl.DataFrame({"value": keywords}).with_row_index("row").explode("value").drop_nulls()
    counted = values.group_by(pl.col("value").str.to_lowercase().alias("key")).agg(
        pl.col("value").mode().min(), count=pl.n_unique("row")
    )
    return counted.sort("count", "key", descending=[True, False]).head(limit).select("value", "count").rows()


def standing(table: pl.DataFrame, keys: Sequence[str]) -> Floats:
    """Higher comes first: the sum of a row's ranks under each key, such as `price` or `-rating`. Blanks are last."""
    total = np.zeros(table.height)
    for key in keys:
        total += table[key.removeprefix("-")].rank(descending=not key.startswith("-")).fill_null(0).to_numpy()
    return total
