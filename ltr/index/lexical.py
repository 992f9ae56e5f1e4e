"""The inverted index, as plain memory-mapped arrays.

Postings answer "which documents?" for recall. Each document's tokens are kept in order too, so that the
per-field counts, phrases and match features of a few hundred candidates are one gather.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

from ltr.arrays import Flags, Floats, Ints, best_first, share, spans
from ltr.index import bm25
from ltr.index.evidence import NO_MATCH, Evidence, Tokens, terms_of
from ltr.index.interface import Part, Signature
from ltr.text.identifiers import Phrase

_PHRASE_BATCH = 5000  # documents whose tokens are gathered at once


def load_array(folder: Path, name: str) -> NDArray[Any]:
    """Mapped, so that workers share one copy."""
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))


def field_values(documents: pl.DataFrame, signature: Signature, field: str) -> pl.Series:
    """A searched column as lists of texts."""
    role = signature.columns[field]
    if role == "keyword":
        return documents[field]
    text = pl.col(field).dt.year().cast(pl.String) if role == "date" else pl.col(field)
    return documents.select(pl.concat_list(text).list.drop_nulls()).to_series()


class LexicalIndex:
    def __init__(self, folder: Path, signature: Signature) -> None:
        self._settings = signature.bm25
        self._terms = {
            term: number for number, term in enumerate(pl.read_parquet(folder / "terms.parquet", glob=False)["term"])
        }
        self._words = pl.read_parquet(folder / "words.parquet", glob=False)["word"]
        self._token_terms = load_array(folder, "token_terms")
        self._token_marks = load_array(folder, "token_marks")
        self._token_fields = load_array(folder, "token_fields")
        self._token_offsets = load_array(folder, "token_offsets")
        self._posting_offsets = load_array(folder, "posting_offsets")
        self._posting_rows = load_array(folder, "posting_rows")
        self._posting_counts = load_array(folder, "posting_counts")
        self._field_frequencies = load_array(folder, "field_frequencies")
        self._lengths = load_array(folder, "lengths")
        self._size = len(self._lengths)
        self._idf = bm25.idf(np.diff(self._posting_offsets), self._size)
        self._filled = (self._lengths > 0).sum(axis=0)
        self._average_lengths = share(self._lengths.sum(axis=0, dtype=np.float64), self._filled)
        self._boosted_lengths = self._lengths @ bm25.boosts_of(signature.bm25, signature.fields)
        self._average_length = float(self._boosted_lengths.sum()) / max(self._size, 1)

    def idf(self, term: str) -> float:
        return float(self._idf[self._terms[term]] if term in self._terms else bm25.idf(0, self._size))

    def document_frequency(self, terms: Sequence[str]) -> int:
        return len(self._rows_with_all(terms))

    def near_words(self, word: str, edits: int) -> list[str]:
        lengths = range(len(word) - edits, len(word) + edits + 1)
        choices = [choice for length in lengths for choice in self._words_by_length.get(length, ())]
        return [hit[0] for hit in process.extract(word, choices, scorer=OSA.distance, score_cutoff=edits, limit=20)]

    def scores(self, weights: Mapping[str, float]) -> Floats:
        scores = np.zeros(self._size)
        for term, weight in weights.items():
            rows, counts = self._postings(term)
            saturated = bm25.saturate(counts, self._boosted_lengths[rows], self._average_length, self._settings)
            scores[rows] += weight * self.idf(term) * saturated
        return scores

    def search(self, weights: Mapping[str, float], depth: int, allowed: Flags | None) -> Ints:
        scores = self.scores(weights)
        rows = np.flatnonzero(scores > 0 if allowed is None else (scores > 0) & allowed)
        return rows[best_first(scores[rows], depth)]

    def covering(self, parts: Sequence[Part], least_share: float) -> Flags:
        covered = np.zeros(self._size)
        for part in parts:
            covered[np.unique(np.concatenate([self._rows_with_all(terms) for terms in part.spellings]))] += part.weight
        return covered >= max(least_share * float(covered.max(initial=0)), 1e-9)

    def containing(self, phrase: Phrase) -> Flags:
        """A mask over the catalog."""
        rows = np.union1d(self._rows_with_all(phrase.terms), self._postings(phrase.whole or "")[0])
        found = np.zeros(self._size, bool)
        for start in range(0, len(rows), _PHRASE_BATCH):
            batch = rows[start : start + _PHRASE_BATCH]
            match = self.evidence(batch, terms_of(phrase)).phrase_match(phrase).max(axis=1)
            found[batch] = match != NO_MATCH
        return found

    def evidence(self, rows: Ints, terms: Sequence[str]) -> Evidence:
        numbers = np.array([self._terms.get(term, -1) for term in terms], np.int64)
        known = numbers >= 0
        places, owners = spans(self._token_offsets, rows)
        token_terms = self._token_terms[places]
        slot_of = np.zeros(len(self._terms), np.int32)  # zeroed pages are free, however large the vocabulary
        slot_of[numbers[known]] = np.flatnonzero(known) + 1
        frequencies = np.zeros((self._lengths.shape[1], len(terms)))
        frequencies[:, known] = self._field_frequencies[numbers[known]].T
        return Evidence(
            terms=terms,
            tokens=Tokens(
                cell=owners * self._lengths.shape[1] + self._token_fields[places],
                term=token_terms,
                slot=slot_of[token_terms] - 1,
                marks=self._token_marks[places],
                idf=self._idf[token_terms],
            ),
            lengths=self._lengths[rows].astype(np.float64),
            average_lengths=self._average_lengths,
            filled=self._filled / max(self._size, 1),
            idf=np.array([self.idf(term) for term in terms]),
            field_idf=bm25.idf(frequencies, np.maximum(self._filled[:, None], frequencies)),
            known=known,
        )

    def _postings(self, term: str) -> tuple[Ints, Floats]:
        number = self._terms.get(term)
        span = slice(0) if number is None else slice(*self._posting_offsets[number : number + 2])
        return self._posting_rows[span], self._posting_counts[span]

    def _rows_with_all(self, terms: Iterable[str]) -> Ints:
        rows, *others = sorted((self._postings(term)[0] for term in terms), key=len)
        for other in others:
            rows = rows[other[np.searchsorted(other, rows).clip(max=len(other) - 1)] == rows]
        return rows

    @cached_property
    def _words_by_length(self) -> dict[int, list[str]]:
        grouped: dict[int, list[str]] = {}
        for word in self._words:
            grouped.setdefault(len(word), []).append(word)
        return grouped
