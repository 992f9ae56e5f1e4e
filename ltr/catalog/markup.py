"""A catalog's cell without its HTML. Code and line breaks stay as they were written."""

import html
import re

import polars as pl

from ltr.files.tables import rewrite

_INLINE = (
    "a|abbr|acronym|b|bdi|bdo|big|cite|code|data|del|dfn|em|font|i|ins|kbd|label|mark|nobr|q|s|samp|small|span|strike|"
    "strong|sub|sup|time|tt|u|var|wbr"
)
_BLOCK = (
    "address|article|aside|audio|blockquote|body|br|button|caption|center|col|colgroup|dd|details|div|dl|dt|fieldset|"
    "figcaption|figure|footer|form|h[1-6]|head|header|hr|html|iframe|img|input|legend|li|link|main|meta|nav|noscript|"
    "ol|option|p|picture|pre|script|section|select|source|style|summary|svg|table|tbody|td|tfoot|th|thead|title|tr|ul|"
    "video|(?:o|w|ac|ri):[a-z-]+"  # the last are Word's and Confluence's
)
_ATTRIBUTES = r"""(?:\s(?:"[^"<]*"|'[^'<]*'|[^<>])*)?/?>"""
# An opening tag alone proves little: `Box<b>` and `x <a and y> z` are not HTML.
_HTML = rf"(?i)</(?:{_INLINE}|{_BLOCK})>|<(?:br|hr|p|li)\s*/?>|<(?:{_INLINE}|{_BLOCK})\s+[\w-]+=[^<>]*>"
_ENTITY = r"&(?:[a-zA-Z][a-zA-Z0-9]{1,9}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});"
MARKUP = f"{_HTML}|{_ENTITY}"
_UNSHOWN = r"(?is:<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>|<!doctype[^>]*>)"
_OPENS_AS_HTML = rf"(?i)^\s*(?:<!--|<!doctype|</?(?:{_BLOCK}|{_INLINE}){_ATTRIBUTES})"

# Markdown's code. A backtick after a letter is someone's apostrophe.
_FENCED = r"(?ms:^[ \t]*````.*?^[ \t]*````|^[ \t]*```[^`\n]*\n.*?^[ \t]*```|^[ \t]*~~~.*?^[ \t]*~~~)"
_CODE = rf"{_FENCED}|``+[^\n]+?``+|(?-u:\B)`[^`\n]+`"
_INDENTED = r"\n\r?\n(?:(?: {4}|\t)[^\n]*(?:\r?\n)*)+"
_BORDER = "\x1f"  # between code and prose, for a moment
_IS_CODE = "\x1e"


def is_page(values: pl.Series) -> pl.Series:
    """HTML from its first word, as opposed to a text that has a tag somewhere."""
    return (values.str.contains(_OPENS_AS_HTML) & values.str.contains(_HTML)).fill_null(False)


def without_markup(values: pl.Series) -> pl.Series:
    marked = values.filter(values.str.contains(MARKUP)).unique()
    if len(marked):
        values = values.replace(marked, _plain(marked))
    return values.str.strip_chars().replace("", None)


def on_one_line(values: pl.Series) -> pl.Series:
    return values.str.replace_all(r"\s*\n\s*", " ")


def _plain(cells: pl.Series) -> pl.Series:
    in_page = _split(cells, _CODE)  # where indentation is only layout
    in_text = _split(cells, f"{_CODE}|{_INDENTED}")
    parts = in_page.zip_with(is_page(cells), in_text).to_frame("part").with_row_index("cell").explode("part")
    part = pl.col("part")
    is_code = part.str.starts_with(_IS_CODE)
    is_html = (part.str.contains(_HTML) & ~is_code).any().over("cell")
    parts = parts.with_columns(is_code=is_code, prose=pl.when(is_html).then(_without_tags(part)).otherwise(part))
    # Only entities with their semicolon, so that `?a=1&copy=2` is left alone.
    prose = rewrite(parts["prose"], _ENTITY, lambda text: re.sub(_ENTITY, lambda found: html.unescape(found[0]), text))
    text = pl.when("is_code").then(part.str.strip_prefix(_IS_CODE)).otherwise(prose.str.replace_all("\xa0", " "))
    return parts.with_columns(text).group_by("cell", maintain_order=True).agg(part.str.join(""))["part"]


def _split(cells: pl.Series, code: str) -> pl.Series:
    """Whichever of code and a comment starts first decides, so each may hold the other's marks."""
    shown = cells.str.replace_all(f"({code})|{_UNSHOWN}", "$1")
    return shown.str.replace_all(code, f"{_BORDER}{_IS_CODE}${{0}}{_BORDER}").str.split(_BORDER)


def _without_tags(text: pl.Expr) -> pl.Expr:
    return (
        text.str.replace_all(r"(?s)<!\[CDATA\[(.*?)\]\]>", " $1 ")
        .str.replace_all(rf"(?i)</?(?:{_INLINE}){_ATTRIBUTES}", "")
        .str.replace_all(rf"(?i)\s*</t[dh]>\s*<t[dh]{_ATTRIBUTES}| *<(?:img|input){_ATTRIBUTES} *", " ")
        .str.replace_all(rf"(?i)(?:\s*</?(?:{_BLOCK}){_ATTRIBUTES})+(?:[ \t]*\r?\n)?", "\n")
        .str.replace_all(r"</\w+>|<\w+\s+[\w-]+=[^<>]*>", " ")
    )
