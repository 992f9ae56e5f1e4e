"""Ranking held-out queries with several cascades at once, and comparing any two of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

from ltr.arrays import Floats, Ints, ranks_of
from ltr.metrics import ndcg
from ltr.progress import track
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Cascade, Ranking
from ltr.ranking.messages import Ranker
from ltr.ranking.retriever import Retriever
from ltr.training.click_model import ClickModel, Correction, Views
from ltr.training.click_tests import PAGE, ClickComparison, compare_on_clicks, grouped_ndcg
from ltr.training.dataset import stable_hash
from ltr.training.judged import JudgedQuery

BASELINES: tuple[Ranker, ...] = ("bm25", "vector", "rrf")
MAX_QUERIES = 2500  # narrows nDCG to about 0.005


def rank_quickly(cascade: Cascade, candidates: Candidates, given: Sequence[str] | None = None) -> Ranking:
    """With the model's own ranker; the cross-encoder is too slow to be tried on thousands of queries."""
    return cascade.rank(candidates, "lambdamart" if cascade.learnt.scorer else "blend", given)


@dataclass(frozen=True)
class ClickTrial:
    keys: list[str]
    kinds: list[str]
    query_of: Ints
    views: Views
    ranks: dict[str, Ints]

    @classmethod
    def run(cls, shown: pl.DataFrame, retriever: Retriever, cascades: Mapping[str, Cascade]) -> "ClickTrial | None":
        queries = shown.group_by("key").agg(pl.min("query"), pl.col("doc_id").unique().sort()).rows()
        keys: list[str] = []
        kinds: list[str] = []
        pairs = []
        ranks: dict[str, list[Ints]] = {}
        for key, text, ids in track(sorted(queries, key=lambda row: stable_hash(row[0], 0))[:MAX_QUERIES], "Judging"):
            candidates = retriever.gather(text, ids)
            if not len(candidates):
                continue
            found = {
                name: ranks_of(rank_quickly(cascade, candidates, candidates.ids).scores)
                for name, cascade in cascades.items()
            }
            kept = np.isin(candidates.ids, ids) | (np.min(list(found.values()), axis=0) <= PAGE)
            for baseline in BASELINES if retriever.encoder else BASELINES[:1]:
                found[baseline] = ranks_of(cascades["blend"].rank(candidates, baseline, candidates.ids).scores)
            for name, among_all in found.items():
                ranks.setdefault(name, []).append(among_all[kept])
            pairs += [(len(keys), key, candidates.ids[place]) for place in np.flatnonzero(kept)]
            keys.append(key)
            kinds.append(candidates.kind)
        if not pairs:
            return None
        numbered = pl.DataFrame(pairs, ["number", "key", "doc_id"], orient="row").with_row_index("pair")
        views = Views.of(shown.join(numbered, ["key", "doc_id"]), "pair", numbered.height)
        if not views.clicks.any():
            return None
        return cls(keys, kinds, numbered["number"].to_numpy(), views, {n: np.concatenate(r) for n, r in ranks.items()})

    def compare(self, challenger: str, rival: str, correction: Correction) -> ClickComparison:
        return compare_on_clicks(self.views, self.query_of, self.ranks[challenger], self.ranks[rival], correction)

    def click_ndcg(self, correction: Correction) -> dict[str, float]:
        """nDCG on the shown results, with their position-corrected chance of relevance as the gain."""
        gains = expit(ClickModel.fit(self.views, correction).evidence(self.views))
        pairs = pl.DataFrame({"query": self.query_of, "gain": gains}).with_columns(**self.ranks)
        shown = pairs.filter(self.views.total(self.views.views) > 0).group_by("query")
        scores = shown.agg(grouped_ndcg("gain", -pl.col(name)).alias(name) for name in self.ranks)
        return scores.drop("query").mean().row(0, named=True)


@dataclass(frozen=True)
class JudgedTrial:
    keys: list[str]
    kinds: list[str]
    ndcgs: dict[str, Floats]

    @classmethod
    def run(
        cls, queries: Sequence[JudgedQuery], retriever: Retriever, cascades_for: Callable[[str], Mapping[str, Cascade]]
    ) -> "JudgedTrial | None":
        """`cascades_for` gives, for a query's key, cascades that never learnt its grades."""
        chosen = sorted(queries, key=lambda query: stable_hash(query.key, 0))[:MAX_QUERIES]
        kinds: list[str] = []
        ndcgs: dict[str, list[float]] = {}
        for query in track(chosen, "Judging"):
            candidates = retriever.gather(query.text)
            kinds.append(candidates.kind)
            for name, cascade in cascades_for(query.key).items():
                ranked = [candidates.ids[place] for place in rank_quickly(cascade, candidates).order]
                ndcgs.setdefault(name, []).append(ndcg(ranked, query.grades))
        keys = [query.key for query in chosen]
        return cls(keys, kinds, {name: np.array(values) for name, values in ndcgs.items()}) if chosen else None
