"""How a document resembles what this visitor clicked before, as against all that they were shown."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ltr.features.history import History
from ltr.features.registry import RISING, Column, Description, visitor_feature
from ltr.index.evidence import Evidence
from ltr.ranking.candidates import Candidates
from ltr.ranking.context import Visitor
from ltr.runtime.arrays import Flags, Floats, Ints, safe_divide, sums_by
from ltr.text.analyzer import VALUE_START

HALF_LIFE_SECONDS = 1800  # of a click, as a sign of what the visitor wants right now
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, as in Fibonacci hashing


@visitor_feature(
    about={
        "visitor_clicked_it": Description("visitor", "This visitor has clicked it", "该访客点击过它"),
        "visitor_skipped_it": Description("visitor", "This visitor has passed it over", "该访客跳过了它"),
        "visitor_bought_it": Description("visitor", "This visitor has bought it", "该访客购买过它"),
        "visitor_clicked_it_seconds_ago": Description(
            "visitor", "Seconds since this visitor clicked it", "距该访客点击它的秒数"
        ),
        "visitor_clicks": Description("visitor", "This visitor's earlier clicks", "该访客此前的点击数"),
        "visitor_clicks_in_session": Description(
            "visitor", "This visitor's clicks in this session", "该访客本次会话的点击数"
        ),
    }
)
def met_before(candidates: Candidates, history: History) -> Iterator[Column]:
    visitor = candidates.context.known_visitor
    index_of = {doc_id: row for row, doc_id in enumerate(visitor.ids)}
    indices = np.array([index_of.get(doc_id, -1) for doc_id in candidates.ids], np.int64)
    yield Column("visitor_clicked_it", np.append(visitor.clicks, 0)[indices])
    yield Column("visitor_skipped_it", np.append(visitor.shown - visitor.clicks, 0)[indices])
    yield Column("visitor_bought_it", np.append(visitor.bought, False)[indices])
    yield Column("visitor_clicked_it_seconds_ago", np.append(visitor.seconds_ago, np.nan)[indices])
    yield Column("visitor_clicks", float(visitor.clicks.sum()))
    yield Column("visitor_clicks_in_session", float(visitor.in_session.sum()))


@visitor_feature(
    about={
        "like_clicked.{}": Description(
            "visitor", "Its {} is like what this visitor clicked", "其 {} 与该访客点击过的相似"
        ),
        "like_clicked_over_shown.{}": Description(
            "visitor", "Its {} is more like their clicks than what they were shown", "其 {} 更像该访客点击的而非看到的"
        ),
        "like_latest_clicks.{}": Description(
            "visitor", "Its {} is like their latest clicks", "其 {} 与该访客最近的点击相似"
        ),
        "like_nearest_click.{}": Description(
            "visitor", "Its {} is like one of their clicks", "其 {} 与该访客的某次点击相似"
        ),
    }
)
def shared_values(candidates: Candidates, history: History) -> Iterator[Column]:
    """For each keyword field, the cosine between two documents' values, rare ones counting most; for titles, words."""
    visitor = candidates.context.known_visitor
    signature = candidates.signature
    roles = np.array([signature.columns[field] for field in signature.fields])
    fields = len(roles)
    our_cells, our_values, our_weights = _values(candidates.evidence, roles)
    met_cells, met_values, met_weights = _values(visitor.evidence, roles)
    values, columns = np.unique(np.concatenate([our_values, met_values]), return_inverse=True)
    our_columns, met_columns = np.split(columns, [len(our_values)])
    cells = sparse.csr_array((our_weights, (our_cells, our_columns)), (len(candidates) * fields, len(values)))
    met = sparse.csr_array((met_weights, (met_columns, met_cells // fields)), (len(values), len(visitor.ids)))
    cosines = (cells @ met).toarray().reshape(len(candidates), fields, len(visitor.ids))
    for number in np.flatnonzero((roles == "keyword") | (roles == "title")):
        yield from _against_clicks(signature.fields[number], cosines[:, number], visitor)


@visitor_feature(
    about={
        "like_clicked": Description("visitor", "Like what this visitor clicked", "与该访客点击过的相似"),
        "like_clicked_over_shown": Description(
            "visitor", "More like their clicks than what they were shown", "更像该访客点击的而非看到的"
        ),
        "like_latest_clicks": Description("visitor", "Like their latest clicks", "与该访客最近的点击相似"),
        "like_nearest_click": Description("visitor", "Like one of their clicks", "与该访客的某次点击相似"),
    }
)
def near_vectors(candidates: Candidates, history: History) -> Iterator[Column]:
    if candidates.signature.encoder or candidates.signature.own_vectors:
        visitor = candidates.context.known_visitor
        cosines = visitor.vectors_of(candidates.ids) @ visitor.vectors_of(visitor.ids).T
        yield from _against_clicks("", cosines, visitor)


@visitor_feature
def near_numbers(candidates: Candidates, history: History) -> Iterator[Column]:
    """Distances are in ranks among what the visitor was shown, so that prices and years need no common scale."""
    visitor = candidates.context.known_visitor
    for name, ours, theirs in zip(
        candidates.signature.measures, candidates.measures.T, visitor.measures.T, strict=True
    ):
        known = np.sort(theirs[~np.isnan(theirs)])
        here = np.where(np.isnan(ours), np.nan, _percentiles(ours, known))
        there = np.where(np.isnan(theirs), 0.5, _percentiles(theirs, known))  # a blank is taken for the median
        nearness = 1 - np.abs(here[:, None] - there)
        yield from _against_clicks(name, nearness, visitor)


def _percentiles(values: Floats, known: Floats) -> Floats:
    """From 0 to 1 among `known`, which is sorted. Equal values count half."""
    return safe_divide(
        np.searchsorted(known, values, "left") + np.searchsorted(known, values, "right"), 2.0 * len(known)
    )


def _against_clicks(field: str, likeness: Floats, visitor: Visitor) -> Iterator[Column]:
    """`likeness` is [candidate, document that the visitor met]."""

    def mean(weights: Floats | Flags) -> Floats:
        return (likeness * weights).sum(axis=1) / weights.sum() if weights.any() else np.full(len(likeness), np.nan)

    suffix = f".{field}" if field else ""
    clicked = visitor.clicks > 0
    seconds = np.nan_to_num(visitor.seconds_ago, nan=np.inf)
    latest = seconds.min(where=clicked, initial=1e18)
    decayed = np.exp2((latest - seconds) / HALF_LIFE_SECONDS)
    lately = decayed * (1 + visitor.in_session)  # a click of this session counts double
    yield Column(f"like_clicked{suffix}", mean(clicked), RISING)
    yield Column(f"like_clicked_over_shown{suffix}", mean(clicked) - mean(visitor.shown), RISING)
    yield Column(f"like_latest_clicks{suffix}", mean(lately), RISING)
    yield Column(f"like_nearest_click{suffix}", likeness[:, clicked].max(axis=1) if clicked.any() else np.nan, RISING)


def _values(evidence: Evidence, roles: np.ndarray) -> tuple[Ints, Ints, Floats]:
    """Each value's cell, a number that equal values of one field share, and its weight in the cell's unit vector."""
    placed = evidence.placed
    field = placed.cell % len(roles)
    is_keyword = (roles == "keyword")[field]
    is_title = (roles == "title")[field]
    kept = np.flatnonzero(is_keyword | is_title)
    starts = np.flatnonzero(((placed.marks & VALUE_START > 0) | is_title)[kept])
    if not len(starts):
        return starts, starts.astype(np.uint64), np.zeros(0)
    mixed = (placed.term[kept].astype(np.int64) * len(roles) + field[kept] + 1).astype(np.uint64) * _MIXER
    hashes = np.add.reduceat((mixed ^ mixed >> np.uint64(29)) * _MIXER, starts)
    cells = placed.cell[kept][starts]
    weights = np.maximum.reduceat(placed.idf[kept], starts)
    return cells, hashes, safe_divide(weights, np.sqrt(sums_by(cells, weights**2))[cells])
