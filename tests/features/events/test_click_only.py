"""Logs that hold only what was clicked. All are made up."""

import gzip
import json
from datetime import UTC, datetime

import openpyxl
import polars as pl
import pytest
from typer.testing import CliRunner

from ltr.cli import app
from ltr.errors import InputError
from ltr.features.events.ingest import intake
from ltr.features.events.ingest.formats import column_names
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.ingest.sources import ingest_sources, undo_ingest
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.erasure import erase_before, forget
from ltr.features.lifecycle.status import read_status
from ltr.pipeline import Pipeline

PLAIN = "timestamp,query,doc_id"
NAMED = f"{PLAIN},user_id"
AT = "2024-05-01T10:00:07Z"
CLICKS = [
    f"{AT},lamp,0,ann",
    "2024-05-01T10:02:11Z,lamp,1,ann",
    "2024-05-01T10:03:12Z,lamp,1,bo",
    "2024-05-01T10:04:13Z,red,0,",
    "2024-05-01T10:04:13Z,red,2,guest",
    "2024-05-01T20:00:14Z,lamp,0,ann",
]
EXPECTED = [(0, "lamp", "0"), (0, "lamp", "1"), (1, "lamp", "1"), (2, "red", "0"), (2, "red", "2"), (3, "lamp", "0")]


def write(workspace, header, *lines, name="clicks.csv"):
    (path := workspace.root / name).write_text("\n".join([header, *lines]))
    return path


def add(workspace, header, *lines, name="clicks.csv"):
    return ingest(workspace, [write(workspace, header, *lines, name=name)])


def logged(workspace, *columns):
    return EventLog(workspace.events).impressions().select(columns or ("search", "query", "doc_id")).rows()


def test_a_visitors_clicks_for_one_query_are_one_search_until_a_long_pause(workspace):
    added = add(workspace, NAMED, *CLICKS)
    assert (added.searches, added.clicks, added.click_only, added.skipped) == (4, 6, ["clicks.csv"], {})
    assert logged(workspace) == EXPECTED
    assert set(logged(workspace, "clicked", "click_only", "position", "count")) == {(True, True, None, None)}


def test_search_ids_never_change_since_stored_logs_have_them(workspace):
    add(workspace, NAMED, CLICKS[0])
    assert logged(workspace, "search_id")[0] == ("3fab3590572b326372f587de",)


@pytest.mark.parametrize("cut", range(1, len(CLICKS)))
def test_overlapping_files_in_any_order_give_the_same_log(workspace, cut):
    later = add(workspace, NAMED, *CLICKS[cut:], name="b.csv")
    earlier = add(workspace, NAMED, *CLICKS[: cut + 1], name="a.csv")
    assert (later.clicks + earlier.clicks, add(workspace, NAMED, *CLICKS).clicks) == (6, 0)
    assert logged(workspace) == EXPECTED


@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet", "xlsx", "tsv.gz"])
def test_every_format_is_read(workspace, kind):
    frame = pl.read_csv(write(workspace, NAMED, *CLICKS))
    book = openpyxl.Workbook()
    for row in [frame.columns, *frame.rows()]:
        book.active.append(row)
    writers = {
        "jsonl": frame.write_ndjson,
        "json": frame.write_json,
        "parquet": frame.write_parquet,
        "xlsx": book.save,
        "tsv.gz": lambda path: path.write_bytes(gzip.compress(frame.write_csv(separator="\t").encode())),
    }
    writers[kind](path := workspace.root / f"log.{kind}")
    ingest(workspace, [path])
    assert logged(workspace) == EXPECTED


def test_beside_a_full_log_and_clicks_that_join_to_it(workspace, write_log):
    full = write_log("full.csv", ("s", "2024-06-01T10:00:00Z", "cy", ""))
    joining = write(workspace, "search_id,doc_id", "s,2", name="later.csv")
    added = ingest(workspace, [full, joining, write(workspace, NAMED, *CLICKS)])
    assert (added.searches, added.clicks, added.click_only) == (5, 8, ["clicks.csv"])
    assert logged(workspace, "click_only") == [(True,)] * 6 + [(False,)] * 3


def test_anonymous_clicks_on_one_day_add_up_over_parts_but_not_over_files(workspace, monkeypatch):
    monkeypatch.setattr(column_names, "PART_ROWS", 2)
    monkeypatch.setattr(intake, "GROUP_ROWS", 2)
    day = pl.DataFrame({"timestamp": "2024-05-01", "query": "lamp", "doc_id": list("01000")})
    day.head(3).write_parquet(morning := workspace.root / "morning.parquet")
    day.write_parquet(whole := workspace.root / "whole.parquet")
    assert [ingest(workspace, files).clicks for files in ([morning], [whole, morning], [whole])] == [3, 2, 0]
    assert logged(workspace, "search", "doc_id", "count") == [(0, "0", 4), (0, "1", None)]


def test_a_click_logged_twice_in_one_second_is_one(workspace):
    assert add(workspace, PLAIN, f"{AT},lamp,0", f"{AT},lamp,0").clicks == 1


def test_counts_are_kept_and_never_expanded(workspace):
    rows = ["0,1,900000000", "0,4,7", "1,2.6,1", "2,1,0", "2,1,-1", "2,1,many"]
    added = add(workspace, f"{PLAIN},position,count", *(f"2024-05-01,lamp,{row}" for row in rows))
    assert (added.clicks, added.skipped) == (900_000_008, {"bad_count": 2, "not_clicked": 1})
    assert logged(workspace, "doc_id", "position", "count") == [("0", 1, 900_000_007), ("1", 3, None)]
    assert read_status(workspace).clicks == 900_000_008


def test_one_purchase_is_not_credited_to_every_click_of_its_day(workspace):
    add(workspace, f"{PLAIN},action,count", "2024-05-01,lamp,0,click,50", "2024-05-01,lamp,0,purchase,2")
    assert sorted(logged(workspace, "converted", "count")) == [(False, 50), (True, 2)]


def test_a_visitors_cart_and_purchase_join_their_click(workspace):
    acts = ["00:07Z,lamp,0,ann,click,", "05:00Z,lamp,0,ann,cart,", "09:00Z,lamp,0,ann,buy,20"]
    add(workspace, f"{NAMED},action,value", *(f"2024-05-01T10:{act}" for act in acts))
    assert logged(workspace, "carted", "converted", "value") == [(True, True, 20)]


@pytest.mark.parametrize(("column", "yes", "no"), [("action", "click", "impression"), ("clicked", "1", "0")])
def test_what_was_only_shown_is_no_click(workspace, column, yes, no):
    added = add(workspace, f"{PLAIN},{column}", f"{AT},lamp,0,{no}", f"{AT},lamp,1,{yes}", f"{AT},lamp,2,")
    assert (logged(workspace, "doc_id"), added.skipped) == ([("1",)], {"not_clicked": 2})


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (["0", "0", "1", ""], [1, 1, 2, None]),
        (["1", "1", "1", "0"], [1, 1, 1, None]),
        (["3", "-1", "x"], [3, None, None]),
    ],
)
def test_positions_are_from_one_or_unknown(workspace, given, stored):
    add(workspace, f"{PLAIN},position", *(f"2024-05-01T10:0{n}:07Z,lamp,0,{at}" for n, at in enumerate(given)))
    assert [position for (position,) in logged(workspace, "position")] == stored


def test_filters_part_searches_and_attributes_that_disagree_are_left_out(workspace, configure):
    header = f"{PLAIN},filters.brand,device"
    rows = [f"2024-05-01,{row}" for row in ("lamp,0,,phone", "lamp,0,,desktop", ",1,acme,phone", ",2,,phone")]
    added = add(configure(workspace.root, context={"attributes": ["device"]}), header, *rows)
    assert added.skipped == {"no_search": 1}
    assert sorted(logged(workspace, "query", "count", "request")) == [
        ("", None, '{"context":{"device":"phone"},"filters":{"brand":"acme"}}'),
        ("lamp", 2, None),
    ]


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("grade", "012", "--judgments"),
        ("is_click", "010", "--column is_click=clicked"),
        ("y", "010", "--column y=clicked"),
        ("event", ["impression", "click", "impression"], "--column event=action"),
        ("event", ["view", "click", "view"], "--column event=action"),
        ("Request ID", "aaa", "--column Request ID=search_id"),
        ("query_id", "aaa", "--column query_id=search_id"),
        ("clicks", "507", "--column clicks=count"),
        ("position", "123", "seems to list every result shown"),
    ],
)
def test_a_file_whose_rows_may_not_be_clicks_is_refused(workspace, column, cells, message):
    path = write(workspace, f"{PLAIN},{column}", *(f"{AT},lamp,{doc},{cell}" for doc, cell in enumerate(cells)))
    with pytest.raises(InputError, match=message):
        ingest(workspace, [path])
    assert logged(workspace) == []
    assert Pipeline(workspace.root, ingest={"columns": {column: "ignored"}}).ingest(path).clicks == 3


def test_a_flag_about_the_visitor_is_only_an_unread_column(workspace):
    added = add(workspace, f"{NAMED},is_mobile", *(f"{line},{int('ann' in line)}" for line in CLICKS))
    assert (added.clicks, added.unread_columns) == (6, ["is_mobile"])


def test_clicks_whose_searches_are_nowhere_are_shown_the_way(workspace):
    path = write(workspace, f"{NAMED},search_id", *(f"{line},s{n}" for n, line in enumerate(CLICKS)))
    command = ["-C", str(workspace.root), "ingest", str(path)]
    with pytest.raises(InputError, match="--column search_id=ignored"):
        ingest(workspace, [path])
    command += ["--column", "search_id=ignored"]
    said = " ".join(CliRunner().invoke(app, command).output.split())
    assert "Added 4 searches and 6 clicks. Read as click-only" in said
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).output)["click_only"] == ["clicks.csv"]


def test_mapping_the_visitor_later_does_not_count_clicks_twice(workspace):
    path = write(workspace, f"{PLAIN},shopper", *CLICKS)
    ingest(workspace, [path])
    mapped = Pipeline(workspace.root, ingest={"columns": {"shopper": "user_id"}})
    with pytest.raises(InputError, match=r"would count twice.*--undo"):
        mapped.ingest(path)
    mapped.undo_ingest()
    mapped.ingest(path)
    assert logged(workspace) == EXPECTED


def test_a_full_log_of_the_same_clicks_does_not_count_them_twice(workspace, write_log):
    times = [f"2024-05-01T10:0{minute}:07Z" for minute in range(3)]
    add(workspace, PLAIN, *(f"{time},lamp,0" for time in times))
    with pytest.raises(InputError, match="would count twice"):
        ingest(workspace, [write_log("full.csv", *((time, time, "", "") for time in times))])


def test_a_days_export_may_grow_by_other_visitors_with_the_same_clicks(workspace):
    rows = [f"2024-05-01,lamp,0,u{number}" for number in range(10)]
    assert [add(workspace, NAMED, *rows[:size]).clicks for size in (0, 1, 10)] == [0, 1, 9]


def test_a_search_id_that_is_never_filled_is_none(workspace):
    add(workspace, f"{NAMED},search_id", *(f"{line}," for line in CLICKS))
    assert logged(workspace) == EXPECTED


def test_a_visitors_past_is_read_and_forgotten_for_good(workspace):
    add(workspace, NAMED, *CLICKS)
    log = EventLog(workspace.events)
    past = log.visitors.before(datetime(2024, 5, 1, 10, 1, tzinfo=UTC), "ann", None)
    assert {doc_id: activity.clicks for doc_id, activity in past.items()} == {"0": 1, "1": 0}
    assert forget(log, "ann") == 2
    again = add(workspace, NAMED, *CLICKS)
    assert (again.clicks, again.forgotten, len(logged(workspace))) == (0, 3, 3)
    assert log.visitors.before(datetime(2024, 5, 2, tzinfo=UTC), "ann", None) == {}


def test_retention_erases_old_clicks(workspace):
    add(workspace, NAMED, *CLICKS)
    assert erase_before(EventLog(workspace.events), datetime(2024, 5, 1, 12, tzinfo=UTC)) == 3
    assert logged(workspace) == [(0, "lamp", "0")]


def test_the_nightly_job_reads_them_and_leaves_out_what_was_undone(workspace, configure):
    fed = configure(workspace.root, nightly={"sources": ["clicks.csv"]})
    write(fed, NAMED, *CLICKS)
    assert ingest_sources(fed).added["clicks.csv"].clicks == 6
    undo_ingest(fed, None)
    assert (ingest_sources(fed).problems, logged(fed)) == ([], [])
