from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from ltr.errors import InputError
from ltr.features.events.ingest.formats.clicks import ClickFile, read_clicks
from ltr.features.events.ingest.formats.skipped import Skipped
from ltr.features.events.schema import IMPRESSIONS
from ltr.settings import Settings

HEADER = "search_id,timestamp,query,doc_id,position,clicked"
AT = "2024-01-31T10:00:00Z"


@pytest.fixture
def read(tmp_path):
    def read(*lines, header=HEADER):
        path = tmp_path / "clicks.csv"
        path.write_text("\n".join([header, *lines]))
        catalog = {"path": "", "id": "id", "columns": {"title": "title"}, "timezone": "Asia/Shanghai"}
        (rows,) = read_clicks(path, Settings(catalog=catalog), found := ClickFile(Skipped()))
        found.skipped.require_mostly_good()
        assert rows.drop("loose", "place").schema == IMPRESSIONS
        return SimpleNamespace(pages=rows.drop("loose", "place"), skipped=found.skipped)

    return read


def test_a_row_becomes_an_impression(read):
    header = "Search ID,Timestamp,Query,Doc ID,Position,Clicked,user_id,session_id,dwell_seconds,converted,value"
    (row,) = read("01,2024-01-31 18:00,lamp,007,2,no,u,NULL,1.5,yes,$20", header=header).pages.to_dicts()
    assert {column: value for column, value in row.items() if value is not None} == {
        "search_id": "01",
        "timestamp": datetime(2024, 1, 31, 10, tzinfo=UTC),
        "query": "lamp",
        "doc_id": "007",
        "position": 2,
        "clicked": True,
        "carted": False,
        "converted": True,
        "dwell_seconds": 1.5,
        "value": 20.0,
        "user_id": "u",
        "sender": "file",
    }


def test_a_cart_is_a_click_and_a_blank_is_not(read):
    rows = read(f"s,{AT},q,a,1,0,1", f"s,{AT},q,b,2,,", header=f"{HEADER},carted").pages
    assert rows["clicked"].to_list() == [True, False]


def test_queries_stay_as_typed_and_repeats_stay_in(read):
    queries = ["null", "NA", "007", "2.0", "", ""]
    assert read(*(f"s,{AT},{query},a,1,0" for query in queries)).pages["query"].to_list() == queries


def test_positions_from_zero_are_shifted(read):
    assert read(f"s,{AT},q,a,0,1", f"s,{AT},q,b,1,0", f"t,{AT},q,a,10,0").pages["position"].to_list() == [1, 2, 11]


def test_one_stray_zero_shifts_nothing(read):
    result = read(f"s,{AT},q,a,1,0", f"t,{AT},q,a,1,0", f"u,{AT},q,a,0,0")
    assert (result.pages["position"].to_list(), result.skipped.counts) == ([1, 1], {"bad_position": 1})


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f",{AT},q,a,1,0", "missing_search_id"),
        (f"s,{AT},q,,1,0", "missing_doc_id"),
        ("s,yesterday,q,a,1,0", "bad_timestamp"),
        ("s,0001-01-01T00:00:00Z,q,a,1,0", "bad_timestamp"),
        ("s,2999-01-01T00:00:00Z,q,a,1,0", "future_timestamp"),
        *[(f"s,{AT},q,a,{position},0", "bad_position") for position in ["", "-1", "1.5", "1e12"]],
        (f"s,{AT},q,a,1,maybe", "bad_clicked"),
    ],
)
def test_a_bad_row_is_skipped_with_its_line_and_reason(read, line, reason):
    result = read(f"s,{AT},q,b,1,0", line)
    assert (result.pages["doc_id"].to_list(), result.skipped.counts) == (["b"], {reason: 1})
    assert result.skipped.first[reason].endswith("clicks.csv, line 3")


def test_a_mostly_bad_file_adds_nothing(read):
    with pytest.raises(InputError, match=r"line 3: timestamp is 'noon'\. 2 of 3 rows.*bad_timestamp: 2"):
        read(f"s,{AT},q,a,1,0", "s,noon,q,b,2,0", "s,noon,q,c,3,0")


def test_a_day_with_no_searches_is_no_rows(read):
    result = read()
    assert (result.pages.height, result.skipped.counts) == (0, {})


def test_judgments_are_pointed_to_their_option(read):
    with pytest.raises(InputError, match=r"has a column grade.*--judgments"):
        read("q,a,1", header="query,doc_id,grade")
