"""A first guess at a catalog's settings: its id, title and language, and the columns that callers may see."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ltr.catalog import exposure
from ltr.catalog.documents import distinct_rows, refuse_duplicate
from ltr.catalog.exposure import hint, words_in
from ltr.catalog.items import format_of, read_catalog
from ltr.catalog.manuals.folder import TEXT
from ltr.catalog.roles import CODE_NAME, LABEL_NAME, LINK, PROSE_NAME, mean_words, note_on_odd_cells, role_of
from ltr.errors import InputError
from ltr.files.tables import Table
from ltr.settings import Duplicates, FileSettings, Format, Language, Role

TITLE_WORDS = 25  # titles of papers and marketplace listings average less
ARTICLE_BYTES = 2500  # abstracts and products' descriptions are shorter on average
CHINESE_SHARE = 0.1  # from here the multilingual models gain more than they lose on the English documents
CHINESE_CHARACTERS = 0.03  # of a cell; with fewer, it only quotes some Chinese
DISTINCT_TITLES_SHARE = 0.7  # some titles repeat

_OWN = r"(?:(?:product|item|doc|document|article|movie|book|listing|商品|产品|文档) ?)?"
_IDS = [f"{_OWN}id(?: oid)?", f"{_OWN}(?:sku|asin|isbn|uuid|key|no|number|code|编号|编码|货号)", ".*(?:\\bid|sku|编号)"]
_TITLES = [f"{_OWN}(?:title|标题)", f"{_OWN}(?:name|headline|名称|品名|名)", ".*(?:title|标题).*|片名|书名"]
_QUALITY = hint(
    "rating|star|vote|review|popularity|sale|sold|order|view|like|download|citation",
    "评分|评价|评论|销量|人气|热度|好评",
)
_NOT_QUALITY = re.compile("rank|sort|display|price|排名|排序|(?<!评)价")


@dataclass(frozen=True)
class CatalogGuess:
    id: str
    columns: dict[str, Role]  # in the file's order, without the id
    language: Language
    snippet: str  # the main descriptive column, or ""
    documents: int
    fields: list[str]  # returned with each hit
    public: list[str]  # open to filters
    quality: list[str]  # higher is better
    notes: tuple[str, ...] = ()
    format: Format = ""
    passages: str = ""
    not_latin: float = 0  # the share of the searched columns' letters


def infer_catalog(
    path: Path, id_column: str | None, files: FileSettings = FileSettings(), duplicates: Duplicates = "refuse"
) -> CatalogGuess:
    kind = format_of(path, id_column, files)
    catalog = read_catalog(path, [id_column] if id_column else [], files, kind)
    table = next(catalog.tables)  # of a large catalog, the first part is enough
    if table.frame.is_empty():
        raise InputError(f"{path} has a header and no documents. Export it again.")
    id_column = _choose_id(table, id_column or catalog.id_column, duplicates)
    columns = [column for column in table.frame.columns if column != id_column and column not in catalog.unwanted]
    roles = {column: catalog.roles.get(column) or role_of(table, column) for column in columns}
    roles |= dict.fromkeys(_addresses(table, roles), "stored")
    vectors = _having_role(roles, "vector")
    roles |= dict.fromkeys(vectors[1:], "ignored")
    searched = _having_role(roles, "text", "keyword")
    if not searched:
        raise InputError(f"{path} has no text to search beside its id, {id_column!r}. Add a title or a description.")
    if not _having_role(roles, "title") and (title := _choose_title(table, roles, searched)):
        roles[title] = "title"
    language = _language(table, searched)
    quality = _quality_numbers(roles)
    notes = {column: note for column in _having_role(roles, "keyword") if (note := note_on_odd_cells(table, column))}
    public = _public_columns(roles, quality, with_odd_cells=notes.keys())
    public = [column for column in roles if column in public or column in catalog.options]
    price = exposure.price_column([column for column in public if roles[column] == "number"])
    snippet = TEXT if kind == "documents" else _choose_snippet(table, roles)
    return CatalogGuess(
        id=id_column,
        columns=roles,
        language=language,
        snippet=snippet,
        public=public,
        fields=[*_shown_title(roles), *([price] if price else []), *_having_role(roles, "stored")],
        format=kind,
        passages=snippet if kind == "documents" or _has_long_texts(table, snippet) else "",
        documents=table.ids(id_column).n_unique(),
        quality=quality or _having_role(roles, "date")[:1],
        notes=(*catalog.notes, *notes.values()),
        not_latin=_share_not_latin(table, searched),
    )


def _having_role(roles: dict[str, Role], *wanted: Role) -> list[str]:
    return [column for column, role in roles.items() if role in wanted]


def _addresses(table: Table, roles: dict[str, Role]) -> list[str]:
    """The document's image and link, which a results page shows and nobody searches."""

    def holds_addresses(column: str) -> bool:
        cells = table.text(column).drop_nulls()
        return cells.str.contains(f"{LINK}|^/[^/\\s]\\S*$|^\\[.https?://").sum() > len(cells) / 2

    columns = [column for column in roles if exposure.image_column([column]) or exposure.link_column([column])]
    columns = list(filter(holds_addresses, columns))
    return list(filter(None, [exposure.image_column(columns), exposure.link_column(columns)]))


def _choose_snippet(table: Table, roles: dict[str, Role]) -> str:
    """The longest text that is named like a description, or else the only column that there is to search."""
    texts = _having_role(roles, "text")
    if len(_having_role(roles, "title", "text", "keyword")) > 1:
        texts = [column for column in texts if exposure.is_shown_text(words_in(column))]
    return max(texts, key=lambda column: int(table.text(column).str.len_chars().sum()), default="")


def _has_long_texts(table: Table, column: str) -> bool:
    return bool(column) and table.text(column).str.len_bytes().sum() > ARTICLE_BYTES * table.frame.height


def _quality_numbers(roles: dict[str, Role]) -> list[str]:
    names = {column: words_in(column) for column in _having_role(roles, "number")}
    return [
        column
        for column, name in names.items()
        if _QUALITY.search(name) and not exposure.is_shown_number(name) and not _NOT_QUALITY.search(name)
    ]


def _public_columns(roles: dict[str, Role], quality: list[str], with_odd_cells: Collection[str]) -> list[str]:
    def is_public(column: str) -> bool:
        name = words_in(column)
        if roles[column] == "number" or column in with_odd_cells:  # one odd cell makes numbers no less secret
            return exposure.is_shown_number(name) or (column in quality and exposure.is_shown_quality(name))
        if roles[column] == "keyword":
            return exposure.is_shown_keyword(name)
        return roles[column] == "date" and exposure.is_shown_date(name)

    return [column for column in roles if is_public(column)]


def _shown_title(roles: dict[str, Role]) -> list[str]:
    """One that was chosen for its shape is shown only if there is nothing else to search."""
    titles = _having_role(roles, "title")
    is_alone = not _having_role(roles, "text", "keyword")
    return [title for title in titles if is_alone or exposure.is_shown_title(words_in(title))]


def _language(table: Table, searched: list[str]) -> Language:
    cells = [table.text(column).str for column in searched]
    chinese = pl.any_horizontal(
        each.count_matches(r"\p{Han}") > CHINESE_CHARACTERS * each.len_chars() for each in cells
    )
    return "zh" if pl.select(chinese.sum()).item() >= CHINESE_SHARE * table.frame.height else "en"


def _share_not_latin(table: Table, searched: list[str]) -> float:
    texts = pl.concat(table.text(column).head(1000) for column in searched)
    letters, latin = (float(texts.str.count_matches(kind).sum()) for kind in (r"\p{L}", r"\p{Latin}"))
    return 1 - latin / letters if letters else 0


def _named(patterns: list[str], columns: list[str]) -> list[str]:
    return [column for pattern in patterns for column in columns if re.fullmatch(pattern, words_in(column))]


def _choose_id(table: Table, asked: str | None, duplicates: Duplicates) -> str:
    table = table.filter(table.frame.select(pl.struct(pl.all()).is_first_distinct()).to_series())
    rows = table.frame
    single = [column for column, dtype in table.frame.schema.items() if dtype == pl.String]
    unique = [c for c in single if not rows[c].has_nulls() and rows[c].is_unique().all()]
    candidates = [c for c in unique if not rows[c].str.contains(r"\s").any()] or unique
    if candidates:
        fix = f"Name the id with --id; these columns are unique: {', '.join(candidates)}."
    else:
        fix = "No column is unique: add one that is, and name it with --id."
    if asked and asked not in single:
        raise InputError(f"{table.path} has no column {asked!r}; it has {', '.join(single)}. {fix}")

    likely = _likely_ids(table, single, unique)
    choices = [asked] if asked else likely
    if not choices:
        raise InputError(f"{table.path}: no column looks like an id. {fix}")
    chosen = choices[0]
    ids = rows[chosen]
    if ids.has_nulls():
        raise InputError(f"{table.where(ids.is_null().arg_true()[0])}: {chosen} is blank. Mend the row. {fix}")
    kept = table.filter(distinct_rows(rows, chosen, duplicates))
    if kept.frame[chosen].is_duplicated().any():
        refuse_duplicate(kept.frame[chosen], kept.where, f" {fix}" if candidates else "")
    return chosen


def _likely_ids(table: Table, single: list[str], unique: list[str]) -> list[str]:
    """By their names, or else the first column if it holds codes."""
    codes = [column for column in single[:1] if column in unique and _holds_codes(table, column)]
    # A column called `id` is never passed over in silence: the click log refers to it.
    if named := _named(["id", _IDS[0]], single):
        return [column for column in named if column in unique] or named
    return _named(_IDS[1:], unique) or codes


def _holds_codes(table: Table, column: str) -> bool:
    if column.startswith("column_") or not table.frame[column].str.contains(r"^[\w.:/-]*\d[\w.:/-]*$").all():
        return False
    return role_of(table, column) == "keyword"


def _choose_title(table: Table, roles: dict[str, Role], searched: list[str]) -> str | None:
    single = [column for column in searched if table.frame[column].dtype == pl.String]
    if named := _named(_TITLES, single):
        return named[0]
    if _named(_TITLES[:1], _having_role(roles, "ignored")):
        return None  # the catalog has a column for titles, and no titles
    for column in single:
        values = table.text(column)
        name = words_in(column)
        distinct = values.drop_nulls().n_unique() > DISTINCT_TITLES_SHARE * len(values)
        hinted = any(hint.search(name) for hint in (PROSE_NAME, LABEL_NAME, CODE_NAME))
        if distinct and not hinted and 1 < mean_words(values) <= TITLE_WORDS:
            return column
    return None
