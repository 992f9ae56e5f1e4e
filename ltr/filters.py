"""Filters as users write them, checked and turned into plain data that any index can run."""

import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from ltr.errors import RequestError

ID = "_id"
ID_NAMES = ("id", ID)  # in a filter, unless the catalog has another column of that name
FILTERED_ROLES = ("keyword", "private", "number", "date")
BOUNDS = ("gt", "gte", "lt", "lte")
MAX_KEYWORDS = 2000  # in one list
MAX_NUMBERS = 200  # likewise

INSTANT = timedelta(microseconds=1)
_FLAGS = {True: ("1", "1.0", "true", "t", "yes", "y", "是"), False: ("0", "0.0", "false", "f", "no", "n", "否")}
_MONTH = re.compile(r"(\d{4})[-/](\d\d?)")
_EPOCH = re.compile(r"-?\d{9,19}(?:\.\d+)?")
_MOST_SECONDS = 1e11  # the year 5138
_DAY_SECONDS = 86_400

Bound = tuple[str, float | datetime]


@dataclass(frozen=True)
class Condition:
    """The column has one of `keywords`, lies within one of `ranges`, or is `blank`. Keywords of `ID` are ids."""

    column: str
    keywords: tuple[str, ...] | None = None  # in lower case
    ranges: tuple[tuple[Bound, ...], ...] = ()
    zone: str | None = None  # for dates, whose bounds are times on that zone's clock
    blank: bool = False
    negated: bool = False  # it holds for every other document


Filter = tuple[Condition, ...]  # all must hold


def parse_filter(
    written: Mapping[str, Any], roles: Mapping[str, str], zone: ZoneInfo, place: str = "filters"
) -> Filter:
    allowed = [column for column, role in roles.items() if role in FILTERED_ROLES]
    conditions = []
    for column, wanted in sorted(written.items()):
        role = "id" if column in ID_NAMES and column not in allowed else roles.get(column, "")
        if role not in (*FILTERED_ROLES, "id"):
            raise RequestError(f"{place}.{column}", f"cannot be filtered; these can: {', '.join(allowed) or 'none'}")
        try:
            conditions += _conditions(column, role, wanted, zone)
        except (TypeError, ValueError, OverflowError) as error:
            cause = str(error).encode(errors="replace").decode()[:200]
            raise RequestError(
                f"{place}.{column}", f"is {'an' if role == 'id' else 'a'} {role} column: {cause}"
            ) from None
    return tuple(conditions)


def parse_key_filter(written: Mapping[str, Any], roles: Mapping[str, str], zone: ZoneInfo) -> Filter:
    """A bare blank is most likely a visitor's missing tenant, and would show them every document that has none."""
    for column, wanted in written.items():
        if wanted in (None, ""):
            raise RequestError(f"filter.{column}", "is blank; for the documents that have no value, write [null]")
    return parse_filter(written, roles, zone, "filter")


def _conditions(column: str, role: str, wanted: Any, zone: ZoneInfo) -> list[Condition]:
    if not (isinstance(wanted, dict) and "not" in wanted):
        return [_condition(column, role, wanted, zone)]
    negated = replace(_condition(column, role, wanted["not"], zone), negated=True)
    bounds = {name: value for name, value in wanted.items() if name != "not"}
    return [_condition(column, role, bounds, zone), negated] if bounds else [negated]


def _condition(column: str, role: str, wanted: Any, zone: ZoneInfo) -> Condition:
    listed = wanted if isinstance(wanted, list) else [wanted]
    values = [value for value in listed if value not in (None, "")]  # TOML has no null
    blank = len(values) < len(listed)
    is_measure = role in ("number", "date")
    most = MAX_NUMBERS if is_measure else MAX_KEYWORDS
    if len(values) > most:
        raise ValueError(f"a list may have {most:,} values")
    if is_measure:
        ranges = tuple(_bounds(value, role, zone) for value in values)
        return Condition(column, ranges=ranges, zone=zone.key if role == "date" else None, blank=blank)
    if not all(isinstance(value, str | int | float) for value in values):
        raise ValueError('give a value, a list of values, null for a blank, or {"not": ...}')
    if role == "id":
        return Condition(ID, keywords=tuple(str(value).encode().decode() for value in values))
    return Condition(column, keywords=tuple(each for value in values for each in _spellings(value)), blank=blank)


def _bounds(wanted: Any, role: str, zone: ZoneInfo) -> tuple[Bound, ...]:
    written = wanted if isinstance(wanted, dict) else {"gte": wanted, "lte": wanted}
    if not written or not set(written) <= set(BOUNDS):
        raise ValueError(f"a range takes {', '.join(BOUNDS)}")
    extents = {bound: _extent(value, role, zone) for bound, value in written.items()}
    return tuple((bound, last if bound in ("gt", "lte") else first) for bound, (first, last) in extents.items())


def _spellings(value: str | float) -> tuple[str, ...]:
    """JSON's types say nothing of how the catalog spells a flag or a whole number."""
    if isinstance(value, bool):
        return _FLAGS[value]
    if isinstance(value, str) or value % 1:
        text = str(value).encode().decode().lower()
        # Both, since an attached index has its keywords as they were sent.
        return tuple(dict.fromkeys([unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]))
    if value in (0, 1):
        return _FLAGS[bool(value)][:3]  # the two numerals, and true or false
    return tuple(dict.fromkeys([str(value), str(int(value))]))


def _extent(value: Any, role: str, zone: ZoneInfo) -> tuple[Any, Any]:
    """The first and last value that `value` stands for: a year, a month or a day is all of it."""
    if role == "number":
        with suppress(TypeError, ValueError):
            if math.isfinite(number := float(value)):
                return number, number
        raise ValueError(f"{value!r} is not a number")
    text = str(value).strip().removesuffix(".0")
    if text.isdigit() and len(text) <= len("2000"):
        return datetime(int(text), 1, 1), datetime(int(text), 12, 31) + (timedelta(1) - INSTANT)
    if month := _MONTH.fullmatch(text):
        start = datetime(int(month[1]), int(month[2]), 1)
        return start, (start + timedelta(31)).replace(day=1) - INSTANT
    start = _time_of(text)
    if start.tzinfo:
        start = start.astimezone(zone).replace(tzinfo=None)
    elif len(text) <= len("2000-01-01") or _EPOCH.fullmatch(text):
        return start, start + (timedelta(1) - INSTANT)
    # A time may be stored as the instant after it, to tell it from a day.
    return start, start + INSTANT


def _time_of(text: str) -> datetime:
    if _EPOCH.fullmatch(text):
        seconds = float(text)
        while abs(seconds) >= _MOST_SECONDS:  # milliseconds, microseconds or nanoseconds
            seconds /= 1000
        moment = datetime.fromtimestamp(seconds, UTC)
        # As in the catalog, midnight UTC stands for a day.
        return moment if seconds % _DAY_SECONDS else moment.replace(tzinfo=None)
    with suppress(ValueError):
        if len(text) == len("20240131") or not text.isdigit():
            return datetime.fromisoformat(text)
    raise ValueError(f"{text[:40]!r} is not a date; write it as 2024, 2024-06, 2024-06-30 or 2024-06-30T18:00Z")
