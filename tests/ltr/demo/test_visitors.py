from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

from ltr.demo.visitors import BEHAVIOURS, Visitors, simulate
from ltr.features.events.schema import IMPRESSIONS

SEARCHES = 20_000
QUERIES = [f"query {number}" for number in range(20)]
GRADES = {"good": 2, "fair": 1, "bad": 0}
JUDGMENTS = pl.DataFrame(
    [
        {"query": query, "doc_id": f"{kind}{number}", "grade": grade}
        for query in QUERIES
        for kind, grade in GRADES.items()
        for number in range(30)
    ]
)
DECAY = 0.9 ** np.arange(10)


def showing(kind):
    return lambda query: [f"{kind}{number}" for number in range(30)]


def log_of(kind, **behaviour):
    return simulate([showing(kind)], JUDGMENTS, SEARCHES, Visitors(**behaviour))


def click_rates(log):
    return log.group_by("position").agg(pl.col("clicked").mean()).sort("position")["clicked"].to_numpy()


def near(expected):
    return approx(expected, abs=0.015)


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_every_behaviour_gives_a_repeatable_native_log_in_time_order(name):
    start = datetime(2025, 6, 1, tzinfo=UTC)
    log, again = (simulate([showing("fair")], JUDGMENTS, 500, BEHAVIOURS[name], 1, start, 0.001) for _ in range(2))
    assert log.equals(again)
    assert all(IMPRESSIONS[column] == dtype for column, dtype in log.schema.items())
    assert log["search_id"].n_unique() == 500
    assert log["timestamp"].is_sorted()
    assert log["timestamp"].is_between(start, start + timedelta(days=0.001)).all()
    assert log.select((pl.col("position") == pl.int_range(1, pl.len() + 1).over("search_id")).all()).item()
    assert log.select("session_id", "user_id").n_unique() == log["session_id"].n_unique() < 500


def test_logs_of_other_seeds_or_starts_share_no_search_id():
    variants = [{}, {"seed": 1}, {"start": datetime(2025, 6, 1)}]
    logs = [simulate([showing("good")], JUDGMENTS, 100, **variant) for variant in variants]
    assert pl.concat(logs)["search_id"].n_unique() == 300


@pytest.mark.parametrize(("kind", "chance"), [("good", 0.7), ("fair", (0.7 + 0.06) / 2), ("bad", 0.06), ("new", 0.06)])
def test_clicks_follow_examination_times_relevance(kind, chance):
    assert click_rates(log_of(kind)) == near(chance * DECAY)


def test_binary_judgments_make_grade_one_fully_relevant():
    binary = JUDGMENTS.with_columns(pl.col("grade").clip(0, 1))
    assert click_rates(simulate([showing("fair")], binary, SEARCHES)) == near(0.7 * DECAY)


def test_cascade_visitors_stop_when_satisfied_or_give_up():
    log = log_of("good", decay=1, satisfaction=0.8, give_up=0.1)
    assert click_rates(log) == near(0.7 * ((1 - 0.7 * 0.8) * (1 - 0.1)) ** np.arange(10))
    assert log_of("good", satisfaction=1).filter("clicked")["search_id"].is_unique().all()


def test_trust_adds_clicks_to_irrelevant_results_near_the_top():
    assert click_rates(log_of("bad", trust=0.4)) == near((0.06 + 0.4 / np.arange(1, 11)) * DECAY)
    assert click_rates(log_of("good", trust=0.4)) == near(0.7 * DECAY)


def test_uneven_pages_take_every_length_equally_often():
    lengths = log_of("good", page_size=6, shortest_page=3).group_by("search_id").len()["len"]
    assert np.bincount(lengths) / SEARCHES == near([0, 0, 0, 0.25, 0.25, 0.25, 0.25])


def test_a_second_page_is_logged_only_for_visitors_who_go_on():
    log = log_of("good", second_page=0.6)
    assert log.filter(position=20).height / SEARCHES == near(0.6)
    assert click_rates(log)[10:] == near(0.7 * DECAY)


def test_satisfied_visitors_do_not_open_a_second_page():
    log = log_of("good", decay=0.5, second_page=1, satisfaction=1)
    satisfied = log.filter("clicked", pl.col("position") <= 10)
    assert 0 < log.filter(position=11).height == SEARCHES - satisfied.height


@pytest.mark.parametrize("kind", ["good", "bad"])
def test_a_few_bots_click_regardless_of_relevance_and_never_buy(kind):
    log = log_of(kind, bots=0.2, engagement=True)
    bots = log.filter(pl.len().over("user_id") > 5000)
    assert bots["user_id"].n_unique() == 3
    assert bots.height / log.height == near(0.2)
    assert bots["clicked"].mean() == near(0.5)
    assert not bots["carted"].any()


@pytest.mark.parametrize("zipf", [0, 1.4])
def test_traffic_follows_a_zipf_law(zipf):
    counts = log_of("good", zipf=zipf).filter(position=1)["query"].value_counts(sort=True)["count"]
    weights = np.arange(1.0, 21) ** -zipf
    assert counts.to_numpy() / SEARCHES == near(weights / weights.sum())


def test_blind_visitors_reveal_nothing_about_relevance():
    good, bad = (log_of(kind, blind=True, engagement=True).drop("doc_id") for kind in ("good", "bad"))
    assert good.equals(bad)
    assert click_rates(good) == near((0.7 + 0.06) / 2 * DECAY)


def test_engagement_follows_clicks_and_rises_with_relevance():
    logs = [log_of(kind, engagement=True) for kind in ("bad", "fair", "good")]
    for column in ("dwell_seconds", "carted", "converted"):
        bad, fair, good = (log.filter("clicked")[column].mean() for log in logs)
        assert bad < fair < good
    for log in logs:
        assert (log["dwell_seconds"].is_not_null() == log["clicked"]).all()
        assert log.filter("carted")["clicked"].all() and log.filter("converted")["carted"].all()


def test_without_engagement_nothing_follows_a_click():
    assert log_of("good").select("dwell_seconds", "carted", "converted").unique().rows() == [(None, False, False)]


def test_rankers_serve_equal_stretches_and_are_asked_each_query_once():
    asked = []

    def first(query):
        asked.append(query)
        return ["good0"]

    log = simulate([first, lambda query: ["bad0"]], JUDGMENTS, 2000)
    assert log["doc_id"].to_list() == ["good0"] * 1000 + ["bad0"] * 1000
    assert sorted(asked) == sorted(QUERIES)


def test_a_search_with_no_results_leaves_no_row():
    assert simulate([lambda query: []], JUDGMENTS, 10).is_empty()


@pytest.mark.parametrize("setting", [{"bots": 20}, {"page_size": 0}, {"shortest_page": 11}])
def test_an_impossible_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Visitors(**setting)
