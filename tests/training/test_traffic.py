import numpy as np
import polars as pl
import pytest

from ltr.features.events.log import with_query_keys
from ltr.training.data.traffic import REPEATS_COUNTED, usable_traffic

NOTHING_LEARNT = np.zeros(0, np.int64)


def traffic_of(searches, **columns):
    """Searches of one result, for distinct queries and with every other one clicked, unless `columns` say otherwise."""
    n = pl.int_range(searches)
    rows = pl.select(search=n, search_id=n.cast(pl.String), query=n.cast(pl.String), clicked=n % 2 == 0)
    nobody = pl.lit(None, pl.String)
    rows = rows.with_columns(
        timestamp=pl.from_epoch("search"),
        doc_id=pl.lit("a"),
        position=1,
        user_id=nobody,
        session_id=nobody,
        ranker=nobody,
        click_only=False,
        **dict.fromkeys(["sender", "request", "address", "source"], nobody),
    )
    return usable_traffic(with_query_keys(rows.with_columns(**columns)), {"a"}, NOTHING_LEARNT)


def half(name, otherwise=None):
    return pl.when(pl.col("search") % 4 < 2).then(pl.lit(name)).otherwise(otherwise)


@pytest.mark.parametrize(
    ("ids", "bots"),
    [
        ({"user_id": half("bot", "search_id")}, 500),
        ({"user_id": half("bot")}, 500),
        ({"session_id": half("bot", "search_id"), "user_id": "search_id"}, 500),
        ({"user_id": half("Guest", "search_id")}, 0),
        ({"user_id": pl.lit("the storefront")}, 0),
    ],
)
def test_one_visitor_with_half_the_traffic_is_a_bot(ids, bots):
    assert traffic_of(1000, **ids).shown.height == 1000 - bots


def test_a_sorted_page_teaches_nothing():
    assert traffic_of(100, ranker=half("sort")).shown.height == 50


def test_repeating_a_search_does_not_vote_its_result_up():
    keen = pl.col("search") < 40
    traffic = traffic_of(
        1000,
        user_id=pl.when(keen).then(pl.lit("seller")).otherwise("search_id"),
        query=pl.when(keen).then(pl.lit("lamp")).otherwise("query"),
    )
    assert traffic.shown.filter(key="lamp").height == REPEATS_COUNTED


def test_a_stretch_of_broken_tracking_is_left_out_for_good():
    shown = traffic_of(3000, clicked=pl.col("clicked") & ~pl.col("search").is_between(1000, 1999)).shown
    left_out = set(range(3000)) - set(shown["search"])
    assert set(range(1200, 1800)) <= left_out <= set(range(800, 2200))


def test_a_low_click_rate_is_not_taken_for_broken_tracking():
    clicked = pl.Series(np.random.default_rng(0).random(30_000) < 0.01)
    assert traffic_of(30_000, clicked=clicked).shown.height == 30_000


@pytest.mark.parametrize(("days", "kept"), [(2, False), (5, True)])
def test_a_new_click_rate_that_lasts_is_believed(days, kept):
    search = pl.col("search")
    clicked = search % pl.when(search < 30_000).then(10).otherwise(2) == 0
    shown = traffic_of(30_000 + days * 1000, clicked=clicked, timestamp=pl.from_epoch(search * 86)).shown
    assert (shown["search"].max() > 31_000) == kept


def test_repeats_are_cut_where_every_visitor_searches_often():
    traffic = traffic_of(3000, user_id=(pl.col("search") % 100 + 1).cast(pl.String), query=pl.lit("lamp"))
    assert traffic.shown.height == 100 * REPEATS_COUNTED
