"""What earlier clicks, and other queries' judgments, say of a document."""

from collections.abc import Iterator

import numpy as np

from ltr.features.history import History, PairRecord, Reading, Tally
from ltr.features.registry import FALLING, RISING, Column, Description, feature
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats
from ltr.runtime.kernels import kernel
from ltr.text.query import query_key

# A rate is hits over expected clicks. It starts from this prior, which counts as so many expected clicks.
PRIOR_RATE = 0.4
OWN_PRIOR_WEIGHT = 2  # for this query's own clicks on the document
DOCUMENT_PRIOR_WEIGHT = 4  # for all other queries together
CLOSE_PRIOR_WEIGHT = 0.5  # for similar queries, sharply weighted
WIDE_PRIOR_WEIGHT = 1  # for the same, widely weighted

SHARPNESS = 15  # a neighbour whose cosine is 0.15 lower counts a tenth as much
WIDENING = 0.25  # with its weight raised to this power, it must be 0.6 lower for that
APPROVING_RATE = 0.5  # a query speaks for a document that has more than this rate
EVIDENCE_AGAINST = 1  # the expected clicks that it takes for a lower rate to speak against it


@feature(
    about={
        "query_document_click_rate": Description("clicks", "Clicked for this very query", "在此查询下的点击率"),
        "document_click_rate": Description("clicks", "Clicked for other queries", "在其他查询下的点击率"),
        "similar_queries_click_rate": Description(
            "clicks", "Clicked for very similar queries", "在十分相似的查询下的点击率"
        ),
        "similar_queries_click_wide": Description(
            "clicks", "Clicked for loosely similar queries", "在大致相似的查询下的点击率"
        ),
        "similar_queries_click_hits": Description(
            "clicks",
            "Clicks under similar queries, against the best candidate's",
            "在相似查询下的点击量（相对于最多者）",
        ),
        "nearest_click_for": Description(
            "clicks", "How alike the nearest query is that chose it", "点击过它的最近查询有多相似"
        ),
        "nearest_click_against": Description(
            "clicks", "How alike the nearest query is that passed it over", "跳过它的最近查询有多相似"
        ),
        "query_nearest_click": Description(
            "clicks", "How near the query is to a logged one", "查询与日志中的查询有多接近"
        ),
    }
)
def clicks(candidates: Candidates, history: History) -> Iterator[Column]:
    if history.clicks:
        reading = _read(history.clicks, candidates)
        yield Column("query_document_click_rate", _rate(reading.own, OWN_PRIOR_WEIGHT), RISING)
        yield from _from_other_queries("click", reading)


@feature(
    about={
        "document_judged_rate": Description("clicks", "Judged relevant for other queries", "在其他查询下被标注为相关"),
        "similar_queries_judged_rate": Description(
            "clicks", "Judged relevant for very similar queries", "在十分相似的查询下被标注为相关"
        ),
        "similar_queries_judged_wide": Description(
            "clicks", "Judged relevant for loosely similar queries", "在大致相似的查询下被标注为相关"
        ),
        "similar_queries_judged_hits": Description(
            "clicks",
            "Grades under similar queries, against the best candidate's",
            "在相似查询下的标注得分（相对于最高者）",
        ),
        "nearest_judged_for": Description(
            "clicks", "How alike the nearest query is that judged it relevant", "判其相关的最近查询有多相似"
        ),
        "nearest_judged_against": Description(
            "clicks", "How alike the nearest query is that judged it irrelevant", "判其无关的最近查询有多相似"
        ),
        "query_nearest_judged": Description(
            "clicks", "How near the query is to a judged one", "查询与已标注的查询有多接近"
        ),
    }
)
def judgments(candidates: Candidates, history: History) -> Iterator[Column]:
    """A query's own judgments are its labels, so they are never a feature."""
    if history.judgments:
        yield from _from_other_queries("judged", _read(history.judgments, candidates))


def _read(record: PairRecord, candidates: Candidates) -> Reading:
    vector = candidates.vector.values if candidates.vector else None
    return record.read(query_key(candidates.typed), vector, candidates.ids)


def _from_other_queries(kind: str, reading: Reading) -> Iterator[Column]:
    yield Column(f"document_{kind}_rate", _rate(reading.other_queries, DOCUMENT_PRIOR_WEIGHT), RISING)
    near = reading.neighbours
    close, wide, (nearest_for, nearest_against) = _pooled(near.hits, near.expected_clicks, reading.closeness)
    yield Column(f"similar_queries_{kind}_rate", _rate(Tally(close[0], close[1]), CLOSE_PRIOR_WEIGHT), RISING)
    yield Column(f"similar_queries_{kind}_wide", _rate(Tally(wide[0], wide[1]), WIDE_PRIOR_WEIGHT), RISING)
    yield Column(f"similar_queries_{kind}_hits", close[0] / max(close[0].max(initial=0), 1e-9), RISING)
    yield Column(f"nearest_{kind}_for", nearest_for, RISING)
    yield Column(f"nearest_{kind}_against", nearest_against, FALLING)
    yield Column(f"query_nearest_{kind}", float(reading.closeness.max(initial=0)))


@kernel
def _pooled(hits: Floats, expected_clicks: Floats, closeness: Floats) -> tuple[Floats, Floats, Floats]:
    """The tallies summed with sharp weights, and with wide ones; and the nearest query for it, and against."""
    shape = (2, hits.shape[1])
    close = np.zeros(shape)
    wide = np.zeros(shape)
    nearest = np.zeros(shape)
    for query, cosine in enumerate(closeness):
        weight = np.exp(SHARPNESS * (cosine - closeness[0]))
        wide_weight = weight**WIDENING
        for document in np.flatnonzero(expected_clicks[query] + hits[query]):
            hit = hits[query, document]
            expected = expected_clicks[query, document]
            close[0, document] += weight * hit
            close[1, document] += weight * expected
            wide[0, document] += wide_weight * hit
            wide[1, document] += wide_weight * expected
            if hit > APPROVING_RATE * expected:
                nearest[0, document] = max(nearest[0, document], cosine)
            elif expected >= EVIDENCE_AGAINST:
                nearest[1, document] = max(nearest[1, document], cosine)
    return close, wide, nearest


def _rate(tally: Tally, prior_weight: float) -> Floats:
    return (tally.hits + PRIOR_RATE * prior_weight) / (tally.expected_clicks + prior_weight)
