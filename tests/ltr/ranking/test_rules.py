from datetime import datetime
from types import SimpleNamespace

import pytest

import ltr
from ltr.errors import InputError
from ltr.features.model.assembly import assemble
from ltr.ranking import rules
from ltr.training.data.judged import JudgedQuery
from ltr.training.evaluation.rule_costs import rule_costs

ROWS = [
    {"id": "best", "title": "steel kettle", "stock": 0, "margin": 1},
    {"id": "close", "title": "steel kettle set", "stock": 3, "margin": 5},
    *({"id": f"far{n}", "title": f"steel sink number {'one ' * n}", "stock": 3, "margin": 10**n} for n in range(5)),
    {"id": "RTX-4090", "title": "RTX-4090 card", "stock": 0, "margin": 0},
    {"id": "RTX-4070", "title": "RTX-4070 card", "stock": 9, "margin": 99},
]
BURY = {"action": "bury", "where": {"stock": 0}, "name": "sold out"}


@pytest.fixture
def ruled(make_workspace):
    columns = {"title": "title", "stock": "number", "margin": "number"}
    return lambda *given: make_workspace(ROWS, columns=columns, rules=list(given))


def ids(workspace, query="steel kettle", **options):
    return [hit["id"] for hit in ltr.load(workspace.root).search(query, **options)["hits"]]


def test_a_boost_settles_a_close_call_and_no_pile_of_them_drowns_relevance(ruled):
    assert ids(ruled())[:2] == ["best", "close"]
    assert ids(ruled({"action": "boost", "ids": ["close"], "strength": 1}))[:2] == ["close", "best"]
    greedy = ids(ruled(*[{"action": "boost", "by": "margin", "strength": 1}] * 20))
    assert set(greedy[:2]) == {"best", "close"}


def test_what_is_buried_goes_last_and_explain_says_why(ruled):
    hits = ltr.load(ruled(BURY).root).search("steel kettle", explain=True)["hits"]
    assert (hits[-1]["id"], hits[-1]["explain"]["rules"], hits[-1]["explain"]["rank_before_rules"]) == (
        "best",
        ["sold out"],
        1,
    )
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)


@pytest.mark.parametrize("query", ["RTX-4090", "rtx 4090 card"])
def test_no_boost_or_burial_puts_a_near_miss_over_the_exact_match(ruled, query):
    assert ids(ruled(BURY, {"action": "boost", "by": "margin", "strength": 1}), query)[0] == "RTX-4090"


def test_a_pin_is_for_its_queries_and_yields_to_filters_and_hiding(ruled):
    pin = {"action": "pin", "ids": ["RTX-4070", "gone", "far4"], "queries": ["Steel  Kettle"]}
    workspace = ruled(pin)
    assert (ids(workspace)[:3], ids(workspace, "kettle")[0]) == (["RTX-4070", "far4", "best"], "best")
    assert ids(workspace, filters={"stock": 3})[0] == "far4"
    assert ids(ruled(pin, {"action": "hide", "where": {"stock": 9}}))[0] == "far4"
    assert ids(ruled(pin | {"where": {"stock": {"lt": 5}}}))[:2] == ["far4", "best"]
    assert ids(ruled({"action": "pin", "where": {"margin": {"gt": 99}}}))[:2] == ["far2", "best"]
    assert [hit["id"] for hit in ltr.load(workspace.root).rerank("steel kettle", ["best", "far4"])["hits"]] == [
        "far4",
        "best",
    ]


def test_what_is_hidden_is_in_no_list_or_count(ruled):
    searcher = ltr.load(ruled({"action": "hide", "ids": ["best"]}).root)
    replies = [searcher.search("kettle", count=True), searcher.search("kettle", sort="stock"), searcher.search("")]
    replies.append(searcher.rerank("kettle", ["best", "close"], ranker="given"))
    assert all(reply["hits"] and "best" not in [hit["id"] for hit in reply["hits"]] for reply in replies)
    assert replies[0]["total"] == 1


def test_evaluation_shows_what_each_rule_costs(ruled):
    cascade = assemble(ruled(BURY, {"action": "hide", "ids": ["RTX-4070"]}))
    costs = {
        cost.rule: cost.change.mean for cost in rule_costs(cascade, [JudgedQuery("", "steel kettle", {"best": 1})])
    }
    assert costs == pytest.approx({"sold out": 1 / 3 - 1, "hide RTX-4070": 0, "all together": 1 / 3 - 1})


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("where = {stok = 0}", "rules.0.where.stok"),
        ("where = {stock = 'none'}", "number column"),
        ("", "which documents"),
    ],
)
def test_a_mistake_in_a_rule_typed_into_the_settings_is_named(ruled, rule, message):
    path = ruled().root / "ltr.toml"
    path.write_text(f"{path.read_text()}\n[[rules]]\naction = 'bury'\n{rule}\n")
    with pytest.raises(InputError, match=message):
        ltr.load(path.parent)


def test_a_private_column_serves_rules_and_cannot_be_searched_or_filtered(make_workspace):
    rows = [{"title": "lamp", "supplier": name} for name in ("Hushcorp", "Secretco")]
    rules = [{"action": "hide", "where": {"supplier": "hushcorp"}}]
    columns = {"title": "title", "supplier": "private"}
    workspace = make_workspace(rows, columns=columns, rules=rules, api={"filters": ["supplier"]})
    assert (ids(workspace, "lamp"), ids(workspace, "secretco"), ids(workspace, "secretko")) == (["1"], [], [])
    with pytest.raises(InputError, match="cannot be filtered"):
        ids(workspace, filters={"supplier": "secretco"})


def test_a_rule_on_an_ignored_column_is_refused_and_then_says_that_it_awaits_the_index(make_workspace, configure):
    rules = [{"action": "hide", "where": {"maker": "acme"}}]
    root = make_workspace([{"title": "lamp", "maker": "acme"}], columns={"title": "title", "maker": "ignored"}).root
    with pytest.raises(ValueError, match="needs 'maker', which is ignored"):
        configure(root, rules=rules)
    configure(root, rules=rules, catalog={"columns": {"title": "title", "maker": "private"}})
    assert "is off until" in ltr.load(root).search("lamp")["degraded"][0]


def test_a_rule_for_a_query_holds_for_its_plural_and_its_misspelling(ruled):
    workspace = ruled(
        {"action": "pin", "ids": ["RTX-4070"], "queries": ["kettle"]},
        {"action": "hide", "ids": ["close"], "queries": ["kettle"]},
    )
    assert [ids(workspace, query) for query in ("kettle", "Kettles", "ketle")] == [["RTX-4070", "best"]] * 3
    assert ids(workspace, "steel kettle")[:2] == ["best", "close"]


def test_pins_take_their_positions_and_scores_still_fall(ruled):
    workspace = ruled(
        {"action": "pin", "ids": ["RTX-4070", "far4"], "position": 2},
        {"action": "pin", "ids": ["far3"], "position": 99},
        BURY,
    )
    hits = ltr.load(workspace.root).search("steel kettle")["hits"]
    assert [hit["id"] for hit in hits[:3] + hits[-2:]] == ["close", "RTX-4070", "far4", "far3", "best"]
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)


def test_a_rule_for_a_category_page_holds_there_alone(make_workspace):
    rows = [{"title": "pan", "category": "Home > Kitchen", "price": price} for price in (1, 2, 3)]
    rule = {"action": "pin", "ids": ["2"], "page": {"category": "Home"}}
    workspace = make_workspace(rows, columns={"title": "title", "category": "keyword", "price": "number"}, rules=[rule])
    assert ids(workspace, "", filters={"category": ["home"], "price": {"gt": 1}}) == ["2", "1"]
    assert ids(workspace, "")[0] == ids(workspace, "pan", filters={"category": "Home"})[0] == "0"


def test_a_rule_ends_after_its_last_day_with_no_restart(ruled, monkeypatch):
    searcher = ltr.load(ruled({"action": "pin", "ids": ["far4"], "until": "2030-06-01"}).root)
    for day, first in ((1, "far4"), (2, "best")):
        monkeypatch.setattr(rules, "datetime", SimpleNamespace(now=lambda zone, day=day: datetime(2030, 6, day, 23)))
        assert searcher.search("steel kettle")["hits"][0]["id"] == first


def test_a_quoted_query_has_no_other_forms_and_an_exclusion_is_another_query(ruled):
    workspace = ruled({"action": "pin", "ids": ["far0"], "queries": ['"kettles"', "kettle set"]})
    firsts = [ids(workspace, query)[0] for query in ("Kettles", "kettle sets", "kettle", "kettle -set")]
    assert firsts == ["far0", "far0", "best", "best"]


def test_a_rule_may_name_a_cell_of_tags_as_the_catalog_writes_it(make_workspace):
    rows = [{"id": tags, "title": "kettle", "tags": tags} for tags in ("sale, recalled", "sale", "recalled")]
    hide = {"action": "hide", "where": {"tags": "sale, recalled"}}
    workspace = make_workspace(rows, columns={"title": "title", "tags": "keyword"}, rules=[hide])
    assert sorted(ids(workspace, "kettle")) == ["recalled", "sale"]
