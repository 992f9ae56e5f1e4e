"""The two kinds of model that training can offer.

Each is first fitted without the held-out data, for the gate to judge, and then on everything, to serve.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Protocol

import numpy as np
import polars as pl

from ltr.features.history import History
from ltr.features.model.model import Model, ModelManifest, Sources
from ltr.features.model.trees import LambdaMart, Stage
from ltr.index.signature import Signature
from ltr.ranking.fusion import Blend
from ltr.ranking.retriever import Retriever
from ltr.runtime.arrays import Flags
from ltr.runtime.progress import note
from ltr.training.data.dataset import HELD_OUT, Dataset
from ltr.training.data.pages import PageTable, Replay
from ltr.training.data.table import TrainingTable
from ltr.training.labels.labels import Labels, make_labels
from ltr.training.learners.blend_search import BlendSearch
from ltr.training.learners.lambdamart import fit_trees
from ltr.training.learners.page_trees import MIN_PAGES, PageLearner
from ltr.training.learners.tree_search import TreeSearch, Trial

MAX_PAGES = 8000  # to learn adjustments from


class Contender(Protocol):
    def challenger(self, fold: int) -> Model:
        """Blind to the held-out clicks, and to the grades of the judged queries in `fold`."""

    def final(self) -> Model: ...


class Trees:
    def __init__(
        self,
        data: Dataset,
        table: TrainingTable,
        retriever: Retriever,
        tuning_trials: int,
        on_trial: Callable[[Trial], None],
    ) -> None:
        self._data, self._table, self._signature = data, table, retriever.index.signature
        if data.shown.height:
            note("Fitting the click model")
        self.labels = make_labels(table, data.shown.filter(pl.col("period") < HELD_OUT), data.seed)
        self.chosen = TreeSearch(table, self.labels, self._rows_without(0), data.seed).run(tuning_trials, on_trial)
        self._pages, self.adjusts = None, False
        replay = Replay(retriever, data.past, data.personal)
        if self.labels.click_model and len(pages := replay.with_context(data.shown, MAX_PAGES)) >= MIN_PAGES:
            replayed = PageTable.build(pages, data.shown, data.histories, replay)
            self._learning = (replayed.rows["period"] < HELD_OUT).to_numpy()
            self._pages = PageLearner(replayed, self.labels.click_model, self._learning, data.seed)

    def challenger(self, fold: int) -> Model:
        return self._fit(self.labels, self._rows_without(fold), self._data.histories[HELD_OUT], final=False)

    def final(self) -> Model:
        correction = self.labels.click_model.correction if self.labels.click_model else None
        labels = make_labels(self._table, self._data.shown, self._data.seed, correction)
        return self._fit(labels, np.ones(self._table.rows.height, bool), self._data.histories[-1], final=True)

    def _rows_without(self, fold: int) -> Flags:
        kept = pl.when("judged").then(pl.col("fold") != fold).otherwise(pl.col("period") < HELD_OUT)
        return self._table.rows.select(kept).to_series().to_numpy()

    def _fit(self, labels: Labels, rows: Flags, history: History, *, final: bool) -> Model:
        features, groups = self._table.features, self._table.rows["group"].to_numpy()
        booster, _ = fit_trees(features, groups, labels.gains, rows, self.chosen.settings, self._data.seed)
        trees = LambdaMart(Stage(booster.model_to_string(), features.names), history)
        if self._pages:
            trees = self._pages.adjusted(trees, self._learning | final)
            self.adjusts = bool(trees.adjustments)
        return _model(self._data, self._signature, trees=trees)


class TunedBlend:
    def __init__(self, data: Dataset, retriever: Retriever, start: Blend) -> None:
        self._data, self._signature = data, retriever.index.signature
        self._search = BlendSearch(data, retriever, start)

    def challenger(self, fold: int) -> Model:
        return _model(self._data, self._signature, blend=self._search.best(without_fold=fold))

    def final(self) -> Model:
        return _model(self._data, self._signature, blend=self._search.best())


def _model(data: Dataset, signature: Signature, trees: LambdaMart | None = None, blend: Blend | None = None) -> Model:
    manifest = ModelManifest(
        created=datetime.now(UTC),
        signature=signature,
        blend=blend,
        judgments=data.judgments_version,
    )
    keys = tuple(query.key for query in data.judged)
    sources = Sources(keys, data.traffic.searches.filter(pl.col("key") != "")["fingerprint"].to_numpy(), data.profile)
    return Model("challenger", manifest, trees, sources)
