"""The columns of the event log. Every reader of files and of live traffic produces these."""

from datetime import UTC, datetime, timedelta

import polars as pl

TIME = pl.Datetime("us", "UTC")
CLOCK_SLACK = timedelta(days=1)  # covers a log written in another time zone

NO_RESULT = ""  # the doc_id of the one row that a file's search has if it found nothing

# One row for each result shown, or for each one clicked where no more is known.
IMPRESSIONS = pl.Schema(
    {
        "search_id": pl.String(),
        "timestamp": TIME,
        "query": pl.String(),  # as typed; empty for a list with no query
        "doc_id": pl.String(),
        "position": pl.Int32(),  # from 1, counted across pages; a click-only row may have none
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
        "scores": pl.String(),  # the caller's own, by name, as JSON
        "request": pl.String(),  # as `stored_request` gives it; null for a plain search
        "sender": pl.String(),  # a `Sender`
        "click_only": pl.Boolean(),  # true where the log does not say what else the search showed
        "count": pl.Int64(),  # how many searches a click-only row stands for; null is 1
    }
)
SINCE_FORMAT_2 = ("request", "sender", "click_only", "count")  # batches of format 1 lack these

JUDGMENTS = pl.Schema({"query": pl.String(), "doc_id": pl.String(), "grade": pl.Float64()})

# One row for each search that the service answered.
LIVE_SEARCHES = pl.Schema(
    {
        **{name: IMPRESSIONS[name] for name in ("search_id", "timestamp", "query", "session_id", "user_id")},
        "ranker": pl.String(),
        "model": pl.String(),
        "first_position": pl.Int32(),
        "doc_ids": pl.List(pl.String),
        "seen": pl.List(pl.String),  # null unless the caller reported it
        **dict.fromkeys(["experiment", "arm", "teams", "found_by"], pl.String()),  # as in `Enrolment`
        "scores": pl.List(pl.String),  # for each of `doc_ids`, if the caller gave any
        "request": pl.String(),
        "sender": pl.String(),
        "address": pl.String(),  # a keyed hash, of the browser that sent it or else the first that clicked on it
    }
)

# One row for each of their results that a visitor acted on.
ACTIONS = pl.Schema(
    {
        name: IMPRESSIONS[name]
        for name in ("search_id", "doc_id", "acted_at", "carted", "converted", "dwell_seconds", "value")
    }
    | {"acting_user": pl.String(), "acting_session": pl.String()}
)

# Purchases reported with no search.
PURCHASES = pl.Schema(
    {
        **dict.fromkeys(["user_id", "session_id", "doc_id", "event_id"], pl.String()),
        "timestamp": TIME,
        "value": pl.Float64(),
    }
)


def latest_plausible_time() -> datetime:
    """An event dated after this comes from a host with a wrong clock."""
    return datetime.now(UTC) + CLOCK_SLACK


def micros(moment: datetime | None) -> int:
    """A time as the SQLite files hold it."""
    return round(moment.timestamp() * 1e6) if moment else 0
