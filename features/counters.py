"""Click counters as of a moment, corrected for position."""

from datetime import datetime

import polars as pl

from ltr.runtime.arrays import Floats


def known_before(shown: pl.DataFrame, moment: datetime) -> pl.DataFrame:
    """The log as it stood just before `moment`: a click that came later had not happened yet."""
    clicked_in_time = pl.col("clicked") & (pl.col("acted_at").fill_null(pl.col("timestamp")) < moment)
    return shown.filter(pl.col("timestamp") < moment).with_columns(clicked=clicked_in_time)


def count_clicks(shown: pl.DataFrame, chances: Floats) -> pl.DataFrame:
    """Sum each pair's clicks, and its `chances`: how likely a click was at that position, were it relevant."""
    sums = shown.with_columns(chances=chances).group_by("key", "doc_id").agg(pl.sum("clicked", "chances"))
    # Rounded, because a parallel sum's last digits vary from run to run.
    return sums.select(
        query="key", doc_id="doc_id", hits=pl.col("clicked").cast(pl.Float64), chances=pl.col("chances").round(6)
    )


def count_grades(judgments: pl.DataFrame) -> pl.DataFrame:
    return judgments.select(query="key", doc_id="doc_id", hits=pl.col("grade") / pl.max("grade"), chances=pl.lit(1.0))
