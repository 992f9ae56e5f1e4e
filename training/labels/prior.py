"""What the features say of relevance before a pair's own clicks are seen."""

import lightgbm
import numpy as np
from scipy.special import expit

from ltr.features.matrix import FeatureMatrix
from ltr.runtime.arrays import Flags, Floats, Ints
from ltr.training.labels.click_model import ClickModel, Views
from ltr.training.learners.lambdamart import shared_parameters

FOLDS = 3
MIN_ROWS = 80  # fewer allow no split
ROUNDS = 2  # the click rates are fitted again after each
TREES_A_ROUND = 80
_PARAMETERS = {"objective": "none", "learning_rate": 0.07, "num_leaves": 15, "lambda_l2": 5}
_ORDER_PARAMETERS = {
    "objective": "l2",
    "num_iterations": 40,
    "learning_rate": 0.2,
    "num_leaves": 15,
    "feature_fraction": 1,
    "monotone_constraints": None,
}
_ORDER_ROWS = 30_000


def learn_prior(features: FeatureMatrix, views: Views, folds: Ints, model: ClickModel, seed: int) -> Floats:
    """Each row's log-odds, from trees that maximise the likelihood of other queries' clicks."""
    shown = views.shown
    parameters = shared_parameters(features, seed) | _PARAMETERS
    boosters = {
        fold: lightgbm.Booster(
            parameters, lightgbm.Dataset(features.values[rows], np.zeros(rows.sum()), params=parameters)
        )
        for fold in range(FOLDS)
        if (rows := shown & (folds != fold)).sum() > MIN_ROWS
    }
    prior = np.zeros(views.pairs)
    for round_number in range(ROUNDS):
        evidence = model.evidence(views)
        # A pair that was hardly looked at says little, and must not slow the steps as a full label would.
        certainty = np.minimum(views.total(views.views * (model.relevant - model.irrelevant)[views.slot]), 1)
        wanted = shown | (round_number == ROUNDS - 1)
        for fold, booster in boosters.items():
            _boost(booster, evidence, certainty, shown & (folds != fold))
            if (unseen := wanted & (folds == fold)).any():
                prior[unseen] = booster.predict(features.values[unseen])
        model = ClickModel.fit(views, model.correction, prior)
    return prior


def evidence_of_order(features: FeatureMatrix, views: Views) -> Floats:
    """What the old engine knew beyond the features, in log-odds: how much higher it put a result than they predict.

    Where clicks are few, a correction that throws the old order away loses to the plain click rate. The odds are
    taken to fall in proportion to the position. What the features explain of the order is left out, or the trees would
    learn the old ranker again.
    """
    logged = views.logged
    shown = np.flatnonzero(logged.shown)
    evidence = np.zeros(views.pairs)
    if len(shown) <= MIN_ROWS:
        return evidence
    heights = -logged.total(logged.views * np.log(logged.positions))[shown] / logged.total(logged.views)[shown]
    parameters = shared_parameters(features, seed=0) | _ORDER_PARAMETERS
    sample = slice(None, None, len(shown) // _ORDER_ROWS + 1)
    booster = lightgbm.train(parameters, lightgbm.Dataset(features.values[shown[sample]], heights[sample]))
    evidence[shown] = heights - booster.predict(features.values[shown])
    return evidence


def _boost(booster: lightgbm.Booster, evidence: Floats, certainty: Floats, rows: Flags) -> None:
    evidence = evidence[rows]
    certainty = certainty[rows]

    def gradients(log_odds: Floats, _: lightgbm.Dataset) -> tuple[Floats, Floats]:
        """The prior less the posterior: every tree is one step of expectation-maximisation."""
        prior = expit(log_odds)
        return prior - expit(log_odds + evidence), prior * (1 - prior) * certainty + 1e-6

    for _ in range(TREES_A_ROUND):
        booster.update(fobj=gradients)
