"""Pseudo-relevance feedback: relevant documents resemble the best few, as sequels and variants do.

Those few are the feedback documents. The features' names, which models store, call them leaders.
"""

from collections.abc import Iterator

import numpy as np

from ltr.features.history import History
from ltr.features.registry import RISING, Column, Description, feature
from ltr.index.evidence import Tokens
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats, Ints, best_first, safe_divide
from ltr.runtime.kernels import kernel, reordering_kernel
from ltr.text.analyzer import OVERLAY

FEEDBACK_DEPTH = 5
SHARPNESS = 10  # a feedback document whose score is 0.07 lower counts half as much
_LEAST_TABLE_SIZE = 4096  # a hash table stays in the cache, where an array over the vocabulary would not
_PLACES_A_TOKEN = 4  # in that table, so that few terms collide
_HASH_MULTIPLIER = 40503  # 2**16 over the golden ratio, as in Fibonacci hashing


@feature(
    about={
        "leading_score": Description(
            "words", "Words and meaning together, less the best match's score", "词语与语义的综合得分（相对于最佳匹配）"
        ),
        "leaders_cosine": Description("meaning", "Close in meaning to the best matches", "与几个最佳匹配语义相近"),
        "leader_cosine": Description("meaning", "Close in meaning to the very best match", "与最佳匹配语义相近"),
        "leaders_title_cosine": Description(
            "meaning", "Its title is close in meaning to the best matches'", "标题与几个最佳匹配的标题语义相近"
        ),
        "leader_title_cosine": Description(
            "meaning", "Its title is close in meaning to the very best match's", "标题与最佳匹配的标题语义相近"
        ),
        "leaders_terms": Description(
            "words", "Has the query words that the best matches have", "含有最佳匹配都有的查询词"
        ),
        "leaders_title_terms": Description(
            "words", "Its title has the query words of the best matches' titles", "标题含有最佳匹配标题中的查询词"
        ),
        "leaders_title_terms_anywhere": Description(
            "words", "Has the query words of the best matches' titles", "含有最佳匹配标题中的查询词"
        ),
        "leaders_words": Description("words", "Shares words with the best matches", "与最佳匹配有相同的词"),
        "leaders_words.{}": Description("words", "Its {} is like the best matches'", "其 {} 与最佳匹配的相似"),
    }
)
def pseudo_relevance(candidates: Candidates, history: History) -> Iterator[Column]:
    scores = candidates.even_blend
    if (title := candidates.title_field) is not None:
        by_words = candidates.over_best(candidates.field_bm25[:, title])
        by_meaning = candidates.over_best(candidates.similarities.title)
        title_blend = (by_words + by_meaning) / 2
        scores = (2 * scores + title_blend) / 3  # the whole document counts twice as much as its title
    feedback = best_first(scores[: candidates.recalled])[:FEEDBACK_DEPTH]
    behind = scores - candidates.best(scores)
    weights = np.exp(SHARPNESS * behind[feedback])
    weights = safe_divide(weights, float(weights.sum()))
    yield Column("leading_score", behind, RISING)
    yield from _query_terms_that_matter(candidates, feedback, weights)
    yield from _shared_words(candidates, feedback, weights)
    if candidates.signature.encoder:
        similar = candidates.similarities
        for name, vectors in (("cosine", similar.vectors), ("title_cosine", similar.title_vectors)):
            to_all, to_first = _cosines_to(vectors, feedback, weights)
            yield Column(f"leaders_{name}", to_all, RISING)
            yield Column(f"leader_{name}", to_first, RISING)


def _query_terms_that_matter(candidates: Candidates, feedback: Ints, weights: Floats) -> Iterator[Column]:
    """In `alien trailer hd`, the feedback documents show that only `alien` is about the catalog."""
    found = candidates.has_term
    importance = (weights @ found[feedback]) * candidates.typed_idf
    yield Column("leaders_terms", safe_divide(found @ importance, float(importance.sum())), RISING)
    if (title := candidates.title_field) is not None:
        in_title = candidates.matched[:, title]
        importance = (weights @ in_title[feedback]) * candidates.typed_idf
        yield Column("leaders_title_terms", safe_divide(in_title @ importance, float(importance.sum())), RISING)
        yield Column("leaders_title_terms_anywhere", safe_divide(found @ importance, float(importance.sum())), RISING)


def _shared_words(candidates: Candidates, feedback: Ints, weights: Floats) -> Iterator[Column]:
    """For each field, the share of a document's words that the feedback documents have too, rare ones counting most."""
    evidence = candidates.evidence
    sums = _rarity_shared(evidence.tokens, evidence.starts, feedback, weights, evidence.lengths.size)
    shared, whole = sums.reshape(2, *evidence.lengths.shape)
    by_field = safe_divide(shared, whole)
    yield Column("leaders_words", safe_divide(shared.sum(axis=1), whole.sum(axis=1)), RISING)
    for number, field in enumerate(candidates.signature.fields):
        if candidates.signature.columns[field] != "date":
            yield Column(f"leaders_words.{field}", by_field[:, number], RISING)


@reordering_kernel
def _cosines_to(vectors: Floats, feedback: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """To the feedback documents' weighted mean, and to the first of them."""
    to_all = np.zeros(len(vectors))
    to_first = np.zeros(len(vectors))
    if not len(feedback):
        return to_all, to_first
    mean = np.zeros(vectors.shape[1], np.float32)
    for number, row in enumerate(feedback):
        for dimension in range(len(mean)):
            mean[dimension] += weights[number] * vectors[row, dimension]
    first = vectors[feedback[0]]
    for row in range(len(vectors)):
        vector = vectors[row]
        by_mean = by_first = np.float32(0)
        for dimension in range(len(mean)):
            by_mean += vector[dimension] * mean[dimension]
            by_first += vector[dimension] * first[dimension]
        to_all[row] = by_mean
        to_first[row] = by_first
    return to_all, to_first


@kernel
def _rarity_shared(tokens: Tokens, starts: Ints, feedback: Ints, weights: Floats, cells: int) -> Floats:
    """For each cell, its words' squared IDF by the weight of the feedback documents that have them, and in full."""
    size = _LEAST_TABLE_SIZE
    while size < _PLACES_A_TOKEN * (starts[feedback + 1] - starts[feedback]).sum():
        size *= 2
    terms = np.full(size, -1, np.int32)
    support = np.zeros(size)
    added_by = np.full(size, -1, np.int32)  # so that a document supports each of its terms once

    def index_of(term: int) -> int:
        at = term * _HASH_MULTIPLIER & (size - 1)
        while (terms[at] >= 0) & (terms[at] != term):  # one branch, which is seldom taken
            at = (at + 1) & (size - 1)
        return at

    for number, row in enumerate(feedback):
        for token in range(starts[row], starts[row + 1]):
            at = index_of(tokens.term[token])
            if not tokens.marks[token] & OVERLAY and added_by[at] != number:
                terms[at] = tokens.term[token]
                added_by[at] = number
                support[at] += weights[number]
    sums = np.zeros((2, cells))
    token = 0
    while token < len(tokens.cell):
        cell = tokens.cell[token]
        shared = whole = 0.0  # summed in registers, a cell at a time
        while token < len(tokens.cell) and tokens.cell[token] == cell:
            rarity = 0.0 if tokens.marks[token] & OVERLAY else tokens.idf[token] ** 2
            shared += rarity * support[index_of(tokens.term[token])]
            whole += rarity
            token += 1
        sums[0, cell] = shared
        sums[1, cell] = whole
    return sums
