"""A web page's content as text, with Markdown's headings, fences and table rows."""

import re

from lxml import etree, html
from lxml.html import HtmlElement

from ltr.catalog.manuals.article import Article, Cell
from ltr.catalog.manuals.boilerplate import content_of
from ltr.errors import InputError
from ltr.text.passages import slug_of

# These stand for breaks until the end, so that tidying them touches no line of code.
_PARAGRAPH = "\u2029"
_LINE = "\u2028"
_ITEM = "\x85"
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_PARAGRAPHS = (
    "p", "div", "section", "article", "aside", "main", "header", "blockquote", "ul", "ol", "dl", "dt", "dd", "table",
    "figure", "details", "summary", "caption", "address", "hr", "td", "th",
)  # fmt: skip
_BREAKS = {"li": _ITEM, "br": _LINE, "figcaption": _LINE}
_GAP = re.compile(f" *[{_ITEM}{_LINE}{_PARAGRAPH}][ {_ITEM}{_LINE}{_PARAGRAPH}]*| {{2,}}")
_DEFINITION_LEVEL = 5  # a term with an id is a heading below those that a page usually has
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # which lxml refuses to be given back


def read_html(source: str) -> Article:
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(source.encode(errors="replace") or b" ", parser)
    if any(each.type_name == "ERR_RESOURCE_LIMIT" for each in parser.error_log):
        raise InputError("its tags are nested too deeply to be read whole")
    if root is None:
        return Article("")
    fields = _fields(root)
    window_title = _words(root.findtext("head/title") or "")
    content = content_of(root)
    _collapse_white_space(content)
    first_heading = next(content.iter("h1"), None)
    title = _words(first_heading.text_content()) if first_heading is not None else ""
    return Article(_as_text(content), title or window_title or None, fields)


def _fields(root: HtmlElement) -> dict[str, Cell]:
    link = root.xpath("string(head/link[@rel='canonical']/@href)")
    return {"link": str(link)} if link.startswith(("https://", "http://")) else {}


def _collapse_white_space(content: HtmlElement) -> None:
    """As a browser does, outside code blocks."""
    in_code = {inner for block in content.iter("pre") for inner in block.iterdescendants()}
    for element in content.iter():
        is_code = element in in_code
        element.text = _as_shown(element.text, is_code=is_code or element.tag == "pre")
        element.tail = _as_shown(element.tail, is_code=is_code)


def _as_shown(text: str | None, *, is_code: bool) -> str:
    text = _CONTROLS.sub(" ", text or "")
    return text if is_code else re.sub(r"\s+", " ", text)


def _as_text(content: HtmlElement) -> str:
    for table in list(content.iter("table")):
        if next(table.iterdescendants("table", "pre", *_HEADINGS), None) is None:  # otherwise it is only layout
            _write_table(table)
    for block in list(content.iter("pre")):
        _write_code(block)
    for definitions in list(content.iter("dl")):
        _close_definitions(definitions)
    for heading, level in reversed(_headings(content)):  # so that each still finds the ones before it
        _write_heading(heading, level)
    for element in content.iter(*_PARAGRAPHS, *_BREAKS):
        element.text = _BREAKS.get(element.tag, _PARAGRAPH) + (element.text or "")
        if element.tag not in _BREAKS:
            element.tail = _PARAGRAPH + (element.tail or "")
    return _GAP.sub(_tidy, content.text_content()).replace("\xa0", " ").strip()


def _tidy(gap: re.Match[str]) -> str:
    if _ITEM in gap[0]:
        is_followed_by_words = gap.string[gap.end() : gap.end() + 1] not in ("`", "#", "|", "")
        return "\n- " if is_followed_by_words else "\n\n"
    if _PARAGRAPH in gap[0]:
        return "\n\n"
    return "\n" if _LINE in gap[0] else " "


def _headings(content: HtmlElement) -> list[tuple[HtmlElement, int]]:
    """With the terms that can be linked to, such as an API's functions and error codes."""
    found = [(each, int(each.tag[1])) for each in content.iter(*_HEADINGS)]
    return found + [(term, _level_of(term)) for term in content.iter("dt") if term.get("id")]


def _level_of(term: HtmlElement) -> int:
    is_inner = next(term.iterancestors("dd"), None) is not None
    return _DEFINITION_LEVEL + is_inner


def _close_definitions(definitions: HtmlElement) -> None:
    """With an empty heading, or the prose that follows would seem to be about their last term."""
    following = definitions.getnext()
    is_prose = following is not None and following.tag not in ("dl", "section", *_HEADINGS)
    if is_prose and definitions.find("dt[@id]") is not None:
        etree.SubElement(definitions, "p").text = "#" * _level_of(definitions)


def _write_heading(heading: HtmlElement, level: int) -> None:
    words = _words(heading.text_content())
    anchor = _anchor_of(heading)
    line = f"{'#' * level} {words}" if words else ""
    if words and anchor and anchor != slug_of(words):
        line += f" {{#{anchor}}}"
    _replace(heading, line)


def _anchor_of(heading: HtmlElement) -> str | None:
    """Its own, one inside it, or that of the section that it opens."""
    named = [heading, *heading.iterdescendants("a")]
    parent = heading.getparent()
    if parent.tag in ("section", "div") and next(parent.iterchildren(*_HEADINGS), None) is heading:
        named.append(parent)
    anchors = (each.get("id") or each.get("name") or "" for each in named)
    return next((each for each in anchors if re.fullmatch(r"[^\s{}]+", each)), None)


def _write_code(block: HtmlElement) -> None:
    for line_break in block.iter("br"):
        line_break.text = "\n"
    code = block.text_content().strip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", code))])
    # No-break spaces keep its indentation from being tidied away.
    _replace(block, f"{fence}\n{code}\n{fence}".replace(" ", "\xa0") if code.strip() else "")


def _write_table(table: HtmlElement) -> None:
    for inner in table.iter("p", "div", "li", "br"):
        inner.text = " " + (inner.text or "")
    rows = [[_words(cell.text_content()) for cell in row.iterchildren("td", "th")] for row in table.iter("tr")]
    lines = [_words(caption.text_content()) for caption in table.iter("caption")]
    lines += [f"| {' | '.join(cells)} |" for cells in rows if any(cells)]
    _replace(table, _LINE.join(lines))


def _replace(element: HtmlElement, text: str) -> None:
    element.clear(keep_tail=True)
    element.tag = "p"
    element.text = text


def _words(text: str) -> str:
    return " ".join(text.split())
