"""Words across an index's segments. Every statistic counts live documents alone, as a new index's would."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ltr.index import bm25
from ltr.index.embedded.rows import Rows
from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.index.embedded.segments.postings import count_documents
from ltr.index.evidence import Evidence
from ltr.index.interface import QueryWord
from ltr.index.lexicon import Lexicon, Totals
from ltr.index.signature import Signature
from ltr.runtime.arrays import Flags, Floats, Ints
from ltr.text.identifiers import Phrase


def write_frequencies(folder: Path, rows: Rows, fields: int) -> None:
    frequencies = np.zeros((sum(len(segment.names.terms) for segment in rows.segments), fields + 1), np.int32)
    for segment, _, live in rows.each(rows.live):
        own = segment.postings.frequencies
        frequencies[: len(own)] += own
        if not live.all():
            dead = np.flatnonzero(~live)
            frequencies[: len(own)] -= count_documents(segment.postings.analysed.forward, dead, len(own), fields)
    np.save(folder / "frequencies.npy", frequencies)


def totals_of(rows: Rows, fields: int) -> Totals:
    filled, lengths = np.zeros((2, fields))
    for segment, _, live in rows.each(rows.live):
        filled += (segment.postings.analysed.lengths > 0).sum(axis=0, where=live[:, None])
        lengths += segment.postings.analysed.lengths.sum(axis=0, dtype=np.float64, where=live[:, None])
    return Totals(documents=rows.count, filled=filled.tolist(), lengths=lengths.tolist())


class LexicalIndex:
    def __init__(self, folder: Path, rows: Rows, signature: Signature) -> None:
        settings = signature.bm25
        totals = totals_of(rows, len(signature.fields))
        self.lexicon = Lexicon([each.names for each in rows.segments], load_array(folder, "frequencies"), totals)
        self._rows = rows
        self._number = self.lexicon.number
        average = float(totals.lengths @ bm25.boosts_of(settings, signature.fields)) / max(rows.count, 1)
        # BM25's length normalisation, as a constant and a factor of the length.
        self._norm = settings.k1 * (1 - settings.b), settings.k1 * settings.b / (average or 1)

    def joint_frequency(self, terms: Sequence[str], allowed: Flags) -> int:
        if len(terms) == 1 and allowed is self._rows.live:
            return self.lexicon.frequency(terms[0])
        numbers = list(map(self._number, terms))
        return int(allowed[self._rows_with_all(numbers)].sum()) if min(numbers) >= 0 else 0

    def search(self, weights: Mapping[str, float], depth: int, allowed: Flags) -> tuple[Ints, Floats]:
        """Rows and scores, in no order, among which are the `depth` best."""
        numbered = ((self._number(term), weight * self.lexicon.idf(term)) for term, weight in sorted(weights.items()))
        known = sorted((each for each in numbered if each[0] >= 0), key=lambda each: -each[1])
        if not known or not depth:
            return np.zeros(0, np.int64), np.zeros(0)
        terms, scaled = map(np.array, zip(*known, strict=True))
        rows, scores = [], []
        for segment, start, mask in self._rows.each(allowed):
            own_rows, own_scores = segment.postings.best(terms, scaled, self._norm, mask, depth)
            rows.append(own_rows + np.int64(start))
            scores.append(own_scores)
        return np.concatenate(rows), np.concatenate(scores)

    def covering(self, parts: Sequence[QueryWord], least_share: float, visible: Flags) -> Flags:
        covered = np.zeros(len(self._rows.live))
        for part in parts:
            covered[self.having(part)] += part.weight
        return covered >= max(least_share * float(covered.max(initial=0, where=visible)), 1e-9)

    def having(self, word: QueryWord) -> Flags:
        found = np.zeros(len(self._rows.live), bool)
        for terms in word.spellings:
            if len(terms) == 1:
                found[self._rows_with_all([self._number(terms[0])])] = True
            else:
                found |= self.containing(Phrase(terms)) & self._rows.live
        return found

    def containing(self, phrase: Phrase) -> Flags:
        terms = list(map(self._number, phrase.terms))
        found = np.zeros(len(self._rows.live), bool)
        for segment, _, own in self._rows.each(found):
            own[segment.postings.with_phrase(phrase, terms, self._number(phrase.whole or ""))] = True
        for exception in phrase.unless:
            found &= ~self.containing(exception)
        return found

    def evidence(self, rows: Ints, terms: Sequence[str]) -> Evidence:
        parts = [(segment.postings.analysed, indices, own) for segment, indices, own in self._rows.split(rows)]
        return self.lexicon.evidence(parts, len(rows), terms)

    def _rows_with_all(self, terms: Sequence[int]) -> Ints:
        found = [np.zeros(0, np.int64)]
        for segment, start, live in self._rows.each(self._rows.live):
            rows = segment.postings.rows_with_all(terms)
            found.append(rows[live[rows]] + np.int64(start))
        return np.concatenate(found)
