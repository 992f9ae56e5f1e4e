"""The two kinds of model that training can offer.

Each is first fitted without the held-out data, for the gate to judge, and then on everything, to serve.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Protocol

import numpy as np
import polars as pl

from ltr.arrays import Flags
from ltr.features.history import History
from ltr.features.model import LambdaMart, Model, ModelManifest, Sources
from ltr.index.interface import Signature
from ltr.progress import note
from ltr.ranking.fusion import Blend
from ltr.ranking.retriever import Retriever
from ltr.training.blend_search import BlendSearch
from ltr.training.dataset import HELD_OUT, Dataset
from ltr.training.labels import Labels, make_labels
from ltr.training.lambdamart import fit_trees
from ltr.training.table import Table
from ltr.training.tree_search import TreeSearch, Trial


class Contender(Protocol):
    def challenger(self, fold: int) -> Model:
        """Blind to the held-out clicks, and to the grades of the judged queries in `fold`."""

    def final(self) -> Model: ...


class Trees:
    def __init__(
        self, data: Dataset, table: Table, signature: Signature, tuning_trials: int, on_trial: Callable[[Trial], None]
    ) -> None:
        self._data, self._table, self._signature = data, table, signature
        if data.shown.height:
            note("Fitting the click model")
        self.labels = make_labels(table, data.shown.filter(pl.col("period") < HELD_OUT), data.seed)
        self.chosen = TreeSearch(table, self.labels, self._rows_without(0), data.seed).run(tuning_trials, on_trial)

    def challenger(self, fold: int) -> Model:
        return self._fit(self.labels, self._rows_without(fold), self._data.histories[HELD_OUT])

    def final(self) -> Model:
        correction = self.labels.click_model.correction if self.labels.click_model else None
        labels = make_labels(self._table, self._data.shown, self._data.seed, correction)
        return self._fit(labels, np.ones(self._table.rows.height, bool), self._data.histories[-1])

    def _rows_without(self, fold: int) -> Flags:
        kept = pl.when("judged").then(pl.col("fold") != fold).otherwise(pl.col("period") < HELD_OUT)
        return self._table.rows.select(kept).to_series().to_numpy()

    def _fit(self, labels: Labels, rows: Flags, history: History) -> Model:
        features, groups = self._table.features, self._table.rows["group"].to_numpy()
        booster, _ = fit_trees(features, groups, labels.gains, rows, self.chosen.settings, self._data.seed)
        return _model(self._data, self._signature, trees=LambdaMart(booster, features.names, history))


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
        features=trees.features if trees else (),
        blend=blend,
        clicks_until=data.histories[-1].until,
        judgments=data.judgments_version,
    )
    keys = tuple(query.key for query in data.judged)
    sources = Sources(keys, data.traffic.searches["fingerprint"].to_numpy(), data.profile)
    return Model("challenger", manifest, trees, sources)
