"""One small log, written in each way that teams have it, gives the same event log."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import openpyxl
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
from ltr.features.events.scores import restored_scores
from ltr.files import contents, delimited
from ltr.pipeline import Pipeline

START = datetime(2024, 4, 3, 10, tzinfo=UTC)
# id, minute, query, user, results, what was done with them
SEARCHES = [
    ("01", 0, "red lamp", "ann", ["007", "1", "2"], {"1": "click"}),
    ("02", 1, "台灯", "bo", ["2", "007", "1"], {"2": "click", "1": "purchase"}),
    ("03", 2, "", "ann", ["1", "2"], {}),
]
COLUMNS = ["search_id", "timestamp", "query", "user_id", "doc_id", "position", "clicked", "converted"]
EXPECTED = [
    (name, START + timedelta(minutes=minute), query, user, doc, place, doc in done, done.get(doc) == "purchase")
    for name, minute, query, user, docs, done in SEARCHES
    for place, doc in enumerate(docs, 1)
]
RESULTS = pl.DataFrame(EXPECTED, COLUMNS, orient="row")
SHOWN = RESULTS.drop("clicked", "converted")
PAGES = SHOWN.group_by(COLUMNS[:4], maintain_order=True).agg(doc_ids="doc_id")
CLICKS = RESULTS.filter("clicked").select("search_id", "doc_id", "converted")
LATER = RESULTS.filter("clicked").select(
    "search_id",
    "doc_id",
    timestamp=pl.col("timestamp") + timedelta(seconds=5),
    action=pl.when("converted").then(pl.lit("Purchase")).otherwise(pl.lit("click")),
)


def lines(records):
    return "\n".join(json.dumps(record, default=str) for record in records)


def metarank():
    for name, at, query, user, docs in PAGES.iter_rows():
        fields, items = [{"name": "query", "value": query}] * bool(query), [{"id": doc, "relevancy": 0} for doc in docs]
        yield {
            "event": "ranking",
            "id": name,
            "timestamp": str(int(at.timestamp() * 1000)),
            "user": user,
            "fields": fields,
            "items": items,
        }
    for name, doc, at, action in LATER.iter_rows():
        yield {"event": "interaction", "id": doc, "ranking": name, "item": doc, "type": action, "timestamp": at}


def ubi_queries(hit_list="query_response_hit_ids"):
    for name, at, query, user, docs in PAGES.iter_rows():
        yield {
            "query_id": name,
            "timestamp": at,
            "user_query": query,
            "user_id": user,
            "client_id": f"{user}'s browser",
            hit_list: docs,
        }


def ubi_event(name, doc, at, action, ordinal=None):
    attributes = {"object": {"object_id": doc}, "position": {"ordinal": ordinal}}
    return {"action_name": action, "query_id": name, "timestamp": at, "event_attributes": attributes}


UBI_CLICKS = [ubi_event(*row, ordinal=9) for row in LATER.iter_rows()]
UBI_IMPRESSIONS = [ubi_event(row[0], row[4], row[1], "impression", row[5] - 1) for row in EXPECTED]
LAYOUTS = {
    "native": [RESULTS.write_csv()],
    "searches and clicks": [SHOWN.write_csv(), CLICKS.write_csv()],
    "searches, and a flag for each result": [
        PAGES.write_ndjson(),
        RESULTS.select("search_id", "doc_id", "clicked", "converted", device=pl.lit("phone")).write_csv(),
    ],
    "spare columns that only mention clicks": [
        PAGES.with_columns(submitted_by=pl.Series(["click", "enter", "click"])).write_ndjson(),
        CLICKS.with_columns(long_click="converted").write_csv(),
    ],
    "clicks first, with times and actions": [LATER.write_csv(), SHOWN.with_columns(pl.col("position") - 1).write_csv()],
    "a list for each search": [PAGES.write_ndjson(), CLICKS.write_csv()],
    "lists in cells": [PAGES.with_columns(pl.col("doc_ids").list.join(",")).write_csv(), CLICKS.write_csv()],
    **{
        f"lists as {left}{mark}{right}": [
            PAGES.with_columns(doc_ids=left + pl.col("doc_ids").list.join(mark) + right).write_csv(),
            CLICKS.write_csv(),
        ]
        for left, mark, right in [("{", ",", "}"), ("[", ", ", "]"), ("['", "' '", "']")]
    },
    "a row for each action": [
        pl.concat([LATER, SHOWN.with_columns(action=pl.lit("曝光"))], how="diagonal").write_csv()
    ],
    "an action or a blank for each result": [
        SHOWN.join(LATER.drop("timestamp"), ["search_id", "doc_id"], "left").write_csv()
    ],
    "the query on a search's first row alone": [
        pl.concat(
            [SHOWN.with_columns(query=pl.when(pl.col("position") == 1).then("query"), action=pl.lit("shown")), LATER],
            how="diagonal",
        ).write_csv()
    ],
    "metarank": [lines(metarank())],
    "metarank, backwards, as an array": [json.dumps(list(metarank())[::-1], default=str)],
    "ubi": [lines(ubi_queries()), lines(UBI_CLICKS)],
    "ubi, as dumped": [
        lines({"_id": "x", "_source": each} for each in [*UBI_CLICKS, *ubi_queries("query_response_object_ids")])
    ],
    "ubi, in bulk, with impressions for lists": [
        lines(
            line
            for each in [*ubi_queries("other"), *UBI_IMPRESSIONS, *UBI_CLICKS]
            for line in ({"index": {"_id": "x"}}, each)
        )
    ],
}


def write(workspace, *texts):
    (folder := workspace.root / "logs").mkdir(exist_ok=True)
    for number, text in enumerate(texts):
        (folder / f"{number}.log").write_bytes(gzip.compress(text.encode()) if number else text.encode())
    return folder


def logged(workspace):
    return EventLog(workspace.events).impressions().select(COLUMNS).rows()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_log_and_twice_changes_nothing(workspace, layout):
    folder = write(workspace, *LAYOUTS[layout])
    first, again = ingest(workspace, [folder]), ingest(workspace, [folder])
    assert logged(workspace) == EXPECTED
    assert (first.searches, first.clicks, first.repeats, first.skipped) == (3, 3, 0, {})
    assert (again.searches, again.clicks, len(EventLog(workspace.events).store.batches())) == (0, 0, 1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_nightly_job_reads_each_layout(workspace, configure, layout):
    write(workspace, *LAYOUTS[layout])
    fed = configure(workspace.root, nightly={"sources": ["logs"]})
    assert (ingest_sources(fed).problems, ingest_sources(fed).added, logged(fed)) == ([], {}, EXPECTED)


def test_clicks_wait_for_searches_that_come_a_night_later(workspace, configure):
    fed, early = configure(workspace.root, nightly={"sources": ["logs"]}), pl.col("search_id") == "02"
    folder = write(fed, LATER.write_csv(), SHOWN.filter(early).write_csv())
    assert ingest_sources(fed).added["logs/0.log"].skipped == {"unknown_search": 1}
    SHOWN.filter(~early).write_csv(folder / "late.csv")
    ingest_sources(fed)
    assert logged(fed) == EXPECTED


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_log_read_in_parts_and_groups_is_the_same(workspace, monkeypatch, layout):
    monkeypatch.setattr(intake, "GROUP_ROWS", 2)
    monkeypatch.setattr(column_names, "PART_ROWS", 5)
    monkeypatch.setattr(delimited, "BATCH_ROWS", 5)
    monkeypatch.setattr(contents, "WHOLE_BYTES", 3000)
    texts = [text.replace("\n", "\n" + " \n" * 1500, 1) for text in LAYOUTS[layout]]
    added = ingest(workspace, [write(workspace, *texts)])
    assert (logged(workspace), added.searches, added.clicks, added.skipped) == (EXPECTED, 3, 3, {})


def test_the_nightly_job_reports_clicks_under_another_name_and_reads_them_once_it_is_mapped(workspace, configure):
    write(workspace, RESULTS.drop("converted").rename({"clicked": "is_click"}).write_csv())
    assert "no column clicked" in ingest_sources(configure(workspace.root, nightly={"sources": ["logs"]})).problems[0]
    mapped = configure(workspace.root, ingest={"columns": {"is_click": "clicked"}})
    assert ingest_sources(mapped).added["logs/0.log"].clicks == 3


def test_clicks_that_look_like_a_short_page_are_not_taken_for_one(workspace):
    with pytest.raises(InputError, match=r"1\.log repeats a few results.*may be clicks"):
        ingest(workspace, [write(workspace, SHOWN.write_csv(), SHOWN.head(2).write_csv(), CLICKS.write_csv())])


def test_a_user_named_only_on_a_ubi_click_can_be_forgotten_with_their_browsers_searches(workspace):
    queries = [query | {"user_id": None} for query in ubi_queries()]
    ingest(workspace, [write(workspace, lines(queries), lines([UBI_CLICKS[0] | {"user_id": "ann"}]))])
    assert (forget(EventLog(workspace.events), "ann"), {row[0] for row in logged(workspace)}) == (2, {"02"})


def test_searches_and_clicks_may_be_two_sheets(workspace):
    book = openpyxl.Workbook()
    for name, frame in {"Searches": SHOWN.cast({"timestamp": pl.String}), "Clicks": CLICKS}.items():
        sheet = book.create_sheet(name)
        for row in [frame.columns, *frame.rows()]:
            sheet.append(row)
    book.save(path := workspace.root / "log.xlsx")
    with pytest.raises(InputError, match=r"sheets 'Searches', 'Clicks'.*--sheet"):
        ingest(workspace, [path])
    Pipeline(workspace.root, files={"sheets": ["searches", "Clicks"]}).ingest(path)
    assert logged(workspace) == EXPECTED


def test_a_reused_search_id_is_told_apart_by_time(workspace):
    next_day = SHOWN.with_columns(pl.col("timestamp") + timedelta(days=1))
    ingest(workspace, [write(workspace, pl.concat([SHOWN, next_day]).write_csv(), LATER.write_csv())])
    assert [row for row in logged(workspace) if row[-2]] == [row for row in EXPECTED if row[-2]]
    with pytest.raises(InputError, match="several searches have this search_id"):
        ingest(workspace, [write(workspace, CLICKS.write_csv()) / "0.log"])


def test_a_chinese_workbook_maps_by_option_and_settles_its_dates(workspace):
    names = {"搜索ID": "search_id", "时间": "timestamp", "搜索词": "query", "用户": "user_id", "商品": "doc_id"}
    names |= {"位置": "position", "是否点击": "clicked", "是否购买": "converted"}
    book = openpyxl.Workbook()
    for row in [["点击日志"], [], list(names), *((r[0], f"{r[1]:%d/%m/%Y %H:%M}", *r[2:]) for r in EXPECTED)]:
        book.active.append(row)
    book.save(path := workspace.root / "log.xlsx")
    with pytest.raises(InputError, match=r"no column timestamp.*It has 搜索ID.*--column"):
        ingest(workspace, [path])
    with pytest.raises(InputError, match=r"sheet 'Sheet', row 4: timestamp '03/04/2024 10:00'.*files.date_order"):
        Pipeline(workspace.root, ingest={"columns": names}).ingest(path)
    Pipeline(workspace.root, files={"date_order": "day-first"}, ingest={"columns": names}).ingest(path)
    assert logged(workspace) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RESULTS.filter("clicked").drop("clicked", "converted").write_csv(), "--column search_id=ignored"),
        (SHOWN.select("search_id", "doc_id", event=pl.lit("impression")).write_csv(), "--column event=action"),
        (lines(UBI_CLICKS), "no search with this search_id.*Ingest the file of searches"),
        (lines([*ubi_queries("other"), *UBI_CLICKS]), "no record that its search showed this document"),
        (
            RESULTS.drop("converted").rename({"clicked": "is_click"}).write_csv(),
            "no column clicked.*is_click.*--column",
        ),
        (lines(metarank()).replace("click", "tap").replace("Purchase", "tap"), "has the actions tap.*--action"),
    ],
)
def test_what_is_half_a_log_is_explained_and_adds_nothing(workspace, text, message):
    with pytest.raises(InputError, match=message):
        ingest(workspace, [write(workspace, text)])
    assert logged(workspace) == []


def test_skipped_rows_can_be_looked_at(workspace):
    events = [*ubi_queries(), *UBI_CLICKS, ubi_event("01", "=9", START, "click"), ubi_event("01", "1", START, "hover")]
    added = ingest(workspace, [write(workspace, lines(events))], skipped_to=workspace.root / "skipped.csv")
    assert (added.used, added.skipped, added.other_actions) == (6, {"not_shown": 1, "other_action": 1}, ["hover"])
    reason, place, row = pl.read_csv(workspace.root / "skipped.csv").row(1)
    assert (reason, Path(place).name, json.loads(row)["doc_id"]) == ("not_shown", "0.log, line 7", "=9")


def test_an_engines_scores_stay_with_their_results(workspace, configure):
    events = list(metarank())
    events[0]["items"][1]["fields"] = [{"name": "bm25", "value": 2.5}, {"name": "shelf", "value": "top"}]
    table = RESULTS.with_columns(pl.col("search_id") + "x", BM25=pl.when(pl.col("position") == 2).then(2.5))
    ingest(configure(workspace.root, ingest={"scores": ["bm25"]}), [write(workspace, lines(events), table.write_csv())])
    for search in ("01", "01x"):
        page = EventLog(workspace.events).impressions().filter(search_id=search)
        assert restored_scores(page["doc_id", "scores"].rows()).by_name["bm25"] == {"1": 2.5}


def test_metaranks_relevancy_is_a_score_unless_a_field_has_its_name(workspace):
    items = [
        {"id": "0", "relevancy": 2.5},
        {"id": "1", "relevancy": 9, "fields": [{"name": "relevancy", "value": 0}]},
        {"id": "2", "relevancy": None},
    ]
    events = list(metarank())
    ingest(workspace, [write(workspace, lines([*events, events[0] | {"id": "scored", "items": items}]))])
    page = EventLog(workspace.events).impressions().filter(search_id="scored")
    assert restored_scores(page["doc_id", "scores"].rows()).by_name == {"relevancy": {"0": 2.5, "1": 0}}


def test_every_record_of_a_public_ubi_export_is_used_or_counted(workspace, public_data):
    path = public_data / "formats/ubi/bulk-export.ndjson.gz"
    records = [record for line in gzip.open(path) if "index" not in (record := json.loads(line))]  # noqa: SIM115
    first, again = ingest(workspace, [path]), ingest(workspace, [path])
    assert first.used + sum(first.skipped.values()) == len(records)
    assert (again.searches, again.clicks, len(EventLog(workspace.events).store.batches())) == (0, 0, 1)
    acts = [each for each in records if each.get("action_name") in ("click", "add_to_cart", "purchase")]
    clicked = {(each["query_id"], each["event_attributes"]["object"]["object_id"]) for each in acts}
    shown = EventLog(workspace.events).impressions()
    searched = set(shown["search_id"])
    assert set(shown.filter("clicked")["search_id", "doc_id"].rows()) == {
        each for each in clicked if each[0] in searched
    }


JUNK = st.sampled_from(
    [None, "", " ", "01", 0, -1, 1e40, True, "click", "ranking", [], [None], ["1", 2], {}, [{}], [[1]], {"id": []}]
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(
    st.sampled_from(
        [
            list(metarank()),
            [*ubi_queries(), *UBI_CLICKS, *UBI_IMPRESSIONS],
            [*PAGES.to_dicts(), *LATER.to_dicts()],
            RESULTS.to_dicts(),
        ]
    ),
    st.data(),
)
def test_damaged_records_are_counted_or_refused_and_never_crash(workspace, records, data):
    records = [dict(record) for record in records]
    for _ in range(data.draw(st.integers(1, 5))):
        record = data.draw(st.sampled_from(records))
        record[data.draw(st.sampled_from(sorted(record)))] = data.draw(JUNK)
    try:
        added = ingest(workspace, [write(workspace, lines(records))])
    except InputError:
        return
    assert added.used + sum(added.skipped.values()) == len(records)
    assert (
        not EventLog(workspace.events)
        .impressions()
        .select(*COLUMNS[:3], *COLUMNS[4:])
        .null_count()
        .sum_horizontal()
        .item()
    )


@pytest.mark.parametrize(
    ("name", "cells", "ours"), [("is_click", ("1", "0"), "clicked"), ("event", ("click", "hover"), "action")]
)
def test_rows_that_say_they_are_no_clicks_are_not_taken_for_clicks(workspace, name, cells, ours):
    told = pl.when("clicked").then(pl.lit(cells[0])).otherwise(pl.lit(cells[1])).alias(name)
    with pytest.raises(InputError, match=f"--column {name}={ours}"):
        ingest(
            workspace, [write(workspace, PAGES.write_ndjson(), RESULTS.select("search_id", "doc_id", told).write_csv())]
        )


def test_columns_that_were_not_read_are_named(workspace):
    log = RESULTS.rename({"converted": "purchased"}).write_csv()
    assert ingest(workspace, [write(workspace, log)]).unread_columns == ["purchased"]
