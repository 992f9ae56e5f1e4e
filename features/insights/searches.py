"""People's searches in the latest days of the log, a row for each, with what came of it."""

from dataclasses import dataclass

import polars as pl

from ltr.features.events.bots import is_bot, visitors
from ltr.features.events.log import EventLog
from ltr.features.events.schema import latest_plausible_time

LATEST_SEARCHES = 300_000
_SEARCH = ["search_id", "query", "timestamp"]


@dataclass(frozen=True)
class RecentSearches:
    """`count` is how many searches a row stands for. A later page has none, but its clicks count."""

    # In time order, with `key`, `visitor`, `count`, `results`, `chosen`, `is_paged` and `is_filtered`.
    rows: pl.DataFrame
    bots: int
    is_cut: bool  # at LATEST_SEARCHES

    @classmethod
    def read(cls, log: EventLog, days: int) -> "RecentSearches":
        since = log.window_start(days, most=LATEST_SEARCHES)
        searches = log.searches(since).filter(pl.col("timestamp") <= latest_plausible_time())
        outcomes = (
            log.impressions(since)
            .group_by(_SEARCH)
            .agg(
                results=pl.len(),
                clicks=pl.sum("clicked"),
                chosen=pl.col("doc_id").filter("clicked"),
                count=pl.sum("count"),
                is_paged=~pl.col("click_only").any(),
            )
        )
        served = log.live.searches(since, None, ("search_id", "first_position", "doc_ids", "request")).select(
            "search_id",
            served=pl.col("doc_ids").list.len(),
            is_later_page=pl.col("first_position") > 1,
            is_filtered=pl.col("request").str.contains('"filters":', literal=True),
        )
        rows = searches.join(outcomes, _SEARCH, "left", maintain_order="left")
        rows = rows.join(served, "search_id", "left", maintain_order="left").with_columns(
            pl.col("clicks").fill_null(0),
            pl.col("chosen").fill_null([]),
            pl.col("is_paged").fill_null(True),
            pl.col("is_filtered").fill_null(False),
            results=pl.coalesce("served", "results", 0),
            count=pl.when("is_later_page").then(0).otherwise(pl.col("count").fill_null(0).clip(lower_bound=1)),
            visitor=visitors(),
        )
        by_bots = is_bot(rows.with_columns(results=pl.when("is_paged").then("results")))
        people = rows.filter(~by_bots, pl.col("key") != "")
        return cls(people, int(by_bots.sum()), searches.height >= LATEST_SEARCHES)
