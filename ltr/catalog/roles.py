"""A first guess at what each catalog column is for. The data decides; names break ties."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from ltr.catalog.cells import read_column
from ltr.catalog.documents import CONTENT, ID, distinct_rows, refuse_duplicate
from ltr.catalog.items import ITEM, read_catalog
from ltr.errors import AmbiguousError, InputError
from ltr.files.parquet import VECTORS
from ltr.files.tables import Table
from ltr.files.values import without_placeholders
from ltr.settings import Duplicates, FileSettings, Language, Role

PROSE_WORDS = 8  # names and categories are shorter than this on average, and descriptions longer
TITLE_WORDS = 25  # titles of papers and marketplace listings average less
ODD_SHARE = 0.2  # up to here, unreadable cells among numbers are more likely slips than categories
FEW_VALUES = 100  # fewer may all differ by chance
CHINESE_SHARE = 0.1  # from here the multilingual models gain more than they lose on the English documents


def _hint(english: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{english})s?\b|{chinese}")


_OWN = r"(?:(?:product|item|doc|document|article|movie|book|listing|商品|产品|文档) ?)?"
_IDS = [f"{_OWN}id(?: oid)?", f"{_OWN}(?:sku|asin|isbn|uuid|key|no|number|code|编号|编码|货号)", ".*(?:\\bid|sku|编号)"]
_TITLES = [f"{_OWN}(?:title|标题)", f"{_OWN}(?:name|headline|名称|品名|名)", ".*(?:title|标题).*|片名|书名"]
_INTERNAL = _hint(
    "cost|cogs|margin|markup|profit|supplier|wholesale|private|confidential|secret|password|(?:purchase|buy) price"
    "|e ?mail|admin|staff|commission|(?:^|(?:access|api|auth|edit|session) )token|ssn|passport|index level"
    "|internal(?! (?:storage|memory|dimension|diameter|width|height|length))",
    "成本|供应商|供货|进价|进货|采购|毛利|利润|内部|批发|邮箱|备注|佣金|提成|密码|身份证",
)
_CODE = _hint("id|sku|ean|upc|gtin|isbn|asin|mpn|barcode|code|zip|postcode|phone|model|part", "号$|码$")
_DATE = _hint(
    r"year|date|time|deadline|expiry|expires|timestamp|created|updated|modified|published|released?|added|\w+ at",
    "年|日期|时间",
)
_FLAG = _hint("is|has|in stock|available|active|enabled|featured|on sale", "是否|有货")
_PROSE = _hint(
    "description|desc|body|text|content|summary|abstract|overview|detail|plot", "描述|简介|详情|正文|内容|摘要"
)
_LABEL = _hint("brand|category|categories|tag|keyword|genre|author|director|vendor|type", "品牌|分类|类目|标签|作者")
_QUALITY = _hint(
    "rating|star|vote|review|popularity|sale|sold|order|view|like|download|citation",
    "评分|评价|评论|销量|人气|热度|好评",
)
_PRICE = re.compile(r"price|(?<!评)价")
# By the whole name, since a dealer's or a floor price is as secret as a cost.
_SHOPPERS_PRICE = re.compile(
    r"(?:(?:prices?|product|item|variant|sale|selling|list|retail|regular|current|original|final|unit|discounted|offers?"
    r"|special|amount|value|in|cents|usd|eur|gbp|cad|aud|cny|rmb|inr|jpy|chf"
    r"|incl|excl|with|tax|vat|compare|at"
    r"|商品|产品|销|零|售|市场|促销|活动|标|原|现|单|定|价格?|元|人民币) ?)+"
)
_PERSONAL = re.compile(
    r"(?:\b(?:phone|tel|telephone|mobile|fax|address|contact|note|remark|comment|memo|ip|token)s?"
    r"(?: (?:no|number|name|\d))?|电话|手机号?码?|地址|联系人|联系方式)$"
)
_SHOWN_TO_SHOPPERS = _hint(
    "stock|discount|size|weight|width|height|length|depth|capacity|volume|duration|runtime|page|year|age",
    "库存|折扣|尺寸|尺码|重量|容量|时长|年",
)
_VECTOR = r"^[\[({]?\s*(?:[-+\d.eE]+[\s,;|]+){7,}[-+\d.eE]+\s*[\])}]?$"
_EMAIL = r"^[\w.+-]+@[\w-]+(?:\.[\w-]+)+$"
_LINK = r"(?i)^(?:https?://|//|www\.|s3://|data:image/)\S+(?:[\s,]+https?://\S+)*$|\.(?:jpe?g|png|gif|webp|svg|avif)$"


@dataclass(frozen=True)
class CatalogGuess:
    id: str
    columns: dict[str, Role]  # in the file's order, without the id
    language: Language
    snippet: str  # the main descriptive column, or ""
    documents: int
    public: list[str]  # safe to filter by: a number is only if its name says that shoppers see it
    quality: list[str]  # higher is better
    notes: tuple[str, ...] = ()


def infer_catalog(
    path: Path, id_column: str | None, files: FileSettings = FileSettings(), duplicates: Duplicates = "refuse"
) -> CatalogGuess:
    parts, from_events = read_catalog(path, [id_column] if id_column else [], files)
    table = next(parts)  # of a large catalog, the first part is enough
    if table.frame.is_empty():
        raise InputError(f"{path} has a header and no documents. Export it again.")
    id_column = _choose_id(table, id_column or (ITEM if from_events else None), duplicates)
    roles = {column: _role(table, column) for column in table.frame.columns if column != id_column}
    roles |= dict.fromkeys([column for column, role in roles.items() if role == "vector"][1:], "ignored")
    searched = [column for column, role in roles.items() if role in ("text", "keyword")]
    if not searched:
        raise InputError(f"{path} has no text to search beside its id, {id_column!r}. Add a title or a description.")
    if title := _choose_title(table, roles, searched):
        roles[title] = "title"
    texts = [column for column, role in roles.items() if role == "text"]
    snippet = max(
        texts, key=lambda c: (bool(_PROSE.search(_words(c))), table.text(c).str.len_chars().sum()), default=""
    )
    language = _language(table, searched)
    numbers = {column: _words(column) for column, role in roles.items() if role == "number"}
    shown = [column for column, name in numbers.items() if _is_shown(name)]
    quality = [column for column, name in numbers.items() if _QUALITY.search(name) and column not in shown]
    quality = [
        column for column in quality if not re.search("rank|sort|display|price|排名|排序|(?<!评)价", numbers[column])
    ]
    rated = [column for column in quality if not re.search("sale|sold|order|销量", numbers[column])]
    spoilt = {c: note for c, role in roles.items() if role == "keyword" and (note := _spoilt_measure(table, c))}
    # A column that one odd cell made a keyword is as secret as the numbers in it.
    closed = [column for column in spoilt if not _is_shown(_words(column))]
    closed += [column for column, role in roles.items() if role == "keyword" and _is_personal(table, column)]
    public = [
        column
        for column, role in roles.items()
        if (role in ("keyword", "date") and column not in closed) or column in shown + rated
    ]
    quality = quality or [column for column, role in roles.items() if role == "date"][:1]
    documents = table.ids(id_column).n_unique()
    return CatalogGuess(id_column, roles, language, snippet, documents, public, quality, tuple(spoilt.values()))


def _is_shown(name: str) -> bool:
    return bool(_SHOPPERS_PRICE.fullmatch(name) if _PRICE.search(name) else _SHOWN_TO_SHOPPERS.search(name))


def _is_personal(table: Table, column: str) -> bool:
    """A value that only one document has makes no facet, and unless it is a product's code it may be anyone's."""
    name, values = _words(column), table.lists(column).explode().drop_nulls()
    one_each = len(values) >= FEW_VALUES and values.n_unique() > 0.9 * len(values)
    return bool(_PERSONAL.search(name)) or (one_each and not (_CODE.search(name) or _LABEL.search(name)))


def _language(table: Table, searched: list[str]) -> Language:
    chinese = pl.any_horizontal(table.text(column).str.contains(r"\p{Han}") for column in searched)
    return "zh" if pl.select(chinese.sum()).item() >= CHINESE_SHARE * table.frame.height else "en"


def _words(column: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)).strip().lower()


def _named(patterns: list[str], columns: list[str]) -> list[str]:
    return [column for pattern in patterns for column in columns if re.fullmatch(pattern, _words(column))]


def _length(values: pl.Series) -> float:
    """The mean number of words; a Chinese word is about two characters."""
    return float(values.str.count_matches(r"\p{Han}{1,2}|[^\s\p{Han}]+").sum()) / max(values.count(), 1)


def _choose_id(table: Table, asked: str | None, duplicates: Duplicates) -> str:
    table = table.filter(table.frame.select(pl.struct(pl.all()).is_first_distinct()).to_series())
    rows = table.frame
    single = [column for column, dtype in table.frame.schema.items() if dtype == pl.String]
    unique = [c for c in single if not rows[c].has_nulls() and rows[c].is_unique().all()]
    candidates = [c for c in unique if not rows[c].str.contains(r"\s").any()] or unique
    fix = f"Name the id with --id; these columns are unique: {', '.join(candidates)}."
    fix = fix if candidates else "No column is unique: add one that is, and name it with --id."
    if asked and asked not in single:
        raise InputError(f"{table.path} has no column {asked!r}; it has {', '.join(single)}. {fix}")

    # A column called `id` is never passed over in silence: the click log refers to it.
    named = _named(["id", _IDS[0]], single)
    codes = [c for c in single[:1] if c in unique and rows[c].str.contains(r"^[\w.:/-]*\d[\w.:/-]*$").all()]
    codes = [c for c in codes if not c.startswith("column_") and _role(table, c) == "keyword"]
    choices = [asked] if asked else [c for c in named if c in unique] or named or _named(_IDS[1:], unique) or codes
    if not choices:
        raise InputError(f"{table.path}: no column looks like an id. {fix}")
    if (ids := rows[chosen := choices[0]]).has_nulls():
        raise InputError(f"{table.where(ids.is_null().arg_true()[0])}: {chosen} is blank. Mend the row. {fix}")
    kept = table.filter(distinct_rows(rows, chosen, duplicates))
    if kept.frame[chosen].is_duplicated().any():
        refuse_duplicate(kept.frame[chosen], kept.where, f" {fix}" if candidates else "")
    return chosen


def _role(table: Table, column: str) -> Role:
    if table.frame[column].dtype == VECTORS:
        return "vector" if table.frame[column].list.len().replace(0, None).drop_nulls().n_unique() == 1 else "ignored"
    name, values = _words(column), without_placeholders(table.text(column)).drop_nulls()
    lists = read_column(table, column, "keyword", ZoneInfo("UTC"))
    items = lists.explode().drop_nulls()
    listed = (lists.list.len() > 1).any()
    if not name or column in (ID, CONTENT) or values.is_empty() or items.is_empty() or _INTERNAL.search(name):
        return "ignored"
    if items.str.contains(f"{_LINK}|{_EMAIL}").sum() > len(items) / 2 or re.fullmatch(
        r"Unnamed: \d+|column_\d+", column
    ):
        return "ignored"
    if (first := values.head(100)).str.contains(_VECTOR).all() and first.str.contains(r"\.\d\d").any():
        with suppress(InputError):
            read_column(table, column, "vector", ZoneInfo("UTC"))
            return "vector"
        return "ignored"
    if listed and items.cast(pl.Float64, strict=False).count() == len(items) and items.str.contains(r"\.").any():
        return "ignored"
    if table.frame[column].dtype == pl.String and (measure := _measure(table, column, values)):
        return measure
    if _length(items) >= PROSE_WORDS and not _LABEL.search(name):
        return "text"
    return "text" if _PROSE.search(name) and _length(items) > 1 and not _LABEL.search(name) else "keyword"


def _measure(table: Table, column: str, values: pl.Series) -> Role | None:
    """Number or date, if every value reads as one and the column is not a code."""
    name = _words(column)

    def share(pattern: str) -> float:
        return float(values.str.contains(pattern).sum()) / len(values)

    # Bare numbers are dates only with more evidence: a price can be 1999, and a duration 45000.
    if numeric := share(r"^-?[\d,]*\.?\d*$") == 1:
        years = share(r"^(?:(?:1[5-9]|20)\d\d(?:\.0)?|0)$") == 1 and share("^0$") < 1
        counted = share(r"^-?\d{8,}") > 0.5 or (share(r"^[2-5]\d{4}(?:\.|$)") == 1 and "time" not in name)
        dates = (
            (years or counted) if _DATE.search(name) else years and values.n_unique() >= 10 and share("^19|^20") > 0.9
        )
    else:  # 1.2.10 is a version, unless the name says otherwise
        dates = bool(_DATE.search(name)) or share(r"\d{4}|[a-zA-Z]{3}") == 1
    same_length = values.str.len_chars().n_unique() == 1
    barcodes = share(r"^\d{8,}$" if same_length else r"^\d{11,}$") == 1 and values.n_unique() > 0.9 * len(values)
    codes = (barcodes and share("000$") < 1) or share(r"^0\d+$|^\d{16,}$") > 0
    flags = _FLAG.search(name) and share("^[01]$") == 1
    if flags or _CODE.search(name.rpartition(" ")[2]):
        return None
    order: list[Role] = ["date", "number"] if numeric else ["number", "date"]
    roles = [role for role in order if (dates if role == "date" else not codes)]
    for role in roles:
        try:
            read_column(table, column, role, ZoneInfo("UTC"))
        except AmbiguousError:
            raise
        except InputError:
            continue
        return role
    return None


def _spoilt_measure(table: Table, column: str) -> str | None:
    """What to tell the user, if the column would be a number or a date but for a few cells."""
    if table.frame[column].dtype != pl.String:
        return None
    values = without_placeholders(table.text(column))
    for parse in (table.numbers, partial(table.times, zone=ZoneInfo("UTC"), calendar=True)):
        with suppress(AmbiguousError):
            odd = values.is_not_null() & parse(values).is_null()
            if 0 < odd.sum() <= ODD_SHARE * values.count() and (
                role := _measure(table.filter(~odd), column, values.filter(~odd).drop_nulls())
            ):
                row = odd.arg_true()[0]
                return (
                    f"{table.where(row)}: {column} {values[row][:80]!r} is not a {role}, so the column is a keyword, "
                    f'with no ranges or sorting. Mend such cells ({odd.sum():,}), and give it the role "{role}"'
                )
    return None


def _choose_title(table: Table, roles: dict[str, Role], searched: list[str]) -> str | None:
    single = [column for column in searched if table.frame[column].dtype == pl.String]
    if named := _named(_TITLES, single):
        return named[0]
    if _named(_TITLES[:1], [column for column, role in roles.items() if role == "ignored"]):
        return None  # the catalog has a place for titles, and no titles
    for column in single:
        values, name = table.text(column), _words(column)
        distinct = values.drop_nulls().n_unique() > 0.7 * len(values)
        hinted = any(hint.search(name) for hint in (_PROSE, _LABEL, _CODE))
        if distinct and not hinted and 1 < _length(values) <= TITLE_WORDS:
            return column
    return None
