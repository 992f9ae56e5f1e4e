import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ltr.ranking.snippets import SNIPPET_CHARACTERS, Highlighter
from ltr.settings import QuerySettings
from ltr.text.query import QueryParser

# Each query, and the ways in which a document may write it.
SPELLINGS = {
    "run": ["Running", "RUNS", "ｒｕｎ"],
    "cafe": ["Café", "cafe\u0301", "CAFÉS"],
    "strasse": ["Straße"],
    "office": ["oﬃce"],
    "istanbul": ["İstanbul"],
    "rtx4090": ["RTX-4090", "ＲＴＸ４０９０"],
    "oneill": ["O'Neill", "O’Neill"],
    "手机": ["手机", "手機"],
}
FILLER = [
    "plain",
    "👩‍👩‍👧",
    "🙂",
    "<b>",
    "&amp;",
    '"',
    "…",
    "™",
    "½",
    "ß",
    "保护",
    "。",
    "\n",
    "it's",
    "1,000",
    "é",
    "한글",
]


class Catalog:
    def document_frequency(self, term):
        return 1

    def joint_frequencies(self, groups):
        return [1] * len(groups)

    def idf(self, term):
        return 5 if term == "titanium" else 1


def highlighter(query):
    parser = QueryParser(QuerySettings(correct_spelling=False), Catalog(), lambda word: True)
    return Highlighter(parser.parse(query), Catalog().idf)


def marked(text, highlight):
    return [text[start:end] for start, end in highlight.offsets]


@given(st.data(), st.sampled_from(list(SPELLINGS)))
def test_offsets_slice_the_matched_words_out_of_the_original(data, query):
    words = data.draw(st.lists(st.sampled_from(FILLER * 2 + SPELLINGS[query]), max_size=120))
    text, wanted = " ".join(words), [word for word in words if word in SPELLINGS[query]]
    assert marked(text, highlighter(query).highlight(text)) == wanted

    snippet, highlight = highlighter(query).snippet(text)
    assert snippet.strip("…") in text
    assert len(snippet) <= SNIPPET_CHARACTERS + 2
    assert set(marked(snippet, highlight)) <= set(wanted)
    assert bool(highlight.offsets) == bool(wanted)


@given(st.text(), st.text(max_size=20))
def test_the_html_is_the_text_escaped_with_marks_and_nothing_else(text, query):
    snippet, highlight = highlighter(f"{query} {text[:3]}").snippet(text)
    bare = re.sub("</?mark>", "", highlight.html)
    assert (html.unescape(bare), set(bare) & set("<>\"'")) == (snippet, set())
    assert list(map(html.unescape, re.findall("<mark>(.*?)</mark>", highlight.html, re.S))) == marked(
        snippet, highlight
    )


@pytest.mark.parametrize(
    ("passages", "wanted"),
    [
        (["A red hat.", "A red kettle here.", "One kettle."], "A red kettle here."),
        (["A red kettle.", "Pure titanium."], "Pure titanium."),
        (["Red, as was the old and battered kettle.", "The red kettle."], "The red kettle."),
    ],
    ids=["most", "rarest", "closest"],
)
def test_the_window_has_the_most_rarest_and_closest_terms(passages, wanted):
    filler = " Nothing to see here." * 20 + " "
    assert highlighter("red titanium kettle").snippet(filler.join(["", *passages, ""]))[0].startswith(f"…{wanted}")


def test_a_chinese_word_is_marked_and_its_characters_in_other_words_are_not():
    text = "手工制作的蘋果手機壳，机洗"
    assert marked(text, highlighter("苹果手机").highlight(text)) == ["蘋果手機"]
    assert highlighter("耳机").highlight(text).offsets == []


def test_a_text_too_long_to_read_is_shown_where_its_rarest_term_is():
    snippet, highlight = highlighter("titanium").snippet("Nothing to see here. " * 20_000 + "Pure Titanium inside.")
    assert (snippet[0], marked(snippet, highlight)) == ("…", ["Titanium"])
