"""Choosing the tree settings on queries that the trees did not see, and that the gate will not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from ltr.measures.statistics import Estimate
from ltr.runtime.arrays import Flags, Floats
from ltr.runtime.progress import track
from ltr.training.data.dataset import stable_hash
from ltr.training.data.table import TrainingTable
from ltr.training.gate.click_tests import PAGE, grouped_ndcg, prior_from_ranks
from ltr.training.labels.labels import Labels
from ltr.training.learners.lambdamart import TreeSettings, fit_trees

# Simplest first: a larger one must earn its place.
PRESETS = (TreeSettings(num_iterations=150, num_leaves=7), TreeSettings(num_iterations=250, num_leaves=31))
VALIDATION_FOLDS = 5
EARNING_CONFIDENCE = 0.6  # two-sided, so about four to one that it is better
_WATCHED_GROUPS = 1000


@dataclass(frozen=True)
class Trial:
    settings: TreeSettings
    scores: Floats  # for each validation group
    curves: dict[str, list[float]]


class TreeSearch:
    def __init__(self, table: TrainingTable, labels: Labels, rows: Flags, seed: int) -> None:
        self._table, self._labels, self._seed = table, labels, seed
        keys = table.rows["key"]
        apart = {key: stable_hash(key, seed + 3) % VALIDATION_FOLDS == 0 for key in keys.unique()}
        self._validation = rows & keys.replace_strict(apart, return_dtype=pl.Boolean).to_numpy()
        self._fitting = rows & ~self._validation

    def run(self, tuning_trials: int, on_trial: Callable[[Trial], None]) -> Trial:
        """The presets and then, if asked, Optuna's suggestions. Each of those is passed to `on_trial`."""
        if not (self._validation.any() and self._fitting.any()):
            return Trial(PRESETS[0], np.zeros(0), {})
        best, *others = (self._try(settings) for settings in track(PRESETS, "Choosing tree settings"))
        if tuning_trials:
            others.append(self._tune(tuning_trials, on_trial))
        for trial in others:
            if Estimate.of(trial.scores - best.scores, EARNING_CONFIDENCE).clearly_positive:
                best = trial
        return best

    def _tune(self, count: int, on_trial: Callable[[Trial], None]) -> Trial:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=self._seed, n_startup_trials=5)
        study, trials = optuna.create_study(direction="maximize", sampler=sampler), []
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
        features, groups = self._table.features, self._table.rows["group"].to_numpy()
        fitted = np.unique(groups[self._fitting])
        sample = self._fitting & np.isin(groups, fitted[:: max(len(fitted) // _WATCHED_GROUPS, 1)])
        watched = {"training": sample, "validation": self._validation}
        booster, curves = fit_trees(features, groups, self._labels.gains, self._fitting, settings, self._seed, watched)
        scores = np.zeros(len(groups))
        scores[self._validation] = booster.predict(features.values[self._validation])
        return Trial(settings, self._score(scores), curves)

    def _score(self, scores: Floats) -> Floats:
        """nDCG for judged groups. For the rest, the likelihood of their clicks, since their labels are a guess."""
        rows, fit = self._table.rows.with_columns(score=scores), np.zeros(len(scores))
        if (views := self._labels.views) and (model := self._labels.click_model):
            ranks = rows.select(pl.col("score").rank("ordinal", descending=True).over("group")).to_series().to_numpy()
            views = views.only(self._validation)
            prior = prior_from_ranks(views, model, ranks)
            # Over that of no ranking at all, and for each result of a page: about the scale of nDCG.
            fit = (
                model.log_likelihood(views, prior) - model.log_likelihood(views, prior_from_ranks(views, model))
            ) / PAGE
        by_group = rows.with_columns(fit=fit).filter(self._validation).group_by("group", maintain_order=True)
        value = pl.when(pl.first("judged")).then(grouped_ndcg("grade", pl.col("score"))).otherwise(pl.sum("fit"))
        return by_group.agg(value=value)["value"].to_numpy()
