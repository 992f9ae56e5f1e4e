import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import ltr
from ltr.errors import DamagedError, InputError
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import EventLog

HEADER = "search_id,timestamp,query,doc_id,position,clicked"


def page(search, day, clicked=(), query="lamp"):
    return [f"{search},2024-05-{day:02}T10:00:00Z,{query},{doc},{doc + 1},{int(doc in clicked)}" for doc in range(3)]


def add(workspace, lines, header=HEADER, **options):
    (workspace.root / "file.csv").write_text("\n".join([header, *lines]))
    return ingest(workspace, [workspace.root / "file.csv"], **options)


def test_the_same_events_twice_change_nothing(workspace):
    lines = page("a", 1, [0]) + page("b", 1, [1, 2])
    first, second = add(workspace, lines), add(workspace, lines)
    assert (first.searches, first.clicks, second.searches, second.clicks, second.repeats) == (2, 3, 0, 0, 6)
    assert len(list(workspace.events.glob("clicks/*"))) == 1


def test_a_late_click_joins_its_search_and_an_old_export_does_not_undo_it(workspace):
    add(workspace, page("a", 1))
    late = add(workspace, page("a", 1, [2]))
    add(workspace, page("a", 1))
    assert (late.searches, late.clicks) == (0, 1)
    assert EventLog(workspace.events).impressions()["clicked"].to_list() == [False, False, True]


def test_search_ids_that_restart_are_different_searches(workspace):
    add(workspace, page("1", 1))
    assert add(workspace, page("1", 2) + page("1", 1, query="desk")).searches == 2


def test_the_log_does_not_depend_on_how_rows_were_split_into_files(make_workspace):
    draw = random.Random(0)
    lines = [line for n in range(30) for line in page(n, draw.randint(1, 9), [draw.randrange(4)])]
    whole, pieces = make_workspace(["lamp"]), make_workspace(["lamp"])
    add(whole, lines)
    for part in [draw.sample(lines, 50) for _ in range(3)] + [lines[::-1]]:
        add(pieces, part)
    assert EventLog(whole.events).impressions().equals(EventLog(pieces.events).impressions())


def test_one_bad_file_adds_nothing_from_any(workspace):
    (good := workspace.root / "good.csv").write_text("\n".join([HEADER, *page("a", 1, [0])]))
    with pytest.raises(InputError):
        ingest(workspace, [good, workspace.root / "missing.csv"])
    assert EventLog(workspace.events).impressions().is_empty()


def test_a_damaged_batch_is_never_passed_over(workspace):
    add(workspace, page("a", 1, [0]))
    next(workspace.events.glob("clicks/*")).write_bytes(b"PAR1")
    with pytest.raises(DamagedError, match=r"000001\.parquet"):
        EventLog(workspace.events).impressions()


def test_the_latest_grade_stands_and_golden_queries_are_never_learnt(workspace):
    header = "query,doc_id,grade"
    add(workspace, ["lamp,0,1", "desk,1,1", "desk,2,0"], header, judgments=True)
    assert add(workspace, ["Lamp,0,3", "desk,1,1"], header, judgments=True).judgments == 1
    add(workspace, ["DESK,1,2"], header, judgments=True, golden=True)
    log = EventLog(workspace.events)
    assert log.judgments().select("key", "doc_id", "grade").rows() == [("lamp", "0", 3)]
    assert log.judgments(golden=True).select("key", "doc_id", "grade").rows() == [("desk", "1", 2)]


def test_feedback_is_counted_once_at_its_true_position(workspace):
    searcher = ltr.load(workspace.root)
    reply = searcher.search("lamp", offset=1, log=True, user_id="u")
    bought = reply["hits"][1]["id"]
    events = [{"action": "purchase", "value": 5, "event_id": order} for order in "aab"]
    events += [{"dwell_seconds": 40}, {}, {"dwell_seconds": 3}]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda event: searcher.feedback(reply["search_id"], bought, **event), events))
    rows = EventLog(workspace.events).impressions().select("position", "clicked", "value", "dwell_seconds", "user_id")
    assert rows.rows() == [(2, False, None, None, "u"), (3, True, 10, 40, "u")]


def test_search_goes_on_when_it_cannot_be_logged(workspace):
    workspace.events.mkdir()
    (workspace.events / "live.sqlite").write_text("not a database " * 20)
    reply = ltr.load(workspace.root).search("lamp", log=True)
    assert len(reply["hits"]) == 3
    assert "not logged" in reply["degraded"][-1]


def test_a_file_of_clicks_alone_is_taken_only_for_pages_that_are_known(workspace):
    clicks = [page(n, 1, [1])[1] for n in range(6)]
    with pytest.raises(InputError, match="every row is a click"):
        add(workspace, clicks)
    add(workspace, [line for n in range(6) for line in page(n, 1)])
    late = add(workspace, clicks)
    assert (late.searches, late.clicks) == (0, 6)


def test_midnight_neither_splits_a_search_nor_joins_two(workspace):
    add(workspace, ["1,2024-05-01T23:59:50Z,lamp,0,1,0", "2,2024-05-01T01:00:00Z,lamp,0,1,0"])
    added = add(workspace, ["1,2024-05-02T00:00:05Z,lamp,0,1,1", "2,2024-05-01T23:00:00Z,lamp,0,1,0"])
    assert (added.searches, added.clicks) == (1, 1)
    assert EventLog(workspace.events).impressions().select("search_id", "clicked").rows() == [
        *[("2", False), ("2", False), ("1", True)]
    ]


def test_scores_that_are_named_later_join_their_results(workspace, configure):
    lines = [f"{line},1.5" for line in page("a", 1, clicked=[0])]
    add(workspace, lines, f"{HEADER},bm25")
    add(configure(workspace.root, ingest={"scores": ["bm25"]}), lines, f"{HEADER},bm25")
    assert EventLog(workspace.events).impressions()["scores"].to_list() == ['{"bm25":1.5}'] * len(lines)


@pytest.mark.parametrize(
    "verdicts",
    [("not_helpful", "helpful"), ("helpful", "not_helpful", "helpful"), ("not_helpful", "helpful", "not_helpful")],
)
def test_a_readers_last_verdict_stands_in_the_log_and_in_their_history(workspace, verdicts):
    searcher = ltr.load(workspace.root)
    reply = searcher.search("lamp", log=True, session_id="s")
    doc_id = reply["hits"][0]["id"]
    for verdict in verdicts:
        searcher.feedback(reply["search_id"], doc_id, verdict)
    log = EventLog(workspace.events)
    clicks = int(verdicts[-1] == "helpful")
    assert log.impressions()["clicked"].sum() == clicks
    assert log.visitors.before(datetime.now(UTC), None, "s")[doc_id].clicks == clicks
