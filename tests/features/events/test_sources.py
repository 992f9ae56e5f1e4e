from datetime import UTC, datetime, timedelta

import pytest

from ltr.errors import InputError
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.ingest.sources import ingest_sources, undo_ingest
from ltr.features.events.log import EventLog


def search(name, day=1):
    return name, f"2024-05-{day:02}T10:00:00Z", "", ""


def searches(workspace):
    return EventLog(workspace.events).impressions()["search_id"].unique(maintain_order=True).to_list()


@pytest.fixture
def fed(workspace, configure):
    (workspace.root / "logs").mkdir()
    return configure(workspace.root, nightly={"sources": ["logs/*.csv"]})


def test_late_repeated_and_out_of_order_events_each_count_once(fed, write_log):
    write_log("logs/b.csv", search("c", 3), search("b", 2))
    assert list(ingest_sources(fed).added) == ["logs/b.csv"]
    assert ingest_sources(fed).added == {}
    write_log("logs/a.csv", search("a", 1), search("b", 2))
    write_log("logs/b.csv", search("c", 3), search("b", 2), search("d", 4))
    assert [added.searches for added in ingest_sources(fed).added.values()] == [1, 1]
    assert searches(fed) == ["a", "b", "c", "d"]


def test_a_bad_file_holds_up_no_other_and_is_tried_again(fed, write_log):
    (fed.root / "logs" / "a.csv").write_text("sku,price\n1,2\n")
    (fed.root / "logs" / "just-opened.csv").touch()
    write_log("logs/b.csv", search("b"))
    assert [len(ingest_sources(fed).problems) for _ in range(2)] == [1, 1]
    assert searches(fed) == ["b"]


@pytest.mark.parametrize(("source", "problems"), [("logs", 0), ("logs/**/*.gz", 0), ("lgos/*.csv", 1), ("a.csv", 1)])
def test_a_source_that_cannot_be_right_is_reported(fed, configure, source, problems):
    assert len(ingest_sources(configure(fed.root, nightly={"sources": [source]})).problems) == problems


def test_an_undone_file_stays_out_and_what_others_shared_with_it_comes_back(fed, write_log):
    write_log("logs/1-bad.csv", search("junk"), search("shared"))
    write_log("logs/2-good.csv", search("shared"), search("own"))
    ingest_sources(fed)
    undone, later = undo_ingest(fed, 1)
    assert (undone.source, [batch.source for batch in later]) == ("logs/1-bad.csv", ["logs/2-good.csv"])
    ingest_sources(fed)
    assert searches(fed) == ["own", "shared"]

    write_log("logs/1-bad.csv", search("mended"))
    ingest_sources(fed)
    assert searches(fed) == ["mended", "own", "shared"]


def test_a_window_follows_the_events_and_not_a_stray_timestamp(workspace, add_log):
    start = datetime(2020, 1, 1, tzinfo=UTC)
    add_log(*((n, (start + timedelta(days=n)).isoformat(), "", "") for n in range(300)), search("stray"))
    log = EventLog(workspace.events)
    assert log.impressions(log.window_start(days=30, searches=5))["search"].n_unique() == pytest.approx(33, abs=1)
    assert log.impressions(log.window_start(days=30, searches=100))["search"].n_unique() == 100
    assert log.window_start(days=30, searches=1000) is None


def test_undone_rows_stay_out_when_their_file_is_touched_renamed_or_grows(fed, write_log):
    ingest(fed, [write_log("logs/1.csv", search("by hand")), write_log("logs/2.csv", search("with it"))])
    write_log("logs/3.csv", search("by night"))
    ingest_sources(fed)
    for _ in range(2):
        undo_ingest(fed, None)
    (fed.root / "logs/1.csv").rename(fed.root / "logs/rotated.csv")
    write_log("logs/3.csv", search("by night"), search("appended"))
    ingest_sources(fed)
    assert searches(fed) == ["appended"]
    assert ingest(fed, [fed.root / "logs/2.csv"]).searches == 1


def test_a_corrected_time_zone_never_counts_a_search_twice(fed, write_log, configure):
    path = write_log("logs/a.csv", *((name, "2024-05-01 10:00:00", "", "") for name in "abcd"))
    ingest_sources(fed)
    corrected = configure(fed.root, catalog={"timezone": "Asia/Shanghai"})
    with pytest.raises(InputError, match="4 searches that are in the log already, 8 hours away"):
        ingest(corrected, [path])
    undo_ingest(corrected, None)
    ingest_sources(corrected)
    assert EventLog(fed.events).search_times().to_list() == [datetime(2024, 5, 1, 2, tzinfo=UTC)] * 4
    next_day = write_log("next.csv", *((name, "2024-05-02 10:00:00", "", "") for name in "abcd"))
    assert ingest(corrected, [next_day]).searches == 4
