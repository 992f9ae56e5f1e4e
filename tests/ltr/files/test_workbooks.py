import io
import zipfile
from contextlib import suppress
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ltr.errors import InputError
from ltr.files import contents
from ltr.files.queries import read_queries
from ltr.files.tables import read_table
from ltr.settings import FileSettings

SHOP = [["id", "title"], ["007", "Oak"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def read(tmp_path):
    def read(book, expect=(), **options):
        book.save(tmp_path / "shop.xlsx")
        return read_table(tmp_path / "shop.xlsx", expect, FileSettings(**options))

    return read


def test_cells_are_read_as_they_are_shown(read):
    header = ["ID", "Price", "Added", "Seen", "Sale", "Off"]
    row = [7, 0.1 + 0.2, date(2024, 4, 3), datetime(2024, 4, 3, 9, 30), True, 0.15]
    book = workbook(Shop=[["Price list"], [], header, row, [], ["Total", 0.3]])
    book["Shop"]["A4"].number_format, book["Shop"]["F4"].number_format = "000", "0%"
    table = read(book, ["id"])
    assert table.frame.rows() == [("007", "0.3", "2024-04-03", "2024-04-03T09:30:00", "true", "15%")]
    assert (table.frame.columns[0], table.where(0)[-19:]) == ("id", "sheet 'Shop', row 4")


def test_an_id_that_the_spreadsheet_rounded_is_refused(read):
    with pytest.raises(InputError, match="was rounded"):
        read(workbook(Shop=[SHOP[0], [1234567890123456789, "Oak"]])).ids("id")


def test_sheets_with_one_header_are_one_table_and_notes_are_passed_over(read):
    book = workbook(Notes=[["Read me"], ["first"]], May=SHOP, Empty=[], June=[["Title", "ID"], ["Ash", 8]])
    assert read(book).frame.rows() == [("007", "Oak"), ("8", "Ash")]


def test_different_sheets_are_chosen_by_their_columns_or_by_name(read):
    book = workbook(Stock=[["depot", "count"], ["north", 3]], Shop=SHOP)
    with pytest.raises(InputError, match=r"sheets 'Stock', 'Shop'.*--sheet"):
        read(book)
    assert read(book, ["title"]).frame.rows() == read(book, sheets=["Shop"]).frame.rows() == [("007", "Oak")]


def test_a_workbook_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(contents, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="more than the limit"):
        read(workbook(Shop=SHOP))


def test_too_many_cells_are_refused_before_any_is_read(read, monkeypatch):
    book = workbook(Shop=[["id", "title"], *([n, "Oak"] for n in range(50))])
    monkeypatch.setattr("ltr.files.workbooks.MAX_CELLS", 100)
    monkeypatch.delattr(openpyxl, "load_workbook")
    with pytest.raises(InputError, match="more than 100 cells"):
        read(book)


def test_a_folder_is_one_table_whatever_its_files_are(tmp_path):
    workbook(Shop=SHOP).save(tmp_path / "a.xlsx")
    (tmp_path / "more").mkdir()
    (tmp_path / "more/b.json").write_text('[{"ID": 8, "Title": "Ash", "tags": ["x", "y"]}]')
    (tmp_path / "more/c.csv").write_text("id;title;tags\n9;Elm;x|z")
    for name in ("_SUCCESS", "README.md", "~$a.xlsx", "d.csv.part"):
        (tmp_path / name).write_text("not data")
    table = read_table(tmp_path)
    assert table.frame.rows() == [("007", "Oak", None), ("8", "Ash", ["x", "y"]), ("9", "Elm", ["x", "z"])]
    assert table.where(2).endswith("c.csv, line 2")


fuzz = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@fuzz
@given(st.data())
def test_a_damaged_workbook_is_read_or_refused(tmp_path, data):
    workbook(Shop=[*SHOP, [8, date(2024, 4, 3)]]).save(packed := io.BytesIO())
    with zipfile.ZipFile(packed) as source, zipfile.ZipFile(tmp_path / "shop.xlsx", "w") as damaged:
        for name in source.namelist():
            content = source.read(name)
            if "sheet1" in name:
                at = data.draw(st.integers(len(content) // 2, len(content)))
                content = content[:at] + data.draw(st.sampled_from([b"", b"9", b"<", b"e99", b"Z"])) + content[at + 1 :]
            damaged.writestr(name, content)
    with suppress(InputError):
        table = read_table(tmp_path / "shop.xlsx")
        assert table.frame.height == len(table.lines) <= 2


@fuzz
@given(
    st.lists(
        st.sampled_from(
            [
                "1",
                " 0 ",
                "d",
                "\t",
                "\n",
                "\r",
                " qid:",
                "#",
                "# qid:1: ",
                "<num>",
                "<title>",
                "query",
                ",",
                "docid =",
                "1 0 d 1\n",
                "1 qid:1 ",
            ]
        )
    )
)
def test_any_lines_are_read_or_refused_as_qrels_and_queries(tmp_path, pieces):
    (path := tmp_path / "file").write_text("".join(pieces))
    with suppress(InputError):
        table = read_table(path)
        assert table.frame.height == len(table.lines)
    with suppress(InputError):
        assert all(read_queries(path).values())
