"""The kinds of model that training can offer.

Each is first fitted without the held-out data, for the gate to judge, and then on everything, to serve.
"""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Final, Protocol

import numpy as np
import polars as pl

from ltr.features.model.model import Choices, Model, ModelManifest, Sources
from ltr.features.model.trees import LambdaMart, Stage
from ltr.ranking.fusion import Blend
from ltr.runtime.arrays import Flags, Ints
from ltr.runtime.progress import note
from ltr.training.data.click_log import HELD_OUT
from ltr.training.data.dataset import Dataset
from ltr.training.data.pages import PageTable, draw_adjustable_pages, draw_pages
from ltr.training.data.table import TrainingTable, build_table
from ltr.training.labels.click_model import CORRECTIONS, ClickModel, Views
from ltr.training.labels.labels import Labels, count_unlabelled_clicks, make_labels
from ltr.training.learners.blend_search import BlendSearch
from ltr.training.learners.lambdamart import LabelledRows, TreeSettings, fit_trees
from ltr.training.learners.page_trees import MIN_PAGES, PageLearner
from ltr.training.learners.tree_search import TreeSearch, Trial, Tuning

TREES: Final = "lambdamart"
TUNED_BLEND = "tuned_blend"
MIN_QUERIES_FOR_TREES = 20
MAX_QUERIES_FOR_BLEND = 1000  # past this, trees have always won
# Below this, one fold of judged queries is too few to decide on and trees are quick, so every fold takes a turn.
CROSS_VALIDATED_QUERIES = 2000
MAX_PAGES = 8000  # of searches, to learn adjustments from
MAX_LISTS = 20_000
LEAST_MOVED = 0.1  # of the results on lists


class Contender(Protocol):
    @property
    def click_model(self) -> ClickModel | None:
        """Fitted without the held-out clicks."""

    def challenger(self, fold: int) -> Model:
        """Blind to the held-out clicks, and to the grades of the judged queries in `fold`."""

    def final(self, *, refit: bool = True) -> Model:
        """With counters from all the data. Without `refit`, it may keep the first challenger's trees."""


class UnlearnableError(Exception):
    """No contender can be fitted. The message is the reason for the refusal."""


def learnable_queries(data: Dataset) -> int:
    return data.searches.learning.filter("clicked")["key"].n_unique() + len(data.judgments.to_learn)


def gate_folds(data: Dataset, tuning: Tuning) -> range:
    """The folds of judged queries that the gate judges on."""
    is_small = data.judgments.to_learn and learnable_queries(data) <= CROSS_VALIDATED_QUERIES
    return range(data.splits.gate_folds if is_small and not tuning.trials else 1)


def search_contenders(data: Dataset, tuning: Tuning) -> dict[str, Contender]:
    contenders: dict[str, Contender] = {}
    if learnable_queries(data) >= MIN_QUERIES_FOR_TREES:
        table = build_table(data)
        if table.rows.filter(pl.col("source") != "generated")["key"].n_unique() >= MIN_QUERIES_FOR_TREES:
            contenders[TREES] = SearchTrees(data, table, tuning)
    if learnable_queries(data) <= MAX_QUERIES_FOR_BLEND or not contenders:
        note("Tuning the blend")
        contenders[TUNED_BLEND] = TunedBlend(data)
    return contenders


def list_contenders(data: Dataset, tuning: Tuning) -> dict[str, Contender]:
    return {TREES: ListTrees(data)}


class SearchTrees:
    def __init__(self, data: Dataset, table: TrainingTable, tuning: Tuning) -> None:
        self._data = data
        self.table = table
        self.unlabelled_clicks = count_unlabelled_clicks(table, data.searches.shown)
        if data.searches:
            note("Fitting the click model")
        kept = tuning.kept
        correction = next((each for each in CORRECTIONS if kept and each == kept.correction), None)
        self.labels = make_labels(table, data.searches.learning, data.splits, data.cascade.settings.worth, correction)
        self.click_model = self.labels.click_model
        self.chosen = Trial(TreeSettings.model_validate(kept.trees), np.zeros(0), {}) if kept else self._choose(tuning)
        self._choices = kept or Choices(
            clicks_until=data.searches.histories[-1].until,
            correction=self.click_model.correction if self.click_model else None,
            trees=self.chosen.settings.model_dump(),
        )
        self._judged: dict[int, Stage] = {}  # by fold
        self._pages = None
        pages = draw_adjustable_pages(data.searches.shown, MAX_PAGES, data.cascade)
        if self.click_model and len(pages) >= MIN_PAGES:
            self._pages = PageLearner(PageTable.build(pages, data.searches, data), self.click_model, data.splits)

    def challenger(self, fold: int) -> Model:
        return self._model(self._blind_to(fold), final=False)

    def final(self, *, refit: bool = True) -> Model:
        if not refit:
            return self._model(self._blind_to(0), final=True)
        correction = self.click_model.correction if self.click_model else None
        data = self._data
        labels = make_labels(self.table, data.searches.shown, data.splits, data.cascade.settings.worth, correction)
        return self._model(self._fit(labels, np.ones(self.table.rows.height, bool)), final=True)

    def _choose(self, tuning: Tuning) -> Trial:
        search = TreeSearch(self.table, self.labels, self._rows_without(0), self._data.splits)
        # Where every fold takes a turn at the gate, no query is left to choose settings on.
        return search.smallest() if len(gate_folds(self._data, tuning)) > 1 else search.run(tuning)

    def _blind_to(self, fold: int) -> Stage:
        if fold not in self._judged:
            self._judged[fold] = self._fit(self.labels, self._rows_without(fold))
        return self._judged[fold]

    def _rows_without(self, fold: int) -> Flags:
        source = pl.col("source")
        held_out = pl.when(source == "clicks").then(pl.col("period") == HELD_OUT).otherwise(pl.col("fold") == fold)
        return self.table.rows.select(~held_out | (source == "generated")).to_series().to_numpy()

    def _fit(self, labels: Labels, rows: Flags) -> Stage:
        labelled = LabelledRows(self.table.features, self.table.rows["group"].to_numpy(), labels.gains)
        booster, _ = fit_trees(labelled, rows, self.chosen.settings, self._data.splits.seed)
        return Stage.of(booster, self.table.features)

    def _model(self, general: Stage, *, final: bool) -> Model:
        data = self._data
        trees = LambdaMart(general, data.searches.histories[-1 if final else HELD_OUT], features=data.features)
        if self._pages:
            trees = self._pages.adjusted(trees, final=final)
        model = _search_model(data, trees=trees, final=final)
        return replace(model, manifest=model.manifest.model_copy(update={"choices": self._choices}))


class TunedBlend:
    click_model = None

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._search = BlendSearch(data)

    def challenger(self, fold: int) -> Model:
        return _search_model(self._data, blend=self._search.best(without_fold=fold), final=False)

    def final(self, *, refit: bool = True) -> Model:
        return _search_model(self._data, blend=self._search.best(), final=True)


class ListTrees:
    """For lists with no query, such as category pages."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        pages = draw_pages(data.lists.shown, MAX_LISTS)
        if (missing := MIN_PAGES - sum(page.period < HELD_OUT for page in pages)) > 0:
            raise UnlearnableError(f"too little evidence: at least {missing} more lists with a click are needed")
        if (moved := _share_moved(data.lists.shown)) < LEAST_MOVED:
            raise UnlearnableError(
                f"only {moved:.0%} of the results were shown away from their usual position, so clicks cannot tell a "
                "good document from a good position; vary the order for some visitors"
            )
        note("Learning from lists with no query")
        self.click_model = ClickModel.fit(Views.by_pair(data.lists.learning), "pbm")
        self._pages = PageLearner(PageTable.build(pages, data.lists, data), self.click_model, data.splits)

    def challenger(self, fold: int) -> Model:
        return self._fit(final=False)

    def final(self, *, refit: bool = True) -> Model:
        return self._fit(final=True)

    def _fit(self, *, final: bool) -> Model:
        data = self._data
        history = data.lists.histories[-1 if final else HELD_OUT]
        trees = LambdaMart(self._pages.general(final=final), history, features=data.features)
        sources = Sources(lists=_fingerprints(data, pl.col("key") == ""))
        return Model("challenger", _manifest(data), sources=sources, lists=self._pages.adjusted(trees, final=final))


def _share_moved(shown: pl.DataFrame) -> float:
    """Searches need no such test: there a document's match to the query says how good it is, wherever it stood."""
    usual = shown.group_by("doc_id", "position").len().group_by("doc_id").agg(pl.max("len"))
    return 1 - float(usual["len"].sum()) / shown.height


def _search_model(data: Dataset, trees: LambdaMart | None = None, blend: Blend | None = None, *, final: bool) -> Model:
    manifest = _manifest(data).model_copy(update={"blend": blend, "judgments": data.judgments.version})
    judged_keys = (*(query.key for query in data.judgments.to_learn), *data.judgments.withheld_keys)
    sources = Sources(judged_keys, _fingerprints(data, pl.col("key") != ""), data.summary.profile)
    return Model("challenger", manifest, trees, sources, tuned=data.tuned if final else data.tuned.blind)


def _manifest(data: Dataset) -> ModelManifest:
    signature = data.cascade.retriever.index.signature
    return ModelManifest(created=datetime.now(UTC), signature=signature, is_sampled=data.summary.is_sampled)


def _fingerprints(data: Dataset, which: pl.Expr) -> Ints:
    return data.summary.traffic.searches.filter(which)["fingerprint"].to_numpy()
