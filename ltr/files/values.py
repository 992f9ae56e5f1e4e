"""Columns of text as numbers, flags and times. A value that cannot be read is null; the caller says what that costs."""

from collections.abc import Callable
from functools import partial
from zoneinfo import ZoneInfo

import polars as pl

from ltr.errors import AmbiguousError
from ltr.settings import DateOrder, DecimalMark

Where = Callable[[int], str]  # names a row's file and line

_PLACEHOLDER = (
    r"(?i)^(#?n/?a|n\.a\.|nan|nat|null|none|nil|undefined|\\n|unknown|tb[ad]|[-–—?/]+|0000-00-00.*|无|暂无|未知"
    r"|面议|电议|询价|待定|poa|(price )?on request"
    r"|#(div/0|value|ref|num|name)[!?])$"
)
_CURRENCY = (
    r"(?:(?:US|HK|NT|AU|CA|[RAC])?\p{Sc}|\bkr\b\.?|zł|元|円|USD|EUR|GBP|CNY|RMB|JPY|CHF|CAD|AUD|INR|SEK|NOK|DKK|PLN|CZK"
    "|HUF|RON|TRY|NZD|HKD|SGD|TWD|MYR|KRW|THB|VND|IDR|PHP|BRL|MXN|ZAR|AED|SAR|ILS|UAH)"
)
_POINT = r"^[+-]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][+-]?\d+)?$"
_COMMA = r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?$"
_FLAGS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "on", "x", "✓", "是", "真", "wahr", "vrai", "ja"], True),
    **dict.fromkeys(["0", "false", "f", "no", "n", "off", "否", "假", "falsch", "faux", "nein"], False),
}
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


class Habits(dict[tuple[str, str], object]):
    """What earlier parts of a file have settled about its columns, so that a later part is not read another way."""

    def settle(self, question: str, column: str, vote: object, where: str) -> object:
        """`vote` is None where this part's values do not settle it."""
        if vote is None:
            return self.get((question, column))
        if self.setdefault((question, column), vote) != vote:
            raise AmbiguousError(
                f"{where}: from about here {column} has another {question.removeprefix('assumed ')}. "
                "Write it one way throughout, or name it under [files]."
            )
        return vote


def _row(row: int) -> str:
    return f"row {row + 1}"


def without_placeholders(values: pl.Series) -> pl.Series:
    """`N/A`, `-` and the like as null. Not for text, where `null` may be what somebody searched for."""
    return values.set(values.str.contains(_PLACEHOLDER).fill_null(False), None)


def is_yes(cell: str) -> bool:
    return _FLAGS.get(cell.lower().removesuffix(".0"), False)


def parse_numbers(
    values: pl.Series,
    where: Where = _row,
    separator: str = "",
    mark: DecimalMark = "auto",
    habits: Habits | None = None,
) -> pl.Series:
    """The column's values vote on the decimal mark. With no votes it is `mark`, or else the point.

    The point is unsafe where semicolons separate the cells, a sign of decimal commas, so there it is an error.
    """
    bare = _without_units(values)
    fits_point = bare.str.contains(_POINT)
    fits_comma = bare.str.contains(_COMMA)
    for_point = int((fits_point & ~fits_comma).sum())
    for_comma = int((fits_comma & ~fits_point).sum())
    unsure = fits_point & bare.str.contains("[.,]")

    habits = Habits() if habits is None else habits
    settled = habits.get(("decimal mark", values.name))
    if not settled and for_point != for_comma:
        vote = "," if for_comma > for_point else "."
        # A vote against what an earlier part was only assumed to mean cannot be let pass.
        settled = habits.settle("assumed decimal mark", values.name, vote, where(0))
        habits["decimal mark", values.name] = settled
    if not settled and unsure.any():
        if separator == ";" and mark == "auto" and not for_point:
            row = unsure.arg_true()[0]
            raise AmbiguousError(
                f"{where(row)}: {values.name} {values[row]!r} could hold a decimal mark or a thousands separator. "
                'Name the decimal mark, "." or ",", with --decimal-mark or in files.decimal_mark.'
            )
        settled = "," if mark == "," else "."
        question = "assumed decimal mark" if mark == "auto" else "decimal mark"
        habits[question, values.name] = settled

    if settled == ",":
        readable = fits_comma
        bare = bare.str.replace_all(".", "", literal=True).str.replace(",", ".")
    else:
        readable = fits_point
        bare = bare.str.replace_all(",", "")
    numbers = bare.cast(pl.Float64, strict=False)
    return pl.select(pl.when(readable & numbers.is_finite()).then(numbers)).to_series().alias(values.name)


def _without_units(values: pl.Series) -> pl.Series:
    """No currency, per cent sign or spaces between thousands, and an accountant's `(5)` as `-5`."""
    bare = values.str.normalize("NFKC").str.replace("−", "-").str.replace(r"^\((.+)\)$", "-$1")
    bare = bare.str.replace_all(rf"^([+-]?){_CURRENCY}\s*|\s*(?:{_CURRENCY}|%)$", "$1")
    return bare.str.replace_all(r"[\s'’](\d{3})\b", "$1")


def parse_flags(values: pl.Series) -> pl.Series:
    """Yes or no. A count, such as 2 clicks, is a yes."""
    words = values.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
    counts = values.str.extract(r"^(\d+)(?:[.,]0+)?$").cast(pl.Float64, strict=False)
    return words.fill_null(counts > 0)


def parse_times(
    values: pl.Series,
    zone: ZoneInfo,
    where: Where = _row,
    *,
    calendar: bool = False,
    order: DateOrder = "auto",
    habits: Habits | None = None,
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
        habits = Habits() if habits is None else habits
        parsed = _parse_other_times(
            rest, zone, calendar, order, habits, lambda row: where(values.index_of(rest[row]) or 0)
        )
        times = times.fill_null(values.replace_strict(rest, parsed, default=None, return_dtype=times.dtype))
    # Python's datetime cannot hold other years.
    return pl.select(pl.when(times.dt.year().is_between(1, 9999)).then(times)).to_series().alias(values.name)


def _parse_other_times(
    values: pl.Series, zone: ZoneInfo, calendar: bool, order: DateOrder, habits: Habits, where: Where
) -> pl.Series:
    text = values.str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)t?(\d\d)(\d\d)(\d\dz?)$", "$1-$2-$3 $4:$5:$6")
    text = text.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "$1-$2-$3")
    if calendar:
        text = text.str.replace(r"^([12]\d{3})(?:\.0|年)?$", "$1-01-01")
        text = text.str.replace(r"^(\d{4})[-/年](\d\d?)月?$", "$1-$2-01").str.replace(r"^([a-z]+ \d{4})$", "1 $1")
    parts = text.str.extract_groups(_SPELLED_TIME).struct.unnest()
    settle = partial(habits.settle, "date order", values.name, where=where(0))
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
