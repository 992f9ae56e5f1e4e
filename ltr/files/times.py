"""Columns of text as times. A value that cannot be read is null; the caller says what that costs."""

from collections.abc import Callable
from functools import partial
from zoneinfo import ZoneInfo

import polars as pl

from ltr.errors import AmbiguousError
from ltr.files.conventions import Conventions, Where, row_number
from ltr.settings import DateOrder

_MONTHS = {name: number for number, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1)}  # noqa: SIM905
_SPELLED_TIME = r"""(?x)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?
    (?P<a>\d{1,4}|[a-z]{3,9}) (?:st|nd|rd|th)? (?P<mark>[-/.\s年])\s?
    (?P<b>\d{1,2}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.,\s月]+ (?P<c>\d{1,4}) 日?
    (?: (?:t|,?\s*|\sat\s) (?P<half>上午|下午)?\s? (?P<hour>\d{1,2}):(?P<minute>\d\d)
        (?::(?P<second>\d\d(?:[.,]\d+)?))? \s? (?P<suffix>[ap]m)? \s? (?P<utc>z|utc|gmt)?
        (?:(?P<sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)? (?:\s?utc|\[.+\]|\s\(.+\))? )?$"""
_ISO = "%Y-%m-%dT%H:%M:%S%.f"
_SPREADSHEET_EPOCH_DAYS = 25_569  # 1970-01-01 as a spreadsheet counts days
_CENTURY_PIVOT = 50  # a year of two digits is from 1950 to 2049


def parse_times(
    values: pl.Series,
    zone: ZoneInfo,
    where: Where = row_number,
    *,
    calendar: bool = False,
    order: DateOrder = "auto",
    conventions: Conventions | None = None,
) -> pl.Series:
    """Times in UTC; those written with no zone are in `zone`.

    With `calendar`, a year or a month alone is its first day, and a day with no time is midnight UTC in any zone.
    """
    # ISO is read directly, being nearly every large file. The rest is taken apart once for each distinct value.
    iso = values.str.extract(r"^(\d{4}-\d\d-\d\d[T ]\d\d:.*)").str.replace(" ", "T", literal=True)
    times = iso.str.to_datetime(f"{_ISO}%#z", time_unit="us", time_zone="UTC", strict=False)
    if times.has_nulls():
        local = iso.str.to_datetime(_ISO, time_unit="us", strict=False)
        times = times.fill_null(pl.select(_in_zone(pl.lit(local), zone)).to_series())
    rest = values.filter(times.is_null()).drop_nulls().unique(maintain_order=True)
    if rest.len():
        conventions = Conventions() if conventions is None else conventions
        parsed = _parse_other_times(
            rest, zone, calendar, order, conventions, lambda row: where(values.index_of(rest[row]) or 0)
        )
        times = times.fill_null(values.replace_strict(rest, parsed, default=None, return_dtype=times.dtype))
    # Python's datetime cannot hold other years.
    return pl.select(pl.when(times.dt.year().is_between(1, 9999)).then(times)).to_series().alias(values.name)


def _parse_other_times(
    values: pl.Series, zone: ZoneInfo, calendar: bool, order: DateOrder, conventions: Conventions, where: Where
) -> pl.Series:
    text = values.str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)t?(\d\d)(\d\d)(\d\dz?)$", "$1-$2-$3 $4:$5:$6")
    text = text.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "$1-$2-$3")
    if calendar:
        text = text.str.replace(r"^([12]\d{3})(?:\.0|年)?$", "$1-01-01")
        text = text.str.replace(r"^(\d{4})[-/年](\d\d?)月?$", "$1-$2-01").str.replace(r"^([a-z]+ \d{4})$", "1 $1")
    parts = text.str.extract_groups(_SPELLED_TIME).struct.unnest()
    settle = partial(conventions.settle, "date order", values.name, where=where(0))
    day_first = _day_first(parts, order, settle, lambda row: f"{where(row)}: {values.name} {values[row]!r}")
    # 24-01-31 is written with the year at either end.
    readable = ~text.str.contains(r"^\d\d-\d\d-\d\d\b")
    times = _assemble(parts, day_first, zone, calendar).fill_null(_from_epoch(text, zone, calendar))
    return pl.select(pl.when(readable).then(times)).to_series()


def _day_first(parts: pl.DataFrame, order: DateOrder, settle: Callable[[object], object], describe: Where) -> bool:
    a, b = (parts[name].cast(pl.Int32, strict=False) for name in "ab")
    unsettled = (parts["a"].str.len_chars() <= 2) & (a != b)
    for_day_first = (unsettled & (a > 12) & (b <= 12)).sum()
    for_month_first = (unsettled & (b > 12) & (a <= 12)).sum()
    vote = None if for_day_first == for_month_first else for_day_first > for_month_first
    settled = settle(vote)
    if settled is not None:
        return bool(settled)
    if order != "auto":
        return order == "day-first"
    # Nobody writes the month first with points.
    unsure = unsettled & (parts["mark"] != ".") & ((a <= 12) | (b <= 12))
    if unsure.any():
        raise AmbiguousError(
            f"{describe(unsure.arg_true()[0])} could have the day or the month first, and the values around it "
            "do not settle it. Say day-first or month-first with --date-order, or in files.date_order."
        )
    return True


def _assemble(parts: pl.DataFrame, day_first: bool, zone: ZoneInfo, calendar: bool) -> pl.Series:
    """The times whose `parts` are the groups of `_SPELLED_TIME`."""
    fixed = pl.coalesce("utc", "sign").is_not_null() | (pl.col("hour").is_null() & calendar)
    parts = parts.select(local=_at_time_of_day(_date(day_first)), fixed=fixed, utc_offset=_utc_offset())
    stated = (pl.col("local") - pl.col("utc_offset")).dt.replace_time_zone("UTC")
    return parts.select(pl.when("fixed").then(stated).otherwise(_in_zone(pl.col("local"), zone))).to_series()


def _number(part: str) -> pl.Expr:
    month = pl.col(part).str.head(3).replace_strict(_MONTHS, default=None, return_dtype=pl.Int64)
    return pl.col(part).cast(pl.Int64, strict=False).fill_null(month)


def _date(day_first: bool) -> pl.Expr:
    a, b, c = map(_number, "abc")
    year_first = pl.col("a").str.contains(r"^\d{4}$")
    month_first = pl.col("a").str.contains("^[a-z]") | (pl.col("b").str.contains(r"^\d") & (not day_first))
    year_digits = pl.col("c").str.len_chars()
    century = pl.when(c < _CENTURY_PIVOT).then(2000).otherwise(1900)
    year_last = pl.when(year_digits == 4).then(c).when(year_digits == 2).then(c + century)
    return (
        pl.when(year_first)
        .then(pl.format("{}-{}-{}", a, b, c))
        .when(month_first)
        .then(pl.format("{}-{}-{}", year_last, a, b))
        .otherwise(pl.format("{}-{}-{}", year_last, b, a))
        .str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    )


def _at_time_of_day(date: pl.Expr) -> pl.Expr:
    half = pl.coalesce("half", "suffix")
    hour = _number("hour").fill_null(0)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * half.is_in(["pm", "下午"]))
    minute = _number("minute").fill_null(0)
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    clock = pl.duration(hours=hour, minutes=minute, microseconds=(second * 1e6).round().cast(pl.Int64))
    return pl.when(hour <= 24, minute < 60, second < 61).then(date + clock)


def _utc_offset() -> pl.Expr:
    minutes = _number("zone_hours") * 60 + _number("zone_minutes").fill_null(0)
    signed = pl.when(pl.col("sign") == "-").then(-minutes).otherwise(minutes)
    return pl.duration(minutes=signed.fill_null(0))


def _from_epoch(text: pl.Series, zone: ZoneInfo, calendar: bool) -> pl.Series:
    """Epoch seconds, milli-, micro- and nanoseconds, and spreadsheet days, told apart by their size."""
    count = pl.lit(text.str.replace(",", ".").cast(pl.Float64, strict=False))
    size = count.abs()
    to_microseconds = (
        pl.when(size < 1e11).then(1e6).when(size < 1e14).then(1e3).when(size < 1e17).then(1).otherwise(1e-3)
    )
    epoch = pl.when(size.is_between(1e6 if calendar else 1e8, 9e18)).then((count * to_microseconds).round())
    days = pl.when(count.is_between(10_000, 80_000)).then(((count - _SPREADSHEET_EPOCH_DAYS) * 86_400).round() * 1e6)
    local = days.cast(pl.Int64).cast(pl.Datetime("us"))
    day = pl.when((count % 1 == 0) & calendar).then(local.dt.replace_time_zone("UTC")).otherwise(_in_zone(local, zone))
    return pl.select(pl.coalesce(epoch.cast(pl.Int64).cast(pl.Datetime("us", "UTC")), day)).to_series()


def _in_zone(local: pl.Expr, zone: ZoneInfo) -> pl.Expr:
    # An hour that the clocks skipped is read as the hour after it.
    readings = (
        time.dt.replace_time_zone(zone.key, ambiguous="earliest", non_existent="null")
        for time in (local, local + pl.duration(hours=1))
    )
    return pl.coalesce(readings).dt.convert_time_zone("UTC")
