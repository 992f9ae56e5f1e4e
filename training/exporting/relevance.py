"""The click model's verdict on each query and document that visitors were shown."""

import polars as pl

from ltr.errors import InputError
from ltr.features.model.assembly import assemble, with_model
from ltr.training.data.dataset import load_dataset, require_events
from ltr.training.data.table import build_table
from ltr.training.labels.labels import RESULT, count_unlabelled_clicks, make_labels
from ltr.training.tracking.run_notes import left_out
from ltr.workspace import Workspace

TOP_GRADE = 4
LEAST_VIEWS = 3  # of a result with no click; with fewer, its label would be little more than a guess from its text


def click_relevance(workspace: Workspace) -> tuple[pl.DataFrame, list[str]]:
    """`query`, `doc_id`, `clicks`, `relevance` from 0 to 1 and its `grade`, best first; and what was left out."""
    require_events(workspace)
    data = load_dataset(workspace, with_model(assemble(workspace), None), to_tune=True)
    if not data.searches:
        raise InputError("No search with a query has a click that can be learnt from. Ingest a click log first.")
    table = build_table(data)
    labels = make_labels(table, data.searches.shown, data.splits, workspace.settings.worth)
    if labels.views is None:
        raise InputError("No click is on a document that ltr finds for its query. Check the log's ids.")
    views = labels.views
    rows = table.rows.with_columns(
        relevance=labels.gains, views=views.total(views.views), clicks=views.total(views.clicks)
    )
    # A result's earliest row has all of its clicks behind it.
    results = rows.filter(pl.col("views") > 0, source="clicks").sort("period").unique(RESULT, keep="first")
    mean = (pl.col("relevance") * pl.col("views")).sum() / pl.sum("views")
    pairs = results.group_by("key", "doc_id").agg(pl.sum("views", "clicks"), relevance=mean.round(4))
    pairs = pairs.filter(pl.sum("clicks").over("key") > 0)
    kept = pairs.filter((pl.col("clicks") > 0) | (pl.col("views") >= LEAST_VIEWS))
    notes = left_out(data)
    if kept.height < pairs.height:
        notes.append(
            f"left out {pairs.height - kept.height:,} unclicked results that were shown under {LEAST_VIEWS} times"
        )
    if unlabelled := count_unlabelled_clicks(table, data.searches.shown):
        notes.append(f"left out {unlabelled:,} clicks on results that ltr's recall does not find")
    grade = (pl.col("relevance") * TOP_GRADE).round().cast(pl.Int64)
    judged = kept.select("doc_id", "clicks", "relevance", query="key", grade=grade)
    return judged.sort("query", "relevance", "doc_id", descending=[False, True, False]), notes
