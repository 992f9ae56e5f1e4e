"""Columns of text as numbers and flags. A value that cannot be read is null; the caller says what that costs."""

import polars as pl

from ltr.errors import AmbiguousError
from ltr.files.conventions import Conventions, Where, row_number
from ltr.settings import DecimalMark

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


def without_placeholders(values: pl.Series) -> pl.Series:
    """`N/A`, `-` and the like as null. Not for text, where `null` may be what somebody searched for."""
    return values.set(values.str.contains(_PLACEHOLDER).fill_null(False), None)


def is_yes(cell: str) -> bool:
    return _FLAGS.get(cell.lower().removesuffix(".0"), False)


def parse_numbers(
    values: pl.Series,
    where: Where = row_number,
    separator: str = "",
    mark: DecimalMark = "auto",
    conventions: Conventions | None = None,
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

    conventions = Conventions() if conventions is None else conventions
    settled = conventions.get(("decimal mark", values.name))
    if not settled and for_point != for_comma:
        vote = "," if for_comma > for_point else "."
        # A vote against what an earlier part was only assumed to mean cannot be let pass.
        settled = conventions.settle("assumed decimal mark", values.name, vote, where(0))
        conventions["decimal mark", values.name] = settled
    if not settled and unsure.any():
        if separator == ";" and mark == "auto" and not for_point:
            row = unsure.arg_true()[0]
            raise AmbiguousError(
                f"{where(row)}: {values.name} {values[row]!r} could hold a decimal mark or a thousands separator. "
                'Name the decimal mark, "." or ",", with --decimal-mark or in files.decimal_mark.'
            )
        settled = "," if mark == "," else "."
        question = "assumed decimal mark" if mark == "auto" else "decimal mark"
        conventions[question, values.name] = settled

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
