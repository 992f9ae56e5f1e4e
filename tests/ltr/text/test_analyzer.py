import pytest
from hypothesis import given
from hypothesis import strategies as st

from ltr.text.analyzer import analyze, phrase_of
from ltr.text.folding import normalize
from ltr.text.identifiers import is_identifier


def terms(text):
    return [token.term for token in analyze(text)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Running Shoes", "run shoe"),
        ("Amélie’s café", "amelie cafe"),
        ("ＲＴＸ－４０９０", "rtx4090"),
        ("藍牙耳機", "蓝牙耳机"),
        ("Rocky II", "rocky 2"),
        ("5,000 mAh", "5000 mah"),
        ("Kindle™", "kindle"),
    ],
)
def test_spellings_of_the_same_thing_give_the_same_terms(one, other):
    assert terms(one) == terms(other)


@pytest.mark.parametrize(("one", "other"), [("C++", "C"), ("C++", "C#"), ("1.5", "15"), ("1-5", "15")])
def test_different_things_share_no_term(one, other):
    assert not set(terms(one)) & set(terms(other))


def test_an_identifier_gives_its_parts_and_its_whole():
    assert terms("RTX-4090") == ["rtx", "4090", "rtx4090"]


def test_chinese_gives_characters_and_pairs_beside_latin():
    assert terms("iPhone15手机壳") == ["iphon", "15", "iphone15", "手", "机", "手机", "壳", "机壳", "=手机", "phone"]
    assert phrase_of("iPhone15手机壳") == phrase_of("iphone 15 手机 壳")


@pytest.mark.parametrize(
    "word", ["RTX-4090", "rtx4090", "0x80070005", "ERR_SSL_PROTOCOL_ERROR", "torch.nn.functional", "C++", "8806094"]
)
def test_codes_are_identifiers(word):
    assert is_identifier(normalize(word))


@pytest.mark.parametrize("word", ["spider-man", "2012", "21st", "1980s", "3-way", "dr.strange", "s.w.a.t", "3.5"])
def test_prose_is_not(word):
    assert not is_identifier(word)


@given(st.text())
def test_any_text_gives_terms_that_are_not_blank(text):
    assert all(term.strip() for term in terms(text))
