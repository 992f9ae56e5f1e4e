"""Pseudo-relevance feedback: relevant documents resemble the best few, as sequels and variants do."""

from collections.abc import Iterator

import numpy as np

from ltr.features.history import History
from ltr.features.registry import RISING, Column, feature
from ltr.index.evidence import Tokens
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats, Ints, best_first, share
from ltr.runtime.kernels import kernel, reordering_kernel
from ltr.text.analyzer import OVERLAY

LEADERS = 5
SHARPNESS = 10  # a leader whose score is 0.07 lower counts half as much


@feature
def agreement_with_leaders(candidates: Candidates, history: History) -> Iterator[Column]:
    scores = candidates.even_blend
    if (title := candidates.title_field) is not None:
        by_title = candidates.field_bm25[:, title]
        scores = (
            2 * scores + (candidates.over_best(by_title) + candidates.over_best(candidates.similarities.title)) / 2
        ) / 3
    leaders = best_first(scores[: candidates.recalled])[:LEADERS]
    behind = scores - candidates.best(scores)
    weights = np.exp(SHARPNESS * behind[leaders])
    weights = share(weights, float(weights.sum()))
    yield Column("leading_score", behind, RISING)
    yield from _query_terms_that_matter(candidates, leaders, weights)
    yield from _shared_words(candidates, leaders, weights)
    if candidates.signature.encoder:
        similar = candidates.similarities
        for name, vectors in (("cosine", similar.vectors), ("title_cosine", similar.title_vectors)):
            to_all, to_first = _cosines_to(vectors, leaders, weights)
            yield Column(f"leaders_{name}", to_all, RISING)
            yield Column(f"leader_{name}", to_first, RISING)


def _query_terms_that_matter(candidates: Candidates, leaders: Ints, weights: Floats) -> Iterator[Column]:
    """In `alien trailer hd`, the leaders show that only `alien` is about the catalog."""
    found = candidates.has_term
    importance = (weights @ found[leaders]) * candidates.typed_idf
    yield Column("leaders_terms", share(found @ importance, float(importance.sum())), RISING)
    if (title := candidates.title_field) is not None:
        in_title = candidates.matched[:, title]
        importance = (weights @ in_title[leaders]) * candidates.typed_idf
        yield Column("leaders_title_terms", share(in_title @ importance, float(importance.sum())), RISING)
        yield Column("leaders_title_terms_anywhere", share(found @ importance, float(importance.sum())), RISING)


def _shared_words(candidates: Candidates, leaders: Ints, weights: Floats) -> Iterator[Column]:
    """For each field, the share of a document's words that the leaders have too, rare ones counting most."""
    evidence = candidates.evidence
    sums = _rarity_shared(evidence.tokens, evidence.starts, leaders, weights, evidence.lengths.size)
    shared, whole = sums.reshape(2, *evidence.lengths.shape)
    by_field = share(shared, whole)
    yield Column("leaders_words", share(shared.sum(axis=1), whole.sum(axis=1)), RISING)
    for number, field in enumerate(candidates.signature.fields):
        if candidates.signature.columns[field] != "date":
            yield Column(f"leaders_words.{field}", by_field[:, number], RISING)


@reordering_kernel
def _cosines_to(vectors: Floats, leaders: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """To the leaders' weighted mean, and to the first of them."""
    to_all, to_first, mean = np.zeros(len(vectors)), np.zeros(len(vectors)), np.zeros(vectors.shape[1], np.float32)
    for number, leader in enumerate(leaders):
        for place in range(len(mean)):
            mean[place] += weights[number] * vectors[leader, place]
    for row in range(len(vectors) if len(leaders) else 0):
        ours, first, by_mean, by_first = vectors[row], vectors[leaders[0]], np.float32(0), np.float32(0)
        for place in range(len(mean)):
            by_mean += ours[place] * mean[place]
            by_first += ours[place] * first[place]
        to_all[row], to_first[row] = by_mean, by_first
    return to_all, to_first


@kernel
def _rarity_shared(tokens: Tokens, starts: Ints, leaders: Ints, weights: Floats, cells: int) -> Floats:
    """For each cell, its words' squared IDF by the weight of the leaders that have them, and in full."""
    size = 4096  # of a hash table, which stays in the cache where an array over the vocabulary would not
    while size < 4 * (starts[leaders + 1] - starts[leaders]).sum():
        size *= 2
    terms, support, added_by = np.full(size, -1, np.int32), np.zeros(size), np.full(size, -1, np.int32)

    def place_of(term: int) -> int:
        at = term * 40503 & (size - 1)
        while terms[at] >= 0 and terms[at] != term:
            at = (at + 1) & (size - 1)
        return at

    for number, leader in enumerate(leaders):
        for place in range(starts[leader], starts[leader + 1]):
            at = place_of(tokens.term[place])
            if not tokens.marks[place] & OVERLAY and added_by[at] != number:
                terms[at], added_by[at] = tokens.term[place], number
                support[at] += weights[number]
    sums = np.zeros((2, cells))
    place = 0
    while place < len(tokens.cell):
        cell, shared, whole = tokens.cell[place], 0.0, 0.0  # summed in registers, a cell at a time
        while place < len(tokens.cell) and tokens.cell[place] == cell:
            rarity = 0.0 if tokens.marks[place] & OVERLAY else tokens.idf[place] ** 2
            shared, whole, place = shared + rarity * support[place_of(tokens.term[place])], whole + rarity, place + 1
        sums[0, cell], sums[1, cell] = shared, whole
    return sums
