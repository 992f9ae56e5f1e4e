import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ltr
from ltr.features.events.log import EventLog
from ltr.index.build.update import update_index
from ltr.releases import roll_back

DRAW = random.Random(0)
ROWS = [
    {"title": "lamp " + "tall " * DRAW.randrange(4), "family": DRAW.choice([None, *"abcdefghijkl"]), "stock": n % 5}
    for n in range(90)
]
RULES = [
    {"action": "bury", "where": {"stock": 0}},
    {"action": "pin", "ids": ["89"], "queries": ["lamp"]},
    {"action": "hide", "ids": ["1"]},
    {"action": "boost", "by": "stock"},
]


def ids(reply):
    return [hit["id"] for hit in reply["hits"]]


@pytest.fixture(scope="module")
def searcher(make_workspace):
    columns = {"title": "title", "family": "keyword", "stock": "number"}
    return ltr.load(
        make_workspace(ROWS, columns=columns, recall={"bm25_depth": 20, "vector_depth": 5}, rules=RULES).root
    )


@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=4),
    st.sampled_from(["lamp", ""]),
    st.fixed_dictionaries(
        {}, optional={"sort": st.just("-stock"), "collapse": st.just("family"), "filters": st.just({"stock": [0, 3]})}
    ),
)
def test_pages_of_any_sizes_neither_repeat_nor_skip(searcher, sizes, query, options):
    paged, more = [], True
    while more:
        size = sizes[len(paged) % len(sizes)]
        reply = searcher.search(query, offset=len(paged), limit=size, **options)
        paged, more = paged + ids(reply), reply["more"]
        assert len(reply["hits"]) == size or not more
    assert paged == ids(searcher.search(query, limit=1000, **options))

    kept = {
        str(n): row for n, row in enumerate(ROWS) if n != 1 and ("filters" not in options or row["stock"] in (0, 3))
    }
    family_of = {doc_id: "collapse" in options and row["family"] or doc_id for doc_id, row in kept.items()}  # noqa: RUF021
    assert sorted(map(family_of.get, paged)) == sorted(set(family_of.values()))
    in_stock = [kept[doc_id]["stock"] > 0 for doc_id in paged]
    assert in_stock == sorted(in_stock, reverse=True)


def test_later_pages_keep_the_first_pages_ranker_in_any_worker(champion_shop, copy_of):
    workspace = copy_of(champion_shop)
    whole = ids(ltr.load(workspace.root).search("steel", limit=15))
    first = ltr.load(workspace.root).search("steel", limit=5, log=True)
    roll_back(workspace)
    update_index(workspace, delete=[whole[6]])
    other = ltr.load(workspace.root)
    second = other.search("steel", limit=5, offset=5, log=True)
    assert (second["ranker"], second["model"], ids(second)) == ("lambdamart", first["model"], whole[5:6] + whole[7:10])

    assert other.search("steel", limit=5, log=True)["ranker"] == "blend"  # someone else, equally anonymous
    third = other.search("steel", limit=5, offset=10, log=True, continues=first["search_id"])
    assert ids(third) == whole[10:]
    logged = EventLog(workspace.events).impressions().filter(search_id=third["search_id"])
    assert logged["position"].to_list() == [11, 12, 13, 14, 15]
    assert other.search("steel", offset=5, log=True, user_id="another")["ranker"] == "blend"


@pytest.mark.parametrize("options", [{"collapse": "family"}, {"sort": "stock"}, {"limit": 30}], ids=str)
def test_a_deletion_between_pages_shifts_nothing(make_workspace, options):
    columns = {"title": "title", "family": "keyword", "stock": "number"}
    workspace = make_workspace(ROWS, columns=columns, recall={"bm25_depth": 20})
    searcher, options = ltr.load(workspace.root), {"limit": 4} | options
    whole, size = ids(searcher.search("lamp", **options | {"limit": 100})), options["limit"]
    update_index(workspace, delete=ids(searcher.search("lamp", **options))[-1:])
    assert ids(searcher.search("lamp", offset=size, **options)) == whole[size : 2 * size]
