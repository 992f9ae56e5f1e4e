"""The one feature path: training, evaluation and serving all call `compute_features`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import ltr.features.definitions  # noqa: F401  (registers them)
from ltr.features.history import History
from ltr.features.registry import DEFINITIONS, Subject, Trend
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats


@dataclass(frozen=True)
class FeatureMatrix:
    names: tuple[str, ...]
    trends: tuple[Trend, ...]
    values: Floats  # [row, feature]

    def select(self, names: Sequence[str]) -> Floats:
        """A name that the matrix lacks is unknown."""
        if tuple(names) == self.names:
            return self.values
        i = {name: number for number, name in enumerate(self.names)}
        padded = np.column_stack([self.values, np.full(len(self.values), np.nan, np.float32)])
        return padded[:, [i.get(name, -1) for name in names]]


def has_subject(candidates: Candidates, subject: Subject) -> bool:
    return subject == "general" or bool(
        candidates.context.visitor if subject == "visitor" else candidates.context.scores.by_name
    )


def compute_features(candidates: Candidates, history: History, subject: Subject = "general") -> FeatureMatrix:
    columns = [column for definition in DEFINITIONS[subject] for column in definition(candidates, history)]
    names, columns_values, trends = zip(*columns, strict=True) if columns else ((), (), ())
    values = np.empty((len(columns), len(candidates)), np.float32)  # by feature, as the trees read it
    for number, each in enumerate(columns_values):
        values[number] = each
    return FeatureMatrix(names, trends, values.T)
