"""Which rows are one search, and which are one result of it."""

import hashlib
from datetime import timedelta

import numpy as np
import polars as pl

from ltr.features.events.requests import merged_request
from ltr.runtime.arrays import Ints

# A click's row may be stamped after its page's, yet exports that number searches from 1 each day reuse ids.
LONGEST_PAUSE = timedelta(hours=6)
SEARCH = ["search_id", "query", "started"]
RESULT = [*SEARCH, "doc_id"]
GROWING = ["clicked", "carted", "converted", "dwell_seconds", "value", "count"]
_NAME = ["search_id", "query"]


def derived_ids(names: pl.DataFrame) -> pl.Series:
    """A search id for each row, from its cells. Ids are stored, and polars' own hashes change between its versions."""
    texts = names.to_struct().struct.json_encode()
    distinct = texts.unique()
    ids = pl.Series([hashlib.blake2b(text.encode(), digest_size=12).hexdigest() for text in distinct], dtype=pl.String)
    return texts.replace(distinct, ids).alias("search_id")


def with_starts(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `started`, the time of the first row of each row's search."""
    moments = rows.select(*_NAME, "timestamp").unique().sort(pl.all())
    same = (pl.struct(_NAME).rle_id().diff() == 0) & (pl.col("timestamp").diff() <= LONGEST_PAUSE)
    moments = moments.with_columns(started=pl.when(~same.fill_null(False)).then("timestamp").forward_fill())
    return rows.join(moments, [*_NAME, "timestamp"], "left", maintain_order="left")


def merged(rows: pl.DataFrame, *more: str) -> pl.DataFrame:
    """One row for each result, with all that any of its rows said. `rows` has `started`."""
    results = rows.group_by(RESULT).agg(
        pl.min("timestamp", "position", "acted_at", "session_id", "user_id", "ranker", "model", "scores", *more),
        pl.max(*GROWING),
        click_only=pl.col("click_only").fill_null(False).min(),
    )
    if all(rows[name].n_unique() == 1 for name in ("request", "sender")):  # as in a log with no filters or attributes
        return results.with_columns(pl.lit(rows[name][0], pl.String).alias(name) for name in ("sender", "request"))
    return results.join(search_requests(rows), SEARCH, "left")


def search_requests(rows: pl.DataFrame) -> pl.DataFrame:
    """One `request` and `sender` for each search, with all that any of its rows said. `rows` has `started`."""
    records = rows.select(*SEARCH, "request", "sender").unique()
    sender = pl.col("sender")
    searches = records.group_by(SEARCH).agg(
        requests=pl.col("request").drop_nulls(),
        # A file may repeat a search that the service answered.
        sender=pl.coalesce(pl.when(sender != "file").then(sender).min(), sender.min()),
    )
    lines = searches["requests"].list.sort().list.join("\n")
    return searches.select(*SEARCH, "sender", request=merged_requests(lines))


def merged_requests(lines: pl.Series) -> pl.Series:
    """Each cell holds one search's stored requests, a line each. Python reads each distinct cell of several, once."""
    several = lines.filter(lines.str.contains("\n", literal=True)).unique()
    combined = pl.Series([merged_request(each.split("\n")) for each in several], dtype=pl.String)
    return lines.replace(several, combined).replace("", None)


def fingerprints_of(searches: pl.DataFrame) -> Ints:
    """By which a model knows the searches that it learnt from."""
    names = searches.select(pl.format("{} {} {}", pl.col("timestamp").dt.date(), "search_id", "query")).to_series()
    return np.frombuffer(b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names), "<i8")
