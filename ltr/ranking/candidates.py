"""One query's candidates, as arrays: the shape that fusion, features and every ranker work on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count, repeat
from typing import Literal

import numpy as np
import polars as pl

from ltr.catalog.past import PastValues
from ltr.index.bm25 import boosts_of
from ltr.index.evidence import Evidence, Tokens
from ltr.index.interface import Index, Scope, Similarities
from ltr.index.signature import Signature
from ltr.neural.identity import QueryVector
from ltr.ranking.context import Context
from ltr.ranking.legs.leg import BM25, TUNED_VECTOR, VECTOR, Leg
from ltr.ranking.passages.scores import PassageScores, score_passages
from ltr.ranking.quantity_match import CONTRADICTS, HAS, quantity_matches
from ltr.ranking.trace import Trace
from ltr.runtime.arrays import Flags, Floats, Ints, safe_divide
from ltr.runtime.kernels import kernel
from ltr.runtime.lazy import lazy
from ltr.text.analyzer import OVERLAY, VALUE_START, WORD_START
from ltr.text.query import Query

QueryKind = Literal["identifier", "navigational", "keyword", "semantic"]
WHOLE = 1 - 1e-9  # a share above this is all of it, but for rounding


@dataclass(frozen=True)
class Candidates:
    """The recalled documents come first; any that the caller named follow.

    Whatever is relative (a best score, a rank) is relative to the recalled ones alone, so a document
    scores the same whichever others a caller, or a training log, happens to name with it.
    """

    typed: str
    query: Query
    vector: QueryVector | None
    scope: Scope
    signature: Signature
    ids: list[str]
    recalled: int
    legs: Mapping[str, Leg]  # by name
    leg_ids: Mapping[str, list[str]]  # what each found, best first; one that found nothing may be missing
    listing_legs: tuple[str, ...]  # those that found some candidate by themselves, with no search of the index
    evidence: Evidence
    similarities: Similarities
    measures: Floats  # as `Index.measures`
    index: Index  # the request's reader
    trace: Trace
    context: Context = field(default_factory=Context)
    _leg_scores: dict[str, Floats] = field(default_factory=dict, init=False)
    _leg_over_best: dict[str, Floats] = field(default_factory=dict, init=False)
    _passages: dict[str, PassageScores] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.ids)

    @lazy
    def indices(self) -> dict[str, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    @lazy
    def documents(self) -> pl.DataFrame:
        """Every stored column, as it is today. It takes longer to read than all the features do to compute."""
        return self.index.documents(self.ids)

    def as_of(self, moment: datetime | None, past: PastValues) -> "Candidates":
        measures = past.at(moment, self.ids, self.measures, self.signature.measures)
        return self if measures is self.measures else replace(self, measures=measures)

    @property
    def leg_weights(self) -> dict[str, float]:
        weights = {name: leg.weight for name, leg in self.legs.items()}
        return weights | {VECTOR: 0} if TUNED_VECTOR in weights else weights

    def leg_for(self, ranker: str) -> str:
        return TUNED_VECTOR if ranker == VECTOR and TUNED_VECTOR in self.legs else ranker

    @lazy
    def leg_ranks(self) -> dict[str, Floats]:
        """From 1; infinite where the leg did not find the document."""
        ranks: dict[str, Floats] = {}
        for name in self.legs:
            rank_of = dict(zip(self.leg_ids.get(name, ()), count(1)))
            ranks[name] = np.fromiter(map(rank_of.get, self.ids, repeat(np.inf)), np.float64, len(self.ids))
        return ranks

    def found_by(self, *legs: str) -> Ints:
        """The indices of the candidates that any of these legs recalled."""
        return np.flatnonzero(np.isfinite([self.leg_ranks[name] for name in legs]).any(axis=0))

    def leg_scores(self, name: str) -> Floats:
        """For every candidate, whichever leg found it. They are worked out on first use."""
        if name not in self._leg_scores:
            self._leg_scores[name] = self.legs[name].score(self)
        return self._leg_scores[name]

    def leg_over_best(self, name: str) -> Floats:
        if name not in self._leg_over_best:
            self._leg_over_best[name] = self.over_best(self.leg_scores(name))
        return self._leg_over_best[name]

    def passages(self, column: str) -> PassageScores:
        """Those of a searched text column."""
        if column not in self._passages:
            self._passages[column] = score_passages(self, column)
        return self._passages[column]

    @property
    def cosine(self) -> Floats:
        return self.similarities.best_passage

    @lazy
    def term_weights(self) -> Floats:
        return np.array([self.query.weights.get(term, 0.0) for term in self.evidence.terms])

    @lazy
    def bm25(self) -> Floats:
        settings = self.signature.bm25
        return self.evidence.bm25(self.term_weights, boosts_of(settings, self.signature.fields), settings)

    @lazy
    def field_bm25(self) -> Floats:
        return self.evidence.field_bm25(self.term_weights, self.signature.bm25)

    @lazy
    def even_blend(self) -> Floats:
        """Features rest on this rather than on the blend that serves, which settings and tuning move."""
        return (self.bm25_over_best + self.cosine_over_best) / 2

    @property
    def bm25_over_best(self) -> Floats:
        return self.leg_over_best(BM25)

    @property
    def cosine_over_best(self) -> Floats:
        return self.leg_over_best(VECTOR)

    @lazy
    def typed_slots(self) -> Ints:
        """The distinct terms that were typed, as opposed to overlays and synonyms."""
        return np.array([self.evidence.slots[term] for term in dict.fromkeys(self.query.sequence)], np.int64)

    @lazy
    def typed_idf(self) -> Floats:
        return self.evidence.idf[self.typed_slots]

    @lazy
    def matched(self) -> Flags:
        """[document, field, typed term], in any spelling or synonym."""
        slots = self.evidence.slots
        matched = self.evidence.counts > 0
        for alternative in self.query.alternatives:
            found = self.evidence.fields_with(alternative.terms)[..., None]
            matched[..., [slots[term] for term in alternative.covers]] |= found
        return matched[..., self.typed_slots]

    @lazy
    def has_term(self) -> Flags:
        """[document, typed term], in any field."""
        return np.asarray(self.matched.any(axis=1))

    @lazy
    def coverage(self) -> Floats:
        """The IDF-weighted share of the query that each document has, in any field."""
        return safe_divide(self.has_term @ self.typed_idf, float(self.typed_idf.sum()))

    @lazy
    def title_coverage(self) -> Floats:
        if self.title_field is None:
            return np.zeros(len(self))
        return safe_divide(self.matched[:, self.title_field] @ self.typed_idf, float(self.typed_idf.sum()))

    @lazy
    def has_all_terms(self) -> Flags:
        return self.coverage > WHOLE

    @lazy
    def named_share(self) -> Floats:
        """[document, field]: how fully the query names the field's best value, such as a title or one actor."""
        shape = self.evidence.lengths.shape
        return _named_share(self.evidence.tokens, self.term_weights > 0, shape[0] * shape[1]).reshape(shape)

    @lazy
    def quantity_matches(self) -> Ints:
        """[quantity, document]"""
        return quantity_matches(self.evidence, self.query.measures)

    @lazy
    def quantities_matched(self) -> Floats:
        """The share of the query's."""
        return self._share_of_quantities(HAS)

    @lazy
    def quantities_contradicted(self) -> Floats:
        return self._share_of_quantities(CONTRADICTS)

    def _share_of_quantities(self, verdict: int) -> Floats:
        if not self.query.measures:
            return np.zeros(len(self))
        return np.asarray((self.quantity_matches == verdict).mean(axis=0))

    @lazy
    def is_product(self) -> Flags:
        """Its title calls it what the query does: `HP Laptop`, but not `Laptop Sleeve`."""
        return self._has_role(0)

    @lazy
    def is_accessory(self) -> Flags:
        """Its title has the query's head word only after `for`."""
        return self._has_role(1)

    def _has_role(self, role: int) -> Flags:
        if self.title_field is None or not self.query.role_terms:
            return np.zeros(len(self), bool)
        return np.asarray(self.evidence.fields_with([self.query.role_terms[role]])[:, self.title_field])

    @lazy
    def title_field(self) -> int | None:
        return self.signature.fields.index(self.signature.title) if self.signature.title else None

    @lazy
    def kind(self) -> QueryKind:
        """Navigational: the query is some document's title. Keyword: some document has every term."""
        if self.query.literal or self.query.has_identifier:
            return "identifier"
        if (title := self.title_field) is not None:
            is_title = self.matched[:, title].all(axis=1) & (self.named_share[:, title] > WHOLE)
            if is_title[: self.recalled].any():
                return "navigational"
        return "keyword" if self.has_all_terms[: self.recalled].any() else "semantic"

    def best(self, values: Floats) -> Floats:
        result: Floats = np.maximum.reduce(values[: self.recalled], initial=0)
        return result

    def over_best(self, values: Floats) -> Floats:
        """For each column, if there are several."""
        return _over_best(values, self.recalled) if values.ndim == 1 else safe_divide(values, self.best(values))

    def rank_among_recalled(self, values: Floats, deepest: int) -> Floats:
        """From 1 to `deepest`; equal values share a rank."""
        return _ranks(values, self.recalled, deepest)


@kernel
def _over_best(values: Floats, recalled: int) -> Floats:
    shares = np.zeros_like(values)
    best = values[:recalled].max() if recalled else 0
    if best > 0:
        for row in range(len(values)):
            shares[row] = values[row] / best
    return shares


@kernel
def _ranks(values: Floats, recalled: int, deepest: int) -> Floats:
    ranks = np.empty(len(values))
    rivals = values[:recalled]
    for row, value in enumerate(values):
        above = 0
        for other in range(recalled):
            above += rivals[other] > value
        ranks[row] = min(above + 1, deepest)
    return ranks


@kernel
def _named_share(tokens: Tokens, asked: Flags, cells: int) -> Floats:
    """[cell]: the largest IDF-weighted share of any one of its values that the query has."""
    best = np.zeros(cells)
    cell = 0
    named = 0.0  # the IDF of the current value's terms that the query has
    whole = 0.0  # of all its terms
    rest_of_word = 0.0  # of the current word's terms that the query lacks
    for token, marks in enumerate(tokens.marks):
        is_asked = tokens.slot[token] >= 0 and asked[tokens.slot[token]]
        if marks & OVERLAY:
            if is_asked and not marks & WORD_START:  # "spiderman" names both parts of "Spider-Man"
                named += rest_of_word
                rest_of_word = 0.0
            continue
        if marks & VALUE_START:
            if named:
                best[cell] = max(best[cell], named / whole)
            cell = tokens.cell[token]
            named = whole = 0.0
        if marks & WORD_START:
            rest_of_word = 0.0
        idf = tokens.idf[token]
        whole += idf
        if is_asked:
            named += idf
        else:
            rest_of_word += idf
    if named:
        best[cell] = max(best[cell], named / whole)
    return best
