"""How some documents match a query's terms: the raw material of BM25, the match features and exact matching."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ltr.index import bm25
from ltr.runtime.arrays import Flags, Floats, Ints
from ltr.runtime.lazy import lazy
from ltr.settings import Bm25Settings
from ltr.text.analyzer import FRAGMENT, OVERLAY, VALUE_START, WORD_END, WORD_START
from ltr.text.identifiers import Phrase

NO_MATCH, INSIDE_A_WORD, EXACT = 0, 1, 2


class Tokens(NamedTuple):
    """The documents' tokens, end to end."""

    cell: Ints  # document * number of fields + field
    term: Ints  # equal for equal terms
    slot: Ints  # which of the query's terms this is, or -1
    marks: Ints
    idf: Floats


@dataclass(frozen=True)
class Evidence:
    terms: Sequence[str]
    tokens: Tokens
    starts: Ints  # of each document's tokens, and then their end
    counts: Floats  # [document, field, term]
    titles: Ints  # [document, letter]: their `plain_spelling` as code points, then zeros
    lengths: Floats  # [document, field]
    average_lengths: Floats  # [field], over the documents that have the field
    filled: Floats  # [field]: the share of the catalog that has the field
    idf: Floats  # [term]
    field_idf: Floats  # [field, term]
    known: Flags  # [term]: some document of the catalog has it

    @lazy
    def slots(self) -> dict[str, int]:
        return {term: slot for slot, term in enumerate(self.terms)}

    @lazy
    def placed(self) -> Tokens:
        """The tokens without the overlays, so that neighbours here are neighbours in the text."""
        keep = np.flatnonzero(self.tokens.marks & OVERLAY == 0)
        return Tokens(*(values[keep] for values in self.tokens))  # type: ignore[arg-type]

    def bm25(self, weights: Floats, boosts: Floats, settings: Bm25Settings) -> Floats:
        """[document], over all fields."""
        counts = (boosts @ self.counts)[:, None]
        lengths = (self.lengths @ boosts)[:, None]
        average = np.array([self.average_lengths * self.filled @ boosts])
        return bm25.scores(counts, lengths, average, (self.idf * weights)[None], settings.k1, settings.b).ravel()

    def field_bm25(self, weights: Floats, settings: Bm25Settings) -> Floats:
        """[document, field]"""
        by_field = self.field_idf * weights
        return bm25.scores(self.counts, self.lengths, self.average_lengths, by_field, settings.k1, settings.b)

    def starts_of(self, terms: Sequence[str]) -> Ints:
        """Where these terms stand side by side, among the `placed` tokens."""
        placed = self.placed
        starts = np.flatnonzero(placed.slot[: max(len(placed.slot) - len(terms) + 1, 0)] == self.slots[terms[0]])
        for step, term in enumerate(terms[1:], start=1):
            follows = placed.slot[starts + step] == self.slots[term]
            starts = starts[follows & (placed.marks[starts + step] & VALUE_START == 0)]
        return starts

    def fields_with(self, terms: Sequence[str]) -> Flags:
        """[document, field]: it has these terms side by side."""
        if len(terms) == 1:
            return np.asarray(self.counts[..., self.slots[terms[0]]] > 0)
        found = np.zeros(self.lengths.size, bool)
        found[self.placed.cell[self.starts_of(terms)]] = True
        return found.reshape(self.lengths.shape)

    def phrase_match(self, phrase: Phrase) -> Ints:
        """[document, field]: EXACT, INSIDE_A_WORD (`rtx-4090` in `rtx-4090d`) or NO_MATCH."""
        placed = self.placed
        length = len(phrase.terms)
        starts = self.starts_of(phrase.terms)
        whole_words = (placed.marks[starts] & WORD_START > 0) & (placed.marks[starts + length - 1] & WORD_END > 0)
        match = np.full(self.lengths.size, NO_MATCH)
        match[placed.cell[starts]] = INSIDE_A_WORD
        match[placed.cell[starts[whole_words]]] = EXACT
        if phrase.whole is not None:
            marks = self.tokens.marks
            standalone = (marks & (OVERLAY | FRAGMENT) == OVERLAY) | (~marks & (WORD_START | WORD_END) == 0)
            match[self.tokens.cell[(self.tokens.slot == self.slots[phrase.whole]) & standalone]] = EXACT
        return match.reshape(self.lengths.shape)


def terms_of(*phrases: Phrase) -> list[str]:
    """The terms that evidence must cover for these phrases to be matched."""
    return list(dict.fromkeys(term for phrase in phrases for term in (*phrase.terms, phrase.whole) if term))
