"""Filters, facets, sorts and similar documents on each kind of index, against plain Python on generated products."""

import json
import random
from collections import Counter

import pytest

import ltr
from ltr.errors import RequestError
from ltr.index.build.update import update_index

COLUMNS = {"title": "title", "brand": "keyword", "category": "keyword", "price": "number", "rating": "number"}
COLUMNS |= {"added": "date", "image": "stored", "supplier": "private"}
MAPPING = {name: {"type": "keyword"} for name in ("brand", "category", "image", "supplier")}
MAPPING |= {
    "title": {"type": "text"},
    "price": {"type": "double"},
    "rating": {"type": "double"},
    "added": {"type": "date"},
}
CATEGORIES = ["Home > Kitchen > Kettles", "Home > Kitchen > Pans", "Home > Lamps", "Homeware", None]
draw = random.Random(0)
ROWS = [
    {
        "id": f"P{number:02}",
        "title": f"{draw.choice(['red', 'blue', 'steel'])} {draw.choice(['kettle', 'lamp', 'pan'])}",
        "brand": draw.choice(["Acme", "Zed", "Oak", None]),
        "category": draw.choice(CATEGORIES),
        "price": draw.choice([None, round(draw.lognormvariate(3, 1.5), 2), 20]),
        "rating": draw.choice([None, 1, 2, 3]),
        "added": draw.choice([None, f"{draw.randint(2019, 2024)}-0{draw.randint(1, 9)}-15"]),
        "image": f"https://img.example/{number}.png",
        "supplier": "north",
    }
    for number in range(90)
]


@pytest.fixture(scope="module")
def embedded(make_workspace):
    return make_workspace(ROWS, columns=COLUMNS, api={"fields": ["title", "image"]})


@pytest.fixture(scope="module", params=["embedded", "cluster", "attached"])
def workspace(request, embedded, copy_of, configure):
    if request.param == "embedded":
        return embedded
    cluster = {"hosts": request.getfixturevalue("hosts"), "index": request.getfixturevalue("new_name")(), "shards": 2}
    if request.param == "attached":
        documents = {row["id"]: {name: row[name] for name in COLUMNS} for row in ROWS}
        cluster |= {"index": request.getfixturevalue("users_index")(documents, MAPPING), "attach": True}
    update_index(workspace := configure(copy_of(embedded).root, cluster=cluster | {"timeout_ms": 60_000}))
    return workspace


@pytest.fixture(scope="module")
def searcher(workspace):
    return ltr.load(workspace.root)


def ids(reply):
    return [hit["id"] for hit in reply["hits"]]


FILTERS = [
    ({"brand": {"not": "acme"}}, lambda row: row["brand"] != "Acme"),
    ({"brand": {"not": ["Acme", None]}}, lambda row: row["brand"] in ("Zed", "Oak")),
    ({"brand": None}, lambda row: row["brand"] is None),
    ({"brand": ["Zed", None], "added": {"not": None}}, lambda row: row["brand"] in ("Zed", None) and row["added"]),
    ({"price": [{"lt": 10}, {"gt": 50}, None]}, lambda row: not 10 <= (row["price"] or 0) <= 50),
    ({"price": {"gte": 10, "not": 20}}, lambda row: (row["price"] or 0) >= 10 and row["price"] != 20),
    ({"added": {"not": {"gte": "2022"}}}, lambda row: (row["added"] or "") < "2022"),
    ({"id": ["P01", "P02", "p03", "gone"]}, lambda row: row["id"] in ("P01", "P02")),
    ({"id": {"not": "P01"}, "brand": {"not": []}}, lambda row: row["id"] != "P01"),
    ({"category": "home"}, lambda row: (row["category"] or "").startswith("Home >")),
    ({"category": {"not": "Home > Kitchen"}}, lambda row: "Kitchen" not in (row["category"] or "")),
]


@pytest.mark.parametrize(("filters", "holds"), FILTERS, ids=[str(each) for each, _ in FILTERS])
def test_a_filter_selects_the_same_for_a_request_and_for_a_rule(
    searcher, workspace, copy_of, configure, filters, holds
):
    expected = [row["id"] for row in ROWS if holds(row)]
    assert sorted(ids(searcher.search("", filters=filters, limit=100))) == expected
    in_toml = json.loads(json.dumps(filters).replace("null", '""'))
    ruled = ltr.load(configure(copy_of(workspace).root, rules=[{"action": "bury", "where": in_toml}]).root)
    hits = ruled.search("", limit=100, explain=True)["hits"]
    assert sorted(hit["id"] for hit in hits if hit["explain"]["rules"]) == expected


@pytest.mark.parametrize("column", ["price", "rating", "added"])
def test_buckets_hold_every_value_once_and_each_is_its_own_filter(searcher, column):
    reply = searcher.search("red", facets=[column])
    values = [row[column] for row in ROWS if "red" in row["title"] and row[column] is not None]
    buckets = reply["facets"][column]
    assert reply["facet_stats"][column] == {"min": min(values), "max": max(values)}
    assert (sum(each["count"] for each in buckets), 2 < len(buckets) <= 10) == (len(values), True)
    for bucket in buckets:
        assert searcher.search("red", filters={column: bucket["range"]}, count=True)["total"] == bucket["count"]


def test_a_tree_counts_each_level(searcher):
    paths = [row["category"].split(" > ") for row in ROWS if row["category"]]
    expected = Counter(" > ".join(path[:depth]) for path in paths for depth in range(1, len(path) + 1))
    facet = searcher.search("", facets=["category"])["facets"]["category"]
    assert {each["value"]: each["count"] for each in facet} == expected
    assert [each.get("parent", "") for each in facet] == [each["value"].rpartition(" > ")[0] for each in facet]


def test_tick_boxes_keep_their_other_values_and_list_what_is_under_the_ticked_one(workspace, copy_of, configure):
    searcher = ltr.load(configure(copy_of(workspace).root, api={"facet_values": 2}).root)
    filters = {"category": "Home > Lamps", "price": {"lt": 21}}
    reply = searcher.search("", filters=filters, facets=["category", "price"], multi_select=True)
    assert "Home > Lamps" in [each["value"] for each in reply["facets"]["category"]]
    assert reply["facet_stats"]["price"]["max"] > 21


def test_later_sort_keys_only_break_ties(searcher):
    def key(row):
        return row["rating"] is None, -(row["rating"] or 0), row["price"] is None, row["price"] or 0

    by_id = {row["id"]: row for row in ROWS}
    found = ids(searcher.search("", sort=["-rating", "price"], limit=100))
    assert [key(by_id[each]) for each in found] == sorted(map(key, ROWS))


def test_a_request_chooses_among_the_open_fields(searcher):
    (hit,) = searcher.search("", filters={"id": "P00"}, fields=["image", "rating"])["hits"]
    assert hit["fields"] == {"image": "https://img.example/0.png", "rating": ROWS[0]["rating"]}
    assert "supplier" not in searcher.document("P00")["fields"]
    assert searcher.search("img")["hits"] == []
    with pytest.raises(RequestError, match="'supplier' cannot be used"):
        searcher.search("", fields=["supplier"])


def test_similar_documents_obey_a_searchs_options_and_leave_out_the_original(searcher):
    by_id = {row["id"]: row for row in ROWS}
    reply = searcher.similar("P00", limit=3)
    assert (reply["ranker"], "P00" in ids(reply)) == ("similar", False)
    assert all(set(by_id[each]["title"].split()) & set(by_id["P00"]["title"].split()) for each in ids(reply))
    cheap = searcher.similar("P00", filters={"price": {"lt": 20}}, sort="price", facets=["brand"], limit=100)
    prices = [by_id[each]["price"] for each in ids(cheap)]
    assert (prices, max(prices) < 20, cheap["total"]) == (sorted(prices), True, len(prices))


def test_a_hidden_document_cannot_be_read_be_the_original_or_be_suggested(workspace, copy_of, configure, searcher):
    lamps = [row["id"] for row in ROWS if "lamp" in row["title"] or "Lamps" in (row["category"] or "")]
    hiding = ltr.load(configure(copy_of(workspace).root, rules=[{"action": "hide", "ids": lamps}]).root)
    for ask in (hiding.document, hiding.similar):
        with pytest.raises(RequestError, match="no document has the id"):
            ask(lamps[0])
    assert searcher.suggest("lam")["suggestions"][0]["text"].startswith("lamp")
    assert hiding.suggest("lam")["suggestions"] == []
