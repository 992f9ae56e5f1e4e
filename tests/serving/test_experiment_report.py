"""Experiments on simulated visitors, from the request to the verdict."""

from datetime import UTC, datetime
from random import Random

import numpy as np
import polars as pl
import pytest

import ltr
from ltr.demo.visitors import Visitors, plan_searches, visit
from ltr.features.events.ingest.ingest import ingest
from ltr.features.lifecycle.experiments import start_experiment, stop_experiment
from ltr.ranking.interleaving import team_draft
from ltr.releases import roll_back
from ltr.serving.experiments.experiment_report import RATIOS, measure_of, report_experiment

SHOPPERS = Visitors(engagement=True)


def send_visitors(workspace, truth, searches, engine_order):
    """Through /rerank, each query's judged documents in the order of the team's own engine."""
    searcher, random = ltr.load(workspace.root), np.random.default_rng(0)
    plan = plan_searches(truth, searches, SHOPPERS, random)
    own = dict(truth.group_by("query").agg(engine_order).iter_rows())
    replies = [
        searcher.rerank(query, own[query], limit=10, log=True, user_id=user)
        for query, user in plan.select("query", "user_id").iter_rows()
    ]
    pages = plan.with_columns(
        search_id=pl.Series([reply["search_id"] for reply in replies]),
        doc_id=pl.Series([[hit["id"] for hit in reply["hits"]] for reply in replies]),
    )
    for row in visit(pages, truth, SHOPPERS, random).filter("clicked").iter_rows(named=True):
        searcher.feedback(row["search_id"], row["doc_id"])
        if row["converted"]:
            searcher.feedback(None, row["doc_id"], "purchase", user_id=row["user_id"], value=10)


@pytest.fixture(scope="module")
def truth(shop, shop_judgments):
    """Each query's relevant products, and some that are not."""
    relevant = shop_judgments[0].filter(pl.col("grade") > 0).group_by("query", maintain_order=True).head(3)
    strangers = shop.catalog.to_series(0).cast(pl.String).sample(20, seed=0).alias("doc_id").to_frame()
    rest = relevant.select("query").unique(maintain_order=True).join(strangers, how="cross").with_columns(grade=0)
    return pl.concat([relevant, rest], how="vertical_relaxed").unique(["query", "doc_id"], maintain_order=True)


@pytest.mark.parametrize(("method", "searches"), [("interleave", 250), ("split", 1200)])
def test_a_planted_better_ranker_is_found(plain_shop, copy_of, truth, method, searches):
    workspace = copy_of(plain_shop)
    start_experiment(workspace, "given", "blend", method, 0.5, "clicks")
    assert report_experiment(workspace).verdict.startswith("Cannot tell yet")
    send_visitors(workspace, truth, searches, pl.col("doc_id").reverse())  # the engine puts the relevant last
    stop_experiment(workspace)
    report = report_experiment(workspace)
    assert (report.winner, report.notes) == ("b", [])
    assert report.measures["value_per_visitor"].difference.mean > 0


@pytest.mark.parametrize(("arm", "is_affected"), [("auto", True), ("bm25", False)])
def test_a_rollback_under_an_arm_is_pointed_out(champion_shop, copy_of, arm, is_affected):
    workspace = copy_of(champion_shop)
    start_experiment(workspace, "given", arm, "split", 0.5, "clicks")
    assert "has changed" not in str(report_experiment(workspace).notes)
    roll_back(workspace)
    assert ("has changed" in str(report_experiment(workspace).notes)) == is_affected


def test_a_ranker_against_itself_is_no_win(plain_shop, copy_of, truth):
    workspace = copy_of(plain_shop)
    start_experiment(workspace, "blend", "blend", "interleave", 0.5, "clicks")
    send_visitors(workspace, truth, 150, pl.col("doc_id"))
    assert report_experiment(workspace).winner is None


@pytest.mark.parametrize("paired", [True, False], ids=["interleaved", "split"])
def test_equal_rankers_win_within_the_error_rate_however_often_one_looks(paired):
    """Two shuffles of one list, and visitors who differ in how much they search and click, but only by position."""
    random, experiments, wins = np.random.default_rng(0), 200, 0
    drafts = [team_draft(range(10), random.permutation(10).tolist(), Random(n))[1] for n in range(2000)]
    teams = np.array([list(draft) for draft in drafts])
    for _ in range(experiments):
        searches, keenness = random.geometric(0.3, 1500), random.beta(2, 3, 1500)
        visitor = np.repeat(np.arange(1500), searches)
        clicks = random.random((len(visitor), 10)) < keenness[visitor, None] / np.arange(1, 11)
        picked = teams[random.integers(len(teams), size=1500)][visitor]  # one draft for each visitor's query
        in_b = random.random(1500) < 0.5
        arms = []
        for team in "ab":
            clicked = (clicks & (picked == team) if paired else clicks).any(axis=1)
            rows = pl.DataFrame({"searches": searches, "clicked": np.bincount(visitor, clicked)})
            arms.append(rows if paired else rows.filter(in_b == (team == "b")))
        looks = (
            measure_of(RATIOS[0], *(arm.head(arm.height * tenth // 10) for arm in arms), paired=paired).difference
            for tenth in range(1, 11)
        )
        wins += any(look.low is not None and (look.low > 0 or look.high < 0) for look in looks)
    assert wins / experiments <= 0.05


def test_the_rates_of_a_split_are_what_the_events_say(make_workspace):
    workspace = make_workspace(["red lamp", "blue lamp"])
    experiment = start_experiment(workspace, "bm25", "blend", "split", 0.5, "value")
    searcher = ltr.load(workspace.root)
    ann, bob = [user for user in map(str, range(1, 50)) if experiment.draw(f"user {user}").random() < 0.5][:2]
    first, *_ = (
        searcher.search(query, user_id=user, log=True)
        for query, user in [("lamp", ann), ("zzz", ann), ("lamp", bob), ("red", bob)]
    )
    searcher.feedback(first["search_id"], "0", "purchase", value=30)
    searcher.feedback(None, "0", "purchase", user_id=ann, value=30)  # the same one, from the till
    searcher.feedback(None, "1", "purchase", user_id=ann, value=6)  # never clicked
    searcher.feedback(None, "1", "purchase", user_id="a stranger", value=1000)
    report = report_experiment(workspace)
    rates = {name: measure.b.mean for name, measure in report.measures.items()}
    assert rates == {"click_rate": 1 / 4, "conversion_rate": 1 / 2, "zero_result_rate": 1 / 4, "value_per_visitor": 18}
    assert (report.visitors, report.winner) == ({"a": 0, "b": 2}, None)


def test_a_split_counts_clicks_from_a_file_and_purchases_from_pages_that_took_no_part(make_workspace):
    workspace = make_workspace([{"title": "lamp", "price": 5}], columns={"title": "title", "price": "number"})
    searcher = ltr.load(workspace.root)
    start_experiment(workspace, "bm25", "blend", "split", 1 - 1e-9, "value")
    earlier, enrolled, later = (
        searcher.search("lamp", user_id="ann", log=True, sort=by) for by in ("price", None, "price")
    )
    searcher.feedback(earlier["search_id"], "0", "purchase", value=1000)  # before she joined
    searcher.feedback(later["search_id"], "0", "purchase", value=30)
    clicks = f"search_id,timestamp,doc_id,action\n{enrolled['search_id']},{datetime.now(UTC).isoformat()},0,click"
    (path := workspace.root / "clicks.csv").write_text(clicks)
    ingest(workspace, [path])
    rates = {name: measure.b.mean for name, measure in report_experiment(workspace).measures.items()}
    assert rates == {"click_rate": 1, "conversion_rate": 1, "zero_result_rate": 0, "value_per_visitor": 30}
