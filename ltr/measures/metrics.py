"""Ranking metrics, as trec_eval defines them: linear gain, and an unjudged document is irrelevant."""

from collections.abc import Iterable, Mapping, Sequence
from math import log2

Grades = Mapping[str, float]


def ndcg(ranked: Sequence[str], grades: Grades, depth: int = 10) -> float:
    ideal = _dcg(sorted(grades.values(), reverse=True)[:depth])
    return _dcg(grades.get(doc_id, 0) for doc_id in ranked[:depth]) / ideal if ideal else 0.0


def reciprocal_rank(ranked: Sequence[str], grades: Grades, depth: int | None = None) -> float:
    return next((1 / rank for rank, doc_id in enumerate(ranked[:depth], start=1) if grades.get(doc_id, 0) > 0), 0.0)


def recall(ranked: Sequence[str], grades: Grades, depth: int) -> float:
    relevant = {doc_id for doc_id, grade in grades.items() if grade > 0}
    return len(relevant.intersection(ranked[:depth])) / len(relevant) if relevant else 0.0


def hit_rate(ranked: Sequence[str], grades: Grades, depth: int = 10) -> float:
    return float(reciprocal_rank(ranked, grades, depth) > 0)


def _dcg(gains: Iterable[float]) -> float:
    return sum(max(gain, 0) / log2(rank + 1) for rank, gain in enumerate(gains, start=1))
