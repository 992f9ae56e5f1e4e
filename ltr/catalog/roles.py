"""What one column of a catalog holds. The data decides; names break ties."""

import re
from contextlib import suppress
from functools import partial
from zoneinfo import ZoneInfo

import polars as pl

from ltr.catalog import exposure
from ltr.catalog.cells import read_column
from ltr.catalog.documents import CONTENT, ID
from ltr.catalog.exposure import hint, words_in
from ltr.errors import AmbiguousError, InputError
from ltr.files.parquet import VECTORS
from ltr.files.tables import Table
from ltr.files.values import without_placeholders
from ltr.settings import Role

PROSE_WORDS = 8  # names and categories are shorter than this on average, and descriptions longer
ODD_SHARE = 0.2  # up to here, unreadable cells among numbers are more likely slips than categories
NEARLY_UNIQUE_SHARE = 0.9  # with more distinct values, a column identifies its rows

_INTERNAL = hint(
    "cost|cogs|margin|markup|profit|supplier|wholesale|private|confidential|secret|password|(?:purchase|buy) price"
    "|e ?mail|admin|staff|commission|(?:^|(?:access|api|auth|edit|session) )token|ssn|passport|index level"
    "|internal(?! (?:storage|memory|dimension|diameter|width|height|length))",
    "成本|供应商|供货|进价|进货|采购|毛利|利润|内部|批发|邮箱|备注|佣金|提成|密码|身份证",
)
CODE_NAME = hint("id|sku|ean|upc|gtin|isbn|asin|mpn|barcode|code|zip|postcode|phone|model|part", "号$|码$")
_DATE = hint(
    r"year|date|time|deadline|expiry|expires|timestamp|created|updated|modified|published|released?|added|\w+ at",
    "年|日期|时间",
)
_FLAG = hint("is|has|in stock|available|active|enabled|featured|on sale", "是否|有货")
PROSE_NAME = hint(
    "description|desc|body|text|content|summary|abstract|overview|detail|plot", "描述|简介|详情|正文|内容|摘要"
)
LABEL_NAME = hint("brand|category|categories|tag|keyword|genre|author|director|vendor|type", "品牌|分类|类目|标签|作者")
_VECTOR = r"^[\[({]?\s*(?:[-+\d.eE]+[\s,;|]+){7,}[-+\d.eE]+\s*[\])}]?$"
_EMAIL = r"^[\w.+-]+@[\w-]+(?:\.[\w-]+)+$"
LINK = r"(?i)^(?:https?://|//|www\.|s3://|data:image/)\S+(?:[\s,]+https?://\S+)*$|\.(?:jpe?g|png|gif|webp|svg|avif)$"


def _is_nearly_unique(values: pl.Series) -> bool:
    return values.n_unique() > NEARLY_UNIQUE_SHARE * len(values)


def mean_words(values: pl.Series) -> float:
    """A Chinese word is about two characters."""
    return float(values.str.count_matches(r"\p{Han}{1,2}|[^\s\p{Han}]+").sum()) / max(values.count(), 1)


def role_of(table: Table, column: str) -> Role:
    if table.frame[column].dtype == VECTORS:
        sizes = table.frame[column].list.len().replace(0, None).drop_nulls()
        return "vector" if sizes.n_unique() == 1 else "ignored"
    name = words_in(column)
    values = without_placeholders(table.text(column)).drop_nulls()
    lists = read_column(table, column, "keyword", ZoneInfo("UTC"))
    items = lists.explode().drop_nulls()
    if not name or column in (ID, CONTENT) or values.is_empty() or items.is_empty() or _INTERNAL.search(name):
        return "ignored"
    mostly_addresses = items.str.contains(f"{LINK}|{_EMAIL}").sum() > len(items) / 2
    if mostly_addresses or re.fullmatch(r"Unnamed: \d+|column_\d+", column):
        return "ignored"
    sample = values.head(100)
    if sample.str.contains(_VECTOR).all() and sample.str.contains(r"\.\d\d").any():
        with suppress(InputError):
            read_column(table, column, "vector", ZoneInfo("UTC"))
            return "vector"
        return "ignored"
    listed = (lists.list.len() > 1).any()
    if listed and items.cast(pl.Float64, strict=False).count() == len(items) and items.str.contains(r"\.").any():
        return "ignored"
    measure = _number_or_date(table, column, values) if table.frame[column].dtype == pl.String else None
    if measure != "number" and exposure.is_personal(name):  # `comments` may be a count
        return "private"
    if measure:
        return measure
    if LABEL_NAME.search(name):
        return "keyword"
    words = mean_words(items)
    return "text" if words >= PROSE_WORDS or (PROSE_NAME.search(name) and words > 1) else "keyword"


def _number_or_date(table: Table, column: str, values: pl.Series) -> Role | None:
    """If every value reads as one and the column is not a code."""
    name = words_in(column)
    is_flag = _FLAG.search(name) and _share(values, "^[01]$") == 1
    if is_flag or CODE_NAME.search(name.rpartition(" ")[2]):
        return None
    numeric = _share(values, r"^-?[\d,]*\.?\d*$") == 1
    roles: list[Role] = ["date", "number"] if numeric else ["number", "date"]
    if not _may_be_dates(name, values, numeric):
        roles.remove("date")
    if _are_numeric_codes(values):
        roles.remove("number")
    for role in roles:
        try:
            read_column(table, column, role, ZoneInfo("UTC"))
        except AmbiguousError:
            raise
        except InputError:
            continue
        return role
    return None


def _share(values: pl.Series, pattern: str) -> float:
    return float(values.str.contains(pattern).sum()) / len(values)


def _may_be_dates(name: str, values: pl.Series, numeric: bool) -> bool:
    if not numeric:  # 1.2.10 is a version, unless the name says otherwise
        return bool(_DATE.search(name)) or _share(values, r"\d{4}|[a-zA-Z]{3}") == 1
    # Bare numbers are dates only with more evidence: a price can be 1999, and a duration 45000.
    years = _share(values, r"^(?:(?:1[5-9]|20)\d\d(?:\.0)?|0)$") == 1 and _share(values, "^0$") < 1
    if not _DATE.search(name):
        return years and values.n_unique() >= 10 and _share(values, "^19|^20") > 0.9
    timestamps = _share(values, r"^-?\d{8,}") > 0.5
    spreadsheet_days = _share(values, r"^[2-5]\d{4}(?:\.|$)") == 1 and "time" not in name
    return years or timestamps or spreadsheet_days


def _are_numeric_codes(values: pl.Series) -> bool:
    """Barcodes, and digits that a number would lose: leading zeros, or more than a float holds."""
    same_length = values.str.len_chars().n_unique() == 1
    all_long = _share(values, r"^\d{8,}$" if same_length else r"^\d{11,}$") == 1
    barcodes = all_long and _is_nearly_unique(values) and _share(values, "000$") < 1
    return barcodes or _share(values, r"^0\d+$|^\d{16,}$") > 0


def note_on_odd_cells(table: Table, column: str) -> str | None:
    """What to tell the user, if the column would be a number or a date but for a few cells."""
    if table.frame[column].dtype != pl.String:
        return None
    values = without_placeholders(table.text(column))
    for parse in (table.numbers, partial(table.times, zone=ZoneInfo("UTC"), calendar=True)):
        with suppress(AmbiguousError):
            odd = values.is_not_null() & parse(values).is_null()
            if not 0 < odd.sum() <= ODD_SHARE * values.count():
                continue
            if role := _number_or_date(table.filter(~odd), column, values.filter(~odd).drop_nulls()):
                row = odd.arg_true()[0]
                return (
                    f"{table.where(row)}: {column} {values[row][:80]!r} is not a {role}, so the column is a keyword, "
                    f'with no ranges or sorting. Mend such cells ({odd.sum():,}), and give it the role "{role}"'
                )
    return None
