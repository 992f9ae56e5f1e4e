"""Bounding what one browser can do to the ranking. The shop's own events are taken as they are.

A source is an address on the internet. Behind a proxy that hides addresses, it is a visitor's id, and all callers with
no id are one source.
"""

from dataclasses import dataclass

import polars as pl

from ltr.features.events.bots import visitors
from ltr.features.events.requests import RERANKED
from ltr.ranking.caller import BROWSERS, LOCAL_ADDRESS

MOST_VIEWS = 3  # of one result for one query, so that a source cannot push it down by passing it over
MOST_CLICKS_A_DOCUMENT = 3  # over all queries, since similar queries share their clicks
SMALLEST_PAGE = 10
SUSPICIOUS_CLICKS = 3  # on one result that nobody else chose
ORIGINS = ("search_id", "address", "first_position", "doc_ids")  # of the live log's searches

_PAIR = ("key", "doc_id")
IS_BROWSER = pl.col("sender").is_in(BROWSERS).fill_null(False)
_IS_LOCAL = pl.col("address").str.starts_with(LOCAL_ADDRESS)
IS_CROWD = _IS_LOCAL & visitors().is_null()  # perhaps one caller, and perhaps every visitor
# A browser chose the documents, by reranking them or by a filter on their ids.
IS_OWN_LIST = IS_BROWSER & pl.col("request").str.contains(f'"{RERANKED}":true|"_?id":').fill_null(False)


@dataclass(frozen=True)
class Suspicion:
    """Clicks that one source repeated on a result that ltr had not put on the first page, and nobody else chose."""

    sources: int
    clicks: int
    documents: list[str]  # the most clicked first


def with_sources(impressions: pl.DataFrame, origins: pl.DataFrame) -> pl.DataFrame:
    """Add `address`, `source` and `served_at`: the position in ltr's reply, whatever the browser says that it saw."""
    origins = origins.drop_nulls("address")
    positions = pl.int_ranges("first_position", pl.col("first_position") + pl.col("doc_ids").list.len())
    served = origins.select("search_id", "address", doc_id="doc_ids", served_at=positions).explode(
        "doc_id", "served_at"
    )
    rows = impressions.join(served, ["search_id", "doc_id"], "left", maintain_order="left")
    if proxy := _public_proxy(rows):
        rows = rows.with_columns(pl.col("address").replace(proxy, LOCAL_ADDRESS + proxy))
    source = pl.when(_IS_LOCAL).then(pl.concat_str("address", visitors(), separator=" ", ignore_nulls=True))
    # The shop's own search has an address only if it was clicked. Bounding a crowd's would leave the rest unclicked.
    return rows.with_columns(source=pl.when(IS_BROWSER | ~IS_CROWD).then(source.otherwise("address")))


def within_bounds(shown: pl.DataFrame) -> pl.DataFrame:
    """`shown` is in time order, and has all the sources."""
    if not shown["source"].count():
        return shown
    return within_quotas(shown, ~_is_out_of_the_way(shown) | _is_corroborated())


def within_quotas(shown: pl.DataFrame, is_believed: pl.Expr | bool = True) -> pl.DataFrame:
    """A source's results count until its first click, which keeps click rates unbiased. No other source matters."""
    if not shown["source"].count():
        return shown
    earlier_clicks = pl.col("clicked").cum_sum() - pl.col("clicked")
    is_fresh = (earlier_clicks == 0) & (pl.int_range(pl.len()) < MOST_VIEWS)
    is_trusted = pl.col("source").is_null()
    shown = shown.filter(is_trusted | is_fresh.over("source", *_PAIR), is_believed)
    is_crowds_own_page = IS_CROWD & pl.col("request").is_null()
    counted = pl.col("clicked") & ~is_crowds_own_page
    is_within_quota = (counted.cum_sum() - counted).over("source", "doc_id") < MOST_CLICKS_A_DOCUMENT
    return shown.filter(is_trusted | is_crowds_own_page | is_within_quota)


def suspected_steering(impressions: pl.DataFrame) -> Suspicion | None:
    if not impressions["source"].count():
        return None
    is_sought_out = IS_OWN_LIST | _is_out_of_the_way(impressions) | pl.col("request").is_not_null()
    clicks = impressions.with_columns(is_sought_out=is_sought_out).filter("clicked")
    alone = clicks.filter(pl.n_unique("source").over(_PAIR) == 1, pl.col("is_sought_out").all().over(_PAIR))
    repeated = alone.drop_nulls("source").filter(pl.len().over(_PAIR) >= SUSPICIOUS_CLICKS)
    if repeated.is_empty():
        return None
    documents = repeated.group_by("doc_id").len().sort("len", "doc_id", descending=[True, False])["doc_id"]
    return Suspicion(repeated["source"].n_unique(), repeated.height, documents.to_list())


def _public_proxy(rows: pl.DataFrame) -> str | None:
    """An address on the internet from which most of the whole log's clicks came."""
    clicks = rows.filter("clicked")
    busiest = clicks.filter(~_IS_LOCAL).group_by("address").len().filter(pl.col("len") > clicks.height / 2)
    return next(iter(busiest["address"]), None)


def _is_out_of_the_way(shown: pl.DataFrame) -> pl.Expr:
    """Deeper than most pages go. By the lower quartile, so that a flood of long pages does not move it."""
    pages = shown.filter(~pl.col("click_only").fill_null(False)).group_by("search").agg(pl.max("position"))
    usual_depth = max(pages["position"].quantile(0.25, "lower") or 0, SMALLEST_PAGE)
    return IS_BROWSER & (pl.col("served_at") > usual_depth).fill_null(False)


def _is_corroborated() -> pl.Expr:
    """Someone at another address was shown it too, or another signed-in user, or the shop itself showed it."""
    witness = pl.when(sender="signed").then("source").when(IS_BROWSER).then("address")
    return witness.n_unique().over(_PAIR) > 1
