"""Judgments: a grade for each query and document."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from ltr.features.events.rows import ReadRows, require_columns, sift
from ltr.features.events.schema import JUDGMENTS
from ltr.files.tables import read_table
from ltr.files.values import parse_numbers, without_placeholders

# Labelling sheets guard such cells with an apostrophe, or a spreadsheet would run them as formulas.
_GUARDED = r"^'([=+\-@])"


def read_judgments(path: Path) -> ReadRows:
    table = read_table(path, (*JUDGMENTS, "clicked"))
    advice = "For a click log, leave out --judgments." if "clicked" in table.frame.columns else ""
    require_columns(table, JUDGMENTS.names(), "a file of judgments", advice)

    written = without_placeholders(table.text("grade"))
    queries, ids = (values.str.replace(_GUARDED, "$1") for values in (table.text("query"), table.ids("doc_id")))
    grades = parse_numbers(written, table.where, table.separator).clip(lower_bound=0)
    faults = {
        "unlabelled": written.is_null(),
        "missing_query": queries.is_null(),
        "missing_doc_id": ids.is_null(),
        "bad_grade": grades.is_null(),
    }
    read = sift(table, pl.DataFrame([queries, ids, grades]), faults, harmless=["unlabelled"])
    return replace(read, rows=read.rows.group_by("query", "doc_id", maintain_order=True).mean())
