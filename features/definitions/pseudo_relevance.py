"""Pseudo-relevance feedback: relevant documents resemble the best few, as sequels and variants do."""

from collections.abc import Iterator

import numpy as np

from ltr.features.history import History
from ltr.features.registry import RISING, Column, feature
from ltr.index.evidence import Tokens
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats, Ints, best_first, safe_divide
from ltr.runtime.kernels import kernel, reordering_kernel
from ltr.text.analyzer import OVERLAY

FEEDBACK_DEPTH = 5
SHARPNESS = 10  # a leader whose score is 0.07 lower counts half as much


@feature
def pseudo_relevance(candidates: Candidates, history: History) -> Iterator[Column]:
    scores = candidates.even_blend
    if (title := candidates.title_field) is not None:
        by_title = candidates.field_bm25[:, title]
        scores = (
            2 * scores + (candidates.over_best(by_title) + candidates.over_best(candidates.similarities.title)) / 2
        ) / 3
    pseudo_relevant = best_first(scores[: candidates.recalled])[:FEEDBACK_DEPTH]
    behind = scores - candidates.best(scores)
    weights = np.exp(SHARPNESS * behind[pseudo_relevant])
    weights = safe_divide(weights, float(weights.sum()))
    yield Column("leading_score", behind, RISING)
    yield from _query_terms_that_matter(candidates, pseudo_relevant, weights)
    yield from _shared_words(candidates, pseudo_relevant, weights)
    if candidates.signature.encoder:
        similar = candidates.similarities
        for name, vectors in (("cosine", similar.vectors), ("title_cosine", similar.title_vectors)):
            to_all, to_first = _cosines_to(vectors, pseudo_relevant, weights)
            yield Column(f"leaders_{name}", to_all, RISING)
            yield Column(f"leader_{name}", to_first, RISING)


def _query_terms_that_matter(candidates: Candidates, pseudo_relevant: Ints, weights: Floats) -> Iterator[Column]:
    """In `alien trailer hd`, the leaders show that only `alien` is about the catalog."""
    found = candidates.has_term
    importance = (weights @ found[pseudo_relevant]) * candidates.typed_idf
    yield Column("leaders_terms", safe_divide(found @ importance, float(importance.sum())), RISING)
    if (title := candidates.title_field) is not None:
        in_title = candidates.matched[:, title]
        importance = (weights @ in_title[pseudo_relevant]) * candidates.typed_idf
        yield Column("leaders_title_terms", safe_divide(in_title @ importance, float(importance.sum())), RISING)
        yield Column("leaders_title_terms_anywhere", safe_divide(found @ importance, float(importance.sum())), RISING)


def _shared_words(candidates: Candidates, pseudo_relevant: Ints, weights: Floats) -> Iterator[Column]:
    """For each field, the share of a document's words that the leaders have too, rare ones counting most."""
    evidence = candidates.evidence
    sums = _rarity_shared(evidence.tokens, evidence.starts, pseudo_relevant, weights, evidence.lengths.size)
    shared, whole = sums.reshape(2, *evidence.lengths.shape)
    by_field = safe_divide(shared, whole)
    yield Column("leaders_words", safe_divide(shared.sum(axis=1), whole.sum(axis=1)), RISING)
    for number, field in enumerate(candidates.signature.fields):
        if candidates.signature.columns[field] != "date":
            yield Column(f"leaders_words.{field}", by_field[:, number], RISING)


@reordering_kernel
def _cosines_to(vectors: Floats, pseudo_relevant: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """To the leaders' weighted mean, and to the first of them."""
    to_all, to_first, mean = np.zeros(len(vectors)), np.zeros(len(vectors)), np.zeros(vectors.shape[1], np.float32)
    for number, relevant in enumerate(pseudo_relevant):
        for i in range(len(mean)):
            mean[i] += weights[number] * vectors[relevant, i]
    for row in range(len(vectors) if len(pseudo_relevant) else 0):
        ours, first, by_mean, by_first = vectors[row], vectors[pseudo_relevant[0]], np.float32(0), np.float32(0)
        for i in range(len(mean)):
            by_mean += ours[i] * mean[i]
            by_first += ours[i] * first[i]
        to_all[row], to_first[row] = by_mean, by_first
    return to_all, to_first


@kernel
def _rarity_shared(tokens: Tokens, starts: Ints, pseudo_relevant: Ints, weights: Floats, cells: int) -> Floats:
    """For each cell, its words' squared IDF by the weight of the leaders that have them, and in full."""
    size = 4096  # of a hash table, which stays in the cache where an array over the vocabulary would not
    while size < 4 * (starts[pseudo_relevant + 1] - starts[pseudo_relevant]).sum():
        size *= 2
    terms, support, added_by = np.full(size, -1, np.int32), np.zeros(size), np.full(size, -1, np.int32)

    def index_of(term: int) -> int:
        at = term * 40503 & (size - 1)
        while terms[at] >= 0 and terms[at] != term:
            at = (at + 1) & (size - 1)
        return at

    for number, relevant in enumerate(pseudo_relevant):
        for i in range(starts[relevant], starts[relevant + 1]):
            at = index_of(tokens.term[i])
            if not tokens.marks[i] & OVERLAY and added_by[at] != number:
                terms[at], added_by[at] = tokens.term[i], number
                support[at] += weights[number]
    sums = np.zeros((2, cells))
    i = 0
    while i < len(tokens.cell):
        cell, shared, whole = tokens.cell[i], 0.0, 0.0  # summed in registers, a cell at a time
        while i < len(tokens.cell) and tokens.cell[i] == cell:
            rarity = 0.0 if tokens.marks[i] & OVERLAY else tokens.idf[i] ** 2
            shared, whole, i = shared + rarity * support[index_of(tokens.term[i])], whole + rarity, i + 1
        sums[0, cell], sums[1, cell] = shared, whole
    return sums
