"""Made-up events in the shape of Google Analytics 4's BigQuery export."""

import json
import random
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ltr.errors import InputError
from ltr.features.events.ingest import intake
from ltr.features.events.ingest.formats import column_names
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.ingest.sources import ingest_sources
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.erasure import forget

START = datetime(2024, 5, 1, 10, tzinfo=UTC)
RESULTS = "https://shop.example/find?q=red+lamp"
PRODUCT = "https://shop.example/p/1"


def item(doc_id, index=None, name=None, **more):
    fields = {"item_id": doc_id, "item_list_name": name or "(not set)", "item_list_index": index or "(not set)"}
    return fields | {"price": None, "quantity": None, "item_revenue": None} | more


def event(second, name, *items, browser="1.2", visit=7, user=None, **parameters):
    def typed(value):
        is_text = isinstance(value, str)
        return {"string_value": value if is_text else None, "int_value": None if is_text else value}

    parameters["ga_session_id"] = visit
    return {
        "event_timestamp": int(START.timestamp() + second) * 10**6,
        "event_name": name,
        "event_params": [{"key": key, "value": typed(value)} for key, value in parameters.items() if value is not None],
        "user_id": user,
        "user_pseudo_id": browser,
        "device": {"category": "mobile"},
        "geo": {"country": "Norway"},
        "items": list(items),
    }


def search(second=0, term="red lamp", **more):
    return event(second, "view_search_results", search_term=term, **more)


def listing(second, docs, name="Search Results", first=1, **more):
    return event(second, "view_item_list", *(item(doc, str(n), name) for n, doc in enumerate(docs, first)), **more)


VISIT = [
    event(0, "page_view", page_location=RESULTS),
    search(page_location=RESULTS),
    listing(0, "012", first=0, page_location=RESULTS),
    listing(1, "89", "Recommended for you", page_location=RESULTS),
    event(5, "select_item", item("1", "1", "Search Results"), page_location=RESULTS),
    event(6, "view_item", item("1"), page_location=PRODUCT, page_referrer=RESULTS),
    listing(7, "20", "Related products", page_location=PRODUCT),
    event(8, "select_item", item("2", "0", "Related products"), page_location=PRODUCT),
    event(9, "add_to_cart", item("1"), page_location=PRODUCT),
    search(20, 1984, browser="3.4"),
    event(25, "select_item", item("2", "3"), browser="3.4"),
    event(90_000, "purchase", item("2", price=5.0), item("1", price=9.5, quantity=2), visit=8),
]
COLUMNS = ("query", "doc_id", "position", "clicked", "carted", "value", "click_only")
EXPECTED = [
    ("red lamp", "0", 1, False, False, None, False),
    ("red lamp", "1", 2, True, True, 19, False),
    ("red lamp", "2", 3, False, False, None, False),
    ("1984", "2", 4, True, False, None, True),
]


def write(workspace, events, name="events.json"):
    (path := workspace.root / name).write_text("\n".join(map(json.dumps, events)))
    return path


def logged(workspace, *columns):
    return EventLog(workspace.events).impressions().select(columns or COLUMNS).rows()


def clicks(workspace, *events):
    ingest(workspace, [write(workspace, events)])
    return [(query, doc_id) for query, doc_id, clicked in logged(workspace, "query", "doc_id", "clicked") if clicked]


def test_a_visit_becomes_searches_and_twice_changes_nothing(workspace, configure):
    declared = configure(workspace.root, context={"attributes": ["device", "country"]})
    path = write(workspace, VISIT)
    first = ingest(declared, [path])
    again = ingest(declared, [path])
    assert logged(workspace) == EXPECTED
    assert (first.searches, first.clicks, first.skipped) == (2, 2, {"no_search": 6, "other_action": 1})
    assert (first.click_only, again.clicks, len(EventLog(workspace.events).store.batches())) == (["events.json"], 0, 1)
    assert set(logged(workspace, "request")) == {('{"context":{"country":"norway","device":"mobile"}}',)}
    assert logged(workspace, "timestamp")[0] == (START,)


def test_numbers_may_be_text_and_blanks_left_out(workspace):
    def as_exported(value):
        if isinstance(value, dict):
            return {key: as_exported(each) for key, each in value.items() if each not in (None, "(not set)")}
        return list(map(as_exported, value)) if isinstance(value, list) else str(value)

    ingest(workspace, [write(workspace, as_exported(VISIT))])
    assert logged(workspace) == EXPECTED


def test_parquet_in_any_order_and_over_parts_and_files_is_the_same(workspace, monkeypatch):
    monkeypatch.setattr(column_names, "PART_ROWS", 2)
    frame = pl.read_ndjson(write(workspace, random.Random(0).sample(VISIT, len(VISIT))))
    frame.head(5).write_parquet(first := workspace.root / "0.parquet")
    frame.tail(-5).write_parquet(second := workspace.root / "1.parquet")
    ingest(workspace, [first, second])
    assert logged(workspace) == EXPECTED


def test_the_nightly_job_reads_shards_together_in_groups(workspace, configure, monkeypatch):
    monkeypatch.setattr(intake, "GROUP_ROWS", 4)
    write(workspace, VISIT[::2], "a.ga4")
    write(workspace, VISIT[1::2], "b.ga4")
    assert ingest_sources(configure(workspace.root, nightly={"sources": ["*.ga4"]})).problems == []
    assert logged(workspace)[:3] == EXPECTED[:3]


def test_a_click_belongs_to_the_latest_search_of_its_own_session(workspace):
    events = [
        event(0, "select_item", item("0")),
        search(10, "red"),
        search(20, "blue"),
        event(25, "select_item", item("1")),
        event(26, "select_item", item("0"), browser="other"),
        event(4000, "select_item", item("2"), visit=8),
    ]
    assert clicks(workspace, *events) == [("blue", "1")]


def test_going_back_to_earlier_results_credits_that_search(workspace):
    events = [search(page_location=RESULTS), search(10, "blue", page_location="/find?q=blue")]
    assert clicks(workspace, *events, event(20, "select_item", item("1"), page_location=RESULTS)) == [("red lamp", "1")]


@pytest.mark.parametrize(
    ("name", "page", "is_credited"),
    [
        (None, RESULTS, True),
        (None, f"{RESULTS}&page=2", True),
        ("Product grid", RESULTS, True),
        ("search_results", None, True),
        (None, "/lamps/red-lamp", False),
        ("Lamps", "/lamps", False),
        ("You may also like", RESULTS, False),
        ("search_recommendations", RESULTS, False),
        ("Category: lamps", None, False),
    ],
)
def test_only_the_results_are_credited(workspace, name, page, is_credited):
    events = [
        search(page_location=page and RESULTS),
        listing(10, "01", name, page_location=page),
        event(15, "select_item", item("1", "2", name), page_location=page),
        event(90, "purchase", item("1")),
    ]
    assert clicks(workspace, *events) == ([("red lamp", "1")] if is_credited else [])
    assert len(logged(workspace)) == (2 if is_credited else 0)


def test_a_lists_name_may_quote_the_term(workspace):
    events = [search(term="popular games"), event(5, "select_item", item("1", name="Search: popular games"))]
    assert clicks(workspace, *events) == [("popular games", "1")]


def test_a_product_opened_from_the_results_is_a_click_and_the_next_is_not(workspace):
    events = [
        search(page_location=RESULTS),
        event(5, "view_item", item("1"), page_location=PRODUCT, page_referrer=RESULTS),
        event(9, "view_item", item("2"), page_location="/p/2", page_referrer=PRODUCT),
        event(12, "add_to_cart", item("2"), page_location="/p/2"),
    ]
    assert clicks(workspace, *events) == [("red lamp", "1")]


def test_a_list_may_fire_before_its_search(workspace):
    blue = "/find?q=blue"
    events = [
        search(page_location=RESULTS),
        listing(9, "21", page_location=blue),
        search(10, "blue", page_location=blue),
    ]
    added = ingest(workspace, [write(workspace, events)])
    assert (logged(workspace, "query", "doc_id"), added.skipped) == ([("blue", "2"), ("blue", "1")], {"no_results": 1})


def test_pages_with_no_index_follow_each_other_and_a_new_order_is_left_out(workspace):
    pages = [event(n, "view_item_list", *map(item, docs)) for n, docs in enumerate(["21", "21", "0"], 1)]
    added = ingest(workspace, [write(workspace, [search(), *pages, listing(9, "9")])])
    assert (logged(workspace, "doc_id", "position"), added.skipped) == (
        [("2", 1), ("1", 2), ("0", 3)],
        {"list_changed": 1},
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_list_and_its_click_may_be_ingested_apart(workspace, order):
    for events in [[search(), listing(1, "01")], [search(), event(5, "select_item", item("1"))]][::order]:
        ingest(workspace, [write(workspace, events)])
    assert logged(workspace, "position", "clicked", "click_only") == [(1, False, False), (2, True, False)]


def test_someone_who_signs_in_after_searching_can_be_forgotten(workspace):
    path = write(workspace, [*VISIT, event(30, "login", user="ann")])
    ingest(workspace, [path])
    assert forget(EventLog(workspace.events), "ann") == 1
    ingest(workspace, [path])
    assert logged(workspace) == EXPECTED[3:]


@pytest.mark.parametrize("events", [[event(0, "page_view")], [search()], [listing(0, "01")]])
def test_an_export_with_nothing_to_learn_from_adds_nothing(workspace, events):
    added = ingest(workspace, [write(workspace, events)])
    assert (added.searches, added.used) == (0, 0)


JUNK = st.sampled_from([None, "", "x", -1, 1e40, True, [], [None], ["1", 2], {}, [{}], [{"key": [], "value": 1}]])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40, deadline=None)
@given(st.data())
def test_damaged_events_never_crash(workspace, data):
    events = [dict(each) for each in VISIT]
    for _ in range(data.draw(st.integers(1, 6))):
        damaged = data.draw(st.sampled_from(events))
        damaged[data.draw(st.sampled_from(sorted(damaged)))] = data.draw(JUNK)
    try:
        ingest(workspace, [write(workspace, events)])
    except InputError:
        return
    assert all(None not in row for row in logged(workspace, "search_id", "timestamp", "query", "doc_id"))
