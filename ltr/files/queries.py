"""Files of queries: BEIR's JSON Lines, TREC topics, a table, or plain lines with or without an id."""

import csv
import re
from pathlib import Path

from ltr.errors import InputError
from ltr.files.contents import decode, is_binary, read_bytes, read_start
from ltr.files.headers import header_key
from ltr.files.tables import read_table

_IDS = ("query_id", "qid", "id", "topic")
_TEXTS = ("query", "text", "query_text", "title")
_HEADER_LINES = 5  # titles may stand above a header
_TOPIC = re.compile(
    r"<num>\s*(?:Number:)?\s*([^\s<]+)[^<]*(?:<(?!title>|num>)[^<]*)*<title>\s*(?:Topic:)?([^<]*)", re.I
)


def read_queries(path: Path, *, need_ids: bool = False) -> dict[str, str]:
    """Each query's text by its id. Where the file gives no ids, they count from 1."""
    pairs = _pairs(path)
    without_id = [text for query_id, text in pairs if text and not query_id]
    if without_id and (need_ids or any(query_id for query_id, _ in pairs)):
        raise InputError(
            f"{path}: the query {without_id[0][:80]!r} has no id. Write each as its id, a tab, and its text."
        )
    queries: dict[str, str] = {}
    for number, (query_id, text) in enumerate(pairs, start=1):
        query_id = query_id or str(number)
        text = " ".join((text or "").split())
        if text and queries.setdefault(query_id, text) != text:
            raise InputError(f"{path}: the id {query_id!r} is used for different queries. Give each its own.")
    if not queries:
        raise InputError(f"{path} holds no queries. Write one on each line, after its id and a tab if it has one.")
    return queries


def is_beir(path: Path) -> bool:
    """In BEIR's sets a query may itself be a document, which has its id and is left out of its results."""
    first_line = read_start(path)[0].lstrip().partition(b"\n")[0]
    return b'"_id"' in first_line


def _pairs(path: Path) -> list[tuple[str | None, str | None]]:
    data, whole = read_start(path)
    if not whole:
        data = read_bytes(path)
    if is_binary(data):
        return _from_table(path)
    text = decode(path, data).strip()
    if topics := _TOPIC.findall(text):
        return [(number.lstrip("0") or "0", title) for number, title in topics]  # qrels write topic 051 as 51
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(("# ", "```"))]
    if _has_header(lines) or text.startswith(("{", "[")):
        return _from_table(path)
    return _headless(lines)


def _has_header(lines: list[str]) -> bool:
    text_names = set(map(header_key, _TEXTS))
    id_names = set(map(header_key, _IDS))
    for i, line in enumerate(lines[:_HEADER_LINES]):
        cells = {header_key(cell.strip('"')) for cell in re.split("[,;\t|]", line)}
        if cells & text_names and (i == 0 or len(cells) > 1):
            return True
        if cells & id_names and i == 0 and len(cells) > 1:
            return True
    return False


def _from_table(path: Path) -> list[tuple[str | None, str | None]]:
    table = read_table(path, (*_IDS, *_TEXTS))
    columns = table.frame.columns
    id_column = next((name for name in _IDS if name in columns), "")
    text_column = next((name for name in _TEXTS if name in columns), "")
    if not text_column:
        raise InputError(f"{path} has no column query or text; it has {', '.join(columns)}. Rename one.")
    return list(zip(table.ids(id_column), table.text(text_column), strict=True))


def _headless(lines: list[str]) -> list[tuple[str | None, str | None]]:
    separator = _separator_after_id(lines)
    if separator is None:
        return [(None, line) for line in lines]
    pairs: list[tuple[str | None, str | None]] = []
    for line in lines:
        first, *rest = next(csv.reader([line], delimiter=separator))
        if rest:
            text = rest[0] if separator == "\t" else separator.join(rest)
            pairs.append((first.strip(), text))
        else:
            pairs.append((None, first))
    return pairs


def _separator_after_id(lines: list[str]) -> str | None:
    """A tab, or else a comma or semicolon that follows a numbered id on every line, and is not that of `1,000`."""
    if any("\t" in line.strip() for line in lines):
        return "\t"
    for separator in ",;":
        if all(re.match(rf'"?[\w.-]*\d"?{separator}(?!\d{{3}})', line) for line in lines):
            return separator
    return None
