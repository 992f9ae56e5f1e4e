"""Queries as people type them, before any training and with trees that disagree."""

from dataclasses import replace

import numpy as np
import pytest

import ltr
from ltr.ranking.messages import SearchRequest

TITLES = [
    *["Copper tube 3/4 in.", "Copper tube 1¾ inch", "Copper tube 4 in.", "Jug 2.5 L", "Jug 5 L", "Jug 0.25 L"],
    *[
        "Flash drive 64GB",
        "Flash drive 8GB, speed 64",
        "Cable 1.80 m",
        "Cable 80 m",
        "Freezer pack -18",
        "Freezer pack 18",
    ],
    *["2 in. x 6 in. x 10 ft. cedar plank", "2 in. x 10 in. x 6 ft. cedar plank"],
    *["Toaster with two slots", "Condition report", "Hair conditioner", "Driver v4.1.7", "Driver v4.2.7"],
    *["Error TNS-00505", "Error TNS-01505", "Universal remote", "University hoodie", "Iron, steel and brass"],
    *["Iron steel gate", "Smørrebrød plate", "Œillet seeds", "The openFileLimit setting", "Pixel 8+ cover"],
    *["Pixel 8 cover", "H&M scarf", "Size M scarf", "Sticker 🚀", "Sticker 🌵", "Use tar -xzf to unpack", "About tar"],
    *["Scented candle @ 30", "Plain candle @ 12", "Non slip mat", "Cotton mat", "Sugar free gum", "Sugar cubes"],
    *["Acme - Tablet / 10 inch screen / 128 GB / Wi-Fi", "Acme - Tablet Stand", "Sleeve for Acme Tablet"],
    *[
        "四室两厅 公寓",
        "3室2厅 公寓",
        "大学城 公寓",
        "大学，城市地图",
        "华为 充电器",
        "中华为民 纪念章",
        "有线 键盘",
        "蓝牙 键盘",
    ],
]
CHECKS = {
    '3/4" copper tube': "Copper tube 3/4 in.",
    "1 3/4 in copper tube": "Copper tube 1¾ inch",
    "copper tube 4 inches": "Copper tube 4 in.",
    "2,5 l jug": "Jug 2.5 L",
    "250 ml jug": "Jug 0.25 L",
    "64 gb flash drive": "Flash drive 64GB",
    "cable 1.8m": "Cable 1.80 m",
    "2x6x10 plank": "2 in. x 6 in. x 10 ft. cedar plank",
    "toas": "Toaster with two slots",
    "hair conditio": "Hair conditioner",
    "driver v4.1": "Driver v4.1.7",
    "TNS-505": "Error TNS-00505",
    '"universal"': "Universal remote",
    '"iron steel"': "Iron steel gate",
    "smorrebrod": "Smørrebrød plate",
    "oeillet": "Œillet seeds",
    "file limit": "The openFileLimit setting",
    "pixel 8 plus": "Pixel 8+ cover",
    "h&m": "H&M scarf",
    "🚀 sticker": "Sticker 🚀",
    "how does tar -xzf work": "Use tar -xzf to unpack",
    "candle not scented": "Plain candle",
    "candle under $20": "Plain candle",
    "candle 20元以上": "Scented candle",
    "non slip mat": "Non slip mat",
    "sugar free": "Sugar free gum",
    "4室2厅": "四室两厅 公寓",
    '"大学城"': "大学城 公寓",
    "华为": "华为 充电器",
    "键盘 不要蓝牙": "有线 键盘",
}


@pytest.fixture(scope="module")
def searcher(make_workspace):
    rows = [
        {"title": title, "price": float(price or 50)} for title, _, price in (each.partition(" @ ") for each in TITLES)
    ]
    return ltr.load(make_workspace(rows, columns={"title": "title", "price": "number"}).root)


def matches(searcher, query, **options):
    hits = searcher.search(query, count=True, limit=50, **options)["hits"]
    return [hit["fields"]["title"] for hit in hits if not hit["related"]]


@pytest.mark.parametrize("query", CHECKS)
def test_the_one_match_comes_first(searcher, query):
    assert searcher.search(query)["hits"][0]["fields"]["title"] == CHECKS[query]
    assert matches(searcher, query) == [CHECKS[query]] or "plank" in query  # any order of the same sides matches


class Contrary:
    """Trees that have learnt to love every near miss."""

    def score(self, candidates, indices=None):
        return np.where(candidates.coverage > 0.4, 2 - candidates.even_blend, 0)


@pytest.mark.parametrize(
    "query",
    [
        query
        for query in CHECKS
        if any(mark in query for mark in '0123456789"') and "plus" not in query and "v4" not in query
    ]
    + ["candle not scented", "键盘 不要蓝牙"],
)
def test_no_model_undoes_a_quantity_a_quote_or_what_was_ruled_out(searcher, query):
    cascade = replace(searcher.cascade, trained=replace(searcher.cascade.trained, scorer=Contrary()))
    titles = [hit.fields["title"] for hit in cascade.search(SearchRequest(query=query)).hits]
    assert next(title for title in titles if set(title.split()) & set(CHECKS[query].split())) == CHECKS[query]


def test_a_minus_sign_counts(searcher):
    assert searcher.search("freezer pack -18")["hits"][0]["fields"]["title"] == "Freezer pack -18"


def test_a_product_comes_before_its_accessories_and_what_is_for_it_is_no_match(searcher):
    assert matches(searcher, "tablet") == ["Acme - Tablet / 10 inch screen / 128 GB / Wi-Fi", "Acme - Tablet Stand"]
    assert matches(searcher, "tablet sleeve") == matches(searcher, "sleeve for tablet") == ["Sleeve for Acme Tablet"]


@pytest.mark.parametrize(
    ("query", "excluded", "filters"),
    [
        ("mat -cotton", ["cotton"], {}),
        ("candle without scented", ["scented"], {}),
        ("candle between $10 and $15.50", [], {"price": {"gte": 10, "lte": 15.5}}),
        ("candle 30 dollars or less", [], {"price": {"lte": 30}}),
        ("公寓 1,200元以下", [], {"price": {"lte": 1200}}),
        ("candle not over $ 15", [], {"price": {"lte": 15}}),
        ("candle under twenty dollars over $5", [], {"price": {"lt": 20, "gt": 5}}),
        ("公寓 不低于一千元", [], {"price": {"gte": 1000}}),
        ("candle under $1k", [], {"price": {"lt": 1000}}),
        ("pixel max 256", [], {}),
        ("scarf -m -size", ["m", "size"], {}),
        ("flash drive w/o 64gb", ["64gb"], {}),
        ("键盘非蓝牙", ["蓝牙"], {}),
        ("jug under 3 l", [], {}),
        ("tube under 30 inch", [], {}),
        ("tar -v", [], {}),
        ('candle "not scented"', [], {}),
        ("why is my candle not scented at all any more", [], {}),
    ],
)
def test_the_reply_says_what_was_understood(searcher, query, excluded, filters):
    reply = searcher.search(query)
    assert (reply["excluded"], reply["query_filters"]) == (excluded, filters)


def test_a_price_is_not_understood_where_callers_may_not_filter_by_it(make_workspace):
    workspace = make_workspace(
        [{"title": "candle", "price": 30}], columns={"title": "title", "price": "number"}, api={"filters": []}
    )
    reply = ltr.load(workspace.root).search("candle under $20")
    assert (len(reply["hits"]), reply["query_filters"]) == (1, {})


def test_a_negation_spares_what_says_so_itself_and_a_fault_is_no_negation(make_workspace):
    titles = ["Sugar free gum", "Cane sugar gum", "Mint gum", "Why a phone fails at charging", "Phone case"]
    searcher = ltr.load(make_workspace(titles).root)
    assert set(matches(searcher, "gum without sugar")) == {"Sugar free gum", "Mint gum"}
    assert matches(searcher, "phone not charging") == [titles[3]]


def test_an_exclusion_is_exact(searcher):
    assert matches(searcher, "hoodie -universal") == ["University hoodie"]
    assert matches(searcher, "地图 -学城") == ["大学，城市地图"]


def test_highlights_stay_inside_a_quoted_phrase(make_workspace):
    searcher = ltr.load(make_workspace(["Green tea. Green, tea and more teas: green tea", "绿色，茶叶 绿茶"]).root)
    marked = [searcher.search(query)["hits"][0]["highlights"]["title"]["html"] for query in ('"green tea"', '"绿茶"')]
    assert [each.replace("<mark>", "[").replace("</mark>", "]") for each in marked] == [
        "[Green] [tea]. Green, tea and more teas: [green] [tea]",
        "绿色，茶叶 [绿茶]",
    ]


def test_a_longer_synonym_is_a_phrase_and_one_may_work_one_way(make_workspace):
    titles = ["hot dog buns", "dog coat for hot days", "frankfurter", "macbook air", "laptop"]
    queries = {"synonyms": [["frankfurter", "hot dog"]], "also_finds": {"laptop": ["macbook"]}}
    searcher = ltr.load(make_workspace(titles, queries=queries).root)
    assert matches(searcher, "frankfurter") == ["frankfurter", "hot dog buns"]
    assert (matches(searcher, "laptop"), matches(searcher, "macbook")) == (["laptop", "macbook air"], ["macbook air"])


def test_a_real_word_is_corrected_where_the_rest_of_the_query_says_so(make_workspace):
    searcher = ltr.load(make_workspace([f"Adel album {n}" for n in range(25)] + ["Addel valley map"]).root)
    assert [searcher.search(query)["corrected_query"] for query in ("addel album", "addel map")] == ["adel album", None]


@pytest.mark.slow
def test_what_is_only_nearest_is_no_match(make_workspace):
    searcher = ltr.load(make_workspace(["Lash serum", "Velvet sofa", "Garden rake", "Road atlas"], neural=True).root)
    assert (matches(searcher, "toothpaste", ranker="blend"), matches(searcher, "couch", ranker="blend")) == (
        [],
        ["Velvet sofa"],
    )
