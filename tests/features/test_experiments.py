from collections import Counter

import pytest

import ltr
from ltr.errors import InputError
from ltr.features.events.log import EventLog
from ltr.features.lifecycle.experiments import start_experiment, stop_experiment
from ltr.releases import read_release, roll_back


@pytest.fixture
def workspace(make_workspace):
    return make_workspace([f"lamp {'with a shade ' * n}" for n in range(12)])


def test_a_split_is_sticky_across_workers_and_keeps_its_share(workspace):
    start_experiment(workspace, "bm25", "rrf", "split", 0.2, "clicks")
    one, other = ltr.load(workspace.root), ltr.load(workspace.root)
    first = [one.search("lamp", user_id=str(n), session_id="x", log=True)["ranker"] for n in range(1, 400)]
    again = [other.search("shade", user_id=str(n), session_id="y", log=True)["ranker"] for n in range(1, 400)]
    assert first == again
    assert 55 < Counter(first)["rrf"] < 105


@pytest.mark.parametrize(
    "options", [{"user_id": None}, {"user_id": "guest"}, {"log": False}, {"ranker": "blend"}], ids=str
)
def test_some_requests_take_no_part(workspace, options):
    start_experiment(workspace, "bm25", "rrf", "split", 0.5, "clicks")
    assert "experiment" not in ltr.load(workspace.root).search("lamp", **{"user_id": "u", "log": True} | options)


def test_the_teams_own_engine_takes_part_only_where_it_gave_its_order(workspace):
    start_experiment(workspace, "given", "auto", "interleave", 0.5, "clicks")
    searcher = ltr.load(workspace.root)
    assert "experiment" not in searcher.search("lamp", log=True)
    reply = searcher.rerank("lamp", ["3", "new", "2", "1", "0"], log=True)
    assert {hit["id"]: team for hit, team in zip(reply["hits"], reply["experiment"]["teams"], strict=True)} == {
        **{"3": "a", "2": "a", "new": "-", "1": "b", "0": "b"}
    }
    assert EventLog(workspace.events).live.searches()["teams"].to_list() == [None, reply["experiment"]["teams"]]


def test_interleaved_pages_neither_repeat_nor_skip(workspace):
    start_experiment(workspace, "given", "bm25", "interleave", 0.5, "clicks")
    searcher, ids = ltr.load(workspace.root), [str(n) for n in range(11, -1, -1)]
    for user in "abcdef":
        pages = [searcher.rerank("lamp", ids, limit=3, offset=n, user_id=user, log=True) for n in range(0, 12, 3)]
        assert sorted(hit["id"] for page in pages for hit in page["hits"]) == sorted(ids)


def test_interleaving_keeps_what_is_buried_last(make_workspace):
    rows = [
        {"title": title, "stock": stock}
        for title, stock in [("lamp", 1), ("lamp shade", 0), ("light", 1), ("bulb", 1), ("torch", 1)]
    ]
    rules = [{"action": "bury", "where": {"stock": 0}}]
    options = {"columns": {"title": "title", "stock": "number"}, "models": {"cross_encoder": ""}, "rules": rules}
    start_experiment(
        workspace := make_workspace(rows, neural=True, **options), "bm25", "blend", "interleave", 0.5, "clicks"
    )
    hits = ltr.load(workspace.root).search("bright lamp", log=True)["hits"]
    assert (len(hits), hits[-1]["id"]) == (5, "1")


def test_a_model_that_is_not_live_can_be_an_arm(champion_shop, copy_of):
    model = read_release(workspace := copy_of(champion_shop)).model
    roll_back(workspace)
    start_experiment(workspace, "auto", model, "split", 0.5, "clicks")
    searcher = ltr.load(workspace.root)
    replies = [searcher.search("kettle", user_id=user, log=True) for user in "abcdefghijklmnopqrstuvwxyz"]
    assert {(reply["experiment"]["arm"], reply["model"]) for reply in replies} == {("a", None), ("b", model)}


def test_one_runs_at_a_time(workspace):
    start_experiment(workspace, "bm25", "rrf", "split", 0.5, "clicks")
    with pytest.raises(InputError, match="still running"):
        start_experiment(workspace, "bm25", "blend", "split", 0.5, "clicks")
    stop_experiment(workspace)
    with pytest.raises(InputError, match="No experiment is running"):
        stop_experiment(workspace)


@pytest.mark.parametrize("arm", ["vector", "cross-encoder", "lambdamart"])
def test_an_arm_that_would_be_its_own_fallback_is_refused(workspace, arm):
    with pytest.raises(InputError, match=f"Cannot compare '{arm}'"):
        start_experiment(workspace, "bm25", arm, "split", 0.5, "clicks")


def test_a_rollback_takes_the_model_out_of_an_experiment_too(champion_shop, copy_of, run):
    model = read_release(workspace := copy_of(champion_shop)).model
    start_experiment(workspace, "bm25", model, "interleave", 0.5, "clicks")
    searcher = ltr.load(workspace.root)
    assert searcher.search("kettle", log=True)["model"] == model
    assert "stopped experiment" in run(workspace.root, "rollback").stdout
    assert searcher.search("kettle", log=True)["model"] is None
