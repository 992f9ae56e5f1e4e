"""Joining what visitors did to what they were shown. It is done on reading, so events may arrive in any order."""

from datetime import timedelta

import polars as pl

from ltr.features.events.bots import VISITOR_IDS, somebody
from ltr.features.events.schema import IMPRESSIONS

CREDIT_DAYS = 30  # how long after its search a click can earn a cart or a purchase


def live_impressions(searches: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """Where the caller said what was seen, only those results count, at the positions they were displayed in."""

    def results(column: str) -> pl.DataFrame:
        listed = searches.filter(pl.col(column).list.len() > 0)
        positions = pl.int_ranges("first_position", pl.col("first_position") + pl.col(column).list.len())
        return listed.select("search_id", doc_id=column, position=positions).explode("doc_id", "position")

    result = ["search_id", "doc_id"]
    scores = searches.drop_nulls("scores").select("search_id", "scores", doc_id="doc_ids").explode("scores", "doc_id")
    about = searches.drop("doc_ids", "seen", "scores").with_columns(reported=searches["seen"].is_not_null())
    rows = results("doc_ids").join(results("seen"), result, "left", suffix="_seen").join(actions, result, "left")
    rows = (
        rows.join(scores, result, "left")
        .join(about, "search_id")
        .with_columns(
            pl.col("carted", "converted").fill_null(False),
            clicked=pl.col("acted_at").is_not_null(),
            # A visitor may sign in between the search and the click.
            user_id=pl.coalesce(somebody("user_id"), "acting_user", "user_id"),
            session_id=pl.coalesce("session_id", "acting_session"),
            position=pl.coalesce("position_seen", "position"),
            click_only=None,
            count=None,
        )
    )
    seen = ~pl.col("reported") | pl.col("position_seen").is_not_null() | pl.col("clicked")
    return rows.filter(seen).select(IMPRESSIONS.names()).cast(IMPRESSIONS)


def distinct_purchases(purchases: pl.DataFrame) -> pl.DataFrame:
    """With no `event_id` to tell them apart, one visitor's purchases of a product within a day are one sent again."""
    same = [pl.coalesce(map(somebody, VISITOR_IDS)), "doc_id", "event_id"]
    gap = pl.col("timestamp").diff().over(same)
    return purchases.filter(gap.is_null() | (pl.col("event_id").is_null() & (gap > timedelta(days=1))))


def credit_carts(shown: pl.DataFrame, carts: pl.DataFrame) -> pl.DataFrame:
    if carts.is_empty():
        return shown
    rows = _last_clicks(shown, carts)["row"]
    return shown.with_columns(pl.col("carted") | pl.row_index().is_in(rows.implode()))


def credit_purchases(shown: pl.DataFrame, purchases: pl.DataFrame) -> pl.DataFrame:
    if purchases.is_empty():
        return shown
    last = _last_clicks(shown, distinct_purchases(purchases))
    credits = last.group_by("row").agg(paid=pl.when(pl.count("paid") > 0).then(pl.sum("paid")), credited=True)
    # The same purchase may have been reported with its search too, so the larger sum stands.
    return (
        shown.with_row_index("row")
        .join(credits, "row", "left", maintain_order="left")
        .with_columns(pl.col("converted") | pl.col("credited").is_not_null(), value=pl.max_horizontal("value", "paid"))
        .drop("row", "paid", "credited")
    )


def _last_clicks(shown: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """For each event that came with no search, the `row` of its visitor's last click on the product."""
    clicks = shown.with_row_index("row").filter("clicked")
    events = events.with_row_index("event")
    matches = pl.concat(
        events.select("event", "doc_id", somebody(visitor), done_at="timestamp", paid="value")
        .join(clicks, [visitor, "doc_id"])
        .select("event", "done_at", "paid", "row", "timestamp", at=pl.coalesce("acted_at", "timestamp"))
        for visitor in VISITOR_IDS
    )
    in_time = (pl.col("done_at") - pl.col("timestamp")).is_between(timedelta(0), timedelta(days=CREDIT_DAYS))
    # A click that was reported after the event counts only if no other came before it.
    return matches.filter(in_time).sort(pl.col("at") <= pl.col("done_at"), "at", "row").group_by("event").last()
