"""A number is one term, and a quantity one thing, however it is written."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ltr.text.analyzer import OVERLAY, analyze, phrase_of
from ltr.text.quantities import measures_in

VULGAR = {Fraction(1, 2): "½", Fraction(1, 4): "¼", Fraction(3, 4): "¾", Fraction(3, 8): "⅜"}


@given(st.integers(0, 300), st.integers(1, 31), st.sampled_from(["{}", "pipe {} long", "({})", "a, {}; b"]))
def test_every_spelling_of_a_number_is_one_term(whole, thirty_seconds, sentence):
    part = Fraction(thirty_seconds, 32)
    decimal = str(float(whole + part))
    spellings = [f"{whole} {part}", f"{whole}-{part}"] if whole else [str(part), decimal[1:]]
    if part in VULGAR:
        spellings += [f"{whole or ''}{VULGAR[part]}", f"{whole or ''} {VULGAR[part]}"]
    if len(decimal.partition(".")[2]) < 3:
        spellings.append(decimal.replace(".", ","))
    expected = phrase_of(sentence.format(decimal))
    assert decimal in expected
    for text in map(sentence.format, spellings):
        in_a_document = tuple(token.term for token in analyze(text) if not token.marks & OVERLAY)
        assert phrase_of(text) == in_a_document == expected, text


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("24/7", "24 7"),
        ("12/2", "12 2"),
        ("3/4/2020", "3 4 2020"),
        ("1,2,3", "1 2 3"),
        ("1,250", "1250"),
        ("3.10", "3.10"),
    ],
)
def test_what_only_looks_like_a_fraction_stays_as_it_is(text, terms):
    assert phrase_of(text) == tuple(terms.split())


@pytest.mark.parametrize(
    "spellings",
    [
        ["64gb", "64 GB", "64-gigabyte"],
        ['3/4"', "0.75 inch", "¾ in.", ".750 inches"],
        ["6'", "six feet", "72 in", "6.0 ft"],
        ["21cu ft", "21 cu. ft.", "21 cubic feet"],
        ["750ml", "0,75 l", "750毫升"],
        ["4室", "四室"],
        ["12盒", "十二盒"],
    ],
)
def test_every_spelling_of_a_quantity_knows_the_others(spellings):
    for typed in spellings:
        (quantity,) = measures_in(phrase_of(typed)).quantities
        known = {number + unit for number, unit in quantity.spellings}
        assert {phrase_of(each) for each in spellings} <= known, typed


@pytest.mark.parametrize(
    "text", ["2x6x10", "2 x 6 x 10", "2*6*10", "2×6×10", "2 in. W x 6 in. H x 10 ft.", "2 by 6 by 10"]
)
def test_dimensions(text):
    assert [each.numbers for each in measures_in(phrase_of(text)).dimensions] == [("2", "6", "10")]


@pytest.mark.parametrize("text", ["3 in 1 oil", "0x8007", "rocky 2", "x 3"])
def test_other_numbers_are_no_measure(text):
    assert not measures_in(phrase_of(text))
