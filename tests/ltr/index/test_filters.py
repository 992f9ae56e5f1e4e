import pytest

import ltr
from ltr.errors import RequestError

ROWS = [
    {"title": "lamp", "tags": ["Red", "new"], "price": 10, "sold": "1999-12-31T23:00:00Z"},
    {"title": "lamp", "tags": ["blue"], "price": 20.5, "sold": "2000-06-01T12:00:00Z"},
    {"title": "lamp", "tags": [], "price": None, "sold": "2010-01-01T00:00:00Z"},
]


@pytest.fixture(scope="module")
def engine(make_workspace):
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
def test_filters_apply_inside_each_leg(engine, ranker, filters, ids):
    assert sorted(hit["id"] for hit in engine.search("lamp", filters=filters, ranker=ranker)["hits"]) == list(ids)


@pytest.mark.parametrize(
    "filters", [{"cost": 1}, {"price": "cheap"}, {"price": {"over": 1}}, {"tags": {"gte": 1}}, {"sold": None}]
)
def test_a_bad_filter_names_its_field(engine, filters):
    with pytest.raises(RequestError) as error:
        engine.search("lamp", filters=filters)
    assert error.value.field == f"filters.{next(iter(filters))}"
