"""Where each term stands in the text as it was written, before any folding."""

import string
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from ltr.text.analyzer import HAN, PART, SILENT, WORD, comes_again, fold_forms, openings_of, simplify, tokens_of

_CHARACTER = regex.compile(r"(?P<plain>[ -~]+(?!\p{M}))|\X")  # a run of ASCII, or a character with its accents
_PUNCTUATION = string.punctuation.replace("?", "").encode()  # which stands for all that is not ASCII
_REMEMBERED_LENGTH = 40


class Occurrence(NamedTuple):
    start: int
    end: int
    term: str


class Finder:
    """Finds where the analyzer would find `terms`. Overlays overlap their parts."""

    def __init__(self, terms: Collection[str]) -> None:
        self._terms = terms
        self._openings = {opening for term in terms for opening in openings_of(term) if opening.isascii()}

    def occurrences(self, text: str) -> Iterator[Occurrence]:
        """No word reaches across a space, so only the pieces that could hold a term are analysed."""
        if not text.isascii() and HAN.search(text):
            yield from self._among(occurrences_in(text), 0)
            return
        hopeful = set()
        letters = text.encode("ascii", "replace").lower().translate(None, _PUNCTUATION).decode()
        for opening in self._openings if text.isascii() else (*self._openings, "?"):
            piece, counted, at = 0, 0, letters.find(opening)
            while at >= 0:
                hopeful.add(piece := piece + letters.count(" ", counted, at))
                counted, at = at, letters.find(opening, at + 1)
        pieces, start, passed = text.split(" ", max(hopeful, default=-1) + 1), 0, 0
        for piece in sorted(hopeful):
            start, passed = start + sum(map(len, pieces[passed:piece])) + piece - passed, piece
            yield from self._among(
                (_remembered if len(pieces[piece]) <= _REMEMBERED_LENGTH else occurrences_in)(pieces[piece]), start
            )

    def _among(self, found: Sequence[Occurrence], shift: int) -> list[Occurrence]:
        return [Occurrence(start + shift, end + shift, term) for start, end, term in found if term in self._terms]


def occurrences_in(text: str) -> list[Occurrence]:
    if (word := text.rstrip(".,")).isascii() and word.isalpha():
        return [Occurrence(0, len(word), tokens_of(word.lower())[0].term)]
    folded, starts, ends = _folded(text)
    return [
        Occurrence(starts[match.start() + start], ends[match.start() + end - 1], term)
        for match in WORD.finditer(folded)
        for start, end, term in (_spans if comes_again(match[0]) else _spans.__wrapped__)(match[0])
    ]


_remembered = lru_cache(maxsize=50_000)(occurrences_in)


@lru_cache(maxsize=50_000)
def _spans(word: str) -> tuple[Occurrence, ...]:
    tokens = tokens_of(word)
    if HAN.match(word):
        pairs = [Occurrence(place, place + 2, word[place : place + 2]) for place in range(len(word) - 1)]
        return (*(Occurrence(place, place + 1, character) for place, character in enumerate(word)), *pairs)
    spans = [*(part.span() for part in PART.finditer(word)), (0, len(word))]  # any overlay comes last
    return tuple(Occurrence(start, end, token.term) for (start, end), token in zip(spans, tokens, strict=False))


def _folded(text: str) -> tuple[str, Sequence[int], Sequence[int]]:
    """The normalised text, and the original span behind each of its characters."""
    starts: Sequence[int] = range(len(text))
    ends: Sequence[int] = range(1, len(text) + 1)
    folded = text
    if not text.isascii():
        pieces, firsts, lasts = [], list[int](), list[int]()
        for match in _CHARACTER.finditer(text):
            (start, end), plain = match.span(), match["plain"]
            pieces.append(plain.lower() if plain else _fold_one(match[0]))
            firsts += range(start, end) if plain else [start] * len(pieces[-1])
            lasts += range(start + 1, end + 1) if plain else [end] * len(pieces[-1])
        folded, starts, ends = "".join(pieces), firsts, lasts
        # Traditional characters are converted by phrase, so as a whole where that keeps them in step.
        whole = simplify(folded)
        folded = whole if len(whole) == len(folded) else "".join(simplify(each)[:1] or " " for each in folded)
    folded = folded.lower() if len(folded.lower()) == len(folded) else folded
    if silent := {place for match in SILENT.finditer(folded) for place in range(*match.span())}:
        kept = [place for place in range(len(folded)) if place not in silent]
        return "".join(folded[place] for place in kept), [starts[p] for p in kept], [ends[p] for p in kept]
    return folded, starts, ends


@lru_cache(maxsize=20_000)
def _fold_one(character: str) -> str:
    return fold_forms(character).casefold()
