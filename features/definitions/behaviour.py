"""What earlier clicks, and other queries' judgments, say of a document."""

from collections.abc import Iterator

import numpy as np

from ltr.arrays import Floats
from ltr.features.history import History, Reading, Record, Tally
from ltr.features.registry import FALLING, RISING, Column, feature
from ltr.ranking.candidates import Candidates
from ltr.text.query import query_key

PRIOR_RATE = 0.4
SHARPNESS = 15  # a neighbour whose cosine is 0.15 lower counts a tenth as much


@feature
def clicks(candidates: Candidates, history: History) -> Iterator[Column]:
    if history.clicks:
        reading = _read(history.clicks, candidates)
        yield Column("query_document_click_rate", _rate(reading.own, prior_chances=2), RISING)
        yield from _from_other_queries("click", reading)


@feature
def judgments(candidates: Candidates, history: History) -> Iterator[Column]:
    """A query's own judgments are its labels, so they are never a feature."""
    if history.judgments:
        yield from _from_other_queries("judged", _read(history.judgments, candidates))


def _read(record: Record, candidates: Candidates) -> Reading:
    vector = candidates.vector.values if candidates.vector else None
    return record.read(query_key(candidates.typed), vector, candidates.ids)


def _from_other_queries(kind: str, reading: Reading) -> Iterator[Column]:
    yield Column(f"document_{kind}_rate", _rate(reading.other_queries, prior_chances=4), RISING)
    near, weights = reading.neighbours, np.exp(SHARPNESS * (reading.closeness - 1))
    relative = weights / weights.max(initial=1e-30)
    pooled = Tally(relative @ near.hits, relative @ near.chances)
    yield Column(f"similar_queries_{kind}_rate", _rate(pooled, prior_chances=0.5), RISING)
    wide = np.sqrt(np.sqrt(relative))
    yield Column(f"similar_queries_{kind}_wide", _rate(Tally(wide @ near.hits, wide @ near.chances), 1), RISING)
    yield Column(f"similar_queries_{kind}_hits", pooled.hits / max(pooled.hits.max(initial=0), 1e-9), RISING)
    liked = near.hits > near.chances / 2
    yield Column(f"nearest_{kind}_for", (reading.closeness[:, None] * liked).max(axis=0, initial=0), RISING)
    disliked = (near.chances >= 1) & ~liked
    yield Column(f"nearest_{kind}_against", (reading.closeness[:, None] * disliked).max(axis=0, initial=0), FALLING)
    yield Column(f"query_nearest_{kind}", float(reading.closeness.max(initial=0)))


def _rate(tally: Tally, prior_chances: float) -> Floats:
    return (tally.hits + PRIOR_RATE * prior_chances) / (tally.chances + prior_chances)
