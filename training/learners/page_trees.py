"""Trees that learn from single pages.

A page is seen once, so there is nothing to pool into a label. The label is the click, and the trees start from
what its position and the earlier trees already explain: they can earn nothing by learning either again.
"""

from dataclasses import dataclass, replace

import lightgbm
import numpy as np
import polars as pl
from scipy.optimize import minimize

from ltr.features.matrix import FeatureMatrix
from ltr.features.model.trees import LambdaMart, Stage
from ltr.features.registry import Subject
from ltr.measures.statistics import Estimate
from ltr.runtime.arrays import Flags, Floats, Ints, sums_by
from ltr.training.data.click_log import HELD_OUT
from ltr.training.data.pages import PageTable
from ltr.training.data.splits import Purpose, Splits
from ltr.training.labels.click_model import ClickModel
from ltr.training.learners.lambdamart import plain_names, shared_parameters

MIN_PAGES = 100
VALIDATION_FOLDS = 4
TREES = 200
_PARAMETERS = {
    "objective": "lambdarank",
    "num_leaves": 7,
    "learning_rate": 0.05,
    "min_data_in_leaf": 100,
    "lambda_l2": 5,
    "feature_fraction": 0.5,
}
_LEAST_WEIGHT = 0.05  # of the earlier trees' score; it divides an adjustment's


@dataclass(frozen=True)
class _Earned:
    earlier: float  # the weights that best predicted held-out visitors' clicks
    own: float


class PageLearner:
    def __init__(self, table: PageTable, click_model: ClickModel, splits: Splits) -> None:
        self._table = table
        self._seed = splits.seed
        self._pages: Ints = table.rows["search"].rle_id().to_numpy().astype(np.int64)
        self._clicks = table.rows["clicked"].cast(pl.Float64).to_numpy()
        self._position = np.log(click_model.relevant + click_model.irrelevant)[table.rows["slot"].to_numpy()]
        self._units: Ints = (table.rows["unit"].rank("dense") - 1).to_numpy().astype(np.int64)
        self._validation = splits.folds(table.rows["unit"], Purpose.GATE, VALIDATION_FOLDS) == 0
        # Only these rows decide which adjustments are worth having.
        self._learning: Flags = (table.rows["period"] < HELD_OUT).to_numpy()
        self._earned: dict[Subject, _Earned | None] = {}

    def general(self, *, final: bool) -> Stage:
        """Here and below, only the `final` trees learn from the held-out period."""
        features = self._table.features["general"]
        values = np.nan_to_num(features.values, nan=-np.inf)
        varying = np.flatnonzero((values != values[0]).any(axis=0)).tolist() or [0]  # with no query, most do not
        names = tuple(features.names[i] for i in varying)
        trends = tuple(features.trends[i] for i in varying)
        kept = replace(features, names=names, trends=trends, values=features.values[:, varying])
        return self._fit(kept, self._learning | final, self._position)

    def adjusted(self, trees: LambdaMart, *, final: bool) -> LambdaMart:
        """With the adjustments that have earned their place."""
        scores = trees.general.predict(self._table.features["general"].select(trees.general.features))
        adjustments = {}
        for subject, features in self._table.features.items():
            if subject != "general" and subject not in self._earned:
                self._earned[subject] = self._try(subject, scores)
            if earned := self._earned.get(subject):
                present = self._table.present[subject]
                stage = self._fit(
                    features, (self._learning | final) & present, self._position + earned.earlier * scores
                )
                stage = replace(stage, weight=earned.own / earned.earlier)
                adjustments[subject] = stage
                scores = scores + present * stage.predict(features.values)
        return replace(trees, adjustments=adjustments)

    def _try(self, subject: Subject, scores: Floats) -> _Earned | None:
        features = self._table.features[subject]
        rows = self._learning & self._table.present[subject]
        fitting = rows & ~self._validation
        judging = rows & self._validation
        if len(np.unique(self._pages[fitting])) < MIN_PAGES or not judging.any():
            return None
        (earlier,), _ = self._weigh(fitting, scores)
        own = self._fit(features, fitting, self._position + earlier * scores).predict(features.values)
        _, without = self._weigh(judging, scores)
        weights, together = self._weigh(judging, scores, own)
        gains = sums_by(self._units[judging], together - without)[np.unique(self._units[judging])]
        return _Earned(*weights) if Estimate.of(gains).clearly_positive else None

    def _weigh(self, rows: Flags, *scores: Floats) -> tuple[list[float], Floats]:
        """The weights under which a softmax over each page best says where its clicks fell, and each row's fit."""
        design = np.column_stack(scores)[rows]
        pages = self._pages[rows]
        clicks = self._clicks[rows]
        starts = np.flatnonzero(np.diff(pages, prepend=-1))
        sizes = np.diff(starts, append=len(pages))
        page_clicks = sums_by(pages, clicks)[pages]

        def log_shares(weights: Floats) -> Floats:
            logits = self._position[rows] + design @ weights
            return np.asarray(logits - np.repeat(np.logaddexp.reduceat(logits, starts), sizes))

        def loss(weights: Floats) -> tuple[float, Floats]:
            shares = log_shares(weights)
            return float(-clicks @ shares), (page_clicks * np.exp(shares) - clicks) @ design

        bounds = [(_LEAST_WEIGHT, 20), (0, 2)][: len(scores)]
        weights = minimize(loss, np.full(len(scores), 0.5), jac=True, bounds=bounds).x
        return weights.tolist(), clicks * log_shares(weights)

    def _fit(self, features: FeatureMatrix, rows: Flags, start: Floats) -> Stage:
        dataset = lightgbm.Dataset(
            features.values[rows],
            self._clicks[rows],
            group=np.unique_counts(self._pages[rows]).counts,
            init_score=start[rows],
            feature_name=plain_names(features.names),
        )
        parameters = shared_parameters(features, self._seed) | _PARAMETERS
        return Stage.of(lightgbm.train(parameters, dataset, TREES), features)
