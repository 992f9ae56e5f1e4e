"""Which logged results are worth learning from."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from ltr.features.events.bots import VISITOR_IDS, is_bot, searches_too_often, somebody
from ltr.features.events.schema import latest_plausible_time
from ltr.features.events.search_identity import fingerprints_of
from ltr.features.events.shown import DEEPEST_POSITION
from ltr.index.interface import Index
from ltr.ranking.caller import LOCAL_ADDRESS
from ltr.runtime.arrays import Ints
from ltr.training.data.steering import IS_BROWSER, IS_CROWD, IS_OWN_LIST, Suspicion, suspected_steering, within_bounds
from ltr.training.labels.click_model import with_slots

# One person repeating a search says little more, and must not be able to vote a document up.
REPEATS_COUNTED = 5
CALLERS_SHARE = 0.02  # an id with more of the searches than this names a program
# Broken tracking shows as a stretch of the log whose click rate is far from the usual one.
STRETCH_SEARCHES = 200
STRETCH_CLICKS = 100
ODD_MULTIPLE = 3
LASTING = timedelta(days=3)  # a change that holds for longer is the new normal, such as a redesigned page


@dataclass(frozen=True)
class Traffic:
    shown: pl.DataFrame  # the usable impressions, with `key`, `slot` and `new`
    searches: pl.DataFrame  # all of them, in order, with counts and the reasons to leave each out
    usual_click_rate: float  # the share of searches with a click
    left_out: dict[str, int]  # by reason
    steering: Suspicion | None


def usable_traffic(impressions: pl.DataFrame, index: Index, learnt: Ints, new_from: datetime | None = None) -> Traffic:
    """`impressions` come `with_sources`. A search is `new` unless it is before `new_from`, or has been `learnt`."""
    similar_lists = impressions.filter(ranker="similar")["search"].n_unique()
    impressions = impressions.filter(pl.col("ranker").ne_missing("similar"))
    steering = suspected_steering(impressions)
    own_lists = impressions.filter(IS_OWN_LIST)["search"].n_unique()
    impressions = impressions.filter(~IS_OWN_LIST)
    # On a page sorted by price, a click says little about relevance and the order nothing.
    sorted_searches = impressions.filter(ranker="sort")["search"].n_unique()
    impressions = impressions.filter(pl.col("ranker").ne_missing("sort"))
    impressions = impressions.with_columns(pl.col("click_only").fill_null(False))
    known = pl.col("doc_id").is_in([doc_id for doc_id in impressions["doc_id"].unique() if doc_id in index])
    searches = impressions.group_by("search", maintain_order=True).agg(
        pl.first("search_id", "timestamp", "query", "key", "click_only"),
        pl.max(*VISITOR_IDS),
        address=pl.when(IS_BROWSER).then("address").max(),
        crowd=(IS_BROWSER & IS_CROWD).any(),
        results=pl.len(),
        clicks=pl.sum("clicked"),
        unknown=(~known).sum(),
    )
    # A click-only search has no page to crawl, and always has a click.
    pages = searches.with_columns(results=pl.when(~pl.col("click_only")).then("results"))
    fingerprints = fingerprints_of(searches)
    new = pl.lit(pl.Series(~np.isin(fingerprints, learnt))) & (pl.col("timestamp") >= new_from if new_from else True)
    searches = searches.with_columns(fingerprint=fingerprints, new=new, bot=is_bot(pages) | _floods(searches))
    people = searches.filter(~pl.col("bot"))
    odd, usual = _odd_stretches(without_crowd(people).filter(~pl.col("click_only")))
    repeats = repeated_searches(people)
    searches = searches.with_columns(odd=pl.col("search").is_in(odd.implode()))
    kept = searches.filter(~pl.col("bot"), ~pl.col("odd"), ~pl.col("search").is_in(repeats.implode()))
    shown = with_slots(impressions.join(kept.select("search", "new"), "search", maintain_order="left"))
    too_deep = pl.col("position").fill_null(1) > DEEPEST_POSITION
    usable = shown.filter(known, ~too_deep)
    bounded = within_bounds(usable)
    left_out = {
        "browsers_lists": own_lists,
        "similar_lists": similar_lists,
        "bounded_results": usable.height - bounded.height,
        "sorted_searches": sorted_searches,
        "bot_searches": int(searches["bot"].sum()),
        "odd_searches": len(odd),
        "repeated_searches": len(repeats),
        "unknown_results": int(searches["unknown"].sum()),
        "deep_results": shown.filter(too_deep).height,
    }
    return Traffic(bounded, searches, usual, left_out, steering)


def without_crowd(searches: pl.DataFrame) -> pl.DataFrame:
    """Browsers with no id behind a proxy may all be one, so they say nothing of the log's health if others can."""
    others = searches.filter(~pl.col("crowd"))
    return others if others.height >= STRETCH_SEARCHES else searches


def without_the_future(impressions: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """From a host with a wrong clock. One such event would make every other look old."""
    latest = latest_plausible_time()
    is_future = pl.col("timestamp") > latest
    acted_at = pl.when(pl.col("acted_at") > latest).then("timestamp").otherwise("acted_at")
    kept = impressions.filter(~is_future).with_columns(acted_at=acted_at)
    return kept, impressions.filter(is_future)["search"].n_unique()


def in_odd_stretches(times: pl.Series, traffic: Traffic) -> pl.Series:
    """For searches that a sampled `traffic` lacks: whether its search before them, or the one after, was odd."""
    judged = without_crowd(traffic.searches.filter(~pl.col("bot"))).filter(~pl.col("click_only"))
    is_odd = np.pad(judged["odd"].to_numpy(), 1)
    after = judged["timestamp"].search_sorted(times).to_numpy().astype(np.int64) + 1
    return pl.Series(is_odd[after - 1] | is_odd[after])


def _floods(searches: pl.DataFrame) -> pl.Series:
    """An address on the internet that searches as often as a bot is one, whatever ids it gives."""
    address = pl.when(~pl.col("address").str.starts_with(LOCAL_ADDRESS)).then("address")
    return searches_too_often(searches.select(address), ["address"])


def _odd_stretches(searches: pl.DataFrame) -> tuple[pl.Series, float]:
    clicked = pl.col("clicks") > 0
    if not (rate := searches.select(clicked.mean()).item()):
        return searches["search"].clear(), 0.0
    stretches = max(int(searches.height / max(STRETCH_SEARCHES, STRETCH_CLICKS / rate)), 1)
    rated = searches.with_columns(stretch=pl.int_range(pl.len()) * stretches // pl.len())
    rated = rated.with_columns(rate=clicked.mean().over("stretch"))
    usual: float = rated.select(pl.col("rate").filter(pl.col("rate") > 0).quantile(0.5, "higher")).item()
    rated = rated.with_columns(odd=~pl.col("rate").is_between(usual / ODD_MULTIPLE, usual * ODD_MULTIPLE))
    run = pl.struct("odd", dead=pl.col("rate") == 0).rle_id()
    lasting = (pl.max("timestamp") - pl.min("timestamp")).over(run) > LASTING
    return rated.filter("odd", ~lasting | (pl.col("rate") == 0))["search"], usual


def repeated_searches(searches: pl.DataFrame) -> pl.Series:
    named = searches.with_columns(visitor=pl.coalesce(map(somebody, VISITOR_IDS))).drop_nulls("visitor")
    # Where a few ids share all the searches, they name callers, not people. A list with no query is no repeat.
    usual = named.group_by("visitor").len()["len"].quantile(0.5, "lower") or 0
    counted = usual if usual > CALLERS_SHARE * named.height else 0
    nth = pl.int_range(pl.len()).over("visitor", "key")
    return named.filter(nth >= max(REPEATS_COUNTED, counted), pl.col("key") != "")["search"]
