"""Correcting words that the catalog does not have to ones that it does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import regex

from ltr.text.analyzer import WORD, normalize, whole_term

MIN_LETTERS = 4  # shorter words are one edit from too many others
SURE_LETTERS = 7  # from this length, one edit is corrected without the support of the query's other words
TWO_EDIT_LETTERS = 8
MAX_CORRECTIONS = 4  # a query with more unknown words is about something else
_MIN_HALF = 3
_PLAIN_WORD = regex.compile(rf"[a-z]{{{MIN_LETTERS},30}}")


class Vocabulary(Protocol):
    def document_frequency(self, term: str) -> int: ...

    def joint_frequencies(self, groups: Sequence[Sequence[str]]) -> list[int]:
        """For each group, how many documents hold all of its terms."""

    def idf(self, term: str) -> float: ...

    def near_words(self, word: str, edits: int) -> list[str]:
        """The catalog's closest words within `edits`."""


@dataclass(frozen=True)
class Speller:
    vocabulary: Vocabulary
    is_real_word: Callable[[str], bool]  # "couch" is not a misspelt "pouch" just because no product says it

    def correct(self, text: str) -> str:
        """Identifiers are left alone: only words made of plain letters are ever changed."""
        words = {typed: normalize(typed) for typed in WORD.findall(text)}
        counts = {word: self.vocabulary.document_frequency(whole_term(word)) for word in words.values()}
        anchor = min((word for word in counts if counts[word]), key=counts.__getitem__, default=None)
        unknown = [
            word for word in counts if not counts[word] and _PLAIN_WORD.fullmatch(word) and not self.is_real_word(word)
        ]
        fixes = {word: self._best(word, anchor) for word in unknown[:MAX_CORRECTIONS]}
        return str(WORD.sub(lambda match: fixes.get(words[match[0]]) or match[0], text))

    def _best(self, word: str, anchor: str | None) -> str | None:
        """Of the closest words, the one most often seen with `anchor`, the query's rarest known word."""
        for options, needs_context in self._options(word):
            if not options:
                continue
            groups = [[*map(whole_term, option.split())] for option in options]
            if anchor:
                groups += [[*group, whole_term(anchor)] for group in groups]
            counts = self.vocabulary.joint_frequencies(groups)
            alone = dict(zip(options, counts[: len(options)], strict=True))
            with_anchor = dict(zip(options, counts[-len(options) :], strict=True))  # the same, if there is no anchor
            best = max(options, key=lambda option: (with_anchor[option], alone[option]))
            support = with_anchor if needs_context else alone
            if best and support[best]:
                return best
        return None

    def _options(self, word: str) -> Iterator[tuple[list[str], bool]]:
        """Likeliest kind of slip first. A short unknown word is as often a name, so it needs the context's support."""
        near = self.vocabulary.near_words(word, 1)
        if len(word) == MIN_LETTERS:  # "lice" is no slip for "life"
            near = [option for option in near if len(option) > len(word) or sorted(option) == sorted(word)]
        yield near, len(word) < SURE_LETTERS
        yield [f"{word[:cut]} {word[cut:]}" for cut in range(_MIN_HALF, len(word) - _MIN_HALF + 1)], True
        if len(word) >= TWO_EDIT_LETTERS:
            yield [option for option in self.vocabulary.near_words(word, 2) if option[0] == word[0]], True
