"""An index's term statistics. With them, any documents' tokens become evidence, wherever the documents are kept."""

import zlib
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel
from rapidfuzz.distance import OSA

from ltr.index import bm25
from ltr.index.embedded.segments.tokens import Analysed, gather_outlines, gather_tokens
from ltr.index.evidence import Evidence, Tokens
from ltr.runtime.arrays import Floats, Ints, safe_divide
from ltr.runtime.kernels import kernel
from ltr.text.analyzer import SPELLING_LETTERS, whole_term

NEAR_WORDS = 20
COMPLETIONS = 500  # so that some are left once those of hidden documents are taken out
SPARE_NUMBERS = 2**16  # for terms that arrived after the statistics were taken


class Totals(BaseModel, frozen=True):
    documents: int
    filled: list[float]  # [field]: how many documents have it
    lengths: list[float]  # [field]: their tokens there, together


@dataclass(frozen=True)
class Names:
    """A segment's new terms by number, and its words by length, in order."""

    terms: Mapping[str, int]
    words: Mapping[int, list[str]]

    @cached_property
    def _letter_sets(self) -> dict[int, Ints]:
        return {length: _letter_sets(words, length) for length, words in self.words.items()}

    def possibly_near(self, word: str, edits: int) -> list[str]:
        """An edit adds at most one letter to a word's set of letters, and takes at most one away."""
        letters = _letter_sets([word], len(word))[0]
        found: list[str] = []
        for length in range(len(word) - edits, len(word) + edits + 1):
            if words := self.words.get(length):
                found += map(words.__getitem__, _with_like_letters(self._letter_sets[length], letters, edits).tolist())
        return found


def _letter_sets(words: list[str], length: int) -> Ints:
    """A bit for each letter. All the words have this length."""
    codes = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32).reshape(len(words), length)
    sets: Ints = np.bitwise_or.reduce(1 << codes % 32, axis=1)
    return sets


@kernel
def _with_like_letters(sets: Ints, letters: int, edits: int) -> Ints:
    """The indices of the sets that have at most `edits` letters more than `letters`, and as many fewer."""
    is_like = np.empty(len(sets), np.bool_)
    for number, each in enumerate(sets):
        added = each & ~letters
        dropped = letters & ~each
        for _ in range(edits):  # each round clears the lowest bit
            added &= added - np.uint32(1)
            dropped &= dropped - np.uint32(1)
        is_like[number] = not (added | dropped)
    return np.flatnonzero(is_like)


def read_names(folder: Path, first_number: int) -> Names:
    terms = pl.read_parquet(folder / "terms.parquet", glob=False)["term"].to_list()
    by_length: dict[int, list[str]] = {}
    for word in pl.read_parquet(folder / "words.parquet", glob=False)["word"].to_list():
        by_length.setdefault(len(word), []).append(word)
    return Names(dict(zip(terms, range(first_number, first_number + len(terms)), strict=True)), by_length)


def spare_number(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace")) % SPARE_NUMBERS


class Lexicon:
    def __init__(self, names: Sequence[Names], frequencies: Ints, totals: Totals) -> None:
        """`frequencies` is [term, field], and one more column for any field."""
        self._names = names
        self.frequencies = frequencies
        self.totals = totals
        self._idf = bm25.idf(np.pad(frequencies[:, -1], (0, SPARE_NUMBERS)), totals.documents)
        self._filled = np.array(totals.filled)
        self._average_lengths = safe_divide(np.array(totals.lengths), self._filled)
        self._filled_shares = self._filled / max(totals.documents, 1)

    def number(self, term: str) -> int:
        """-1 unless some live document has it."""
        for names in self._names:
            if (number := names.terms.get(term)) is not None:
                return number if self.frequencies[number, -1] else -1
        return -1

    def any_number(self, term: str) -> int:
        if (number := self.number(term)) >= 0:
            return number
        return len(self.frequencies) + spare_number(term)

    def idf(self, term: str) -> float:
        return float(self._idf[self.number(term)])

    def frequency(self, term: str) -> int:
        number = self.number(term)
        return int(self.frequencies[number, -1]) if number >= 0 else 0

    def frequencies_by_field(self, term: str) -> list[int]:
        number = self.number(term)
        return self.frequencies[number, :-1].tolist() if number >= 0 else []

    def near_words(self, word: str, edits: int) -> list[str]:
        possible = {each for names in self._names for each in names.possibly_near(word, edits)}
        measured = sorted((OSA.distance(word, each), len(each), each) for each in possible)
        near = [found for distance, _, found in measured if distance <= edits]
        return [found for found in near if self.number(whole_term(found)) >= 0][:NEAR_WORDS]

    def completions(self, beginning: str) -> list[str]:
        found = set()
        for names in self._names:
            for length, words in names.words.items():
                if length > len(beginning):
                    found.update(words[bisect_left(words, beginning) : bisect_left(words, beginning + "~")])
        ranked = sorted((-self.frequency(whole_term(word)), len(word), word) for word in found)
        return [word for count, _, word in ranked[:COMPLETIONS] if count]

    def evidence(self, parts: Sequence[tuple[Analysed, Ints, Ints]], size: int, terms: Sequence[str]) -> Evidence:
        """For `size` documents. Each part is a store, its documents' indices among those, and its rows for them."""
        numbers = np.array(list(map(self.any_number, terms)), np.int64)
        lengths = np.empty((size, len(self._filled)))
        sizes = np.zeros(size + 1, np.int64)
        titles = np.zeros((size, SPELLING_LETTERS), np.uint32)
        for store, indices, own in parts:
            gather_outlines(store.forward[0], store.lengths, *store.titles, own, indices, sizes, lengths, titles)
        starts = sizes.cumsum()
        slots = numbers.argsort()
        cell, term, slot = np.empty((3, starts[-1]), np.int32)
        tokens = Tokens(cell, term, slot, marks=np.empty(starts[-1], np.uint8), idf=np.empty(starts[-1]))
        counts = np.zeros((*lengths.shape, len(terms)))
        for store, indices, own in parts:
            gather_tokens(store.forward, own, indices, starts, numbers[slots], slots, self._idf, tokens, counts)
        return Evidence(
            terms=terms,
            tokens=tokens,
            starts=starts,
            counts=counts,
            titles=titles,
            lengths=lengths,
            average_lengths=self._average_lengths,
            filled=self._filled_shares,
            idf=self._idf[numbers],
            field_idf=_field_idf(self.frequencies, self._filled, numbers),
            known=numbers < len(self.frequencies),
        )


@kernel
def _field_idf(frequencies: Ints, filled: Floats, numbers: Ints) -> Floats:
    """[field, term], as `bm25.idf` among the documents that have the field."""
    idf = np.empty((len(filled), len(numbers)))
    for slot, number in enumerate(numbers):
        for field, documents in enumerate(filled):
            frequency = frequencies[number, field] if number < len(frequencies) else 0
            idf[field, slot] = np.log1p((max(documents - frequency, 0) + 0.5) / (frequency + 0.5))
    return idf
