"""A request's `filters` as one polars expression."""

import math
import operator
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from ltr.errors import RequestError
from ltr.settings import Role

_BOUNDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def filter_expression(filters: Mapping[str, Any], columns: Mapping[str, Role]) -> pl.Expr:
    allowed = [column for column, role in columns.items() if role in ("keyword", "number", "date")]
    tests = []
    for column, wanted in filters.items():
        if column not in allowed:
            raise RequestError(f"filters.{column}", f"cannot be filtered; these can: {', '.join(allowed) or 'none'}")
        try:
            tests.append(_test(pl.col(column), columns[column], wanted))
        except (TypeError, ValueError, OverflowError) as error:
            raise RequestError(f"filters.{column}", f"is a {columns[column]} column: {error}") from None
    return pl.all_horizontal(tests).fill_null(False)


def _test(column: pl.Expr, role: Role, wanted: Any) -> pl.Expr:
    values = wanted if isinstance(wanted, list) else [wanted]
    if role == "keyword":
        if not all(isinstance(value, str | int | float) for value in values):
            raise ValueError("give a value or a list of values")
        texts = [str(value).lower() for value in values]
        return column.list.eval(pl.element().str.to_lowercase().is_in(texts)).list.any()
    if isinstance(wanted, dict):
        if not wanted or not wanted.keys() <= _BOUNDS.keys():
            raise ValueError(f"a range takes {', '.join(_BOUNDS)}")
        return pl.all_horizontal(
            _BOUNDS[bound](column, _extent(value, role)[bound in ("gt", "lte")]) for bound, value in wanted.items()
        )
    return pl.any_horizontal(column.is_null() & False, *(column.is_between(*_extent(value, role)) for value in values))


def _extent(value: Any, role: Role) -> tuple[Any, Any]:
    """The first and last value that `value` stands for: a year or a day is all of it."""
    if role == "number":
        if not math.isfinite(number := float(value)):
            raise ValueError(f"{value!r} is not a number")
        return number, number
    text, instant = str(value).removesuffix(".0"), timedelta(microseconds=1)
    if text.isdigit() and len(text) <= 4:
        return datetime(int(text), 1, 1, tzinfo=UTC), datetime(int(text), 12, 31, tzinfo=UTC) + timedelta(1) - instant
    start = datetime.fromisoformat(text)
    start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
    return start, start + (timedelta(1) - instant) * (len(text) <= len("2000-01-01"))
