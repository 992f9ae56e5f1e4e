from datetime import UTC, datetime, timedelta

import pytest

import ltr
from ltr.features.lifecycle.journal import Night, Training, record
from ltr.features.lifecycle.status import read_status
from ltr.index.build.catch_up import catch_up
from ltr.index.manifest import is_intact
from ltr.releases import promote, resume, roll_back


@pytest.fixture
def healthy(make_workspace):
    workspace = make_workspace(["lamp"])
    searcher = ltr.load(workspace.root)
    searcher.feedback(searcher.search("lamp", log=True)["search_id"], "0")
    record(workspace, Night(problems=[]))
    assert read_status(workspace).problems == []
    return workspace


def test_a_feed_that_has_stopped_is_a_problem_even_if_just_ingested(champion_shop):
    [problem] = read_status(champion_shop).problems
    assert problem.startswith("the log has no search since 2025-01")


def test_so_are_searches_with_no_clicks(make_workspace):
    workspace = make_workspace(["lamp"])
    ltr.load(workspace.root).search("nothing like it", log=True)
    status = read_status(workspace)
    assert status.searches == 1
    assert status.problems == [
        "the log has no click yet; check that your log has clicks, or that your site sends them to /feedback"
    ]


def test_so_is_a_job_that_no_longer_runs(healthy):
    record(healthy, Night(at=datetime.now(UTC) - timedelta(days=3), problems=[]))
    assert "has not finished since" in read_status(healthy).problems[0]


def test_so_are_several_refusals_in_a_row(healthy):
    def problems_after(passed):
        record(healthy, Training(passed=passed, promoted=passed, reason="why", model=None, run_id="", inputs=""))
        return len(read_status(healthy).problems)

    assert list(map(problems_after, [False, False, True, False, False, False, True])) == [0, 0, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    "name",
    ["edits.json", "events/forgotten.json", "events/sources.json", "events/catalog/1.parquet", "mlflow/mlflow.db"],
)
def test_so_is_damage_to_a_file_that_only_a_later_night_would_read(healthy, name):
    (path := healthy.state / name).parent.mkdir(exist_ok=True)
    path.write_bytes(b"damaged" * 200)
    [problem] = read_status(healthy).problems
    assert problem.startswith(str(path))


def test_so_is_a_pause_that_holds_back_one_better_model_after_another(healthy):
    (healthy.models / "1").mkdir(parents=True)
    promote(healthy, "1", "by hand")
    roll_back(healthy)
    for count in range(3):
        assert read_status(healthy).problems == [], count
        record(healthy, Training(passed=True, promoted=False, reason="", model=None, run_id="", inputs=""))
    assert "ltr resume" in read_status(healthy).problems[0]
    resume(healthy)
    assert read_status(healthy).problems == []


def test_an_index_that_is_replaced_while_it_is_checked_is_not_damaged(healthy, monkeypatch):
    def check_during_an_edit(folder):
        ltr.load(healthy.root).edit(put={"1": {"title": "rug"}})
        catch_up(healthy)
        return is_intact(folder)

    monkeypatch.setattr("ltr.features.lifecycle.status.is_intact", check_during_an_edit)
    assert read_status(healthy).problems == []
