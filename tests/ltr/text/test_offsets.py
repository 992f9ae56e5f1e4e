from hypothesis import given, settings
from hypothesis import strategies as st

from ltr.text.analyzer import analyze
from ltr.text.offsets import Finder

PIECES = [
    *["dying", "Skies", "possibilities", "happily", "News", "used", "X-Men", "o'neil", "it's", "Two", "III", "1,000"],
    *["maxRetry", "S24+", "AT&T", "🔥"],
    *[
        "c++",
        "v1.5.2",
        "Café",
        "ＲＴＸ",
        "ﬁne",
        "Ωmega",
        "水壶",
        "a",
        "?",
        "-",
        ".",
        "'",
        " ",
        " ",
        " ",
        "  ",
        "\n",
    ],
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_each_term_is_found_as_often_as_the_analyzer_finds_it(text):
    terms = [token.term for token in analyze(text)]
    for term in set(terms) - {"=水壶"}:
        assert len(list(Finder({term}).occurrences(text))) == terms.count(term), term
