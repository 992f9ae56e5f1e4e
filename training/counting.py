"""Counting what is popular, from people's clicks in the latest part of the log."""

from contextlib import suppress
from datetime import timedelta

import polars as pl

from ltr.errors import DamagedError
from ltr.features.choices import LEAST_VISITORS
from ltr.features.events.bots import is_bot, visitors
from ltr.features.events.log import EventLog, with_query_keys
from ltr.features.events.schema import latest_plausible_time
from ltr.features.popular import QUERIES, TOGETHER, Popular, latest_popular
from ltr.storage.atomic import new_version, remove_folder, staged_folder, sweep, versions_in
from ltr.training.data.steering import IS_OWN_LIST, ORIGINS, with_sources
from ltr.workspace import Workspace

LATEST_SEARCHES = 500_000
HALF_LIFE = timedelta(days=14)  # a shorter one predicted a game shop's next week no better
MOST_QUERIES = 50_000
LONGEST_QUERY = 80  # characters
LONGEST_PART = 4  # words of a query that count as typed when they stand in a longer one
TRIES_AN_HOUR = 5  # searches for one query that name no visitor, and may all be one person's
CLICKED_KEPT = 20  # documents of each query, one of which the caller must be allowed to see
LATEST_CLICKS = 20  # of each visitor; the pairs grow with its square
TOGETHER_KEPT = 20  # for each document


def count_popular(workspace: Workspace) -> None:
    """Replaces the earlier counts. A running service takes them up by itself."""
    with workspace.counting():
        sweep(workspace.popular)
        clicks = _peoples_clicks(workspace)
        popular = Popular(_queries(clicks), _together(clicks))
        with suppress(DamagedError):
            earlier = Popular.read(latest_popular(workspace))
            if earlier.queries.equals(popular.queries) and earlier.together.equals(popular.together):
                return
        with staged_folder(workspace.popular / new_version()) as folder:
            popular.write(folder)
        for replaced in versions_in(workspace.popular)[:-1]:
            remove_folder(replaced)


def _peoples_clicks(workspace: Workspace) -> pl.DataFrame:
    """With `visitor`, and how many `people` a row stands for."""
    log = EventLog(workspace.events)
    training = workspace.settings.training
    since = log.window_start(training.window_days, training.window_searches, most=LATEST_SEARCHES)
    shown = with_sources(log.impressions(since), log.live.searches(since, None, ORIGINS))
    searches = shown.group_by("search").agg(
        pl.max("user_id", "session_id"),
        results=pl.when(~pl.col("click_only").any()).then(pl.len()),
        clicks=pl.sum("clicked"),
    )
    by_people = pl.col("search").is_in(searches.filter(~is_bot(searches))["search"].implode())
    in_the_past = pl.col("timestamp") <= latest_plausible_time()
    clicks = shown.filter("clicked", by_people, in_the_past, ~IS_OWN_LIST, pl.col("ranker").ne_missing("similar"))
    named = pl.coalesce("source", visitors())
    return with_query_keys(clicks).with_columns(
        visitor=pl.coalesce(named, pl.col("search").cast(pl.String)),
        people=pl.when(named.is_null()).then("count").fill_null(1),
        is_anonymous=named.is_null() & pl.col("count").is_null(),
    )


def _queries(clicks: pl.DataFrame) -> pl.DataFrame:
    clicks = clicks.filter(pl.col("key").str.len_chars().is_between(1, LONGEST_QUERY))
    typists = clicks.group_by("key", "visitor").agg(pl.max("timestamp", "people", "is_anonymous"))
    fading = 0.5 ** ((pl.max("timestamp") - pl.col("timestamp")) / HALF_LIFE)
    counts = typists.with_columns(weight=pl.col("people") * fading).group_by("key").agg(pl.sum("weight").round(6))
    counts = counts.join(_typed_by_enough(typists), "key", "semi")
    chosen = clicks.group_by("key", "doc_id").agg(pl.sum("people")).sort("people", "doc_id", descending=[True, False])
    documents = chosen.group_by("key").agg(doc_ids=pl.col("doc_id").head(CLICKED_KEPT))
    queries = counts.join(documents, "key").rename({"key": "text"})
    return queries.sort("weight", "text", descending=[True, False]).head(MOST_QUERIES).select(QUERIES.names())


def _typed_by_enough(typists: pl.DataFrame) -> pl.DataFrame:
    """What one or two typed may be a name. Whoever typed `red steel kettle` has typed `steel kettle` too."""
    keys = set(typists["key"])
    pairs = [(key, part) for key in keys for part in _parts_of(key) & keys]
    parts = pl.DataFrame(pairs, {"key": pl.String, "part": pl.String}, orient="row")
    hour = pl.when("is_anonymous").then(pl.col("timestamp").dt.truncate("1h"))
    each = typists.join(parts, "key").group_by("part", "visitor").agg(pl.max("people", "timestamp", "is_anonymous"))
    by_hour = each.group_by("part", hour.alias("hour")).agg(pl.sum("people"))
    people = pl.when(pl.col("hour").is_null()).then("people").otherwise((pl.col("people") / TRIES_AN_HOUR).ceil())
    return by_hour.group_by(key="part").agg(people=people.sum()).filter(pl.col("people") >= LEAST_VISITORS)


def _parts_of(key: str) -> set[str]:
    words = key.split()
    sizes = range(1, LONGEST_PART + 1)
    return {key, *(" ".join(words[start : start + size]) for start in range(len(words)) for size in sizes)}


def _together(clicks: pl.DataFrame) -> pl.DataFrame:
    """A pair's share is the cosine of the two documents' sets of visitors."""
    seen = clicks.group_by("visitor", "doc_id").agg(pl.max("timestamp")).sort("timestamp", "doc_id", descending=True)
    seen = seen.filter(pl.int_range(pl.len()).over("visitor") < LATEST_CLICKS)
    seen = seen.select("visitor", "doc_id", visitors=pl.len().over("doc_id").cast(pl.Float64))
    seen = seen.filter(pl.col("visitors") >= LEAST_VISITORS)
    pairs = seen.join(seen.rename({"doc_id": "other"}), "visitor").filter(pl.col("doc_id") != pl.col("other"))
    share = pl.len() / (pl.first("visitors") * pl.first("visitors_right")).sqrt()
    counted = pairs.group_by("doc_id", "other").agg(shared=pl.len(), share=share)
    counted = counted.filter(pl.col("shared") >= LEAST_VISITORS)
    best_first = counted.sort("doc_id", "share", "other", descending=[False, True, False])
    return best_first.filter(pl.int_range(pl.len()).over("doc_id") < TOGETHER_KEPT).select(TOGETHER.names())
