"""Guessing how the engine behind a click-only log ranked.

Whatever was clicked was shown, and over many searches even a page's poor results get a click. So for frequent queries,
the documents that were ever clicked are about the page. A linear ranker is fitted to put those above the rest.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import rankdata

from ltr.catalog.past import PastValues
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Cascade
from ltr.runtime.arrays import Floats, Ints, best_first, ranks_of
from ltr.training.data.replay import LoggedRequest, replay

FITTED_QUERIES = 300  # the most frequent
PAGE_HOLDS = 0.9  # of the clicked documents; the rest are put down to a wrong guess
PAGE_SIZES = (5, 24)
# Shares of the clicked documents.
LEAST_MATCHED = 0.3  # if fewer have a word of their query, the catalog lacks the text that the old engine searched
LEAST_EXPLAINED = 0.6  # a guess that holds fewer is no guess
LEANS_ON_NUMBERS = 0.2  # their share of the ranker's weights
_A_NUMBER = "the column "
PULL_TO_BM25 = 0.03  # most engines are some BM25, which is the guess until the clicks say otherwise
_START_WEIGHT = 5.0


@dataclass(frozen=True)
class OldEngine:
    weights: dict[str, float]
    page_size: int
    share_explained: float  # of the frequent queries' clicked documents, those on the guessed page
    has_text: bool
    has_positions: bool

    @classmethod
    def fit(cls, clicks: pl.DataFrame, cascade: Cascade, past: PastValues) -> "OldEngine":
        about = pl.first("query", "scope", "timestamp")
        queries = clicks.group_by("scoped_key").agg(about, pl.col("doc_id").unique(), searches=pl.n_unique("search"))
        queries = queries.sort("searches", "scoped_key", descending=True).head(FITTED_QUERIES)
        names = list(_signals(cascade.retriever.gather("")))
        cases = []
        for row in queries.iter_rows(named=True):
            candidates = replay(cascade, LoggedRequest(row["query"], row["scope"], row["timestamp"]), past)
            clicked = np.isin(candidates.ids[: candidates.recalled], row["doc_id"])
            cases.append(_Case(_matrix(candidates), np.flatnonzero(clicked), np.flatnonzero(~clicked)))

        weights = _fitted_weights(cases, np.where(np.array(names) == "bm25", _START_WEIGHT, 0))
        ranks = np.concatenate([ranks_of(case.signals @ weights)[case.clicked] for case in cases])
        positions = clicks["position"].drop_nulls().to_numpy()
        depths = positions if len(positions) else ranks
        page_size = int(np.clip(np.quantile(depths, PAGE_HOLDS) + 1 if len(depths) else 0, *PAGE_SIZES))
        every_clicked = float(queries["doc_id"].list.len().sum())
        matched = sum(np.count_nonzero(case.signals[case.clicked, names.index("bm25")]) for case in cases)
        return cls(
            weights=dict(zip(names, weights.tolist(), strict=True)),
            page_size=page_size,
            share_explained=float((ranks <= page_size).sum()) / every_clicked,
            has_text=bool(matched >= LEAST_MATCHED * every_clicked),
            has_positions=len(positions) > clicks.height / 2,
        )

    @property
    def obstacle(self) -> str | None:
        """Why nothing can safely be learnt. The gate would judge on the same wrong pages, and be fooled."""
        if not self.has_text:
            return None
        if self.share_explained < LEAST_EXPLAINED:
            return f"the old engine's pages cannot be guessed ({self.share_explained:.0%} of the clicked documents fit)"
        numbers = {name: abs(weight) for name, weight in self.weights.items() if name.startswith(_A_NUMBER)}
        if sum(numbers.values()) > LEANS_ON_NUMBERS * sum(map(abs, self.weights.values())) and not self.has_positions:
            column = max(numbers, key=lambda name: numbers[name])
            return f"the old engine ranked by {column}, whose worth cannot be told from that of a high position"
        return None

    def page(self, candidates: Candidates) -> list[str]:
        if not self.has_text:
            return []
        scores = _matrix(candidates) @ np.array(list(self.weights.values()))
        return [candidates.ids[i] for i in best_first(scores, self.page_size)]

    def __str__(self) -> str:
        if not self.has_text:
            return "a page is assumed to have had what earlier visitors chose; the catalog's text does not explain it"
        strongest = sorted(self.weights, key=lambda name: -abs(self.weights[name]))[:2]
        order = " and ".join(name if self.weights[name] > 0 else f"low {name}" for name in strongest)
        return (
            f"the old engine is assumed to have shown {self.page_size} results, ordered mostly by {order}; such pages "
            f"hold {self.share_explained:.0%} of the documents that were clicked for frequent queries"
        )


@dataclass(frozen=True)
class _Case:
    signals: Floats  # [recalled document, signal]
    clicked: Ints
    others: Ints


def _signals(candidates: Candidates) -> dict[str, Floats]:
    """What an engine with no training may rank by, each from 0 to 1."""
    signals = {"bm25": candidates.bm25_over_best, "coverage": candidates.coverage}
    by_field = candidates.over_best(candidates.field_bm25)
    signals |= {f"bm25 of {field}": by_field[:, i] for i, field in enumerate(candidates.signature.fields)}
    if candidates.signature.encoder:
        signals["cosine"] = candidates.cosine_over_best
    for name, values in zip(candidates.signature.measures, candidates.measures.T, strict=True):
        signals[_A_NUMBER + name] = rankdata(np.nan_to_num(values, nan=-np.inf)) / max(len(values), 1)
    return signals


def _matrix(candidates: Candidates) -> Floats:
    return np.column_stack(list(_signals(candidates).values()))[: candidates.recalled]


def _fitted_weights(cases: list[_Case], start: Floats) -> Floats:
    """Pairwise logistic regression: each clicked document should come before each of the query's others."""
    cases = [case for case in cases if len(case.clicked) and len(case.others)]
    clicked = sum(len(case.clicked) for case in cases)

    def loss(weights: Floats) -> tuple[float, Floats]:
        value = PULL_TO_BM25 * float(((weights - start) ** 2).sum())
        gradient = 2 * PULL_TO_BM25 * (weights - start)
        for case in cases:
            scores = case.signals @ weights
            margins = scores[case.others] - scores[case.clicked, None]
            value += float(np.logaddexp(0, margins).sum())
            errors = expit(margins)
            gradient += errors.sum(axis=0) @ case.signals[case.others] - errors.sum(axis=1) @ case.signals[case.clicked]
        return value / clicked, gradient / clicked

    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B").x) if clicked else start
