"""Judgments: a grade for each query and document."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ltr.errors import InputError
from ltr.features.events.ingest.formats.column_names import MAP_THEM, read_mapped, require_columns
from ltr.features.events.ingest.formats.skipped import Listener, Skipped
from ltr.features.events.schema import JUDGMENTS
from ltr.files.queries import read_queries
from ltr.files.tables import Table, stacked
from ltr.files.values import without_placeholders
from ltr.settings import EVENT_COLUMNS, Settings

# Labelling sheets guard such cells with an apostrophe, or a spreadsheet would run them as formulas.
_GUARDED = r"^'([=+\-@])"
_NO_JUDGE = re.compile("(?i)rating|score|rank|price|star|click|relevan|label|评分|分数|排名")
# By the columns that give each away: a `rating` or `score` beside anything else may be a product's.
_DIALECTS = [
    {"query": "query", "doc_id": "doc_id", "rating": "grade"},  # Quepid
    {"query_id": "query_id", "corpus_id": "doc_id", "score": "grade"},  # BEIR
]


@dataclass(frozen=True)
class JudgmentFile:
    rows: pl.DataFrame  # JUDGMENTS
    skipped: Skipped


def read_judgments(
    path: Path, settings: Settings, queries: Path | None = None, listener: Listener | None = None
) -> JudgmentFile:
    """`queries` gives the text for files that have only each query's id."""
    table = stacked(path, list(read_mapped(path, settings, ("rating", "corpus_id", "score"))))
    for names in _DIALECTS:
        if set(table.frame.columns) == set(names):
            table = replace(table, frame=table.frame.rename(names))
    if judges := _judges(table):
        table = _by_judge(table, judges)
    if "query_id" in table.frame.columns and (queries or not table.text("query").count()):
        table = replace(table, frame=table.frame.with_columns(query=_texts(table, queries)))
    advice = "For a click log, leave out --judgments." if "clicked" in table.frame.columns else MAP_THEM
    require_columns(table, JUDGMENTS.names(), "a file of judgments", advice)

    written = without_placeholders(table.text("grade"))
    texts = table.text("query").str.replace(_GUARDED, "$1")
    ids = table.ids("doc_id").str.replace(_GUARDED, "$1")
    grades = table.numbers(written).clip(lower_bound=0)
    faults = {
        "unlabelled": written.is_null(),
        "missing_query": texts.is_null(),
        "missing_doc_id": ids.is_null(),
        "bad_grade": grades.is_null(),
    }
    skipped = Skipped(listener)
    rows = pl.DataFrame([texts, ids, grades]).filter(skipped.usable_rows(table, faults))
    skipped.require_mostly_good()
    return JudgmentFile(rows.group_by("query", "doc_id", maintain_order=True).mean(), skipped)


def _judges(table: Table) -> list[str]:
    """Quepid's export of a book has a column for each."""
    others = [name for name in table.frame.columns if name not in ("query", "doc_id")]
    if len(others) + 2 != table.frame.width or any(name in EVENT_COLUMNS or _NO_JUDGE.search(name) for name in others):
        return []

    def holds_grades(name: str) -> bool:
        grades = without_placeholders(table.text(name)).drop_nulls()
        return grades.str.contains(r"^-?(10|\d)([.,]\d+)?([Ee][-+]?0+)?$").sum() > len(grades) / 2

    return list(filter(holds_grades, others))


def _by_judge(table: Table, judges: list[str]) -> Table:
    """A row for each grade, or one with none for a pair that nobody judged."""
    grades = pl.concat_list(map(table.text, judges)).list.drop_nulls()
    rows = (
        table.frame.select("query", "doc_id", grade=grades).with_row_index("row").explode("grade", empty_as_null=True)
    )
    return table.with_frame(rows.drop("row"), rows["row"])


def _texts(table: Table, queries: Path | None) -> pl.Series:
    if queries is None:
        raise InputError(
            f"{table.path} gives each query's id but not its text. Name the file of queries with --queries."
        )
    ids = table.ids("query_id")
    texts = ids.replace_strict(read_queries(queries, need_ids=True), default=None, return_dtype=pl.String)
    if texts.null_count() > len(texts) / 2:
        row = texts.is_null().arg_true()[0]
        raise InputError(
            f"{table.where(row)}: {queries} has no query {ids[row]!r}, nor most others. Is it the right file?"
        )
    return texts
