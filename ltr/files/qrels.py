"""Judgments in the line formats of TREC and RankLib, which have no header."""

import re
from pathlib import Path

import polars as pl

from ltr.errors import InputError

_GRADE = r"[-+]?\d+(?:\.\d+)?"
_TREC = rf"^(?P<query_id>\S+)\s+(?:Q?0|\d+(?:\.\d+)?)\s+(?P<doc_id>\S+)\s+(?P<grade>{_GRADE})$"
_RANKLIB = rf"^(?P<grade>{_GRADE})\s+qid:(?P<query_id>[^\s#]+)[^#]*(?:#\s*(?P<doc_id>\S+)?\s*(?P<query>.+)?)?$"
_LISTED_QUERY = r"^#\s*qid:(?P<query_id>[^\s:]+):\s*(?P<query>.+?)(?:\*\d+)?$"  # a weight may follow the star
_FIRST_LINE = re.compile(r"(?:^|\r)[ \t]*([^#\s][^\r\n]{0,1000})", re.MULTILINE)
_SEARCHED_CHARACTERS = 10_000_000  # RankLib's files may open with a comment for every query


def layout_of(text: str) -> str | None:
    """The pattern that the first line of content fits, if any."""
    match = _FIRST_LINE.search(text, 0, _SEARCHED_CHARACTERS)
    first = match[1].strip() if match else ""
    return next((layout for layout in (_RANKLIB, _TREC) if re.match(layout, first)), None)


def read_qrels(path: Path, text: str, layout: str) -> tuple[pl.DataFrame, list[int]]:
    lines = pl.DataFrame({"text": re.split(r"\r\n?|\n", text)}).select(pl.first().str.strip_chars())
    rows = lines.with_row_index("line", offset=1).filter(pl.col("text").str.contains("^[^#]"))
    frame = rows["text"].str.extract_groups(layout).struct.unnest()
    if frame["grade"].has_nulls():
        form = "grade qid:N features # doc_id query" if layout == _RANKLIB else "query_id 0 doc_id grade"
        line = rows["line"].filter(frame["grade"].is_null())[0]
        raise InputError(f"{path}, line {line}: the other lines are `{form}`, and this one is not. Mend or remove it.")
    if layout == _RANKLIB:
        frame = _with_ranklib_comments(frame, lines["text"])
    return frame, rows["line"].to_list()


def _with_ranklib_comments(frame: pl.DataFrame, lines: pl.Series) -> pl.DataFrame:
    """Comments may list each query's text, or name each document as LETOR does."""
    listed = lines.str.extract_groups(_LISTED_QUERY).struct.unnest().drop_nulls().unique("query_id")
    named = pl.col("query_id").replace_strict(listed["query_id"], listed["query"], default=None)
    frame = frame.with_columns(query=pl.coalesce(named, "query").cast(pl.String))
    is_letor = frame["doc_id"].eq_missing("docid") & frame["query"].str.starts_with("=")
    if not is_letor.any():
        return frame
    ids = frame["query"].str.extract(r"^=\s*(\S+)")  # LETOR 4.0 writes `# docid = ID inc = 1 prob = 0.5`
    return frame.with_columns(doc_id=ids.zip_with(is_letor, frame["doc_id"])).drop("query")
