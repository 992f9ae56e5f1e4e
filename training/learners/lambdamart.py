"""Fitting LambdaMART (Burges, 2010) with LightGBM."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from pydantic import BaseModel

from ltr.features.matrix import FeatureMatrix
from ltr.runtime.arrays import Flags, Floats, Ints
from ltr.runtime.cores import CORES

GRADES = 40  # with linear gain, so that a grade stands for a probability


class TreeSettings(BaseModel, frozen=True):
    """Under LightGBM's own names."""

    num_iterations: int
    num_leaves: int
    learning_rate: float = 0.06
    min_data_in_leaf: int = 40
    feature_fraction: float = 0.3
    lambda_l2: float = 1.0


def shared_parameters(features: FeatureMatrix, seed: int) -> dict[str, Any]:
    return {
        "monotone_constraints": list(features.trends),
        "feature_fraction": 0.3,  # many features say nearly the same
        "min_data_in_leaf": 40,
        "max_bin": 63,
        "feature_pre_filter": False,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": CORES,
        "verbose": -1,
    }


def plain_names(names: Sequence[str]) -> list[str]:
    """LightGBM refuses some characters that a column's name may have. The model's manifest keeps the real names."""
    return [f"{number}_{re.sub(r'[^0-9A-Za-z_.]', '_', name)}" for number, name in enumerate(names)]


def grades_of(gains: Floats) -> Ints:
    grades: Ints = np.rint(gains * GRADES).astype(np.int32)
    return grades


@dataclass(frozen=True)
class LabelledRows:
    features: FeatureMatrix
    groups: Ints
    gains: Floats


def fit_trees(
    table: LabelledRows, rows: Flags, settings: TreeSettings, seed: int, watched: Mapping[str, Flags] = {}
) -> tuple[lightgbm.Booster, dict[str, list[float]]]:
    """Fit on `rows`. Also returns nDCG@10 after each tree, for each set of `watched` rows."""
    parameters = shared_parameters(table.features, seed) | settings.model_dump(exclude={"num_iterations"})
    parameters |= {
        "objective": "lambdarank",
        "label_gain": list(range(GRADES + 1)),
        "lambdarank_truncation_level": 15,
        "metric": "ndcg",
        "eval_at": [10],
    }

    def dataset(chosen: Flags, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            table.features.values[chosen],
            grades_of(table.gains[chosen]),
            reference,
            group=np.unique_counts(table.groups[chosen]).counts,
            feature_name=plain_names(table.features.names),
        )

    training = dataset(rows)
    log: dict[str, dict[str, list[Any]]] = {}
    booster = lightgbm.train(
        parameters,
        training,
        settings.num_iterations,
        valid_sets=[dataset(chosen, training) for chosen in watched.values()],
        valid_names=list(watched),
        callbacks=[lightgbm.record_evaluation(log)],
    )
    return booster, {name: list(map(float, log[name]["ndcg@10"])) for name in watched}
