"""Old live events move to a file for each month, and are read, counted and erased as before."""

import random
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest

import ltr
from ltr.features.events.feedback import Feedback, Seen
from ltr.features.events.log import EventLog
from ltr.features.events.shown import Shown
from ltr.ranking.caller import Caller
from ltr.ranking.messages import SearchRequest

NOW = datetime.now(UTC)


@pytest.fixture
def pipeline(make_workspace):
    pipeline = ltr.Pipeline(make_workspace(["red lamp", "blue lamp"]).root)
    live = EventLog(pipeline.workspace.events).live
    for days in (0, 3, 40, 80):
        at = NOW - timedelta(days)
        page = Shown(f"s{days}", at, SearchRequest(query="lamp", user_id=f"user{days}"), ["0", "1"])
        bought = Feedback(doc_id="0", action="purchase", user_id=f"user{days}", value=days)
        live.record_reported(
            [page], [(Feedback(search_id=page.search_id, doc_id="0", action="click"), at), (bought, at)]
        )
    return pipeline


def test_archiving_changes_nothing_that_is_read(pipeline):
    log = EventLog(pipeline.workspace.events)

    def read():
        past = log.visitors.before(NOW, "user40", None)
        return log.impressions().rows(), log.totals(), log.stamp(), past["0"]

    before = read()
    pipeline.nightly()
    assert sqlite3.connect(log.live.path).execute("SELECT search_id FROM searches").fetchall() == [("s0",)]
    assert read() == before
    assert (before[1].searches, before[1].clicks) == (4, 4)


def test_late_and_repeated_feedback_reaches_an_archived_search(pipeline):
    log = EventLog(pipeline.workspace.events)
    searcher = ltr.load(pipeline.folder)
    for dwell in (5, 9):
        log.live.files.archive()
        searcher.feedback("s40", "0", dwell_seconds=dwell)
        searcher.feedback("s40", "1", "purchase", value=3)
    rows = log.impressions().filter(search_id="s40").select("clicked", "dwell_seconds", "value").rows()
    assert rows == [(True, 9, 40), (True, None, 3)]


def test_one_event_dated_next_year_does_not_silence_the_alert(make_workspace):
    pipeline = ltr.Pipeline(make_workspace(["lamp"]).root)
    for name, at in (("old", NOW - timedelta(9)), ("wrong", NOW + timedelta(365))):
        click = Feedback(search_id=name, doc_id="0", action="click")
        page = Shown(name, at, SearchRequest(query="lamp"), ["0"])
        EventLog(pipeline.workspace.events).live.record_collected([page], [(click, at)], [])
    assert any("the log has no search since" in problem for problem in pipeline.status().problems)


def test_no_byte_of_a_forgotten_id_stays_in_any_page(make_workspace):
    pipeline = ltr.Pipeline(make_workspace(["lamp"]).root)
    draw = random.Random(0)
    users = [f"person-{draw.getrandbits(40):010x}" for _ in range(300)]
    pages = [
        Shown(f"{draw.getrandbits(64):x}", NOW - timedelta(draw.choice([0, 5])), request, ["0"])
        for request in (SearchRequest(query="lamp", user_id=draw.choice(users)) for _ in range(6000))
    ]
    EventLog(pipeline.workspace.events).live.record_reported(pages, [])
    for user in users[:12]:
        assert pipeline.forget(user) > 0
    stored = b"".join(path.read_bytes() for path in pipeline.workspace.state.rglob("*") if path.is_file())
    assert [user for user in users[:13] if user.encode() in stored] == [users[12]]


def test_a_browser_that_clicks_on_an_archived_search_is_known_by_its_address_and_its_claim(make_workspace):
    pipeline = ltr.Pipeline(make_workspace(["lamp"]).root)
    live = EventLog(pipeline.workspace.events).live
    live.record_search(Shown("s", NOW - timedelta(5), SearchRequest(query="lamp"), ["0", "1"]))
    live.files.archive()
    click = Feedback(search_id="s", doc_id="0", action="click", user_id="ann")
    live.record_feedback(click.sent_by(Caller("public", "a1")))
    live.record_seen(Seen(search_id="s", doc_ids=["0"]))
    assert live.searches().select("address", "user_id", "seen").rows() == [("a1", "ann", ["0"])]
    assert EventLog(pipeline.workspace.events).visitors.before(datetime.now(UTC), "ann", None) == {}
    assert pipeline.forget("ann") == 1
