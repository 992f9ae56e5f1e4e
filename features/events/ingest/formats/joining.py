"""Impressions and clicks that came as events of their own, joined to their searches."""

from datetime import timedelta

import polars as pl

from ltr.features.events.attribution import CREDIT_DAYS
from ltr.features.events.bots import VISITOR_IDS
from ltr.features.events.schema import IMPRESSIONS
from ltr.features.events.search_identity import LONGEST_PAUSE, RESULT, SEARCH, search_requests, with_starts

_FOLDED = pl.col("query").str.to_lowercase().alias("folded")


def join_events(pages: pl.DataFrame, loose: pl.DataFrame, known: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return whole rows, and the events that made none, with their `reason`.

    `pages` and `loose` are as `read_clicks` gives them, with `file`. `known` is what the log has of those searches.
    """
    pages = with_starts(pl.concat([pages, known], how="diagonal"))
    # An impression that states its query is record enough of a search.
    stated = loose.filter(~pl.col("clicked")).drop_nulls(["query", "timestamp"])
    searches = _searches(pages)
    implied = _with_search(stated, searches, by_id_alone=False).filter(pl.col("started").is_null())
    named = pl.concat([searches["search_id"], implied.filter(pl.col("asked") != "")["search_id"]])
    implied = implied.filter((pl.col("asked") != "") | ~pl.col("search_id").is_in(named.implode()))
    searches = pl.concat([searches, _searches(with_starts(implied.drop("started").with_columns(query="asked")))])

    events = _with_search(loose, searches, by_id_alone=True)
    listed = _results(pages)
    events = _placed(events, listed).with_columns(position=pl.coalesce("listed_at", "position")).drop("listed_at")
    seen = events.filter(~pl.col("clicked"))
    shown = _results(pl.concat([pages, seen.drop_nulls("position")], how="diagonal"))
    acted = _filling_gaps(_placed(events.filter("clicked"), shown), shown)
    events = pl.concat([seen, acted]).with_columns(
        reason=pl.when("ambiguous")
        .then(pl.lit("ambiguous_search"))
        .when(pl.col("started").is_null())
        .then(pl.lit("unknown_search"))
        .when(pl.col("position").is_null())
        .then(pl.when("clicked").then(pl.lit("not_shown")).otherwise(pl.lit("bad_position"))),
        acted_at=pl.when("clicked", pl.col("timestamp").is_not_null()).then(pl.max_horizontal("timestamp", "started")),
        timestamp=pl.coalesce("started", "timestamp"),
    )

    new_pages = pages.filter(pl.col("file").is_not_null())
    rows = pl.concat([new_pages, events.filter(pl.col("reason").is_null())], how="diagonal")
    rows = rows.with_columns(pl.col(name).fill_null(pl.col(name).max().over(SEARCH)) for name in VISITOR_IDS)
    # A search's own row has no document where its results came as events, so they take over its request.
    results = rows.drop_nulls("doc_id").drop("request", "sender")
    results = results.join(search_requests(rows), SEARCH, "left", maintain_order="left")
    empty = new_pages.join(pl.concat([results[SEARCH], listed[SEARCH]]), SEARCH, "anti")
    skipped = [events.drop_nulls("reason"), empty.with_columns(reason=pl.lit("no_results"))]
    return results.select(*IMPRESSIONS, "file"), pl.concat(
        each.select(*IMPRESSIONS, "file", "place", "reason") for each in skipped
    )


def _searches(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(SEARCH).unique()


def _results(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop_nulls("doc_id").group_by(RESULT).agg(listed_at=pl.min("position"))


def _placed(events: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    return events.join(results, RESULT, "left")


def _filling_gaps(clicks: pl.DataFrame, shown: pl.DataFrame) -> pl.DataFrame:
    """Some logs have a click in place of its impression. Past the page, it would stand for a page that all click on."""
    positions = shown.group_by(SEARCH).agg(taken="listed_at", last=pl.max("listed_at"))
    acts_above = pl.col("position").rank("dense").over(SEARCH)
    fits = ~pl.col("taken").list.contains(pl.col("position")) & (pl.col("position") <= pl.col("last") + acts_above)
    placed = clicks.join(positions, SEARCH, "left").with_columns(
        position=pl.coalesce("listed_at", pl.when(fits).then("position"))
    )
    return placed.drop("listed_at", "taken", "last")


def _with_search(events: pl.DataFrame, searches: pl.DataFrame, *, by_id_alone: bool) -> pl.DataFrame:
    """Ids are reused, from day to day or for a visitor's next query, so the query and the time choose too."""
    searches = (
        searches.with_columns(_FOLDED, found=pl.struct("query", "started")).drop("query").sort("started", "folded")
    )
    only = searches.group_by("search_id").agg(only=pl.first("started"), several=pl.len() > 1)
    events = events.join(only, "search_id", "left").with_columns(
        _FOLDED,
        asked="query",
        at=pl.coalesce("timestamp", "only", pl.lit(0).cast(IMPRESSIONS["timestamp"])),
        ambiguous=pl.col("timestamp").is_null() & pl.col("several").fill_null(False),
    )
    events = events.sort("at")

    def match(by: list[str], strategy: str, within: timedelta) -> pl.Series:
        options = {"by": by, "strategy": strategy, "tolerance": within, "check_sortedness": False}
        return events.select("at", *by).join_asof(searches, left_on="at", right_on="started", **options)["found"]  # type: ignore[arg-type]

    tries = [["search_id", "folded"]]
    if by_id_alone:
        tries.append(["search_id"])
    near = [match(by, way, LONGEST_PAUSE) for by in tries for way in ("backward", "forward")]
    later = pl.when(pl.col("carted") | pl.col("converted")).then(
        match(["search_id"], "backward", timedelta(CREDIT_DAYS))
    )
    found = events.with_columns(found=pl.coalesce(*near, later)).drop("query", "folded", "at", "only", "several")
    return found.unnest("found")
