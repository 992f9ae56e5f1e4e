"""Click counters as of a moment, corrected for position."""

from datetime import datetime

import polars as pl

from ltr.runtime.arrays import Floats


def known_before(shown: pl.DataFrame, moment: datetime) -> pl.DataFrame:
    """The log as it stood just before `moment`: a click that came later had not happened yet."""
    clicked_in_time = pl.col("clicked") & (pl.col("acted_at").fill_null(pl.col("timestamp")) < moment)
    return shown.filter(pl.col("timestamp") < moment).with_columns(clicked=clicked_in_time)


def count_clicks(shown: pl.DataFrame, expected_clicks: Floats) -> pl.DataFrame:
    """Sum each pair's clicks and expected clicks: the two sides of COEC (clicks over expected clicks)."""
    sums = shown.with_columns(expected=expected_clicks).group_by("key", "doc_id").agg(pl.sum("clicked", "expected"))
    return sums.select(
        query="key",
        doc_id="doc_id",
        hits=pl.col("clicked").cast(pl.Float64),
        expected_clicks=pl.col("expected").round(6),  # a parallel sum's last digits vary from run to run
    )


def count_grades(judgments: pl.DataFrame) -> pl.DataFrame:
    """A top grade counts as one click where one was expected."""
    hits = pl.col("grade") / pl.max("grade")
    return judgments.select(query="key", doc_id="doc_id", hits=hits, expected_clicks=pl.lit(1.0))
