"""Ranking metrics, as trec_eval defines them: linear gain, and an unjudged document is irrelevant."""

from collections.abc import Mapping, Sequence

import numpy as np

from ltr.runtime.arrays import Floats, Ints, safe_divide, sums_by

Grades = Mapping[str, float]
FIRST_PAGE = 10  # results


def discounted_gains(gains: Floats, ranks: Ints, depth: int = FIRST_PAGE) -> Floats:
    """Each result's part of DCG (Järvelin and Kekäläinen, 2002): gain / log2(1 + rank), down to `depth`."""
    discounted: Floats = np.maximum(gains, 0) * (ranks <= depth) / np.log2(1 + ranks)
    return discounted


def ndcg(ranked: Sequence[str], grades: Grades, depth: int = FIRST_PAGE) -> float:
    def dcg(gains: list[float]) -> float:
        return float(discounted_gains(np.array(gains), np.arange(1, len(gains) + 1), depth).sum())

    ideal = dcg(sorted(grades.values(), reverse=True)[:depth])
    return dcg([grades.get(doc_id, 0) for doc_id in ranked[:depth]]) / ideal if ideal else 0.0


def ndcg_by_query(gains: Floats, scores: Floats | Ints, queries: Ints) -> Floats:
    """The same for many queries at once, from a row for each result. `queries` numbers them from 0."""

    def dcg(by: Floats | Ints) -> Floats:
        return sums_by(queries, discounted_gains(gains, ranks_by_query(by, queries)))

    return safe_divide(dcg(scores), dcg(gains))


def ranks_by_query(scores: Floats | Ints, queries: Ints) -> Ints:
    """From 1, for the highest score of each query. Ties keep their order."""
    order = np.lexsort((-scores, queries))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(1, len(order) + 1) - np.searchsorted(queries[order], queries[order])
    return ranks


def reciprocal_rank(ranked: Sequence[str], grades: Grades, depth: int | None = None) -> float:
    return next((1 / rank for rank, doc_id in enumerate(ranked[:depth], start=1) if grades.get(doc_id, 0) > 0), 0.0)


def recall(ranked: Sequence[str], grades: Grades, depth: int) -> float:
    relevant = {doc_id for doc_id, grade in grades.items() if grade > 0}
    return len(relevant.intersection(ranked[:depth])) / len(relevant) if relevant else 0.0


def hit_rate(ranked: Sequence[str], grades: Grades, depth: int = FIRST_PAGE) -> float:
    return float(reciprocal_rank(ranked, grades, depth) > 0)
