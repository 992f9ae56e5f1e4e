import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import ltr
from ltr.features.events.feedback import Feedback
from ltr.features.events.ingest.sources import undo_ingest
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.erasure import erase_before, forget

MAY = "2024-05-01T10:00:00Z"
EXPORT = [
    ("signed-in", MAY, "ada-lovelace", "hers"),
    ("before-signing-in", MAY, "", "hers"),
    ("as-a-guest", MAY, "guest", "hers"),
    ("next-at-the-kiosk", MAY, "bob", "hers"),
    ("same-number-next-day", "2024-05-02T10:00:00Z", "", "hers"),
]


def searches(workspace):
    return set(EventLog(workspace.events).impressions()["search_id"])


def test_a_forgotten_person_stays_forgotten_and_nobody_else_is(workspace, add_log):
    add_log(*EXPORT)
    assert forget(EventLog(workspace.events), "ada-lovelace") == 3
    assert searches(workspace) == {"next-at-the-kiosk", "same-number-next-day"}
    again = add_log(*EXPORT)
    assert (again.searches, again.forgotten) == (0, 9)


def test_a_person_can_be_forgotten_before_their_export_arrives(workspace, add_log):
    forget(EventLog(workspace.events), "ada-lovelace")
    add_log(*EXPORT)
    assert searches(workspace) == {"next-at-the-kiosk", "same-number-next-day"}


def test_no_byte_of_them_is_left_while_the_service_runs(workspace, add_log):
    add_log(*EXPORT)
    undo_ingest(workspace, None)
    searcher, draw = ltr.load(workspace.root), random.Random(0)
    users = draw.choices(["ada-lovelace", "bob"], k=400)
    replies = [searcher.search(f"lamp {user}s-secret", user_id=user, log=True) for user in users]
    for reply in draw.sample(replies, 200):  # rows that grow are moved between pages
        searcher.seen(reply["search_id"], ["0", "1", "2"])
    searcher.feedback(None, "0", "purchase", user_id="ada-lovelace")

    forget(EventLog(workspace.events), "ada-lovelace")
    assert len(searches(workspace)) == users.count("bob")
    for path in filter(lambda path: path.is_file(), workspace.state.rglob("*")):
        content = pl.read_parquet(path).write_ndjson().encode() if path.suffix == ".parquet" else path.read_bytes()
        assert b"lovelace" not in content, path


def test_retention_deletes_only_what_is_older(workspace, add_log):
    add_log(*EXPORT)
    live = ltr.load(workspace.root).search("lamp", log=True)["search_id"]
    assert erase_before(EventLog(workspace.events), datetime(2024, 5, 2, tzinfo=UTC)) == 4
    assert searches(workspace) == {"same-number-next-day", live}
    assert erase_before(EventLog(workspace.events), datetime.now(UTC)) == 2
    assert searches(workspace) == set()


def test_an_export_that_lacks_or_adds_the_user_changes_nothing_about_forgetting(workspace, add_log):
    nameless = ("hers", MAY, "", "")
    add_log(nameless)
    add_log(("hers", MAY, "ada", ""))
    assert forget(EventLog(workspace.events), "ada") == 1
    assert add_log(nameless).searches == 0


def test_a_visitor_who_signed_in_only_later_is_found(workspace):
    searcher = ltr.load(workspace.root)
    searcher.feedback(searcher.search("lamp", log=True)["search_id"], "0", user_id="ada")
    searcher.search("lamp", session_id="checkout", log=True)
    searcher.feedback(None, "0", "purchase", user_id="ada", session_id="checkout")
    assert (forget(EventLog(workspace.events), "ada"), searches(workspace)) == (2, set())


def test_a_model_holds_no_logged_query(champion_shop):
    queries = EventLog(champion_shop.events).impressions()["query"].str.to_lowercase()
    assert not set(queries) & set(
        pl.read_parquet(next(champion_shop.models.glob("*/searches-clicks.parquet")))["query"]
    )


def test_a_live_session_is_theirs_on_that_day_alone_and_as_a_guest_too(workspace):
    log, now = EventLog(workspace.events), datetime.now(UTC)

    def buy(at, **who):
        log.live.record_reported([], [(Feedback(doc_id="0", action="purchase", event_id=str(at), **who), at)])

    buy(earlier := now - timedelta(days=20), session_id="17")
    buy(now, session_id="17", user_id="ada")
    buy(now, session_id="17", user_id="Guest")
    forget(log, "ada")
    assert log.live.purchases()["timestamp"].to_list() == log.live.acting_visitors()["timestamp"].to_list() == [earlier]


def test_what_a_visitor_clicked_as_a_guest_is_still_their_past_once_they_sign_in(workspace):
    searcher = ltr.load(workspace.root)
    searcher.feedback(searcher.search("lamp", user_id="guest", session_id="s", log=True)["search_id"], "0")
    assert EventLog(workspace.events).visitors.before(datetime.now(UTC), "ada", "s")["0"].clicks == 1


@pytest.mark.parametrize("ingested_first", [True, False])
def test_a_session_that_runs_over_midnight_is_forgotten_whole(workspace, add_log, ingested_first):
    export = [
        ("browsing", "2024-05-01T23:00:00Z", "", "7"),
        ("just-before", "2024-05-01T23:55:00Z", "", "7"),
        ("signed-in", "2024-05-02T00:05:00Z", "ada-lovelace", "7"),
        ("a-strangers", "2024-05-03T00:05:00Z", "", "7"),
    ]
    add_log(*export if ingested_first else export[-1:])
    forget(EventLog(workspace.events), "ada-lovelace")
    assert searches(workspace) == {"a-strangers"}
    assert add_log(*export).searches == 0


def test_searches_are_logged_while_an_erasure_waits_for_a_reader(workspace):
    searcher, log = ltr.load(workspace.root), EventLog(workspace.events)
    searcher.search("lamp", user_id="ada-lovelace", log=True)
    with closing(sqlite3.connect(log.live.path)) as reader, ThreadPoolExecutor() as pool:
        reader.executescript("BEGIN; SELECT * FROM searches")
        forgetting = pool.submit(forget, log, "ada-lovelace")
        while log.live.counts()[0]:
            time.sleep(0.05)
        assert [searcher.search("lamp", ranker="bm25", log=True)["degraded"] for _ in range(5)] == [[]] * 5
        reader.rollback()
        assert forgetting.result() == 1
