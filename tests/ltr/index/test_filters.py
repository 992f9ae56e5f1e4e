import random
from collections import Counter

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ltr
from ltr.errors import RequestError

ROWS = [
    {"title": "lamp", "tags": ["Red", "new"], "price": 10, "sold": "1999-12-31T23:00:00Z"},
    {"title": "lamp", "tags": ["blue"], "price": 20.5, "sold": "2000-06-01T12:00:00Z"},
    {"title": "lamp", "tags": [], "price": None, "sold": "2010-01-01T00:00:00Z"},
]


@pytest.fixture(scope="module")
def searcher(make_workspace):
    columns = {"title": "title", "tags": "keyword", "price": "number", "sold": "date"}
    return ltr.load(make_workspace(ROWS, columns=columns, neural=True).root)


@pytest.mark.parametrize("ranker", ["bm25", "vector"])
@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ({"tags": "red"}, "0"),
        ({"tags": ["new", "blue"]}, "01"),
        ({"tags": []}, ""),
        ({"price": []}, ""),
        ({"price": [20.5, 7]}, "1"),
        ({"price": {"gt": 10}}, "1"),
        ({"price": {"lte": 30}, "tags": "blue"}, "1"),
        ({"sold": {"gte": 2000, "lt": 2010}}, "1"),
        ({"sold": {"lte": 2000}}, "01"),
        ({"sold": "2000-06-01"}, "1"),
    ],
)
def test_filters_apply_inside_each_leg(searcher, ranker, filters, ids):
    assert sorted(hit["id"] for hit in searcher.search("lamp", filters=filters, ranker=ranker)["hits"]) == list(ids)


@pytest.mark.parametrize(
    "filters", [{"cost": 1}, {"price": "cheap"}, {"price": {"over": 1}}, {"tags": {"gte": 1}}, {"sold": "soon"}]
)
def test_a_bad_filter_names_its_field(searcher, filters):
    with pytest.raises(RequestError) as error:
        searcher.search("lamp", filters=filters)
    assert error.value.field == f"filters.{next(iter(filters))}"


DRAW = random.Random(0)
MANY = [
    {
        "title": DRAW.choice(["lamp", "desk lamp", "chair"]),
        "tags": DRAW.sample(["Red", "red", "blue", "新品", "a|b"], DRAW.randrange(3)),
        "price": DRAW.choice([None, *range(20)]),
        "margin": DRAW.random(),
    }
    for _ in range(300)
]
PRICES = st.integers(-1, 21)
FILTERS = st.fixed_dictionaries(
    {},
    optional={
        "tags": st.lists(st.sampled_from(["RED", "blue", "新品", "a|b", "none"])),
        "price": st.lists(PRICES) | st.dictionaries(st.sampled_from(["gt", "gte", "lt", "lte"]), PRICES, min_size=1),
    },
)


@pytest.fixture(scope="module")
def many(make_workspace):
    columns = {"title": "title", "tags": "keyword", "price": "number", "margin": "number"}
    sections = {"recall": {"bm25_depth": 25}, "api": {"filters": ["tags", "price"]}, "funnel": {"browse": ["-price"]}}
    return ltr.load(make_workspace(MANY, columns=columns, **sections).root)


def passes(row, filters):
    price, wanted = row["price"], filters.get("price")
    if "tags" in filters and not {tag.lower() for tag in row["tags"]} & {tag.lower() for tag in filters["tags"]}:
        return False
    if not isinstance(wanted, dict):
        return wanted is None or price in wanted
    signs = {"gt": [1], "gte": [0, 1], "lt": [-1], "lte": [-1, 0]}
    return price is not None and all((price > to) - (price < to) in signs[bound] for bound, to in wanted.items())


@given(FILTERS, st.sampled_from(["lamp", ""]), st.sampled_from([None, "price", "-price"]))
def test_hits_counts_and_sorting_equal_brute_force(many, filters, query, sort):
    expected = {str(n): row for n, row in enumerate(MANY) if query in row["title"] and passes(row, filters)}
    reply = many.search(query, filters=filters, facets=["tags"], sort=sort, limit=1000)
    assert sorted(hit["id"] for hit in reply["hits"]) == sorted(expected)
    counts = Counter(tag for row in expected.values() for tag in {tag.lower() for tag in row["tags"]})
    assert ({each["value"].lower(): each["count"] for each in reply["facets"]["tags"]}, reply["total"]) == (
        counts,
        len(expected),
    )
    if sort or not query:
        prices = [expected[hit["id"]]["price"] for hit in reply["hits"]]
        known = sorted((price for price in prices if price is not None), reverse=sort != "price")
        assert prices == known + [None] * (len(prices) - len(known))


@pytest.mark.parametrize(
    "options",
    [{"filters": {"margin": {"gt": 0.5}}}, {"sort": "-margin"}, {"facets": ["title"]}, {"collapse": "margin"}],
)
def test_an_unmarked_column_cannot_be_probed(many, options):
    with pytest.raises(RequestError, match=r"these can: (tags|price)"):
        many.search("lamp", **options)


def test_a_multi_select_facet_ignores_its_own_filter_only(many):
    chosen = many.search("lamp", filters={"tags": "blue", "price": [1, 2]}, facets=["tags"], multi_select=True)
    unchosen = many.search("lamp", filters={"price": [1, 2]}, facets=["tags"])
    assert (chosen["facets"], chosen["total"] < unchosen["total"]) == (unchosen["facets"], True)


def test_chinese_characters_match_only_within_the_querys_words(make_workspace):
    searcher = ltr.load(make_workspace(["无线耳机", "耳机 无线", "无把手 木耳 机器 电线"]).root)
    assert searcher.search("无线耳机", count=True)["total"] == 2


def test_a_tight_filter_still_fills_the_page(indexed_shop, shop):
    rarest = shop.catalog["brand"].value_counts().filter(pl.col("count") >= 10).sort("count", "brand")["brand"][0]
    hits = ltr.load(indexed_shop.root).search("kettle", filters={"brand": rarest}, ranker="blend")["hits"]
    assert len(hits) == 10


def test_sorting_orders_the_matches_and_not_their_neighbours(make_workspace):
    rows = [("Red kettle", 30), ("Large red kettle", 20), ("Red sock", 1), ("Garden hose", 2)]
    documents = [{"title": title, "price": price} for title, price in rows]
    searcher = ltr.load(make_workspace(documents, columns={"title": "title", "price": "number"}, neural=True).root)
    assert [hit["id"] for hit in searcher.search("red kettle", sort="price")["hits"]] == ["1", "0"]
    assert [hit["related"] for hit in searcher.search("red kettle", count=True)["hits"]] == [False, False, True, True]
    assert [hit["id"] for hit in searcher.rerank("", ["0", "new", "2", "1"], sort="price")["hits"]] == [
        "2",
        "new",
        "1",
        "0",
    ]


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "America/New_York"])
def test_a_day_is_the_catalogs_own(make_workspace, zone):
    days = ["2020-12-31 23:00", "2021-01-01 00:30", "2021-01-01", "2021-01-01 23:30", "2021-01-02"]
    rows = [{"title": "lamp", "sold": day} for day in days]
    workspace = make_workspace(rows, columns={"title": "title", "sold": "date"}, catalog={"timezone": zone})
    assert [hit["id"] for hit in ltr.load(workspace.root).search("lamp", filters={"sold": "2021-01-01"})["hits"]] == [
        "1",
        "2",
        "3",
    ]


@pytest.mark.parametrize(("zone", "hour"), [("Asia/Shanghai", 8), ("America/New_York", 19)])
def test_a_time_that_falls_on_midnight_utc_is_still_a_time(make_workspace, zone, hour):
    at, sections = f"2021-01-05T{hour:02}:00:00", {"catalog": {"timezone": zone}, "api": {"fields": ["sold"]}}
    rows = [{"title": "lamp", "sold": each} for each in (at, f"20210105{hour:02}0000")]
    searcher = ltr.load(make_workspace(rows, columns={"title": "title", "sold": "date"}, **sections).root)
    asked = [at, "2021-01-05", {"gte": at}, {"lte": at}, {"gt": at}, {"lt": at}, "2021-01-06"]
    assert [len(searcher.search("lamp", filters={"sold": each})["hits"]) for each in asked] == [2, 2, 2, 2, 0, 0, 0]
    assert searcher.search("lamp")["hits"][0]["fields"]["sold"].endswith("T00:00:00+00:00")


@pytest.mark.parametrize("cells", [(True, False), (1, 0), ("1.0", "0.0"), ("Yes", "No"), ("是", "否")])
def test_a_flag_is_found_however_the_catalog_spells_it(make_workspace, cells):
    rows = [{"title": "lamp", "new": cell} for cell in cells]
    searcher = ltr.load(make_workspace(rows, columns={"title": "title", "new": "keyword"}).root)
    asked = [True, False, *([1, 0.0] if cells[0] in (1, "1.0") else [])]
    found = [[hit["id"] for hit in searcher.search("lamp", filters={"new": each})["hits"]] for each in asked]
    assert found == [["0"], ["1"]] * (len(asked) // 2)


@pytest.mark.parametrize(
    ("wanted", "ids"),
    [
        ({"added": {"gte": 1707091200000}}, "12"),
        ({"added": 1707091200}, "1"),
        ({"added": {"lt": "1707130800000000"}}, "01"),
        ({"added": "2024-02"}, "1"),
        ({"added": {"gt": "2024-2"}}, "2"),
        ({"price": [{"lt": 2}, {"gte": 3}]}, "02"),
        ({"price": [2, {"gt": 2}]}, "12"),
        ({"brand": "Caf\u00e9"}, "01"),
        ({"brand": "cafe\u0301"}, "01"),
    ],
)
def test_filters_as_programs_write_them(make_workspace, wanted, ids):
    cells = [("2023-12-31", "Caf\u00e9"), ("2024-02-05T10:00Z", "Cafe\u0301"), ("2024-03-01", "Other")]
    rows = [{"title": "lamp", "added": at, "price": n + 1, "brand": brand} for n, (at, brand) in enumerate(cells)]
    workspace = make_workspace(rows, columns={"title": "title", "added": "date", "price": "number", "brand": "keyword"})
    searcher = ltr.load(workspace.root)
    assert "".join(hit["id"] for hit in searcher.search("lamp", filters=wanted)["hits"]) == ids
    assert searcher.search("lamp", facets=["brand"])["facets"]["brand"][0] == {"value": "Caf\u00e9", "count": 2}
    for wrong, message in (({"added": 170709}, "is not a date"), ({"price": [[1]]}, "is not a number")):
        with pytest.raises(ltr.errors.RequestError, match=message):
            searcher.search("lamp", filters=wrong)
