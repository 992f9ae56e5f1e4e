"""Recognising model numbers, error codes and code names, which must match exactly."""

import operator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import regex

from ltr.text.analyzer import MIN_CODE_DIGITS, OVERLAY, STOP, analyze, phrase_of, whole_term, words_of
from ltr.text.folding import HAN

_CODE = regex.compile(r"\p{L}.*\d|\d.*\p{L}|_|::|\+\+|#|\p{L}{2}\.\p{L}{2}|\d\.\d+\.\d")
# Ordinals, decades and "3-way" mix digits and letters, and a title or a dot may sit between two words.
_PROSE = regex.compile(r"\d+(?:st|nd|rd|th|s|d)|\d{1,2}(?:-\p{L}{3,})+|(?:mrs?|ms|dr|st|vs)\.\p{L}+")
_NUMBER = regex.compile(r"\d+(?:\.\d+)*")
_AMOUNT = regex.compile(r"[\d.x]+\p{L}{1,4}")
DISTINCTIVE_LENGTH = 5
FUNCTION_WORDS = frozenset(
    "a an and are as at by for from in is of on or over than the to top under up was with".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Phrase:
    """Terms that must stand side by side, or be written as the one word `whole`."""

    terms: tuple[str, ...]
    whole: str | None = None
    is_code: bool = field(default=False, compare=False)  # it was typed as one word, an identifier
    forms: tuple[str, ...] = ()  # if it was quoted: each term as it must be spelt
    stops: tuple[bool, ...] = ()  # and whether it was typed with punctuation after it
    unless: tuple["Phrase", ...] = ()  # a document with any of these does not count: `sugar free` has no sugar

    @classmethod
    def of(cls, words: list[str]) -> Self:
        text = " ".join(words)
        # "rtx 4090" is also written as one word; "leather red" and "1 5" are not.
        joined = "".join(words)
        joinable = len(words) == 1 or (is_identifier(joined) and not _NUMBER.fullmatch(joined))
        whole = whole_term(text) if joinable and not HAN.search(text) else None
        return cls(phrase_of(text), whole, is_code=len(words) == 1 and is_identifier(text))

    @classmethod
    def exactly(cls, text: str) -> Self:
        """With no stemming, and across no punctuation but its own."""
        tokens = [token for token in analyze(text) if not token.marks & OVERLAY]
        forms = tuple(token.form for token in tokens)
        stops = tuple(bool(token.marks & STOP) for token in tokens)
        return replace(cls.of(words_of(text)), terms=tuple(token.term for token in tokens), forms=forms, stops=stops)

    def is_spelt_by(self, text: str) -> bool:
        """Whether the text is just this quoted phrase."""
        found = Phrase.exactly(text)
        if found.forms != self.forms:
            return bool(self.whole) and found.whole_form == self.whole_form
        return all(map(operator.le, found.stops[:-1], self.stops))

    @property
    def whole_form(self) -> str:
        return "".join(self.forms).replace("&", "")


def is_identifier(word: str) -> bool:
    """Whether a normalised word is a code: `rtx-4090`, `0x80070005`, `err_ssl`, `torch.nn`, `c++`, `8806094`."""
    if _PROSE.fullmatch(word):
        return False
    long_number = sum(map(str.isdigit, word)) >= MIN_CODE_DIGITS and word.count(".") != 1
    return long_number or bool(_CODE.search(word))


def is_distinctive(phrase: Phrase) -> bool:
    """A code that names one thing, unlike `4k`, `500ml` or `rocky 2`."""
    whole = phrase.whole or ""
    return phrase.is_code and len(whole) >= DISTINCTIVE_LENGTH and not _AMOUNT.fullmatch(whole)


def model_numbers(words: list[str]) -> list[Phrase]:
    """The identifiers among a query's words, and each name followed by a number, such as `iphone 15`."""
    found = [[word] for word in words if is_identifier(word)]
    found += [
        [name, number]
        for name, number in pairwise(words)
        if name.isalpha() and name not in FUNCTION_WORDS and _NUMBER.fullmatch(number)
    ]
    return list(dict.fromkeys(map(Phrase.of, found)))
