"""Files of queries: BEIR's JSON Lines, TREC topics, a table, or plain lines with or without an id."""

import csv
import re
from pathlib import Path

from ltr.errors import InputError
from ltr.files.contents import decode, is_binary, read_bytes, read_start
from ltr.files.headers import header_key
from ltr.files.tables import read_table

_IDS, _TEXTS = ("query_id", "qid", "id", "topic"), ("query", "text", "query_text", "title")
_TOPIC = re.compile(
    r"<num>\s*(?:Number:)?\s*([^\s<]+)[^<]*(?:<(?!title>|num>)[^<]*)*<title>\s*(?:Topic:)?([^<]*)", re.I
)


def read_queries(path: Path, *, need_ids: bool = False) -> dict[str, str]:
    """Each query's text by its id. Where the file gives no ids, they count from 1."""
    queries, pairs = dict[str, str](), _pairs(path)
    if (need_ids or any(query_id for query_id, _ in pairs)) and (
        bare := [text for name, text in pairs if text and not name]
    ):
        raise InputError(f"{path}: the query {bare[0][:80]!r} has no id. Write each as its id, a tab, and its text.")
    for number, (query_id, text) in enumerate(pairs, start=1):
        query_id, text = query_id or str(number), " ".join((text or "").split())
        if text and queries.setdefault(query_id, text) != text:
            raise InputError(f"{path}: the id {query_id!r} is used for different queries. Give each its own.")
    if not queries:
        raise InputError(f"{path} holds no queries. Write one on each line, after its id and a tab if it has one.")
    return queries


def _pairs(path: Path) -> list[tuple[str | None, str | None]]:
    data, whole = read_start(path)
    data = data if whole else read_bytes(path)
    text = "{" if is_binary(data) else decode(path, data).strip()
    if topics := _TOPIC.findall(text):
        return [(number.lstrip("0") or "0", title) for number, title in topics]  # qrels write topic 051 as 51
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(("# ", "```"))]
    keys = [{header_key(cell.strip('"')) for cell in re.split("[,;\t|]", line)} for line in lines[:5]]
    headed = any(cells & set(map(header_key, _TEXTS)) and (len(cells) > 1 or cells is keys[0]) for cells in keys)
    headed = headed or any(len(cells) > 1 and cells & set(map(header_key, _IDS)) for cells in keys[:1])
    if not headed and not text.startswith(("{", "[")):
        return _headless(lines)
    table = read_table(path, (*_IDS, *_TEXTS))
    ids, texts = (next((name for name in names if name in table.frame.columns), "") for names in (_IDS, _TEXTS))
    if not texts:
        raise InputError(f"{path} has no column query or text; it has {', '.join(table.frame.columns)}. Rename one.")
    return list(zip(table.ids(ids), table.text(texts), strict=True))


def _headless(lines: list[str]) -> list[tuple[str | None, str | None]]:
    numbered = [mark for mark in ",;" if all(re.match(rf'"?[\w.-]*\d"?{mark}(?!\d{{3}})', line) for line in lines)]
    if not (marks := ["\t"] * any("\t" in line.strip() for line in lines) + numbered):
        return [(None, line) for line in lines]
    rows = [next(csv.reader([line], delimiter=marks[0])) for line in lines]
    return [
        (row[0].strip(), row[1] if marks[0] == "\t" else marks[0].join(row[1:])) if row[1:] else (None, row[0])
        for row in rows
    ]
