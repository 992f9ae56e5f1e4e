"""How closely the query reads like a document's title."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from rapidfuzz import fuzz, process

from ltr.arrays import Floats, Ints, share
from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, feature
from ltr.ranking.candidates import Candidates
from ltr.text.analyzer import VALUE_START, words_of

_COMPARED_CHARACTERS = 64  # edit distances are fastest up to one machine word


@feature
def title_terms(candidates: Candidates, history: History) -> Iterator[Column]:
    if (field := candidates.title_field) is None:
        return
    placed, lengths = candidates.evidence.placed, candidates.evidence.lengths
    named = candidates.named_share[:, field]
    weight = np.bincount(placed.cell, placed.idf, lengths.size).reshape(lengths.shape)[:, field]
    yield Column("title_length", lengths[:, field])
    yield Column("title_unasked_weight", weight * (1 - named), FALLING)
    yield Column("title_asked_over_best", candidates.over_best(weight * named), RISING)
    yield Column("query_best_title_named", candidates.best(named))
    starts = np.zeros(lengths.size)
    first = np.flatnonzero(placed.marks & VALUE_START)
    starts[placed.cell[first]] = (placed.slot[first] >= 0) * placed.idf[first]
    yield Column("title_first_term_asked", starts.reshape(lengths.shape)[:, field], RISING)


@feature
def title_spelling(candidates: Candidates, history: History) -> Iterator[Column]:
    if candidates.signature.title is None:
        return
    query = _plain(candidates.query.text)
    titles = [_plain(title or "") for title in candidates.documents[candidates.signature.title].to_list()]
    trigrams = _trigram_similarity(query, titles)
    yield Column("title_trigrams", trigrams, RISING)
    yield Column("title_trigrams_over_best", candidates.over_best(trigrams), RISING)
    yield Column("title_edit_similarity", process.cdist([query], titles, scorer=fuzz.ratio)[0], RISING)


@lru_cache(maxsize=50_000)
def _plain(text: str) -> str:
    return (
        " ".join(words_of(text[: 4 * _COMPARED_CHARACTERS]))
        .replace("-", " ")
        .removeprefix("the ")[:_COMPARED_CHARACTERS]
    )


def _trigram_similarity(text: str, others: list[str]) -> Floats:
    """Dice's coefficient over character trigrams."""

    def trigrams(texts: list[str]) -> Ints:
        points = np.array([f" {text} " for text in texts], f"U{_COMPARED_CHARACTERS + 2}").view(np.uint32)
        points = points.reshape(len(texts), _COMPARED_CHARACTERS + 2).astype(np.int64)
        return np.where(points[:, 2:] > 0, points[:, :-2] << 42 | points[:, 1:-1] << 21 | points[:, 2:], 0)

    wanted, theirs = np.unique(trigrams([text])), trigrams(others)
    wanted = wanted[wanted > 0]
    if not len(wanted):
        return np.zeros(len(others))
    rows, places = np.nonzero(theirs)
    nearest = np.searchsorted(wanted, theirs[rows, places]).clip(max=len(wanted) - 1)
    same = wanted[nearest] == theirs[rows, places]
    found = np.zeros((len(others), len(wanted)), bool)
    found[rows[same], nearest[same]] = True
    return share(2 * found.sum(axis=1), len(wanted) + np.bincount(rows, minlength=len(others)))
