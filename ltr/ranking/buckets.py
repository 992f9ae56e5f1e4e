"""Ranges with round ends that cover a number's or a date's values, as a shop lists prices."""

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import count, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ltr.filters import INSTANT
from ltr.index.interface import Extent

MOST_BUCKETS = 10
MOST_MONTHS = 14  # a year's, and one at either end
SKEWED = 20  # with the greatest this many times the least, even steps would put nearly all in the first bucket
_ROUND = (1, 2, 5)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = timedelta(days=1)


class Bucket(NamedTuple):
    label: str
    range: dict[str, float | str]  # as a filter takes it


def number_buckets(extent: Extent) -> list[Bucket]:
    least, greatest = (Decimal(str(each)) for each in extent)
    if least == greatest:
        return [Bucket(_written(least), {"gte": extent[0], "lte": extent[1]})]
    is_skewed = least >= 0 and greatest > SKEWED * max(least, Decimal(1))
    edges = _growing_edges(least, greatest) if is_skewed else _even_edges(least, greatest)
    buckets = [Bucket(f"{_written(a)}–{_written(b)}", {"gte": float(a), "lt": float(b)}) for a, b in pairwise(edges)]
    return [bucket for bucket in buckets if bucket.range["lt"] != math.inf and bucket.range["gte"] != -math.inf]


def date_buckets(extent: Extent) -> list[Bucket]:
    """Days, months or years. They reach a day further each way, since a time zone moves a time's day."""
    first, last = (day_of(each, ZoneInfo("UTC")) for each in extent)
    first = max(first, date.min + _DAY) - _DAY
    last = min(last, date.max - _DAY) + _DAY
    if (last - first).days < MOST_BUCKETS + 2:
        return [_whole(str(first + day * _DAY)) for day in range((last - first).days + 1)]
    months = range(12 * first.year + first.month - 1, 12 * last.year + last.month)
    if len(months) <= MOST_MONTHS:
        return [_whole(f"{month // 12:04}-{month % 12 + 1:02}") for month in months]
    step = max(int(_round_step(Decimal(last.year - first.year))), 1)
    starts = range(first.year // step * step, last.year + 1, step)
    return [_years(max(start, date.min.year), min(start + step - 1, date.max.year)) for start in starts]


def day_of(microseconds: float, zone: ZoneInfo) -> date:
    """Midnight UTC stands for that day in every zone."""
    moment = _EPOCH + microseconds * INSTANT
    return moment.date() if moment.time() == datetime.min.time() else moment.astimezone(zone).date()


def _whole(period: str) -> Bucket:
    return Bucket(period, {"gte": period, "lte": period})


def _years(first: int, last: int) -> Bucket:
    return Bucket(str(first) if first == last else f"{first}–{last}", {"gte": str(first), "lte": str(last)})


def _round_step(span: Decimal) -> Decimal:
    steps = (Decimal(each).scaleb(power) for power in count(span.adjusted() - 2) for each in _ROUND)
    return next(step for step in steps if step * (MOST_BUCKETS - 2) >= span)


def _even_edges(least: Decimal, greatest: Decimal) -> list[Decimal]:
    step = _round_step(greatest - least)
    if least == least.to_integral_value() and greatest == greatest.to_integral_value():
        step = max(step, Decimal(1))
    return [number * step for number in range(math.floor(least / step), math.floor(greatest / step) + 2)]


def _growing_edges(least: Decimal, greatest: Decimal) -> list[Decimal]:
    """0, 10, 20, 50, 100 and so on."""
    powers = range(max(greatest.adjusted() - 3, 0), greatest.adjusted() + 2)
    edges = [Decimal(each).scaleb(power) for power in powers for each in _ROUND]
    above = next(edge for edge in edges if edge > greatest)
    inside = [edge for edge in edges if least < edge <= greatest][1 - MOST_BUCKETS :]
    return [max((edge for edge in edges if edge <= least), default=Decimal(0)), *inside, above]


def _written(number: Decimal) -> str:
    return f"{number.normalize():f}"
