"""Words across an index's segments. Every statistic counts live documents alone, as a new index's would."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from ltr.arrays import Flags, Floats, Ints, share
from ltr.index import bm25
from ltr.index.evidence import Evidence, Tokens
from ltr.index.interface import Part, Signature
from ltr.index.rows import Rows
from ltr.index.segments.arrays import load_array
from ltr.index.segments.postings import count_documents, gather_titles, gather_tokens
from ltr.text.analyzer import SPELLING_LETTERS, whole_term
from ltr.text.identifiers import Phrase

NEAR_WORDS = 20


def write_frequencies(folder: Path, rows: Rows, fields: int) -> None:
    frequencies = np.zeros((sum(len(segment.terms) for segment in rows.segments), fields + 1), np.int32)
    for segment, _, live in rows.each(rows.live):
        own = segment.postings.frequencies
        frequencies[: len(own)] += own
        if not live.all():
            frequencies[: len(own)] -= count_documents(
                segment.postings.forward, np.flatnonzero(~live), len(own), fields
            )
    np.save(folder / "frequencies.npy", frequencies)


class LexicalIndex:
    def __init__(self, folder: Path, rows: Rows, signature: Signature) -> None:
        self._rows, self._frequencies = rows, load_array(folder, "frequencies")
        self._idf = bm25.idf(np.append(self._frequencies[:, -1], 0), rows.count)  # the last is for an unknown term
        filled, total = np.zeros((2, len(signature.fields)))
        for segment, _, live in rows.each(rows.live):
            filled += (segment.postings.lengths > 0).sum(axis=0, where=live[:, None])
            total += segment.postings.lengths.sum(axis=0, dtype=np.float64, where=live[:, None])
        self._filled, self._average_lengths = filled, share(total, filled)
        settings = signature.bm25
        average = float(total @ bm25.boosts_of(settings, signature.fields)) / max(rows.count, 1)
        self._norm = settings.k1 * (1 - settings.b), settings.k1 * settings.b / (average or 1)

    def idf(self, term: str) -> float:
        return float(self._idf[self._number(term)])

    def document_frequency(self, terms: Sequence[str]) -> int:
        if min(numbers := list(map(self._number, terms))) < 0:
            return 0
        return int(self._frequencies[numbers[0], -1]) if len(numbers) == 1 else len(self._rows_with_all(numbers))

    def near_words(self, word: str, edits: int) -> list[str]:
        near = {
            (distance, len(found), found)
            for segment in self._rows.segments
            for length in range(len(word) - edits, len(word) + edits + 1)
            for found, distance, _ in process.extract(
                word, segment.words.get(length, ()), scorer=OSA.distance, score_cutoff=edits, limit=None
            )
        }
        return [found for _, _, found in sorted(near) if self._number(whole_term(found)) >= 0][:NEAR_WORDS]

    def search(self, weights: Mapping[str, float], depth: int, allowed: Flags) -> tuple[Ints, Floats]:
        """Rows and scores, in no order, among which are the `depth` best."""
        numbered = ((self._number(term), weight) for term, weight in sorted(weights.items()))
        known = sorted(
            ((number, weight * self._idf[number]) for number, weight in numbered if number >= 0),
            key=lambda each: -each[1],
        )
        if not known or not depth:
            return np.zeros(0, np.int64), np.zeros(0)
        terms, scaled = map(np.array, zip(*known, strict=True))
        found = [
            (start, *segment.postings.best(terms, scaled, self._norm, own, depth))
            for segment, start, own in self._rows.each(allowed)
        ]
        return np.concatenate([rows + np.int64(start) for start, rows, _ in found]), np.concatenate(
            [scores for *_, scores in found]
        )

    def covering(self, parts: Sequence[Part], least_share: float) -> Flags:
        covered = np.zeros(len(self._rows.live))
        for part in parts:
            rows = [self._rows_with_all(list(map(self._number, terms))) for terms in part.spellings]
            covered[np.concatenate(rows)] += part.weight  # a row that is there twice gains once
        return covered >= max(least_share * float(covered.max(initial=0)), 1e-9)

    def containing(self, phrase: Phrase) -> Flags:
        found, terms = np.zeros(len(self._rows.live), bool), list(map(self._number, phrase.terms))
        for segment, _, own in self._rows.each(found):
            own[segment.postings.with_phrase(terms, self._number(phrase.whole or ""))] = True
        return found

    def evidence(self, rows: Ints, terms: Sequence[str]) -> Evidence:
        numbers, parts = np.array(list(map(self._number, terms)), np.int64), list(self._rows.split(rows))
        lengths, sizes = np.empty((len(rows), len(self._filled))), np.zeros(len(rows) + 1, np.int64)
        for segment, places, own in parts:
            offsets = segment.postings.forward[0]
            lengths[places], sizes[places + 1] = segment.postings.lengths[own], offsets[own + 1] - offsets[own]
        starts, slots = sizes.cumsum(), numbers.argsort()
        cell, term, slot = np.empty((3, starts[-1]), np.int32)
        tokens = Tokens(cell, term, slot, np.empty(starts[-1], np.uint8), np.empty(starts[-1]))
        counts, titles = np.zeros((*lengths.shape, len(terms))), np.zeros((len(rows), SPELLING_LETTERS), np.uint32)
        for segment, places, own in parts:
            gather_tokens(
                segment.postings.forward, own, places, starts, numbers[slots], slots, self._idf, tokens, counts
            )
            gather_titles(segment.postings.titles, own, places, titles)
        known = numbers >= 0
        frequencies = np.zeros((len(self._filled), len(terms)))
        frequencies[:, known] = self._frequencies[numbers[known], :-1].T
        return Evidence(
            terms=terms,
            tokens=tokens,
            starts=starts,
            counts=counts,
            titles=titles,
            lengths=lengths,
            average_lengths=self._average_lengths,
            filled=self._filled / max(self._rows.count, 1),
            idf=self._idf[numbers],
            field_idf=bm25.idf(frequencies, np.maximum(self._filled[:, None], frequencies)),
            known=known,
        )

    def _number(self, term: str) -> int:
        """-1 unless some live document has it."""
        for segment in self._rows.segments:
            if (number := segment.terms.get(term)) is not None:
                return number if self._frequencies[number, -1] else -1
        return -1

    def _rows_with_all(self, terms: Sequence[int]) -> Ints:
        found = [np.zeros(0, np.int64)]
        for segment, start, live in self._rows.each(self._rows.live):
            rows = segment.postings.rows_with_all(terms)
            found.append(rows[live[rows]] + np.int64(start))
        return np.concatenate(found)
