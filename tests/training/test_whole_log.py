"""Counters from all of a log whose labels are sampled. Every search is simulated or made up."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltr.features.events.feedback import Feedback
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import EventLog
from ltr.features.events.shown import Shown
from ltr.features.history import stored_name
from ltr.features.model.assembly import assemble
from ltr.ranking.caller import Caller
from ltr.ranking.messages import SearchRequest
from ltr.runtime import workers
from ltr.training.data import table, whole_log
from ltr.training.data.dataset import load_dataset

START = datetime.now(UTC) - timedelta(hours=20)
IDS = [str(number) for number in range(10)]
VOTES = ["query", "doc_id", "hits", "votes", "visitors"]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(whole_log, "PART_SEARCHES", 900)


@pytest.fixture
def load(configure):
    def load_with(workspace, max_searches=200_000):
        workspace = configure(workspace.root, training={"max_searches": max_searches})
        return load_dataset(workspace, assemble(workspace))

    return load_with


@pytest.fixture
def logged(plain_shop, copy_of):
    def with_log(log):
        workspace = copy_of(plain_shop)
        log.write_csv(workspace.root / "clicks.csv")
        ingest(workspace, [workspace.root / "clicks.csv"])
        return workspace

    return with_log


def votes(history):
    return history.clicks.pairs.select(VOTES).sort(VOTES)


def test_a_sample_has_the_whole_logs_counters_and_none_has_a_later_click(plain_shop, day_of_clicks, logged, load):
    workspace = logged(day_of_clicks(plain_shop, 0))
    whole, sampled = load(workspace), load(workspace, 1000)
    assert_frame_equal(votes(sampled.searches.histories[-1]), votes(whole.searches.histories[-1]), abs_tol=1e-5)
    expected = [each.searches.histories[-1].clicks.pairs["expected_clicks"].sum() for each in (sampled, whole)]
    assert expected[0] == pytest.approx(expected[1], rel=0.15)

    shown = whole.searches.shown
    for history in sampled.searches.histories[1:]:
        in_time = shown.filter(pl.coalesce("acted_at", "timestamp") < history.until)
        assert history.clicks.pairs["hits"].sum() == in_time["clicked"].sum() > 0
    counts = sampled.summary.counts
    assert counts["searches"] <= 1000 < counts["counted_searches"] == shown["search"].n_unique()
    assert counts["counted_searches"] + counts["uncounted_unusable_searches"] == whole.summary.counts["searches"]


def test_a_slice_that_lies_within_a_tracking_fault_is_not_counted(plain_shop, day_of_clicks, logged, load):
    days = [day_of_clicks(plain_shop, day, 1800) for day in range(3)]
    days[1] = days[1].with_columns(pl.selectors.by_name("clicked", "carted", "converted", require_all=False) & False)
    counts = load(logged(pl.concat(days, how="vertical_relaxed")), 4000).summary.counts
    assert counts["uncounted_unusable_searches"] == pytest.approx(1800, abs=300)


def test_rare_queries_past_the_cap_are_counted_as_left_out(plain_shop, day_of_clicks, logged, load, monkeypatch):
    monkeypatch.setattr(whole_log, "MAX_COUNTED_QUERIES", 3)
    data = load(logged(day_of_clicks(plain_shop, 0)), 1000)
    learnt = data.searches.shown["key"].n_unique()
    assert learnt <= data.searches.histories[-1].clicks.pairs["query"].n_unique() <= learnt + 3
    assert data.summary.counts["uncounted_rare_searches"] > 100


def test_a_browser_or_a_visitor_who_returns_in_every_slice_is_bounded_once(make_workspace, load):
    workspace = make_workspace([f"lamp {number}" for number in IDS], context={"attributes": ["device"]})
    searches, clicks = [], []
    for number in range(2700):
        request = SearchRequest(query=f"lamp {number % 10}", session_id=f"s{number}", context={"device": "phone"})
        clicked = IDS[number % 3]
        if number % 100 == 0:
            request, clicked = request.sent_by(Caller("public", "a1")), "8"
        elif number % 100 == 1:
            request, clicked = SearchRequest(query="lamp 1", user_id="ann"), "9"
        at = START + timedelta(seconds=number)
        searches.append(Shown(str(number), at, request, IDS))
        clicks.append((Feedback(search_id=str(number), doc_id=clicked, action="click").sent_by(request.caller), at))
    EventLog(workspace.events).live.record_collected(searches, clicks, [])

    whole, sampled = (load(workspace, most).searches.histories[-1] for most in (200_000, 1000))
    chosen = sampled.clicks.pairs.filter(pl.col("doc_id").is_in(["8", "9"]), pl.col("hits") > 0)
    assert sorted(chosen.select("doc_id", "query", "hits", "visitors").rows()) == [
        ("8", stored_name("lamp 0"), 1, 1),
        ("9", stored_name("lamp 1"), 5, 1),
    ]
    assert_frame_equal(votes(sampled), votes(whole), abs_tol=1e-5)
    by_phones = [each.context_clicks.pairs.filter(query=stored_name("device=phone")) for each in (sampled, whole)]
    assert by_phones[0]["hits"].sum() == by_phones[1]["hits"].sum() > 2000


def test_a_sampled_log_of_clicks_alone_keeps_its_guessed_pages_and_tells_of_the_rest(
    plain_shop, day_of_clicks, logged, load
):
    log = day_of_clicks(plain_shop, 0).filter(pl.col("clicked").cast(pl.Boolean))
    data = load(logged(log.select("timestamp", "query", "doc_id", "position")), 1000)
    assert data.searches.histories[-1].clicks.pairs["hits"].sum() == data.searches.shown["clicked"].sum() > 500
    assert data.summary.counts["uncounted_click_only_searches"] > 100


@pytest.mark.slow
@pytest.mark.parametrize("dies", [False, True])
def test_processes_make_the_same_table_even_if_one_dies(champion_shop, copy_of, configure, monkeypatch, capfd, dies):
    root = copy_of(champion_shop).root
    (root / "mine.py").write_text(
        "import os\nfrom ltr.features.registry import Column, feature\n\n"
        "@feature\ndef letters(candidates, history):\n"
        "    if os.environ.get('LOKY_MAX_CPU_COUNT') == '1' and candidates.typed > 'p':\n"
        f"        {'os._exit(1)' if dies else 'print(end=chr(7), flush=True)'}\n"
        "    yield Column('my_letters', len(candidates.typed))\n"
    )
    workspace = configure(root, training={"feature_modules": ["mine.py"]})
    data = load_dataset(workspace, assemble(workspace))
    alone = table.build_table(data)
    monkeypatch.setattr(workers, "CORES", 2)
    monkeypatch.setattr(table, "GROUPS_A_PROCESS", 10)
    monkeypatch.setattr(table, "GROUPS_A_PART", 50)
    shared = table.build_table(data)
    printed = capfd.readouterr()
    assert ("A worker process failed" in printed.err, chr(7) in printed.out) == (dies, not dies)
    assert shared.rows.equals(alone.rows)
    np.testing.assert_array_equal(shared.features.values, alone.features.values)
