import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ltr.catalog.documents import document_schema, read_documents
from ltr.catalog.guess import CatalogGuess, infer_catalog
from ltr.errors import InputError
from ltr.settings import CatalogSettings, FileSettings

PROSE = "A solid oak table that seats six, oiled by hand and sent flat."


@pytest.fixture
def write(tmp_path):
    def write(**columns):
        rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
        path = tmp_path / "catalog.jsonl"
        path.write_text("\n".join(map(json.dumps, rows)))
        return path

    return write


def test_a_shop_is_understood(write):
    path = write(SKU=["a-1", "a-2"], Name=["Oak table", "Lamp"], About=[PROSE, PROSE], Price=["$5", "$7.50"])
    roles = {"Name": "title", "About": "text", "Price": "number"}
    assert infer_catalog(path, None) == CatalogGuess("SKU", roles, "en", "About", 2, ["Name", "Price"], ["Price"], [])


def test_only_numbers_that_shoppers_see_are_opened_to_filters(write):
    numbers = {name: [1.5, 2] for name in ("price", "avg_rating", "units sold", "landed_px", "sales_rank", "库存")}
    guess = infer_catalog(write(id=["a", "b"], title=["Oak table", "Lamp"], **numbers), None)
    assert (guess.public, guess.quality) == (["price", "avg_rating", "库存"], ["avg_rating", "units sold"])


def test_trade_prices_and_personal_details_stay_closed(write):
    shown, secret = (
        ["sale_price", "Price (USD)", "零售价", "价格（元）", "评价数"],
        ["dealer_price", "floorPrice", "经销价格"],
    )
    numbers = {name: [1.5, 2] for name in (*shown, *secret, "sort_order", "min_order_price")}
    words = {name: ["a", "b"] for name in ("phone_type", "seller_phone", "Notes", "联系电话")}
    guess = infer_catalog(write(id=["a", "b"], title=["Oak table", "Lamp"], **numbers, **words), None)
    assert (guess.public, guess.quality) == (shown, ["评价数"])


def test_a_keyword_whose_values_never_repeat_stays_closed_unless_it_is_a_code(write):
    own = [f"x{number}y" for number in range(120)]
    guess = infer_catalog(write(id=own, title=own, edit_link=own, sku=own, colour=["red", "blue"] * 60), None)
    assert guess.public == ["sku", "colour"]


def test_a_column_that_one_odd_cell_makes_a_keyword_is_named_and_stays_as_closed_as_its_numbers(write):
    columns = {
        "price": [1.5, 2, "ask us", 4, 5],
        "landed_px": [1.5, 2, 3, 4, "see note"],
        "added": ["2024-01-31"] * 4 + ["soon"],
        "shelf": ["007", "008", "009", "010", "top"],
    }
    guess = infer_catalog(write(id=list("abcde"), title=["Oak table"] * 5, **columns), None)
    assert guess.public == ["price"]
    causes = ["line 3: price 'ask us' is not a number", "landed_px 'see note'", "added 'soon' is not a date"]
    assert all(cause in note for cause, note in zip(causes, guess.notes, strict=True))


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("brand", ["Acme", "Nord"], "keyword"),
        ("tags", [["a", "b"], []], "keyword"),
        ("sizes", ["38|39", "40"], "keyword"),
        ("new", [True, False], "keyword"),
        ("in_stock", [1, 0], "keyword"),
        ("shelf", ["007", "12"], "keyword"),
        ("scan", [4006381333931, 4006381333948], "keyword"),
        ("model", [500, 501], "keyword"),
        ("firmware", ["1.2.10", "1.3.11"], "keyword"),
        ("internal_storage", ["64 GB", "128 GB"], "keyword"),
        ("price", [1999, 2000], "number"),
        ("weight", ["1,5", "N/A"], "number"),
        ("revenue", [15_123_456, 215_123_457], "number"),
        ("run_time", [45_000, 46_000], "number"),
        ("year", [1999, 0], "date"),
        ("first_sold", ["2024-01-31", "-"], "date"),
        ("createdAt", [1706711400, 1706711500], "date"),
        ("released", [45322, 44000], "date"),
        ("link", ["https://example.com/a", None], "stored"),
        ("edit_link", ["https://example.com/a", None], "ignored"),
        ("photos", [["a.jpg", "b.png"], []], "stored"),
        ("blank", ["", None], "ignored"),
        ("embedding", [[0.1, -0.2], [1.0, 0.3]], "ignored"),
        ("Unit Cost", [1, 2], "ignored"),
        ("internal_notes", [PROSE, PROSE], "ignored"),
        ("seller_email", ["a@example.com", "b@example.com"], "ignored"),
        ("owner", ["a@example.com", "b@example.com"], "ignored"),
        ("__index_level_0__", [0, 2], "ignored"),
        ("身份证号", ["110101199001010000", "110101199001010001"], "ignored"),
        ("adminComment", ["late again", "chase them"], "ignored"),
        ("供应商", ["甲", "乙"], "ignored"),
    ],
)
def test_a_column_gets_the_role_its_values_suit(write, name, cells, role):
    assert infer_catalog(write(id=[1, 2], title=["a", "b"], **{name: cells}), None).columns[name] == role


def test_an_empty_title_column_means_no_title(write):
    guess = infer_catalog(write(id=[1, 2], title=["", ""], body=["墙上的燃气表，旁边有管道。", "一张证书。"]), None)
    assert (guess.columns, guess.language, guess.snippet) == ({"title": "ignored", "body": "text"}, "zh", "body")


def test_a_title_is_found_without_a_telling_name(write):
    path = write(id=[1, 2], a=["Big Co", "Big Co"], b=["Oak table", "Desk lamp"])
    assert infer_catalog(path, None).columns == {"a": "keyword", "b": "title"}


def test_one_chinese_title_does_not_make_a_chinese_catalog(write):
    assert infer_catalog(write(id=range(20), title=["英雄"] + ["Hero"] * 19), None).language == "en"


def test_a_repeated_id_suggests_the_unique_columns(write):
    path = write(id=[1, 1], variant=["v1", "v2"], title=["Oak table", "Oak table"])
    with pytest.raises(InputError, match=r"line 2: id '1' is also at line 1.*--id.*: variant"):
        infer_catalog(path, None)
    assert infer_catalog(path, "Variant").id == "Variant"


def test_an_id_is_not_invented(write):
    path = write(title=["Oak table", "Desk lamp"], slug=["oak", "lamp"])
    with pytest.raises(InputError, match=r"no column looks like an id.*--id.*slug"):
        infer_catalog(path, None)
    with pytest.raises(InputError, match="no column 'code'"):
        infer_catalog(path, "code")


CELLS = ["1", "1,5", "1.5", "1.234", "2024", "N/A", "1/2/2024", "13/2/2024", "2024-01-31", "[1, 2]", "a|b", "<p>", ""]


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(["date", "price", "x"]), st.lists(st.sampled_from(CELLS), min_size=1, max_size=3))
def test_whatever_is_inferred_can_be_read(write, name, cells):
    path = write(id=range(len(cells)), title=["a"] * len(cells), **{name: cells})
    guess = infer_catalog(path, None, files := FileSettings(date_order="day-first"))
    catalog = CatalogSettings(path="", id=guess.id, columns=guess.columns)
    assert read_documents(path, catalog, files).schema == document_schema(catalog)


def test_a_column_is_opened_only_if_it_is_recognised(write):
    secret = ["coupon_code", "door_code", "seller_iban", "customer_name", "买家昵称"]
    unknown = ["shelf", "brand_contact_person", "客户等级"]
    known = ["Brand", "product_type", "颜色", "Colour Name"]
    columns = {name: ["x a", "y b"] for name in secret + unknown + known}
    columns |= {"date_of_birth": ["1980-02-20", "1975-05-30"], "contract_ends": ["2030-02-20", "2031-05-30"]}
    columns |= {"release_date": ["2020-02-20", "2021-05-30"], "buyer_notes": [PROSE] * 2, "remarks": [PROSE] * 2}
    guess = infer_catalog(write(id=["a", "b"], title=["Oak table", "Lamp"], **columns), None)
    assert (guess.public, guess.snippet, guess.fields) == ([*known, "release_date"], "", ["title"])
    private = [name for name, role in guess.columns.items() if role == "private"]
    assert private == [*secret, "date_of_birth", "buyer_notes"]


def test_a_title_that_was_guessed_by_its_shape_is_searched_and_not_shown(write):
    guess = infer_catalog(write(id=["a", "b"], sold_to=["Ann Lee", "Bo Chen"], brand=["x", "x"]), None)
    assert (guess.columns["sold_to"], guess.fields) == ("title", [])
