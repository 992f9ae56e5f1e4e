"""Telling a web page's content from the navigation and furniture around it."""

from lxml.html import HtmlElement

LINKED_SHARE = 0.7  # of a list's letters; with more in links to the same site, it is a menu
MENU_LINKS = 5

_NEVER_CONTENT = {"script", "style", "template", "noscript", "svg", "iframe", "nav", "button", "select", "dialog"}
_AROUND_CONTENT = {"header", "footer", "aside"}
_ROLES = {"navigation", "banner", "contentinfo", "search"}
_CLASSES = {
    "headerlink", "hash-link", "header-anchor", "anchorjs-link", "linenos", "viewcode-link", "toc", "toctree-wrapper",
    "navheader", "navfooter", "breadcrumb", "breadcrumbs", "pagination", "skip-link", "cookie-banner",
}  # fmt: skip
_PERMALINK_MARKS = {"#", "¶", "§", "🔗"}
_NAMES_AROUND_CONTENT = {"header", "footer", "sidebar", "navbar", "nav", "navigation", "menu"}


def content_of(root: HtmlElement) -> HtmlElement:
    """The element that holds the content, with all else taken out of it."""
    marked = root.xpath("//main | //*[@role='main']") or root.findall(".//article")
    has_main = len(marked) == 1 or (len(marked) > 1 and marked[0].tag != "article")
    content = marked[0] if has_main else next(root.iter("body"), root)
    for element in [each for each in content.iterdescendants() if _is_furniture(each, in_main=has_main)]:
        element.drop_tree()
    for menu in _menus(content):
        menu.drop_tree()
    return content


def _is_furniture(element: HtmlElement, *, in_main: bool) -> bool:
    classes = set(element.get("class", "").split())
    if element.tag in _NEVER_CONTENT or element.get("role") in _ROLES or classes & _CLASSES:
        return True
    if element.tag == "a" and element.text_content().strip() in _PERMALINK_MARKS:
        return True
    if element.get("hidden") is not None or element.get("aria-hidden") == "true":
        return bool(element.get("role") != "tabpanel")
    if in_main:
        return bool(element.tag == "footer")
    is_named_so = element.tag == "div" and bool({*classes, element.get("id")} & _NAMES_AROUND_CONTENT)
    is_around = is_named_so or (element.tag in _AROUND_CONTENT and "admonition" not in classes)
    return is_around and element.find(".//h1") is None


def _menus(content: HtmlElement) -> list[HtmlElement]:
    """Tables of contents and indexes, which would otherwise match every word that the other pages have."""
    kinds = ("ul", "ol", "table")
    outermost = (each for each in content.iterdescendants(*kinds) if next(each.iterancestors(*kinds), None) is None)
    return list(filter(_is_mostly_links, outermost))


def _is_mostly_links(block: HtmlElement) -> bool:
    links = [each for each in block.iter("a") if each.get("href") and "//" not in each.get("href", "")]
    if len(links) < MENU_LINKS or next(block.iter("h1", "h2", "pre"), None) is not None:
        return False
    return sum(map(_letters, links)) > LINKED_SHARE * _letters(block)


def _letters(element: HtmlElement) -> int:
    return len("".join(element.text_content().split()))
