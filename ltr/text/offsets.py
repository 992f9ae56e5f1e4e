"""Where each term stands in the text as it was written, before any folding."""

import string
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import NamedTuple

import regex

from ltr.text.analyzer import HAS_HUMP, HUMP, PART, WORD, is_worth_caching, openings_of, stem, tokens_of
from ltr.text.folding import HAN, SILENT, fold_forms, simplify

_CHARACTER = regex.compile(r"(?P<plain>[ -~]+(?!\p{M}))|\X")  # a run of ASCII, or a character with its accents
_PUNCTUATION = string.punctuation.replace("?", "").encode()  # which stands for all that is not ASCII
_MAY_BE_SYMBOLS = regex.compile(r"\.|(?:^|\d)ft$|plus$|\din$")
_MAX_CACHED_LENGTH = 40


class Occurrence(NamedTuple):
    start: int
    end: int
    term: str


class Finder:
    """Finds where the analyzer would find `terms`. Overlays overlap their parts."""

    def __init__(self, terms: Collection[str]) -> None:
        self._terms = terms
        self._openings = {opening for term in terms for opening in openings_of(term) if opening.isascii()}
        # `1 1/2` is 1.5, and `S24+` is s24plus, so no opening finds them.
        self._has_symbols = any(map(_MAY_BE_SYMBOLS.search, terms))

    def occurrences(self, text: str) -> Iterator[Occurrence]:
        """No word reaches across a space, so only the pieces that could hold a term are analysed."""
        if self._has_symbols or (not text.isascii() and HAN.search(text)):
            yield from self._among(occurrences_in(text), 0)
            return
        candidates = self._candidate_pieces(text)
        pieces = text.split(" ", max(candidates, default=-1) + 1)
        start = previous = 0
        for i in sorted(candidates):
            spaces = i - previous
            start += sum(map(len, pieces[previous:i])) + spaces
            previous = i
            find = _cached_occurrences_in if len(pieces[i]) <= _MAX_CACHED_LENGTH else occurrences_in
            yield from self._among(find(pieces[i]), start)

    def _candidate_pieces(self, text: str) -> set[int]:
        """Of the pieces between spaces, those that hold a term's opening or a character that is not ASCII."""
        letters = text.encode("ascii", "replace").lower().translate(None, _PUNCTUATION).decode()
        openings = self._openings if text.isascii() else (*self._openings, "?")
        candidates = set()
        for opening in openings:
            piece = counted_to = 0
            offset = letters.find(opening)
            while offset >= 0:
                piece += letters.count(" ", counted_to, offset)
                candidates.add(piece)
                counted_to = offset
                offset = letters.find(opening, offset + 1)
        return candidates

    def _among(self, found: Sequence[Occurrence], shift: int) -> list[Occurrence]:
        return [Occurrence(start + shift, end + shift, term) for start, end, term in found if term in self._terms]


def occurrences_in(text: str) -> list[Occurrence]:
    word = text.rstrip(".,")
    if word.isascii() and word.isalpha() and not HAS_HUMP.search(word):
        return [Occurrence(0, len(word), tokens_of(word.lower())[0].term)]
    folded, starts, ends = _folded(text)
    found = []
    for match in WORD.finditer(folded):
        word = match[0]
        offset = match.start()
        spans = _spans(word) if is_worth_caching(word) else _spans.__wrapped__(word)
        for start, end, term in spans:
            found.append(Occurrence(starts[offset + start], ends[offset + end - 1], term))
    if HAS_HUMP.search(text):
        found += [Occurrence(hump.start(), hump.end(), stem(hump[0].lower())) for hump in HUMP.finditer(text)]
    return found


_cached_occurrences_in = lru_cache(maxsize=50_000)(occurrences_in)


@lru_cache(maxsize=50_000)
def _spans(word: str) -> tuple[Occurrence, ...]:
    tokens = tokens_of(word)
    if HAN.match(word):
        characters = [Occurrence(i, i + 1, character) for i, character in enumerate(word)]
        pairs = [Occurrence(i, i + 2, word[i : i + 2]) for i in range(len(word) - 1)]
        return (*characters, *pairs)
    spans = chain((part.span() for part in PART.finditer(word)), repeat((0, len(word))))  # overlays come last
    return tuple(Occurrence(start, end, token.term) for (start, end), token in zip(spans, tokens, strict=False))


def _folded(text: str) -> tuple[str, Sequence[int], Sequence[int]]:
    """The normalised text, and the original span behind each of its characters."""
    starts: Sequence[int] = range(len(text))
    ends: Sequence[int] = range(1, len(text) + 1)
    folded = text
    if not text.isascii():
        folded, starts, ends = _folded_characters(text)
    lowered = folded.lower()
    if len(lowered) == len(folded):
        folded = lowered
    if silent := {i for match in SILENT.finditer(folded) for i in range(*match.span())}:
        kept = [i for i in range(len(folded)) if i not in silent]
        return "".join(folded[i] for i in kept), [starts[i] for i in kept], [ends[i] for i in kept]
    return folded, starts, ends


def _folded_characters(text: str) -> tuple[str, list[int], list[int]]:
    pieces = []
    starts: list[int] = []
    ends: list[int] = []
    for match in _CHARACTER.finditer(text):
        start, end = match.span()
        if match["plain"]:
            piece = match[0].lower()
            starts += range(start, end)
            ends += range(start + 1, end + 1)
        else:
            piece = _fold_one(match[0])
            starts += [start] * len(piece)
            ends += [end] * len(piece)
        pieces.append(piece)
    folded = "".join(pieces)
    # Traditional characters are converted by phrase, so as a whole where that keeps them in step.
    simplified = simplify(folded)
    if len(simplified) != len(folded):
        simplified = "".join(simplify(character)[:1] or " " for character in folded)
    return simplified, starts, ends


@lru_cache(maxsize=20_000)
def _fold_one(character: str) -> str:
    return fold_forms(character).casefold()
