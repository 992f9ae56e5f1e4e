"""The columns of the event log. Every reader of files and of live traffic produces these."""

import polars as pl

TIME = pl.Datetime("us", "UTC")

# One row for each result shown.
IMPRESSIONS = pl.Schema(
    {
        "search_id": pl.String(),
        "timestamp": TIME,
        "query": pl.String(),  # as typed; empty for a list with no query
        "doc_id": pl.String(),
        "position": pl.Int32(),  # from 1, counted across pages
        "clicked": pl.Boolean(),  # true for a cart or a purchase too
        "carted": pl.Boolean(),
        "converted": pl.Boolean(),
        "dwell_seconds": pl.Float32(),  # null when unknown, as is every column below
        "value": pl.Float64(),
        "acted_at": TIME,  # the visitor's first action on this result
        "session_id": pl.String(),
        "user_id": pl.String(),
        "ranker": pl.String(),
        "model": pl.String(),
    }
)

JUDGMENTS = pl.Schema({"query": pl.String(), "doc_id": pl.String(), "grade": pl.Float64()})
