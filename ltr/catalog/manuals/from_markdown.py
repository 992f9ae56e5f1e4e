"""Markdown as it was written, but for what a reader never sees: front matter, comments, link definitions and tags."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

from ltr.catalog.manuals.article import Article, Cell
from ltr.catalog.markup import without_markup
from ltr.errors import InputError
from ltr.text.passages import passages_of

MAX_FRONT_MATTER = 65_536  # characters
MAX_FIELDS = 200

_FRONT_MATTER = re.compile(
    r"(?s)\A\s*(---|\+\+\+)[ \t]*\n(?=(?:#[^\n]*\n|\n)*[\w\"'.\[\]-][^\n:=]*[:=\]])(.*?)\n\1[ \t]*(?:\n|\Z)"
)
_COMMENT = re.compile(r"(?s)\A\s*<!--.*?-->")
_PARSER = MarkdownIt("commonmark", {"inline_definitions": True})


def read_markdown(source: str) -> Article:
    fields: dict[str, Cell] = {}
    if front := _FRONT_MATTER.match(source):
        fields = _front_matter(front[2], is_toml=front[1] == "+++")
        source = source[front.end() :]
    text = _as_rendered(source) if "<" in source or "]:" in source else source
    first = next(iter(passages_of(text[:MAX_FRONT_MATTER] + "\n")), None)
    return Article(text.strip("\n").rstrip(), first.headings[0] if first and first.headings else None, fields)


def read_text(source: str) -> Article:
    return Article(source.strip("\n").rstrip())


def _as_rendered(source: str) -> str:
    lines = source.split("\n")
    for token in reversed(_PARSER.parse(source)):
        if token.map and token.type == "definition" and not token.meta["label"].startswith("^"):  # not a footnote
            del lines[slice(*token.map)]
        elif token.map and (token.type == "html_block" or _comments_in(token)):
            first, last = token.map
            lines[first:last] = [_as_shown(token, "\n".join(lines[first:last]))]
    return "\n".join(lines)


def _comments_in(token: Token) -> list[str]:
    return [
        each.content for each in token.children or () if each.type == "html_inline" and _COMMENT.match(each.content)
    ]


def _as_shown(token: Token, written: str) -> str:
    if token.type == "html_block":
        return without_markup(pl.Series([_COMMENT.sub("", written)])).item() or ""
    for comment in _comments_in(token):
        written = written.replace(comment, "", 1)
    return written


def _front_matter(written: str, *, is_toml: bool) -> dict[str, Cell]:
    """One that cannot be read is refused, since it may say who may see the page."""
    if len(written) > MAX_FRONT_MATTER:
        raise InputError(f"its front matter is longer than {MAX_FRONT_MATTER:,} characters")
    try:
        # This loader leaves every value as text, so `1.10` and `no` stay what they are.
        values = tomllib.loads(written) if is_toml else yaml.load(written, yaml.BaseLoader)
    except (yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError) as error:
        problem = " ".join(str(getattr(error, "problem", None) or error).split())
        raise InputError(f"its front matter is not valid {'TOML' if is_toml else 'YAML'}: {problem}") from None
    fields: dict[str, Cell] = {}
    for name, cell in _cells(values if isinstance(values, dict) else {}):
        fields[name] = cell
        if len(fields) > MAX_FIELDS:
            raise InputError(f"its front matter has more than {MAX_FIELDS} fields")
    return fields


def _cells(values: Mapping[str, Any], outer: str = "") -> Iterator[tuple[str, Cell]]:
    """A table's own values are named `outer.inner`. Anything deeper is a site's configuration."""
    for key, value in values.items():
        name = outer + str(key).strip().lower()
        if isinstance(value, dict):
            if not outer:
                yield from _cells(value, f"{name}.")
        elif isinstance(value, list):
            yield name, list(dict.fromkeys(_text_of(each) for each in value if not isinstance(each, dict | list)))
        elif _text_of(value) not in ("", "~", "null"):
            yield name, _text_of(value)


def _text_of(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).strip()
