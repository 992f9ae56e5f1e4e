"""Choosing the tree settings on queries that the trees did not see, and that the gate will not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ltr.features.model.model import Choices
from ltr.measures.metrics import FIRST_PAGE, ndcg_by_query, ranks_by_query
from ltr.measures.statistics import Estimate
from ltr.runtime.arrays import Flags, Floats, Ints, sums_by
from ltr.runtime.progress import track
from ltr.training.data.splits import Purpose, Splits
from ltr.training.data.table import TrainingTable
from ltr.training.gate.click_tests import prior_from_ranks
from ltr.training.labels.labels import Labels
from ltr.training.learners.lambdamart import LabelledRows, TreeSettings, fit_trees

# Simplest first: a larger one must earn its place.
PRESETS = (TreeSettings(num_iterations=150, num_leaves=7), TreeSettings(num_iterations=250, num_leaves=31))
# With this many groups from clicks the larger has nearly always won, so a tie goes to it and nights do not flip.
MANY_GROUPS = 2000
VALIDATION_FOLDS = 5
EARNING_CONFIDENCE = 0.6  # two-sided, so about four to one that it is better
_WATCHED_GROUPS = 1000


@dataclass(frozen=True)
class Trial:
    settings: TreeSettings
    scores: Floats  # for each validation group
    curves: dict[str, list[float]]


@dataclass(frozen=True)
class Tuning:
    trials: int = 0  # of Optuna's, beside the presets
    on_trial: Callable[[Trial], None] = lambda trial: None
    kept: Choices | None = None  # an earlier training's, in place of any search


class TreeSearch:
    def __init__(self, table: TrainingTable, labels: Labels, rows: Flags, splits: Splits) -> None:
        self._table = table
        self._labels = labels
        self._seed = splits.seed
        self._groups: Ints = table.rows["group"].to_numpy()
        is_set_aside = splits.folds(table.rows["key"], Purpose.TREE_SIZE, VALIDATION_FOLDS) == 0
        self._validation = rows & is_set_aside & (table.rows["source"] != "generated").to_numpy()
        self._fitting = rows & ~self._validation

    def smallest(self) -> Trial:
        can_validate = self._validation.any() and self._fitting.any()
        return self._try(PRESETS[0]) if can_validate else Trial(PRESETS[0], np.zeros(0), {})

    def run(self, tuning: Tuning) -> Trial:
        """The presets and then, if asked, Optuna's suggestions."""
        if not (self._validation.any() and self._fitting.any()):
            return self.smallest()
        logged = self._table.rows.filter(source="clicks")["group"].n_unique()
        presets = PRESETS[::-1] if logged >= MANY_GROUPS else PRESETS
        best, *others = (self._try(settings) for settings in track(presets, "Choosing tree settings"))
        if tuning.trials:
            others.append(self._tune(tuning.trials, tuning.on_trial))
        for trial in others:
            if Estimate.of(trial.scores - best.scores, EARNING_CONFIDENCE).clearly_positive:
                best = trial
        return best

    def _tune(self, count: int, on_trial: Callable[[Trial], None]) -> Trial:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=self._seed, n_startup_trials=5)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        trials = []
        for _ in track(range(count), "Tuning"):
            asked = study.ask()
            settings = TreeSettings(
                num_iterations=asked.suggest_int("num_iterations", 50, 500, log=True),
                num_leaves=asked.suggest_int("num_leaves", 4, 96, log=True),
                learning_rate=asked.suggest_float("learning_rate", 0.02, 0.15, log=True),
                min_data_in_leaf=asked.suggest_int("min_data_in_leaf", 10, 300, log=True),
                feature_fraction=asked.suggest_float("feature_fraction", 0.1, 0.7),
                lambda_l2=asked.suggest_float("lambda_l2", 0.1, 100, log=True),
            )
            trials.append(self._try(settings))
            study.tell(asked, float(trials[-1].scores.mean()))
            on_trial(trials[-1])
        return max(trials, key=lambda trial: trial.scores.mean())

    def _try(self, settings: TreeSettings) -> Trial:
        features = self._table.features
        fitted = np.unique(self._groups[self._fitting])
        sample = self._fitting & np.isin(self._groups, fitted[:: max(len(fitted) // _WATCHED_GROUPS, 1)])
        watched = {"training": sample, "validation": self._validation}
        labelled = LabelledRows(features, self._groups, self._labels.gains)
        booster, curves = fit_trees(labelled, self._fitting, settings, self._seed, watched)
        scores = np.zeros(len(self._groups))
        scores[self._validation] = booster.predict(features.values[self._validation])
        return Trial(settings, self._score(scores)[np.unique(self._groups[self._validation])], curves)

    def _score(self, scores: Floats) -> Floats:
        """nDCG for judged groups. For the rest, the likelihood of their clicks, since their labels are a guess."""
        rows = self._table.rows
        by_group = ndcg_by_query(rows["grade"].to_numpy(), scores, self._groups)
        model = self._labels.click_model
        if self._labels.views is None or model is None:
            return by_group
        views = self._labels.views.only(self._validation)
        ranked = model.log_likelihood(views, prior_from_ranks(views, model, ranks_by_query(scores, self._groups)))
        unranked = model.log_likelihood(views, prior_from_ranks(views, model))
        # A group has grades or clicks, never both. For each result of a page, the gain is on about nDCG's scale.
        return by_group + sums_by(self._groups, ranked - unranked) / FIRST_PAGE
