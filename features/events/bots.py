"""Searches that no person made."""

from collections.abc import Sequence

import polars as pl

# A visitor is a bot when past all three: a count, a multiple of the usual visitor's, and a share of the traffic.
BOT_SEARCHES = 50
BOT_MULTIPLE = 20
BOT_SHARE = 0.005
CRAWLED_RESULTS = 8  # a page of this many is full
CRAWLED_SHARE = 0.9  # nobody opens nine tenths of a full page
VISITOR_IDS = ("user_id", "session_id")
_NOBODY = ["", "0", "-", "-1", "anonymous", "anon", "guest", "unknown", "null", "none", "undefined", "匿名", "游客"]


def is_somebody(visitor_id: str | None) -> bool:
    """Callers fill in `guest` and the like for everyone who is not signed in."""
    return visitor_id is not None and visitor_id.lower() not in _NOBODY


def real_id(visitor_id: str | None) -> str | None:
    """As it is stored, so that no look-up or erasure takes `guest` for another person."""
    return visitor_id if is_somebody(visitor_id) else None


def visitor_of(user_id: str | None, session_id: str | None) -> str | None:
    if is_somebody(user_id):
        return f"user {user_id}"
    return f"session {session_id}" if is_somebody(session_id) else None


def somebody(column: str) -> pl.Expr:
    return pl.when(~pl.col(column).str.to_lowercase().is_in(_NOBODY)).then(column)


def visitors() -> pl.Expr:
    """As `visitor_of`."""
    return pl.coalesce(pl.format("user {}", somebody("user_id")), pl.format("session {}", somebody("session_id")))


def is_bot(searches: pl.DataFrame) -> pl.Series:
    """`searches` has a row for each search, with the visitor's ids and counts of `results` and `clicks`."""
    crawls = (searches["results"] >= CRAWLED_RESULTS) & (searches["clicks"] >= CRAWLED_SHARE * searches["results"])
    return crawls.fill_null(False) | searches_too_often(searches)


def searches_too_often(searches: pl.DataFrame, id_columns: Sequence[str] = VISITOR_IDS) -> pl.Series:
    """It needs only the visitor's ids."""
    flags = []
    for column in id_columns:
        ids = searches.select(somebody(column)).to_series()
        counts = ids.drop_nulls().value_counts(name="count")
        # Each search with no id counts as a visitor, or a bot that alone has one would be the usual visitor.
        anonymous = pl.repeat(1, ids.null_count(), dtype=counts["count"].dtype, eager=True)
        median = pl.concat([counts["count"], anonymous]).quantile(0.5, "lower") or 0
        limit = max(BOT_SEARCHES, BOT_MULTIPLE * median, BOT_SHARE * searches.height)
        flags.append(pl.col(column).is_in(counts.filter(pl.col("count") > limit)[column].implode()))
    return searches.select(pl.any_horizontal(flags).fill_null(False)).to_series()
