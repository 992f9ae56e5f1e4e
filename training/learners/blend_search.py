"""With too little data for trees: tune the blend's few numbers by coordinate ascent."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np
import polars as pl
from scipy.special import expit

from ltr.features.history import History
from ltr.measures.metrics import ndcg
from ltr.measures.statistics import Estimate
from ltr.ranking.candidates import Candidates, QueryKind
from ltr.ranking.cascade import Cascade
from ltr.ranking.fusion import Blend
from ltr.runtime.arrays import Flags, Floats, best_first
from ltr.training.data.dataset import Dataset
from ltr.training.data.replay import LoggedRequest, replay
from ltr.training.labels.click_model import ClickModel, Views

MAX_QUERIES = 300  # of each source; ten numbers need no more
MIN_QUERIES_A_KIND = 15
WEIGHTS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
BONUSES = (0.0, 0.05, 0.1, 0.2, 0.4)
BOOSTS = (0.3, 1.0, 2.0, 4.0, 8.0)
STEP_CONFIDENCE = 0.85  # a change that helps only a query or two is chance
PASSES = 2


@dataclass(frozen=True)
class _Case:
    candidates: Candidates
    ranked: Flags
    grades: dict[str, float]
    fold: int | None  # None for clicks, which are held out by time instead


class BlendSearch:
    def __init__(self, data: Dataset) -> None:
        self._start = data.cascade.trained.blend
        self._signature = data.cascade.retriever.index.signature
        cascade = data.cascade_with(History())
        self._cases = [*_judged_cases(data, cascade), *_click_cases(data, cascade)]
        self._scores: dict[str, Floats] = {}

    def best(self, without_fold: int | None = None) -> Blend:
        used = np.array([case.fold is None or case.fold != without_fold for case in self._cases], bool)
        kinds = [case.candidates.kind for case, use in zip(self._cases, used, strict=True) if use]
        blend = self._start
        if not used.any():
            return blend
        for _ in range(PASSES):
            for coordinate in range(len(list(self._moves(blend, kinds)))):
                options = list(self._moves(blend, kinds))[coordinate]
                # The surest gain rather than the largest, which favours the smaller step.
                gains = [Estimate.of((self._score(to) - self._score(blend))[used], STEP_CONFIDENCE) for to in options]
                gain, option = max(zip(gains, options, strict=True), key=lambda pair: pair[0].low or 0)
                blend = option if gain.clearly_positive else blend
        return blend

    def _moves(self, blend: Blend, kinds: list[QueryKind]) -> Iterator[list[Blend]]:
        def changed(**update: object) -> Blend:
            return blend.model_copy(update=update)

        for field in sorted(self._signature.fields, key=lambda field: field != self._signature.title):
            yield [changed(boosts=blend.boosts | {field: boost}) for boost in BOOSTS]
        yield [changed(all_terms_bonus=bonus) for bonus in BONUSES]
        if self._signature.encoder:
            yield [changed(vector_weight=weight) for weight in WEIGHTS]
            for kind in get_args(QueryKind):
                if kinds.count(kind) >= MIN_QUERIES_A_KIND:
                    yield [changed(vector_weight_by_kind=blend.vector_weight_by_kind | {kind: w}) for w in WEIGHTS]

    def _score(self, blend: Blend) -> Floats:
        if (name := blend.model_dump_json()) not in self._scores:
            self._scores[name] = np.array([_ndcg(case, blend) for case in self._cases])
        return self._scores[name]


def _ndcg(case: _Case, blend: Blend) -> float:
    top = best_first(np.where(case.ranked, blend.score(case.candidates), -np.inf), 10)
    return ndcg([case.candidates.ids[i] for i in top], case.grades)


def _judged_cases(data: Dataset, cascade: Cascade) -> Iterator[_Case]:
    judged = data.judgments.to_learn
    for query in judged[:: max(len(judged) // MAX_QUERIES, 1)]:
        candidates = replay(cascade, LoggedRequest(query.text), data.past)
        yield _Case(candidates, np.ones(len(candidates), bool), query.grades, data.splits.gate_fold(query.key))


def _click_cases(data: Dataset, cascade: Cascade) -> Iterator[_Case]:
    """Reordering only what was shown. The prior is flat, so that the logged order earns nothing."""
    shown = data.searches.learning.with_columns(key="scoped_key")
    if not shown["clicked"].any():
        return
    views = Views.by_pair(shown)
    about = pl.min("query", "scope")
    pairs = shown.group_by("key", "doc_id").agg(about, pl.sum("clicked")).sort("key", "doc_id")
    pairs = pairs.with_columns(gain=expit(ClickModel.fit(views, "pbm").evidence(views)))
    queries = pairs.group_by("key").agg(about, "doc_id", "gain", pl.sum("clicked")).filter(pl.col("clicked") > 0)
    most_clicked = queries.sort("clicked", "key", descending=True).head(MAX_QUERIES)
    for text, scope, ids, gains in most_clicked.select("query", "scope", "doc_id", "gain").iter_rows():
        candidates = replay(cascade, LoggedRequest(text, scope, shown=ids), data.past)
        yield _Case(candidates, np.isin(candidates.ids, ids), dict(zip(ids, gains, strict=True)), None)
