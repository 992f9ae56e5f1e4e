"""A product feed in RSS or Atom, as Google Merchant Center takes it."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ltr.errors import InputError

_XML = re.compile(r"\s*<(?:\?xml|rss\b|feed\b|!DOCTYPE (?:rss|feed))")
_ITEMS = ("item", "entry")


def is_xml(text: str) -> bool:
    return bool(_XML.match(text))


def feed_items(path: Path, text: str) -> Iterator[dict[str, Any]]:
    """Each item's elements by name, with no namespace. One that is repeated is a list."""
    if "<!ENTITY" in text:
        raise InputError(f"{path} declares entities, which no product feed needs. Export it without them.")
    count = 0
    try:
        for _, element in ElementTree.iterparse(io.StringIO(text.lstrip())):
            if _name_of(element) in _ITEMS:
                count += 1
                yield _record(element)
                element.clear()
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML ({error}). Mend it, or export it again.") from None
    if not count:
        raise InputError(f"{path} is XML, but has no <item> or <entry>. Export an RSS or Atom feed, or CSV.")


def _record(item: ElementTree.Element) -> dict[str, Any]:
    found: dict[str, list[str]] = {}
    for child in item:
        values = found.setdefault(_name_of(child), [])
        value = child.get("href") or " ".join(filter(None, map(str.strip, child.itertext())))
        if value and value not in values:  # a feed may have both <title> and <g:title>
            values.append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in found.items() if values}


def _name_of(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
