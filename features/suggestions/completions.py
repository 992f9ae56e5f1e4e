"""Phrases by how they may be begun: from their start, from a later word, in pinyin or its initials, or with a typo."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

from ltr.runtime.arrays import best_first
from ltr.text.analyzer import chinese_words
from ltr.text.folding import HAN, normalize

LATER_WORD = 1e-3  # of its weight, so that nearly any phrase that begins so comes first
INITIALS = 0.3
LATER_WORDS = 4  # of a phrase, from which it can be begun
LEAST_LETTERS_FOR_A_TYPO = 4
MOST_LETTERS_FOR_A_TYPO = 30
_END = "\U0010ffff"


@dataclass(frozen=True)
class Completion:
    text: str
    weight: float
    doc_ids: Sequence[str]  # that it comes from, or was clicked for


class Completions:
    def __init__(self, completions: Iterable[Completion]) -> None:
        self._completions = list(completions)
        spelt = sorted(
            (spelling, -share * completion.weight, number)
            for number, completion in enumerate(self._completions)
            for spelling, share in _spellings(folded(completion.text))
        )
        self._spellings = [spelling for spelling, _, _ in spelt]
        self._weights = -np.array([weight for _, weight, _ in spelt])
        self._numbers = np.array([number for _, _, number in spelt], np.int64)

    def beginning_with(self, typed: str, count: int) -> list[Completion]:
        """The heaviest first. `typed` is `folded`."""
        found = self._heaviest([typed], count)
        if found or not typed.strip():
            return found
        han = "".join(HAN.findall(typed))
        if han and not HAN.match(typed.rstrip()[-1]):  # 水hu is on its way to 水壶
            return [each for each in self._heaviest([_in_pinyin(typed)], 10 * count) if han in each.text][:count]
        joined = _in_pinyin(typed)  # `shui hu`, or characters that only sound right
        return self._heaviest([joined], count) if joined and joined != typed and len(han) != 1 else []

    def nearly_beginning_with(self, typed: str, count: int) -> list[Completion]:
        """But for one letter that is missing, added, wrong or swapped with the next."""
        if not (typed.isascii() and LEAST_LETTERS_FOR_A_TYPO <= len(typed) <= MOST_LETTERS_FOR_A_TYPO):
            return []
        matched_letters = next((size for size in range(len(typed), 0, -1) if self._range(typed[:size])), 0)
        return self._heaviest({each for at in range(matched_letters + 1) for each in _typos(typed, at)}, count)

    def _range(self, beginning: str) -> range:
        start = bisect_left(self._spellings, beginning)
        if start == len(self._spellings) or not self._spellings[start].startswith(beginning):
            return range(0)
        return range(start, bisect_left(self._spellings, beginning + _END, start))

    def _heaviest(self, beginnings: Iterable[str], count: int) -> list[Completion]:
        ranges = [np.arange(each.start, each.stop) for each in map(self._range, beginnings) if each]
        if not ranges:
            return []
        rows = np.unique(np.concatenate(ranges)) if len(ranges) > 1 else ranges[0]
        best = rows[best_first(self._weights[rows], 2 * count)]  # a phrase may be there under several spellings
        return [self._completions[number] for number in dict.fromkeys(self._numbers[best].tolist())][:count]


def folded(text: str) -> str:
    """A space at the end stays: `red ` is not the start of `redmi`."""
    words = normalize(text).split()
    if words and text[-1].isspace():
        return " ".join(words) + " "
    return " ".join(words)


def _spellings(text: str) -> Iterator[tuple[str, float]]:
    """Each with its share of the phrase's weight."""
    yield text + " ", 1
    if not HAN.search(text):
        words = text.split()
        yield from ((" ".join(words[start:]) + " ", LATER_WORD) for start in range(1, len(words))[:LATER_WORDS])
        return
    words = chinese_words(text)
    syllables = [_syllables(word) for word in words]
    yield "".join(each[0] for word in syllables for each in word), INITIALS
    yield "".join(map("".join, syllables)), 1
    for start in [start for start in range(1, len(words)) if words[start].strip()][:LATER_WORDS]:
        yield "".join(words[start:]) + " ", LATER_WORD
        yield "".join(map("".join, syllables[start:])), LATER_WORD


def _in_pinyin(text: str) -> str:
    return "".join(_syllables(text))


def _syllables(text: str) -> list[str]:
    """Other letters and digits stand for themselves."""
    if HAN.search(text):
        from pypinyin import lazy_pinyin  # its dictionaries take a moment to load, which English need not wait for

        return list(filter(str.isalnum, " ".join(lazy_pinyin(text, errors=" ".join)).split()))
    return [each for each in text if each.isalnum()]


def _typos(typed: str, at: int) -> Iterator[str]:
    before = typed[:at]
    after = typed[at:]
    if after:
        yield before + after[1:]
        yield before + after[1:2] + after[0] + after[2:]
        for letter in ascii_lowercase + " " if at else "":  # a wrong first letter is rare, and fits too much
            yield before + letter + after
            yield before + letter + after[1:]
