"""Completing and correcting words to ones that the catalog has."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import regex

from ltr.text.analyzer import WORD, stem, whole_term
from ltr.text.folding import normalize
from ltr.text.identifiers import FUNCTION_WORDS, Phrase

MIN_LETTERS = 4  # shorter words are one edit from too many others
SURE_LETTERS = 7  # from this length, one edit is corrected without the support of the query's other words
TWO_EDIT_LETTERS = 8
MAX_CORRECTIONS = 4  # a query with more unknown words is about something else
# A real word is changed only in a short query, if it is rare, and its neighbour is far commoner with the other words.
SHORT_QUERY_WORDS = 4
RARE_DOCUMENTS = 50
CONTEXT_MULTIPLE = 20
_MIN_HALF = 3
_VOWELS = "aeiouy"
_PLAIN_WORD = regex.compile(rf"[a-z]{{{MIN_LETTERS},30}}")
_HALF_TYPED = regex.compile(r"[a-z]{3,30}")


class Vocabulary(Protocol):
    def document_frequency(self, term: str) -> int: ...

    def joint_frequencies(self, groups: Sequence[Sequence[str]]) -> list[int]:
        """For each group, how many documents hold all of its terms."""

    def phrase_frequency(self, phrase: Phrase, terms: Sequence[str]) -> int:
        """How many documents hold the phrase, and all of the terms."""

    def idf(self, term: str) -> float: ...

    def near_words(self, word: str, edits: int) -> list[str]:
        """The catalog's closest words within `edits`."""

    def completions(self, beginning: str) -> list[str]:
        """The commonest of the catalog's longer words that begin so."""


@dataclass(frozen=True)
class Speller:
    vocabulary: Vocabulary
    is_real_word: Callable[[str], bool]  # "couch" is not a misspelt "pouch" just because no product says it

    def correct(self, text: str, *, ends_the_query: bool = True) -> str:
        """Identifiers are left alone: only words made of plain letters are ever changed."""
        words = {typed: normalize(typed) for typed in WORD.findall(text)}
        counts = {word: self.vocabulary.document_frequency(whole_term(word)) for word in words.values()}
        unseen = [word for word in counts if not counts[word] and _HALF_TYPED.fullmatch(word)][:MAX_CORRECTIONS]
        if unseen:  # an attached index's own analyzer may match a word that no document spells
            found = self.vocabulary.joint_frequencies([[whole_term(word)] for word in unseen])
            counts.update(zip(unseen, found, strict=True))
        anchor = min(filter(counts.get, counts), key=lambda word: (not word.isalpha(), counts[word]), default=None)
        unknown = [word for word in counts if not counts[word] and _HALF_TYPED.fullmatch(word)]
        fixes = {}
        for word in unknown[:MAX_CORRECTIONS]:
            is_last = ends_the_query and normalize(text).endswith(word)
            fixes[word] = self._best(self._options(word, is_last=is_last), anchor)
        changed = [whole_term(word) for fix in fixes.values() if fix for word in fix.split()]
        if anchor is None and len(fixes) > 1 and changed and not self.vocabulary.joint_frequencies([changed])[0]:
            return text  # `sous vide` is not `souls video`
        if not any(fixes.values()):
            fixes = self._slip_into_another_word(counts)
            if ends_the_query and counts:
                fixes |= self._no_plural(counts)
        if not any(fixes.values()):
            return text
        return str(WORD.sub(lambda match: fixes.get(words[match[0]]) or match[0], text))

    def _best(self, kinds: Iterator[tuple[list[str], bool]], anchor: str | None) -> str | None:
        """Of the closest words, the one most often seen with `anchor`, the query's rarest known word."""
        for options, needs_context in kinds:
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

    def _options(self, word: str, *, is_last: bool) -> Iterator[tuple[list[str], bool]]:
        """Likeliest kind of slip first. A short unknown word is as often a name, so it needs the context's support."""
        is_real = self.is_real_word(word)
        if is_last and (not is_real or word.endswith("s")):  # almost anything is a real word with an s after it
            yield self.vocabulary.completions(word), True
        if is_real or len(word) < MIN_LETTERS:
            return
        near = self.vocabulary.near_words(word, 1)
        if len(word) == MIN_LETTERS:  # "lice" is no slip for "life"
            near = [option for option in near if len(option) > len(word) or sorted(option) == sorted(word)]
        yield near, len(word) < SURE_LETTERS
        yield [f"{word[:cut]} {word[cut:]}" for cut in range(_MIN_HALF, len(word) - _MIN_HALF + 1)], True
        if len(word) >= TWO_EDIT_LETTERS:
            yield [option for option in self.vocabulary.near_words(word, 2) if option[0] == word[0]], True

    def _no_plural(self, counts: dict[str, int]) -> dict[str, str | None]:
        """`sams` is the start of Samsung, although a few documents have Sam."""
        word = list(counts)[-1]
        if not (len(counts) == 1 and word.endswith("s") and _PLAIN_WORD.fullmatch(word) and counts[word]):
            return {}
        best = self.vocabulary.completions(word)[:1]
        (count,) = self.vocabulary.joint_frequencies([[whole_term(each)] for each in best]) or [0]
        return {word: best[0]} if count >= CONTEXT_MULTIPLE * counts[word] else {}

    def _slip_into_another_word(self, counts: dict[str, int]) -> dict[str, str | None]:
        """`cannon camera`: few cannons are with cameras, and many Canons are."""
        words = [word for word in counts if word not in FUNCTION_WORDS]
        if not 1 < len(words) <= SHORT_QUERY_WORDS:
            return {}
        word = min(words, key=counts.__getitem__)
        others = [whole_term(other) for other in words if other != word]
        support = min(counts[other] for other in words if other != word)
        if counts[word] > RARE_DOCUMENTS or support < CONTEXT_MULTIPLE or len(word) <= MIN_LETTERS:
            return {}
        if not _PLAIN_WORD.fullmatch(word):
            return {}
        near = self.vocabulary.near_words(word, 1)
        common = {option for option in near if self.vocabulary.document_frequency(stem(option)) >= CONTEXT_MULTIPLE}
        options = sorted(common & _sounding_alike(word)) if common else []
        if not options:
            return {}
        together, *joint = self.vocabulary.joint_frequencies([[whole_term(each), *others] for each in (word, *options)])
        count, best = max(zip(joint, options, strict=True))
        return {word: best} if count >= CONTEXT_MULTIPLE * (together + 1) else {}


def _sounding_alike(word: str) -> set[str]:
    """With a letter doubled or undoubled, or with one vowel changed, added beside another or dropped from a pair."""
    spellings = set()
    for place, letter in enumerate(word):
        before, after = word[:place], word[place + 1 :]
        spellings.add(before + 2 * letter + after)
        if after[:1] == letter or (letter in _VOWELS and not set(before[-1:] + after[:1]).isdisjoint(_VOWELS)):
            spellings.add(before + after)
        for vowel in _VOWELS if letter in _VOWELS else "":
            spellings.update(before + letters + after for letters in (vowel, vowel + letter, letter + vowel))
    return spellings - {word}
