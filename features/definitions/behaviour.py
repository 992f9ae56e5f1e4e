"""What earlier clicks, and other queries' judgments, say of a document."""

from collections.abc import Iterator

import numpy as np

from ltr.features.history import History, Reading, Record, Tally
from ltr.features.registry import FALLING, RISING, Column, feature
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats
from ltr.runtime.kernels import kernel
from ltr.text.query import query_key

PRIOR_RATE = 0.4
SHARPNESS = 15  # a neighbour whose cosine is 0.15 lower counts a tenth as much


@feature
def clicks(candidates: Candidates, history: History) -> Iterator[Column]:
    if history.clicks:
        reading = _read(history.clicks, candidates)
        yield Column("query_document_click_rate", _rate(reading.own, prior_weight=2), RISING)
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
    yield Column(f"document_{kind}_rate", _rate(reading.other_queries, prior_weight=4), RISING)
    near = reading.neighbours
    close, wide, (nearest_for, nearest_against) = _pooled(near.hits, near.expected_clicks, reading.closeness)
    yield Column(f"similar_queries_{kind}_rate", _rate(Tally(close[0], close[1]), prior_weight=0.5), RISING)
    yield Column(f"similar_queries_{kind}_wide", _rate(Tally(wide[0], wide[1]), prior_weight=1), RISING)
    yield Column(f"similar_queries_{kind}_hits", close[0] / max(close[0].max(initial=0), 1e-9), RISING)
    yield Column(f"nearest_{kind}_for", nearest_for, RISING)
    yield Column(f"nearest_{kind}_against", nearest_against, FALLING)
    yield Column(f"query_nearest_{kind}", float(reading.closeness.max(initial=0)))


@kernel
def _pooled(hits: Floats, expected_clicks: Floats, closeness: Floats) -> tuple[Floats, Floats, Floats]:
    """The tallies summed with sharp weights, and with wide ones; and the nearest query for it, and against."""
    close, wide, nearest = np.zeros((2, hits.shape[1])), np.zeros((2, hits.shape[1])), np.zeros((2, hits.shape[1]))
    for query, cosine in enumerate(closeness):
        weight = np.exp(SHARPNESS * (cosine - closeness[0]))
        for document in np.flatnonzero(expected_clicks[query] + hits[query]):
            hit, chance = hits[query, document], expected_clicks[query, document]
            close[0, document] += weight * hit
            close[1, document] += weight * chance
            wide[0, document] += weight**0.25 * hit
            wide[1, document] += weight**0.25 * chance
            side = 0 if hit > chance / 2 else 1
            if side == 0 or chance >= 1:
                nearest[side, document] = max(nearest[side, document], cosine)
    return close, wide, nearest


def _rate(tally: Tally, prior_weight: float) -> Floats:
    return (tally.hits + PRIOR_RATE * prior_weight) / (tally.expected_clicks + prior_weight)
