"""Which logged results are worth learning from."""

from dataclasses import dataclass

import polars as pl

from ltr.index.interface import Index
from ltr.training.click_model import with_slots

# A visitor is a bot when past all three: a count, a multiple of the usual visitor's, and a share of the traffic.
BOT_SEARCHES, BOT_MULTIPLE, BOT_SHARE = 50, 20, 0.005
CRAWLED_RESULTS, CRAWLED_SHARE = 8, 0.9  # nobody opens nine tenths of a full page
DEEPEST_POSITION = 200
_NOBODY = ["", "0", "-", "-1", "anonymous", "anon", "guest", "unknown", "null", "none", "undefined", "匿名", "游客"]


@dataclass(frozen=True)
class Traffic:
    shown: pl.DataFrame  # with `key` and `slot`
    bot_searches: int
    unknown_results: int  # shown, but in no index


def usable_traffic(impressions: pl.DataFrame, index: Index) -> Traffic:
    human = impressions.join(_bot_searches(impressions), "search", "anti", maintain_order="left")
    known = [doc_id for doc_id in human["doc_id"].unique() if doc_id in index]
    shown = with_slots(human).filter(pl.col("doc_id").is_in(known))
    return Traffic(
        shown=shown.filter(pl.col("position") <= DEEPEST_POSITION),
        bot_searches=impressions["search"].n_unique() - human["search"].n_unique(),
        unknown_results=human.height - shown.height,
    )


def _bot_searches(impressions: pl.DataFrame) -> pl.DataFrame:
    searches = impressions.group_by("search").agg(
        pl.max("user_id", "session_id"), crawled=(pl.len() >= CRAWLED_RESULTS) & (pl.mean("clicked") >= CRAWLED_SHARE)
    )
    named = (pl.when(~pl.col(name).str.to_lowercase().is_in(_NOBODY)).then(name) for name in ("user_id", "session_id"))
    searches = searches.with_columns(visitor=pl.coalesce(named))
    counts = searches.drop_nulls("visitor").group_by("visitor").len()
    usual = pl.col("len").quantile(0.5, "lower")
    bots = counts.filter(
        pl.col("len") > pl.max_horizontal(BOT_SEARCHES, BOT_MULTIPLE * usual, BOT_SHARE * searches.height)
    )
    return searches.filter(pl.col("crawled") | pl.col("visitor").is_in(bots["visitor"].implode())).select("search")
