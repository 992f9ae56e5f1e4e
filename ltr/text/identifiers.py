"""Recognising model numbers, error codes and code names, which must match exactly."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import regex

from ltr.text.analyzer import HAN, MIN_CODE_DIGITS, phrase_of, whole_term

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

    @classmethod
    def of(cls, words: list[str]) -> Self:
        text = " ".join(words)
        # "rtx 4090" is also written as one word; "leather red" and "1 5" are not.
        joined = "".join(words)
        joinable = len(words) == 1 or (is_identifier(joined) and not _NUMBER.fullmatch(joined))
        whole = whole_term(text) if joinable and not HAN.search(text) else None
        return cls(phrase_of(text), whole, is_code=len(words) == 1 and is_identifier(text))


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
