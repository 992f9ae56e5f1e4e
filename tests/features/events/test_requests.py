"""The whole request is logged, as the same text whichever way it arrives."""

import json
import multiprocessing
import sqlite3
import tarfile
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

import ltr
from ltr.errors import InputError
from ltr.features.events import live_tables
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.ingest.sources import ingest_sources, undo_ingest
from ltr.features.events.live import LiveEvents
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.erasure import forget
from ltr.features.events.requests import restored_request, stored_request
from ltr.features.events.shipping.spool import Spool
from ltr.features.events.shipping.ubi_documents import page_of, query_document
from ltr.features.events.shown import Shown
from ltr.ranking.caller import Caller
from ltr.ranking.messages import RerankRequest, SearchRequest
from ltr.storage.batches import batch_notes, write_batch
from ltr.workspace import Workspace

AT = "2024-05-01T10:00:00Z"
NOW = datetime.fromisoformat(AT)
FILTERS = {"price": {"lt": 80.0, "gte": 1}, "brand": ["Zed", "Acme"], "stocked": True}
ASKED = SearchRequest(query="lamp", filters=FILTERS, context={"device": "Phone"})
STORED = '{"context":{"device":"phone"},"filters":{"brand":["Acme","Zed"],"price":{"gte":1,"lt":80},"stocked":true}}'
RESULTS = [
    {"search_id": "s", "timestamp": AT, "query": "lamp", "doc_id": str(doc), "position": doc + 1, "clicked": doc == 1}
    for doc in range(3)
]
CLICK = {"search_id": "s", "doc_id": "1", "action": "click"}
UBI_QUERY = {"query_id": "s", "timestamp": AT, "user_query": "lamp", "query_response_hit_ids": ["0", "1", "2"]}


@pytest.fixture
def workspace(make_workspace):
    lamps = [{"title": f"lamp {n}", "brand": "Acme", "price": 10 * n + 5, "stocked": "yes"} for n in range(3)]
    columns = {"title": "title", "brand": "keyword", "price": "number", "stocked": "keyword"}
    return make_workspace(lamps, columns=columns, context={"attributes": ["device", "page"]})


def write(workspace, name, rows):
    path = workspace.root / name
    if path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    elif path.suffix == ".csv":
        pl.DataFrame(rows).write_csv(path)
    else:
        pl.DataFrame(rows).write_parquet(path)
    return path


def results(**more):
    return [row | more for row in RESULTS]


def logged(workspace):
    return EventLog(workspace.events).impressions().select("request", "sender").rows()


def ubi_impressions():
    for doc in range(3):
        about = {"object": {"object_id": str(doc)}, "position": {"ordinal": doc + 1}}
        yield {"action_name": "impression", "query_id": "s", "timestamp": AT, "event_attributes": about}


FLAT = {"Filters.Price.LT": "$80", "filters.price.gte": "1", "filters.brand": "Zed|Acme", "filters.stocked": "TRUE"}
SHOWN = [{name: row[name] for name in row if name != "clicked"} for row in RESULTS]
FILES = {
    "json in a cell": ("a.csv", results(filters=json.dumps(FILTERS), device=" Phone", page="NULL")),
    "a dictionary as pandas writes it": ("a.csv", results(Filters=str(FILTERS), Device="phone")),
    "a column for each filter": ("a.csv", results(**FLAT, **{"Context.Device": "PHONE"})),
    "nested json": ("a.jsonl", results(filters=FILTERS, context={"device": "phone", "undeclared": "x"})),
    "nested parquet": ("a.parquet", results(filters=FILTERS, context={"device": "phone"})),
    "on different rows": ("a.jsonl", [RESULTS[0] | {"filters": FILTERS}, RESULTS[1], RESULTS[2] | {"device": "phone"}]),
    "a row for each search": (
        "a.jsonl",
        [
            {"search_id": "s", "timestamp": AT, "query": "lamp", "doc_ids": ["0", "1", "2"]}
            | {"filters": FILTERS, "device": "phone"},
            CLICK | {"page": "cart", "filters": "a click's are not read"},
        ],
    ),
    "a row for each action": (
        "a.jsonl",
        [*(row | {"action": "impression", "filters": FILTERS, "device": "phone"} for row in SHOWN), CLICK],
    ),
    "ubi": ("a.jsonl", [UBI_QUERY | {"query_attributes": {"filters": FILTERS, "device": "phone", "request": "x"}}]),
    "ubi with impressions": (
        "a.jsonl",
        [
            UBI_QUERY | {"query_response_hit_ids": [], "query_attributes": {"filters": FILTERS, "device": "phone"}},
            *ubi_impressions(),
        ],
    ),
    "a replica's documents": (
        "a.jsonl",
        [query_document(Shown("s", NOW, ASKED, ["0", "1", "2"]))],
    ),
}


@pytest.mark.parametrize("layout", FILES)
def test_a_file_gives_the_text_that_the_service_logs(workspace, layout):
    added = ingest(workspace, [write(workspace, *FILES[layout])])
    assert (added.skipped, logged(workspace)) == ({}, [(STORED, "file")] * 3)
    assert set(added.unread_columns) <= {"context.undeclared"}


def test_a_live_search_is_logged_whole_and_a_file_of_it_adds_only_its_click(workspace):
    reply = ltr.load(workspace.root).search("lamp", filters=FILTERS, context={"device": "Phone"}, log=True)
    now = datetime.now(UTC).isoformat()
    added = ingest(workspace, [write(workspace, "a.csv", results(search_id=reply["search_id"], timestamp=now))])
    assert (added.searches, added.clicks, logged(workspace)) == (0, 1, [(STORED, "python")] * 3)


def test_a_metarank_ranking_is_a_rerank_with_its_declared_fields(workspace):
    named = {"query": "lamp", "filters": json.dumps(FILTERS), "device": "Phone", "source": "home"}
    fields = [{"name": name, "value": value} for name, value in named.items()]
    event = {"event": "ranking", "id": "s", "timestamp": AT, "fields": fields, "items": [{"id": "0"}]}
    ingest(workspace, [write(workspace, "a.jsonl", [event])])
    assert logged(workspace) == [
        (stored_request(RerankRequest(ids=[], filters=FILTERS, context=ASKED.context)), "file")
    ]


@pytest.mark.parametrize(
    ("wanted", "kept"),
    [("007", "007"), ("1", "1"), ("2.0", "2.0"), ("42", 42), (["a"], "a"), ({"gt": date(2024, 5, 1)}, {"gt": AT[:10]})],
)
def test_a_filter_is_respelt_only_where_it_selects_the_same(wanted, kept):
    stored = stored_request(SearchRequest(query="q", filters={"column": wanted}))
    assert restored_request("q", stored).filters == {"column": kept}


@pytest.mark.parametrize(
    "cell", ["brand:acme", "[1]", "{'a': [{(1,): 2}]}", '{"price": {"under": 5}}', '{"price": "cheap"}', "[" * 5000]
)
def test_unreadable_filters_are_counted_and_explained(workspace, cell):
    bad = results(search_id="bad", filters=cell)
    added = ingest(workspace, [write(workspace, "a.csv", [*results(filters="{}"), *bad])])
    assert (added.skipped, logged(workspace)) == ({"bad_filters": 3}, [(None, "file")] * 3)
    with pytest.raises(InputError, match=r"line 2: filters is .*as /search takes them"):
        ingest(workspace, [write(workspace, "b.csv", bad)])


def test_an_attribute_is_not_taken_for_an_action(workspace):
    shown = write(workspace, "a.csv", [row | {"page": "cart"} for row in SHOWN])
    ingest(workspace, [shown, write(workspace, "b.csv", [CLICK])])
    assert logged(workspace) == [('{"context":{"page":"cart"}}', "file")] * 3


def test_the_nightly_job_adds_an_attribute_that_is_declared_later(workspace, configure):
    write(workspace, "a.csv", results(filters=json.dumps(FILTERS), device="phone"))
    ingest_sources(configure(workspace.root, context={"attributes": []}, nightly={"sources": ["a.csv"]}))
    assert "phone" not in logged(workspace)[0][0]
    workspace = configure(workspace.root, context={"attributes": ["device"]})
    (added,) = ingest_sources(workspace).added.values()
    assert (added.searches, added.clicks, logged(workspace)) == (0, 0, [(STORED, "file")] * 3)
    assert ingest(workspace, [workspace.root / "a.csv"]).repeats == 3


def test_a_batch_of_format_1_is_read_erased_and_undone_as_it_is(workspace):
    path = write(workspace, "a.csv", results(user_id="ann") + results(search_id="t", user_id="bo"))
    ingest(workspace, [path])
    log = EventLog(workspace.events)
    (batch,) = log.store.paths("clicks")
    assert batch_notes(batch)["format"] == "2"
    write_batch(batch, pl.read_parquet(batch).drop("request", "sender"), **batch_notes(batch) | {"format": "1"})
    before = batch.read_bytes()
    assert ingest(workspace, [path]).repeats == 6
    assert (logged(workspace), batch.read_bytes()) == ([(None, None)] * 6, before)
    assert (forget(log, "ann"), logged(workspace)) == (1, [(None, None)] * 3)
    undo_ingest(workspace, None)
    assert (ingest(workspace, [path]).searches, logged(workspace)) == (1, [(None, "file")] * 3)


def test_forgetting_a_person_erases_their_requests(workspace):
    ltr.load(workspace.root).search("lamp", context={"device": "anns-tablet"}, user_id="ann", log=True)
    ingest(workspace, [write(workspace, "a.csv", results(user_id="ann", device="anns-tablet"))])
    log = EventLog(workspace.events)
    assert forget(log, "ann") == 2
    assert not any(b"anns-tablet" in path.read_bytes() for path in workspace.events.glob("*.sqlite*"))
    assert pl.read_parquet(log.store.paths("clicks")).is_empty()


@pytest.mark.parametrize(
    "asked", [ASKED, RerankRequest(ids=["1", "9"], scores={"bm25": [2, 5]}, offset=4, user_id="u")]
)
def test_a_spooled_page_is_collected_as_it_would_have_been_logged(tmp_path, asked):
    page = Shown("s", NOW, asked.sent_by(Caller("public")), ["1"])
    spool, direct, collected = Spool(tmp_path / "spool"), LiveEvents(tmp_path / "a"), LiveEvents(tmp_path / "b")
    direct.record_search(page)
    spool.record_search(page)
    (waiting,) = spool.after(0, 10)
    collected.record_collected([page_of(waiting.document)], [], [])
    assert collected.searches().rows() == direct.searches().rows()


def test_a_document_from_before_requests_were_logged_is_collected(tmp_path):
    document = query_document(Shown("s", NOW, ASKED.sent_by(Caller("public")), ["1"]))
    del document["query_attributes"]["request"], document["query_attributes"]["sender"]
    live = LiveEvents(tmp_path / "live.sqlite")
    live.record_collected([page_of(document)], [], [])
    assert live.searches().select("query", "request", "sender").rows() == [("lamp", None, None)]


def log_a_search(path, name, start):
    start.wait()
    LiveEvents(path).record_search(Shown(name, NOW, ASKED.sent_by(Caller("admin")), ["1"]))


@pytest.mark.parametrize("is_old", [True, False])
@pytest.mark.slow
def test_workers_that_start_together_make_or_migrate_the_live_log_once(tmp_path, is_old):
    path = tmp_path / "live.sqlite"
    if is_old:
        with closing(sqlite3.connect(path)) as old:
            old.executescript(f"PRAGMA journal_mode = WAL; {live_tables.SCHEMA} PRAGMA user_version = 1;")
    processes = multiprocessing.get_context("spawn")
    start = processes.Barrier(3)
    workers = [processes.Process(target=log_a_search, args=(path, name, start)) for name in "abc"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert sorted(LiveEvents(path).searches().select("search_id", "request").rows()) == [(n, STORED) for n in "abc"]


def test_an_old_live_log_that_cannot_be_written_is_read_and_migrated_later(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[2] / "stored" / "0.2.0.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    live = EventLog(Workspace.open(tmp_path).events).live
    page = Shown("new", NOW, ASKED.sent_by(Caller("admin")), ["1"])
    connect = sqlite3.connect
    with monkeypatch.context() as read_only:
        read_only.setattr(sqlite3, "connect", lambda path, **how: connect(f"file:{path}?mode=ro", uri=True, **how))
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            LiveEvents(live.path).record_search(page)
        old = live.searches()
    assert old.height > 0 == old["sender"].count()
    live.files.current.reader()  # open before another worker migrates the file
    LiveEvents(live.path).record_search(page)
    live.record_search(page)
    assert live.searches().filter(pl.col("search_id") != "new").equals(old)
    assert live.searches(ids=["new"])["request"].to_list() == [STORED]
