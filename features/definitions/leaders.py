"""Pseudo-relevance feedback: relevant documents resemble the best few, as sequels and variants do."""

from collections.abc import Iterator

import numpy as np

from ltr.arrays import Floats, Ints, best_first, share
from ltr.features.history import History
from ltr.features.registry import RISING, Column, feature
from ltr.ranking.candidates import Candidates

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
    weights = np.exp(SHARPNESS * (scores[leaders] - candidates.best(scores)))
    weights = share(weights, float(weights.sum()))
    yield Column("leading_score", scores - candidates.best(scores), RISING)
    yield from _query_terms_that_matter(candidates, leaders, weights)
    yield from _shared_words(candidates, leaders, weights)
    if candidates.signature.encoder:
        similar = candidates.similarities
        for name, vectors in (("cosine", similar.vectors), ("title_cosine", similar.title_vectors)):
            closeness = vectors @ vectors[leaders].T
            yield Column(f"leaders_{name}", closeness @ weights, RISING)
            yield Column(f"leader_{name}", closeness[:, 0] if len(leaders) else 0.0, RISING)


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
    placed, shape = candidates.evidence.placed, candidates.evidence.lengths.shape
    bounds = np.searchsorted(placed.cell, np.arange(shape[0] + 1) * shape[1])
    support = np.zeros(placed.term.max(initial=0) + 1, np.float32)
    for leader, weight in zip(leaders, weights, strict=True):
        support[placed.term[bounds[leader] : bounds[leader + 1]]] += weight
    rarity = placed.idf**2
    shared, whole = (
        np.bincount(placed.cell, each, np.prod(shape)).reshape(shape)
        for each in (rarity * support[placed.term], rarity)
    )
    yield Column("leaders_words", share(shared.sum(axis=1), whole.sum(axis=1)), RISING)
    for number, field in enumerate(candidates.signature.fields):
        if candidates.signature.columns[field] != "date":
            yield Column(f"leaders_words.{field}", share(shared[:, number], whole[:, number]), RISING)
