import csv
import gzip
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ltr.errors import InputError
from ltr.files import contents
from ltr.files.tables import read_table

quick = settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
CSV = 'id,title\n007,"Oak, oiled"\n8,Lamp\n'
ROWS = [{"id": "007", "title": "Oak, oiled"}, {"id": "8", "title": "Lamp"}]


@pytest.fixture
def read(tmp_path):
    def read(content, expect=()):
        path = tmp_path / "file.dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, expect)

    return read


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace("\n", "\r"),
        "id\ttitle\n007\tOak, oiled\n8\tLamp".encode("utf-16"),
        "id;title\n007;Oak,\xa0oiled\n8;Lamp\n",
        "sep=|\nid|title\n007|Oak, oiled\n8|Lamp\n",
        'id, title\n 007 , "Oak, oiled"\n8, Lamp \n',
        'Spring range,,\n,,\nid,title,\n007,"Oak, oiled",\n,,\n\n\ufeffid,title,\n8,Lamp,\n',
        "\n".join(map(json.dumps, ROWS)),
        json.dumps(ROWS, indent=2),
        json.dumps({"count": 2, "products": ROWS}),
        parquet(pl.DataFrame(ROWS)),
    ],
    ids=lambda content: repr(content[:16]),
)
def test_every_form_gives_the_same_table(read, content, pack):
    assert read(pack(content.encode() if isinstance(content, str) else content)).frame.to_dicts() == ROWS


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("gbk", "实木餐桌，可坐六人"),
        ("cp1252", "A shirt in Größe 5"),
        ("cp1252", "Crème brûlée – 5 €"),
        ("utf-16", "手机 café"),
    ],
)
def test_older_encodings_are_read(read, encoding, title):
    assert read(f"id,title\n1,{title}\n".encode(encoding)).frame["title"].to_list() == [title]


@quick
@given(st.lists(st.text(st.characters(exclude_categories=["Cs", "Cc", "Z"]), min_size=1), min_size=1, max_size=5))
def test_any_text_in_utf8_survives(read, cells):
    text = io.StringIO()
    csv.writer(text).writerows([("id", "title"), *enumerate(cells)])
    assert read(text.getvalue(), ["id", "title"]).frame["title"].to_list() == cells


@quick
@given(st.binary(max_size=60) | st.text('a1,;\t"\n\r {}[]:', max_size=30))
def test_any_bytes_give_a_table_or_an_explanation(read, content):
    try:
        table = read(content)
    except InputError as error:
        assert "file.dat" in str(error)
    else:
        assert len(table.lines) == table.frame.height


def test_rows_know_their_lines(read):
    assert read('Report\n\nid,title\n1,"two\nlines"\n\n2,b\n').lines.to_list() == [4, 7]
    assert read('{"id": 1}\n\n{"id": 2}\n').where(1).endswith("file.dat, line 3")
    assert read('[{"id": 1}, {"id": 2}]').where(1).endswith("file.dat, row 2")


def test_a_long_file_keeps_every_row_in_order(read):
    table = read("id,n\n" + "".join(f"{n},x\n" for n in range(1234)))
    assert table.frame["id"].to_list() == [str(n) for n in range(1234)]
    assert table.lines[-1] == 1235


def test_headers_take_the_expected_spelling(read):
    assert read("Doc ID,searchId,Other\n1,2,3\n", ["doc_id", "search_id"]).frame.columns == [
        "doc_id",
        "search_id",
        "Other",
    ]


def test_a_dated_title_row_is_not_the_header(read):
    assert read("Exported,2024-01-31,\nid,title,price\n1,a,5\n").frame.columns == ["id", "title", "price"]


def test_columns_with_no_usable_name_are_numbered(read):
    assert read(",id,*\n0,a,x\n").frame.to_dicts() == [{"column_1": "0", "id": "a", "column_3": "x"}]


def test_tab_separated_text_may_be_unquoted(read):
    assert read('id\ttitle\n1\t"Best" lamp\n').frame["title"].to_list() == ['"Best" lamp']


def test_json_values_become_exact_text(read):
    table = read(
        '{"id": 7.0, "tags": "a", "size": {"w": 1.5}, "note": " "}\n'
        '{"id": 123456789012345678901234, "tags": ["b", 2, null], "late": true, "note": "cut \\ud83d"}\n'
        '{"id": "007", "size": {"w": NaN}, "offers": [{"shop": "x"}, {"shop": "y"}]}\n'
    )
    assert table.frame.to_dict(as_series=False) == {
        "id": ["7", "123456789012345678901234", "007"],
        "tags": [["a"], ["b", "2"], None],
        "size.w": ["1.5", None, None],
        "note": [None, "cut", None],
        "late": [None, "true", None],
        "offers.shop": [None, None, ["x", "y"]],
    }


def test_one_record_with_a_list_of_objects_is_not_a_wrapper(read):
    assert read('{"id": 1, "offers": [{"shop": "x"}]}').frame.to_dicts() == [{"id": "1", "offers.shop": ["x"]}]


def test_parquet_values_become_exact_text(read):
    frame = pl.DataFrame(
        {
            "id": [7.0, float("nan")],
            "big": [2**63 - 1, None],
            "price": [Decimal("1.50"), Decimal("2.00")],
            "at": [datetime(2024, 1, 2, tzinfo=UTC), None],
            "size": [{"w": 1}, None],
            "offers": [[{"shop": "x"}, {"shop": "y"}], []],
            "grid": [[[1.0], [2.5]], None],
            "raw": [b"text", b"\xff\xd8"],
        }
    )
    assert read(parquet(frame)).frame.to_dict(as_series=False) == {
        "id": ["7", None],
        "big": [str(2**63 - 1), None],
        "price": ["1.50", "2"],
        "at": ["2024-01-02 00:00:00.000000+00:00", None],
        "size.w": ["1", None],
        "offers.shop": [["x", "y"], []],
        "grid": [["1", "2.5"], None],
        "raw": ["text", None],
    }


def test_ids_that_passed_through_floats_are_restored_or_refused(read):
    assert read("id,n\n7.0,a\n8.0,b\n").ids("id").to_list() == ["7", "8"]
    assert read("id,n\n7.0,a\nNULL,b\n").ids("id").to_list() == ["7", "NULL"]
    assert read('id,n\n"[7.0, 8.0]",a\n').id_lists("id").to_list() == [["7", "8"]]
    assert read("id,n\n7.0,a\n7.1,b\n").ids("id").to_list() == ["7.0", "7.1"]
    with pytest.raises(InputError, match=r"line 2: .*rounded"):
        read("id,n\n4.00638E+12,a\n").ids("id")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("[]", "is empty"),
        ("id,title\n1,a\n2,b,c\n", "line 3: the row has 3 cells and the header has 2"),
        ("id,title,n\n1,a,1\n2,b\n", "line 3: the row has 2 cells"),
        ('id,title\n1,"a\n2,b\n', "line 2: a quoted cell is not closed"),
        ("id,a,a\n1,2,3\n", "line 1: two columns are named 'a'"),
        ('{"id": 1\n{"id": 2}\n', "line 1: not valid JSON"),
        ('[\n{"id": 1},\n{"id": }\n]', "line 3: not valid JSON"),
        ('{"id": 1}\n5\n', "line 2: not a JSON object"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested more than 32"),
        ("[" * 100_000, "nested more than 32"),
        (json.dumps(dict.fromkeys(range(5001), 1)), "more than 5,000 columns"),
        (gzip.compress(CSV.encode(), mtime=0)[:-9], "cut short"),
        (parquet(pl.DataFrame(ROWS))[:-9], "cannot be read as Parquet"),
        (b"PK\x03\x04\x14\x00", "no readable xlsx"),
        (bytes(100), "is not text"),
    ],
    ids=lambda value: repr(value[:16]),
)
def test_a_broken_file_is_explained(read, content, message):
    with pytest.raises(InputError, match=f"file.dat.*{message}"):
        read(content)


def test_a_path_that_is_no_file_is_explained(tmp_path):
    with pytest.raises(InputError, match="is a folder with no data"):
        read_table(tmp_path)
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_past_the_size_limit_is_refused(read, monkeypatch, pack):
    for name in ("MAX_BYTES", "WHOLE_BYTES"):
        monkeypatch.setattr(contents, name, 2**20)
    for content in (b"[\n" + b'{"a": 1},\n' * 2**17, b"a,b\n" + b"1" * 2**21):  # neither can be streamed
        with pytest.raises(InputError, match=r"(limit of|line of over) 1 MiB"):
            read(pack(content))


def test_records_that_share_few_keys_are_refused_before_they_fill_the_memory(read, monkeypatch):
    monkeypatch.setattr("ltr.files.records.MAX_MISSING_KEYS", 1000)
    assert read(b'{"id": 1, "a": 2}\n{"id": 2}\n' * 500).frame.height == 1000
    with pytest.raises(InputError, match="33 different keys"):
        read(b"".join(b'{"key%d": 1}\n' % number for number in range(100)))


@pytest.mark.parametrize(("encoding", "title"), [("gbk", "格力"), ("gbk", "20℃"), ("gbk", "茶")])
def test_one_word_that_fits_two_encodings_is_never_misread(read, encoding, title):
    content = "id,title\n" + "1,Oak table with four legs\n" * 200 + f"2,A nice {title} thing\n"
    try:
        assert read(content.encode(encoding)).frame["title"][-1] == f"A nice {title} thing"
    except InputError as error:
        assert "tell GBK from Windows-1252" in str(error)


def test_gbk_keeps_the_marks_that_its_forerunner_reads_differently(read):
    assert read("id,title\n1,哈利·波特——魔法石\n".encode("gbk")).frame["title"][0] == "哈利·波特——魔法石"


def test_a_file_that_unpacks_past_the_limit_is_refused_before_any_row_is_parsed(read, monkeypatch):
    for name in ("ALWAYS_UNPACKED", "WHOLE_BYTES"):
        monkeypatch.setattr(contents, name, 2**16)
    with pytest.raises(InputError, match="more than the limit"):
        read(gzip.compress(b"id,title\n1,too,many\n" + b"1,a\n" * 2**21))
