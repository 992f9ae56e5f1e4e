"""Per-query outcomes to the figures of a report."""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np
from pydantic import BaseModel

from ltr.index.interface import Index
from ltr.measures.statistics import Estimate
from ltr.ranking.candidates import QueryKind
from ltr.ranking.messages import Ranker
from ltr.training.evaluation.runs import DEPTHS, Band, Outcome, labels_of

BASELINE: Ranker = "blend"
SIMPLEST_FIRST: tuple[Ranker, ...] = (
    "bm25",
    "vector",
    "sparse",
    "rrf",
    "blend",
    "late-interaction",
    "cross-encoder",
    "lambdamart",
)
EXAMPLES = 10
MISSED_SHOWN = 10


class Scores(BaseModel, frozen=True):
    queries: int
    ndcg: Estimate
    mrr: Estimate
    recall: Estimate
    hit_rate: Estimate
    pool_ndcg: Estimate | None
    gain: Estimate | None  # in nDCG over the baseline, on the same queries
    unjudged: float
    p50_ms: float
    p99_ms: float
    fell_back: int


class Example(BaseModel, frozen=True):
    query: str
    kind: QueryKind
    ndcg: float
    gain: float
    before: list[str]
    after: list[str]
    missed: list[str]  # the relevant documents that `after` lacks, the best first


class Summary(BaseModel, frozen=True):
    queries: int
    rankers: dict[Ranker, Scores]
    by_kind: dict[QueryKind, dict[Ranker, Scores]]
    by_traffic: dict[Band, dict[Ranker, Scores]]
    recall_by_depth: dict[Ranker, dict[int, float]]
    compared: tuple[Ranker, Ranker]  # before and after, in the examples
    wins: list[Example]
    losses: list[Example]
    worst: list[Example]

    @property
    def segments(self) -> dict[str, dict[Ranker, Scores]]:
        return dict([*self.by_kind.items(), *self.by_traffic.items()])


def summarise(outcomes: Sequence[Outcome], index: Index | None = None) -> Summary:
    """With an `index`, the examples have each document's title beside its id."""
    rankers = _by_ranker(outcomes)
    after = list(rankers)[-1]
    before: Ranker = "bm25" if after == BASELINE and "bm25" in rankers else BASELINE
    earlier = {outcome.query: outcome for outcome in rankers[before]}
    pairs = sorted(
        ((earlier[each.query], each) for each in rankers[after]), key=lambda pair: pair[1].ndcg - pair[0].ndcg
    )
    worst = sorted(pairs, key=lambda pair: pair[1].ndcg)
    kinds = {kind: [outcome for outcome in outcomes if outcome.kind == kind] for kind in get_args(QueryKind)}
    bands = {band: [outcome for outcome in outcomes if outcome.band == band] for band in get_args(Band)}
    return Summary(
        queries=len({outcome.query for outcome in rankers[before]}),
        rankers=_scores_by_ranker(outcomes),
        by_kind={kind: _scores_by_ranker(group) for kind, group in kinds.items() if group},
        by_traffic={band: _scores_by_ranker(group) for band, group in bands.items() if group},
        recall_by_depth={name: _recall_curve(group) for name, group in rankers.items() if name != "cross-encoder"},
        compared=(before, after),
        wins=[_example(old, new, index) for old, new in pairs[::-1][:EXAMPLES] if new.ndcg > old.ndcg],
        losses=[_example(old, new, index) for old, new in pairs[:EXAMPLES] if new.ndcg < old.ndcg],
        worst=[_example(old, new, index) for old, new in worst[:EXAMPLES] if new.ndcg < 1],
    )


def _example(before: Outcome, after: Outcome, index: Index | None) -> Example:
    grades = after.grades
    missed = sorted(after.ranks, key=lambda doc_id: (-grades[doc_id], after.ranks[doc_id] or math.inf))[:MISSED_SHOWN]
    labels = {} if index is None else labels_of([*before.first_page, *after.first_page, *missed], index)

    def line(doc_id: str) -> str:
        grade = f"{grades[doc_id]:g}" if doc_id in grades else "?"
        return f"{doc_id}: {labels[doc_id]} [{grade}]" if labels.get(doc_id) else f"{doc_id} [{grade}]"

    def fate(doc_id: str) -> str:
        if after.ranks[doc_id]:
            return f"at rank {after.ranks[doc_id]}"
        return "not recalled" if index is None or doc_id in labels else "not in the index"

    return Example(
        query=after.query,
        kind=after.kind,
        ndcg=after.ndcg,
        gain=after.ndcg - before.ndcg,
        before=list(map(line, before.first_page)),
        after=list(map(line, after.first_page)),
        missed=[f"{line(doc_id)}, {fate(doc_id)}" for doc_id in missed],
    )


def _by_ranker(outcomes: Sequence[Outcome]) -> dict[Ranker, list[Outcome]]:
    groups = {ranker: [outcome for outcome in outcomes if outcome.ranker == ranker] for ranker in SIMPLEST_FIRST}
    return {ranker: group for ranker, group in groups.items() if group}


def _scores_by_ranker(outcomes: Sequence[Outcome]) -> dict[Ranker, Scores]:
    rankers = _by_ranker(outcomes)
    baseline = {outcome.query: outcome.ndcg for outcome in rankers[BASELINE]}
    table = {}
    for ranker, group in rankers.items():
        pooled = [outcome.pool_ndcg for outcome in group if not np.isnan(outcome.pool_ndcg)]
        p50, p99 = np.percentile([outcome.ms for outcome in group], [50, 99])
        table[ranker] = Scores(
            queries=len(group),
            ndcg=Estimate.of([outcome.ndcg for outcome in group]),
            mrr=Estimate.of([outcome.mrr for outcome in group]),
            recall=Estimate.of([outcome.recall for outcome in group]),
            hit_rate=Estimate.of([outcome.hit_rate for outcome in group]),
            pool_ndcg=Estimate.of(pooled) if pooled else None,
            gain=None if ranker == BASELINE else Estimate.of([each.ndcg - baseline[each.query] for each in group]),
            unjudged=float(np.mean([outcome.unjudged for outcome in group])),
            p50_ms=p50,
            p99_ms=p99,
            fell_back=sum(outcome.fell_back for outcome in group),
        )
    return table


def _recall_curve(group: Sequence[Outcome]) -> dict[int, float]:
    """Up to the first depth that holds every candidate."""
    reached = int(np.searchsorted(DEPTHS, max(outcome.candidates for outcome in group))) + 1
    means = np.mean([outcome.recall_by_depth for outcome in group], axis=0)
    return dict(zip(DEPTHS[:reached], means.tolist(), strict=False))
