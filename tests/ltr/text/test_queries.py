"""The query language, as a user meets it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ltr

TITLES = [
    "Red leather sofa",
    "Leather red trim for a car",
    "Wireless headphones",
    "Wired headphones with cable",
    "Zip pouch",
    "Spiderman mask",
    "Television stand",
    "Router KX-4090",
    "蓝牙耳机 黑色",
    "有线耳机 白色",
    "笔记本电脑",
    '27" monitor arm for 32" screens',
    "Clean up with rm -rf build, then run java -version",
    "Deadlocks in C#",
    "Kubernetes pods that never start, and a long tale of why",
    "S K 42S02",
]
SYNONYMS = [["settee", "sofa"], ["tv", "television"], ["手提", "笔记本"], ["cans", "wireless headphones"]]
SYNONYMS += [["csharp", "C#"], ["k8s", "kubernetes"]]


@pytest.fixture(scope="module")
def searcher(make_workspace):
    return ltr.load(make_workspace(TITLES, neural=True, queries={"synonyms": SYNONYMS}).root)


def found(searcher, query, ranker="bm25"):
    return [hit["fields"]["title"] for hit in searcher.search(query, ranker=ranker, limit=20)["hits"]]


def test_a_quoted_phrase_goes_to_bm25_and_keeps_its_order(searcher):
    assert found(searcher, '"red leather"', "auto") == found(searcher, "“red leather”", "auto") == ["Red leather sofa"]
    assert searcher.search('"red leather"')["ranker"] == "bm25"
    assert found(searcher, '"sofa red"', "auto") == []


def test_a_phrase_in_a_longer_query_binds_both_legs(searcher):
    assert found(searcher, '"leather red" sofa', "blend") == ["Leather red trim for a car"]


def test_a_phrase_that_nothing_has_is_let_go_openly(searcher):
    reply = searcher.search('"crimson hide" sofa', ranker="blend")
    assert (reply["hits"][0]["id"], reply["corrected_query"]) == ("0", "crimson hide sofa")


def test_inch_marks_are_not_quotes(searcher):
    assert searcher.cascade.retriever.parser.parse('32" or 27" arm').required == ()


@pytest.mark.parametrize("ranker", ["bm25", "vector", "blend", "auto"])
@pytest.mark.parametrize(
    ("query", "kept", "dropped"),
    [("headphones -cable", 2, 3), ('leather -"red trim"', 0, 1), ("耳机 -有线", 8, 9)],
)
def test_a_minus_excludes_from_every_ranker(searcher, ranker, query, kept, dropped):
    titles = found(searcher, query, ranker)
    assert TITLES[kept] in titles
    assert TITLES[dropped] not in titles


def test_a_flag_that_a_document_has_after_the_same_word_excludes_nothing(searcher):
    assert found(searcher, "rm -rf build")[0] == found(searcher, "java -version")[0] == TITLES[12]
    assert TITLES[12] not in found(searcher, "clean -up") + found(searcher, "java -build")


@pytest.mark.parametrize("query", ["kx-4090 router", "sleeping bag -40", "git push --force", "a - b"])
def test_other_hyphens_exclude_nothing(searcher, query):
    assert searcher.cascade.retriever.parser.parse(query).excluded == ()


@pytest.mark.parametrize(
    ("typed", "corrected"),
    [
        ("wirless headphnes", "wireless headphones"),
        ("Red laether sofa -trimm", "Red leather sofa -trimm"),
        ("televisionstand", "television stand"),
        ("couch", None),  # a real word, one letter from "pouch"
        ("KX-4091", None),
        ("routr4090", None),
        ('"wirless"', None),
        ("settee", None),
    ],
)
def test_misspellings_are_corrected_and_the_reply_says_so(searcher, typed, corrected):
    assert searcher.search(typed, ranker="bm25")["corrected_query"] == corrected


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("settee", 0),
        ("TV", 6),
        ("手提", 10),
        ("cans", 2),
        ("csharp", 13),
        ("k8s", 14),
        ("spider man", 5),
        ("spider-man", 5),
        ("藍牙耳機", 8),
        ("wirless", 2),
    ],
)
def test_synonyms_and_other_spellings_find_the_document(searcher, query, first):
    assert found(searcher, query)[0] == TITLES[first]
    candidates = searcher.cascade.retriever.gather(query)
    assert candidates.has_all_terms[candidates.indices[str(first)]]


@given(st.text(max_size=40) | st.text('ab 4-"_.+#耳机“”', max_size=20))
def test_any_query_gets_distinct_hits_best_first(searcher, query):
    hits = searcher.search(query, ranker="blend")["hits"]
    assert len({hit["id"] for hit in hits}) == len(hits)
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
