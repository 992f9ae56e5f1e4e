"""BM25 and the cosine of every passage of the candidates, from the index alone. No text is read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ltr.index import bm25
from ltr.index.evidence import Tokens
from ltr.runtime.arrays import Flags, Floats, Ints, safe_divide
from ltr.runtime.kernels import kernel
from ltr.text.analyzer import OVERLAY, PASSAGE_START

if TYPE_CHECKING:  # candidates hold their passages' scores
    from ltr.ranking.candidates import Candidates

# Chosen on other questions than those that the benchmark reports. BM25 has what the vectors leave of 1.
VECTOR_WEIGHT = 0.6
COVERAGE_WEIGHT = 0.2
TITLE_COUNT = 0.5  # a word of the title stands in each passage, in effect, this many times


@dataclass(frozen=True)
class PassageScores:
    """One document's passages after another's. Whatever is relative is relative to the recalled documents."""

    offsets: Ints  # where each candidate's start, and then their end
    blend: Floats
    coverage: Floats  # the IDF-weighted share of the query that the passage or its document's title has
    has_term: Flags  # [passage, typed term]
    final: Floats  # the blend, until the cross-encoder writes its scores over some

    def of(self, row: int) -> slice:
        return slice(self.offsets[row], self.offsets[row + 1])

    def best_of_each(self, values: Floats) -> Floats:
        """For each candidate; 0 for one with no text."""
        best = np.zeros(len(self.offsets) - 1)
        has_text = np.diff(self.offsets) > 0
        best[has_text] = np.maximum.reduceat(values, self.offsets[:-1][has_text])
        return best


def score_passages(candidates: "Candidates", column: str) -> PassageScores:
    evidence = candidates.evidence
    fields = candidates.signature.fields
    offsets, lengths, counts = _count(
        evidence.tokens, evidence.starts, len(fields), fields.index(column), len(evidence.terms)
    )
    recalled = int(offsets[candidates.recalled])
    # Among passages, since a word that most pages have may still single out a few of their sections.
    idf = bm25.idf(np.count_nonzero(counts[:recalled], axis=0), recalled)
    if candidates.title_field is not None:
        in_title = evidence.counts[:, candidates.title_field] > 0
        counts += TITLE_COUNT * np.repeat(in_title, np.diff(offsets), axis=0).astype(np.float32)
    average = np.array([lengths[:recalled].sum() / max(recalled, 1)])
    weights = (idf * candidates.term_weights)[None]
    settings = candidates.signature.bm25
    lexical = bm25.scores(counts[:, None], lengths[:, None], average, weights, settings.k1, settings.b).ravel()
    cosine = _cosines(candidates, column, offsets)

    def over_best(values: Floats) -> Floats:
        return safe_divide(values, float(values[:recalled].max(initial=0)))

    typed_idf = idf[candidates.typed_slots]
    has_term = counts[:, candidates.typed_slots] > 0
    blend = (1 - VECTOR_WEIGHT) * over_best(lexical) + VECTOR_WEIGHT * over_best(cosine.clip(min=0))
    coverage = safe_divide(has_term @ typed_idf, float(typed_idf.sum()))
    blend += COVERAGE_WEIGHT * coverage
    return PassageScores(offsets, blend, coverage, has_term, final=blend.copy())


def _cosines(candidates: "Candidates", column: str, offsets: Ints) -> Floats:
    """Where passages have no vectors of their own, each takes that of the window at about its place in the text."""
    cosines = np.zeros(offsets[-1])
    if candidates.vector is None:
        return cosines
    has_own = candidates.signature.passages == column
    stored = candidates.index.passage_cosines(candidates.ids, candidates.vector)
    for start, end, own in zip(offsets.tolist(), offsets[1:].tolist(), stored, strict=False):
        if has_own and len(own) > 1:
            own = own[1 : 1 + end - start]  # the first is the document's opening
            cosines[start : start + len(own)] = own
        elif end > start:
            cosines[start:end] = own[(2 * np.arange(end - start) + 1) * len(own) // (2 * (end - start))]
    return cosines


@kernel
def _count(tokens: Tokens, starts: Ints, fields: int, wanted: int, terms: int) -> tuple[Ints, Floats, Floats]:
    """Each document's offset among the passages, each passage's length, and its counts by [passage, term]."""
    offsets = np.zeros(len(starts), np.int64)
    for document in range(len(starts) - 1):
        found = 0
        for token in range(starts[document], starts[document + 1]):
            found += tokens.marks[token] & PASSAGE_START > 0 and tokens.cell[token] == document * fields + wanted
        offsets[document + 1] = offsets[document] + found
    lengths = np.zeros(offsets[-1])
    counts = np.zeros((offsets[-1], terms), np.float32)
    for document in range(len(starts) - 1):
        passage = offsets[document] - 1
        for token in range(starts[document], starts[document + 1]):
            if tokens.cell[token] != document * fields + wanted:
                continue
            passage += tokens.marks[token] & PASSAGE_START > 0
            if passage < offsets[document]:  # an id's own token, in a document with no text
                continue
            lengths[passage] += tokens.marks[token] & OVERLAY == 0
            if tokens.slot[token] >= 0:
                counts[passage, tokens.slot[token]] += 1
    return offsets, lengths, counts
