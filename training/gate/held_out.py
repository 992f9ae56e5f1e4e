"""Ranking held-out queries with several cascades at once, and comparing any two of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from scipy.special import expit

from ltr.catalog.past import PastValues
from ltr.measures.metrics import ndcg
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker
from ltr.runtime.arrays import Floats, Ints, ranks_of
from ltr.runtime.progress import track
from ltr.training.data.dataset import HELD_OUT
from ltr.training.data.judged import JudgedQuery
from ltr.training.data.pages import LoggedPage, Replay
from ltr.training.gate.click_tests import PAGE, ClickComparison, compare_on_clicks, grouped_ndcg
from ltr.training.labels.click_model import ClickModel, Views

BASELINES: tuple[Ranker, ...] = ("bm25", "vector", "rrf")
MAX_JUDGING_PAGES = 3000


@dataclass(frozen=True)
class RankedQuery:
    key: str
    kind: str
    ids: list[str]  # those shown, and those that a cascade would put on the first page
    ranks: dict[str, Ints]  # among all of the query's candidates


@dataclass(frozen=True)
class ScoredQuery:
    key: str
    kind: str
    ndcgs: dict[str, float]


def rank_logged(
    shown: pl.DataFrame, keys: Iterable[str], past: PastValues, cascades: Mapping[str, Cascade], *, slow: bool = False
) -> Iterator[RankedQuery]:
    """Only if `slow` does a cascade with no trees use the cross-encoder."""
    logged = shown.group_by("key").agg(pl.min("query", "timestamp"), pl.col("doc_id").unique().sort())
    queries = logged.rows_by_key("key", unique=True)
    first = next(iter(cascades.values()))
    for key in keys:
        text, moment, ids = queries[key]
        if not len(candidates := first.retriever.gather(text, ids)):
            continue
        candidates = candidates.as_of(moment, past)
        yield _ranked(key, candidates, ids, cascades, slow)


def held_out_of(shown: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
    """The last period, less what the live model has learnt; and whether it has learnt all of it."""
    held_out = shown.filter(pl.col("period") == HELD_OUT)
    return (held_out.filter("new"), False) if held_out["new"].any() else (held_out, True)


def rank_pages(
    pages: Sequence[LoggedPage],
    shown: pl.DataFrame,
    replay: Replay,
    cascades: Mapping[str, Cascade],
    model: ClickModel | None,
) -> "HeldOutClicks | None":
    """Each page on its own, ranked as it would have been for its visitor."""
    ranked = [
        _ranked(str(page.search), replay.candidates(page, page.query, page.ids), page.ids, cascades, slow=False)
        for page in track(pages, "Judging pages")
    ]
    trial = HeldOutClicks.of(shown.with_columns(key=pl.col("search").cast(pl.String)), ranked, model)
    return trial and replace(trial, units=np.unique_inverse([page.unit for page in pages]).inverse_indices)


def _ranked(
    key: str, candidates: Candidates, ids: list[str], cascades: Mapping[str, Cascade], slow: bool
) -> RankedQuery:
    first = next(iter(cascades.values()))
    ranks = {
        name: ranks_of(
            cascade.rank(candidates, _ranker(cascade, slow or not candidates.query.text), candidates.ids).scores
        )
        for name, cascade in cascades.items()
    }
    kept = np.isin(candidates.ids, ids) | (np.min(list(ranks.values()), axis=0) <= PAGE)
    baselines = BASELINES if first.retriever.encoder else BASELINES[:1]
    for baseline in baselines if candidates.typed.strip() else ():
        ranks[baseline] = ranks_of(first.rank(candidates, baseline, candidates.ids).scores)
    ids = [candidates.ids[i] for i in np.flatnonzero(kept)]
    return RankedQuery(key, candidates.kind, ids, {name: each[kept] for name, each in ranks.items()})


def score_judged(
    queries: Iterable[JudgedQuery], cascades_for: Callable[[str], Mapping[str, Cascade]], *, slow: bool = False
) -> Iterator[ScoredQuery]:
    """`cascades_for` gives, for a query's key, cascades that never learnt its grades."""
    for query in queries:
        cascades = cascades_for(query.key)
        candidates = next(iter(cascades.values())).retriever.gather(query.text)
        ndcgs = {}
        for name, cascade in cascades.items():
            order = cascade.rank(candidates, _ranker(cascade, slow)).order
            ndcgs[name] = ndcg([candidates.ids[i] for i in order], query.grades)
        yield ScoredQuery(query.key, candidates.kind, ndcgs)


def _ranker(cascade: Cascade, slow: bool) -> Ranker:
    return "auto" if slow or cascade.trained.scorer else "blend"


@dataclass(frozen=True)
class HeldOutClicks:
    keys: list[str]
    kinds: list[str]
    query_of: Ints
    views: Views
    model: ClickModel
    ranks: dict[str, Ints]
    units: Ints | None = None  # for each query, where some are too alike to count apart

    @classmethod
    def of(cls, shown: pl.DataFrame, queries: Sequence[RankedQuery], model: ClickModel | None) -> Self | None:
        """There is no `model` from training when it had only a handful of clicks."""
        pairs = [(number, query.key, doc_id) for number, query in enumerate(queries) for doc_id in query.ids]
        if not pairs:
            return None
        numbered = pl.DataFrame(pairs, ["number", "key", "doc_id"], orient="row").with_row_index("pair")
        views = Views.of(shown.join(numbered, ["key", "doc_id"]), "pair", numbered.height)
        if not views.clicks.any():
            return None
        ranks = {name: np.concatenate([query.ranks[name] for query in queries]) for name in queries[0].ranks}
        keys, kinds = [query.key for query in queries], [query.kind for query in queries]
        return cls(keys, kinds, numbered["number"].to_numpy(), views, model or ClickModel.fit(views, "position"), ranks)

    def compare(self, challenger: str, rival: str) -> ClickComparison:
        unit_of = self.query_of if self.units is None else self.units[self.query_of]
        return compare_on_clicks(self.views, unit_of, self.ranks[challenger], self.ranks[rival], self.model)

    def click_ndcg(self) -> dict[str, float]:
        """nDCG on the shown results, with their position-corrected chance of relevance as the gain."""
        gains = expit(self.model.evidence(self.views))
        pairs = pl.DataFrame({"query": self.query_of, "gain": gains}).with_columns(**self.ranks)
        shown = pairs.filter(self.views.total(self.views.views) > 0).group_by("query")
        scores = shown.agg(grouped_ndcg("gain", -pl.col(name)).alias(name) for name in self.ranks)
        return scores.drop("query").mean().row(0, named=True)


@dataclass(frozen=True)
class HeldOutJudgments:
    keys: list[str]
    kinds: list[str]
    ndcgs: dict[str, Floats]

    @classmethod
    def of(cls, queries: Sequence[ScoredQuery]) -> Self | None:
        if not queries:
            return None
        ndcgs = {name: np.array([query.ndcgs[name] for query in queries]) for name in queries[0].ndcgs}
        return cls([query.key for query in queries], [query.kind for query in queries], ndcgs)
