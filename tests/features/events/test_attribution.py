from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

import ltr
from ltr.errors import InputError
from ltr.features.events.log import EventLog


def logged(workspace, *columns):
    return EventLog(workspace.events).impressions().select(columns).rows()


def bought(workspace):
    return EventLog(workspace.events).impressions().filter("converted").select("search_id", "doc_id", "value").rows()


def test_results_that_were_not_seen_are_not_skipped(workspace):
    searcher = ltr.load(workspace.root)
    for reports in permutations([["2"], ["2", "0"], []]):
        search = searcher.search("lamp", log=True)["search_id"]
        for seen in reports:
            searcher.seen(search, seen)
    assert logged(workspace, "doc_id", "position") == [("2", 1), ("0", 2)] * 6


def test_a_click_proves_that_its_result_was_seen(workspace):
    searcher = ltr.load(workspace.root)
    search = searcher.search("lamp", log=True)["search_id"]
    searcher.seen(search, ["0"])
    searcher.feedback(search, "2")
    assert logged(workspace, "doc_id", "position", "clicked") == [("0", 1, False), ("2", 3, True)]
    with pytest.raises(InputError, match="did not show 'other'"):
        searcher.seen(search, ["other"])


def test_a_purchase_goes_to_that_users_last_click_on_the_product(workspace):
    searcher = ltr.load(workspace.root)
    early, last, unclicked, other = (searcher.search("lamp", user_id=user, log=True)["search_id"] for user in "aaab")
    for search, doc_id in ((early, "1"), (last, "1"), (unclicked, "2"), (other, "1")):
        searcher.feedback(search, doc_id)
    for order in ("x", "x", "y"):
        searcher.feedback(None, "1", "purchase", user_id="a", value=5, event_id=order)
    searcher.feedback(searcher.search("lamp", user_id="a", log=True)["search_id"], "1")  # after the purchase
    assert bought(workspace) == [(last, "1", 10)]


def test_a_purchase_waits_for_a_click_that_arrives_later(workspace, add_log):
    for _ in range(2):
        ltr.load(workspace.root).feedback(None, "0", "purchase", session_id="s", value=7)
    assert bought(workspace) == []
    long_ago, lately = (datetime.now(UTC) - timedelta(days=days) for days in (60, 2))
    add_log(("old", long_ago.isoformat(), "", "s"))
    assert bought(workspace) == []
    add_log(("new", lately.isoformat(), "", "s"))
    assert bought(workspace) == [("new", "0", 7)]


def test_guests_do_not_share_their_purchases(workspace):
    searcher = ltr.load(workspace.root)
    searcher.feedback(searcher.search("lamp", user_id="guest", session_id="one", log=True)["search_id"], "1")
    searcher.feedback(None, "1", "purchase", user_id="guest", session_id="another")
    assert bought(workspace) == []


def test_a_cart_with_no_search_goes_to_the_visitors_last_click(make_workspace):
    workspace = make_workspace(["red lamp"])
    searcher = ltr.load(workspace.root)
    for session in ("mine", "mine", "theirs"):
        searcher.feedback(searcher.search("lamp", session_id=session, log=True)["search_id"], "0")
    searcher.feedback(None, "0", "add_to_cart", session_id="mine")
    assert EventLog(workspace.events).impressions()["carted"].to_list() == [False, True, False]
