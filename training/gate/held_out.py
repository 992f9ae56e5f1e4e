"""Ranking held-out requests with several cascades, each from its own recall, and comparing any two of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl
from scipy.special import expit

from ltr.catalog.past import CHANGES, PastValues
from ltr.measures.metrics import FIRST_PAGE, ndcg, ndcg_by_query
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Cascade
from ltr.ranking.legs.leg import LATE_INTERACTION
from ltr.ranking.messages import Ranker
from ltr.runtime.arrays import Floats, Ints
from ltr.runtime.progress import track
from ltr.training.data.judged import JudgedQuery
from ltr.training.data.pages import LoggedPage
from ltr.training.data.replay import LoggedRequest, replay
from ltr.training.gate.click_tests import ClickComparison, compare_on_clicks
from ltr.training.labels.click_model import ClickModel, Views

BASELINES: tuple[Ranker, ...] = ("bm25", "vector", "rrf")


@dataclass(frozen=True)
class RankedQuery:
    name: str  # under which the log has its clicks
    key: str
    kind: str
    ids: list[str]  # those shown, and those that a cascade would put on the first page
    ranks: dict[str, Ints]  # among all of each cascade's candidates


@dataclass(frozen=True)
class ScoredQuery:
    key: str
    kind: str
    ndcgs: dict[str, float]


@dataclass(frozen=True)
class Lineup:
    """The cascades that meet, by name. The first also gives the baselines."""

    cascades: Mapping[str, Cascade]
    past: PastValues = field(default_factory=lambda: PastValues(CHANGES.to_frame()))
    with_cross_encoder: bool = False  # for those with no trees, as `auto` would use it; it is slow
    only_ranker: Ranker | None = None  # in place of what each would serve

    def rank(self, name: str, key: str, request: LoggedRequest) -> RankedQuery:
        found = self.candidates(request)
        ranks = {each: self._ranks(cascade, found[each], request) for each, cascade in self.cascades.items()}
        on_a_first_page = [doc_id for own in ranks.values() for doc_id, rank in own.items() if rank <= FIRST_PAGE]
        ids = sorted({*request.shown, *on_a_first_page})

        first = next(iter(self.cascades))
        if request.query.strip():
            for baseline in BASELINES if self.cascades[first].retriever.encoder else BASELINES[:1]:
                ranks[baseline] = self._ranks(self.cascades[first], found[first], request, baseline)
        # What a cascade did not recall comes after all that it did.
        of_ids = {each: np.array([own.get(doc_id, len(own) + 1) for doc_id in ids]) for each, own in ranks.items()}
        return RankedQuery(name, key, found[first].kind, ids, of_ids)

    def score(self, query: JudgedQuery) -> ScoredQuery:
        found = self.candidates(LoggedRequest(query.text))
        ndcgs = {}
        for name, cascade in self.cascades.items():
            order = cascade.rank(found[name], self.ranker(cascade, found[name])).order
            ndcgs[name] = ndcg([found[name].ids[i] for i in order[:FIRST_PAGE]], query.grades)
        return ScoredQuery(query.key, next(iter(found.values())).kind, ndcgs)

    def candidates(self, request: LoggedRequest) -> dict[str, Candidates]:
        one_each = {id(cascade.retriever): cascade for cascade in self.cascades.values()}
        found = {retriever: replay(cascade, request, self.past) for retriever, cascade in one_each.items()}
        return {name: found[id(cascade.retriever)] for name, cascade in self.cascades.items()}

    def _ranks(
        self, cascade: Cascade, candidates: Candidates, request: LoggedRequest, ranker: Ranker | None = None
    ) -> dict[str, int]:
        order = cascade.rank(candidates, ranker or self.ranker(cascade, candidates), candidates.ids).order
        if candidates.query.text and not request.is_rerank:  # a search could not show what it does not recall
            order = order[np.argsort(order >= candidates.recalled, kind="stable")]
        return {candidates.ids[i]: rank for rank, i in enumerate(order.tolist(), start=1)}

    def ranker(self, cascade: Cascade, candidates: Candidates) -> Ranker:
        if self.only_ranker:
            return self.only_ranker
        is_quick = cascade.trained.scorer_for(candidates) or not candidates.query.text
        if is_quick or self.with_cross_encoder:
            return "auto"
        return "late-interaction" if LATE_INTERACTION in candidates.legs else "blend"


def rank_logged(shown: pl.DataFrame, scoped_keys: Iterable[str], lineup: Lineup) -> Iterator[RankedQuery]:
    """Each query once, under its filters, for no visitor in particular."""
    about = pl.min("key", "query", "scope", "timestamp")
    logged = shown.group_by("scoped_key").agg(about, pl.col("doc_id").unique().sort())
    queries = logged.rows_by_key("scoped_key", unique=True)
    for scoped_key in scoped_keys:
        key, text, scope, moment, ids = queries[scoped_key]
        yield lineup.rank(scoped_key, key, LoggedRequest(text, scope, moment, ids))


def score_judged(queries: Iterable[JudgedQuery], lineup_for: Callable[[str], Lineup]) -> Iterator[ScoredQuery]:
    """`lineup_for` gives, for a query's key, cascades that never learnt its grades."""
    return (lineup_for(query.key).score(query) for query in queries)


@dataclass(frozen=True)
class HeldOutClicks:
    keys: list[str]  # for each unit: the queries or pages that are too alike to count apart
    kinds: list[str]
    query_of: Ints  # for each pair
    unit_of: Ints
    views: Views
    model: ClickModel
    ranks: dict[str, Ints]

    @classmethod
    def of_queries(cls, shown: pl.DataFrame, queries: Sequence[RankedQuery], model: ClickModel | None) -> Self | None:
        return cls._of(shown.with_columns(name="scoped_key"), queries, model)

    @classmethod
    def of_pages(
        cls, shown: pl.DataFrame, pages: Sequence[LoggedPage], lineup: Lineup, model: ClickModel | None
    ) -> Self | None:
        """Each page on its own, ranked as it would have been for its visitor."""
        ranked = [lineup.rank(str(page.search), page.unit, page.request) for page in track(pages, "Judging pages")]
        return cls._of(shown.with_columns(name=pl.col("search").cast(pl.String)), ranked, model)

    @classmethod
    def _of(cls, shown: pl.DataFrame, queries: Sequence[RankedQuery], model: ClickModel | None) -> Self | None:
        """There is no `model` from training when it had only a handful of clicks."""
        pairs = [(number, query.name, doc_id) for number, query in enumerate(queries) for doc_id in query.ids]
        if not pairs:
            return None
        numbered = pl.DataFrame(pairs, ["number", "name", "doc_id"], orient="row").with_row_index("pair")
        views = Views.of(shown.join(numbered, ["name", "doc_id"]), "pair", numbered.height)
        if not views.clicks.any():
            return None
        units = np.unique_all([query.key for query in queries])
        query_of = numbered["number"].to_numpy()
        return cls(
            keys=units.values.tolist(),
            kinds=[queries[i].kind for i in units.indices],
            query_of=query_of,
            unit_of=units.inverse_indices[query_of],
            views=views,
            model=model or ClickModel.fit(views, "pbm"),
            ranks={name: np.concatenate([query.ranks[name] for query in queries]) for name in queries[0].ranks},
        )

    def compare(self, challenger: str, rival: str) -> ClickComparison:
        return compare_on_clicks(self.views, self.unit_of, self.ranks[challenger], self.ranks[rival], self.model)

    def click_ndcg(self) -> dict[str, float]:
        """nDCG on the shown results, with their position-corrected chance of relevance as the gain."""
        shown = self.views.shown
        gains = expit(self.model.evidence(self.views))[shown]
        queries = np.unique_inverse(self.query_of[shown]).inverse_indices
        return {name: float(ndcg_by_query(gains, -ranks[shown], queries).mean()) for name, ranks in self.ranks.items()}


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
