from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from ltr.index.lexicon import Names

WORDS = st.text("abcq1é", min_size=1, max_size=7)  # `q` and `1` share a bit


@given(st.sets(WORDS, max_size=60), WORDS, st.integers(1, 2))
def test_no_word_within_the_edits_is_filtered_out(words, typed, edits):
    by_length = {}
    for word in sorted(words):
        by_length.setdefault(len(word), []).append(word)
    near = {word for word in words if OSA.distance(typed, word) <= edits}
    assert near <= set(Names({}, by_length).possibly_near(typed, edits))


def test_words_of_other_letters_are_filtered_out():
    assert Names({}, {6: ["garden", "kettle", "settle"]}).possibly_near("ketle", 1) == ["kettle", "settle"]
