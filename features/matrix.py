"""The one feature path: training, evaluation and serving all call `compute_features`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ltr.features.feature_set import FeatureSet, built_in
from ltr.features.history import History
from ltr.features.registry import Column, Subject, Trend
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class FeatureMatrix:
    names: tuple[str, ...]
    trends: tuple[Trend, ...]
    values: Floats  # [row, feature]
    versions: dict[str, int] = field(default_factory=dict)  # of those whose version is not 1

    def select(self, names: Sequence[str]) -> Floats:
        """A name that the matrix lacks is unknown."""
        if tuple(names) == self.names:
            return self.values
        padded = np.vstack([self.values.T, np.full(len(self.values), np.nan, np.float32)])
        return padded[_indices(self.names, tuple(names))].T

    def beside(self, other: "FeatureMatrix") -> "FeatureMatrix":
        values = np.vstack([self.values.T, other.values.T]).T
        return FeatureMatrix(
            self.names + other.names, self.trends + other.trends, values, self.versions | other.versions
        )


def has_subject(candidates: Candidates, subject: Subject) -> bool:
    context = candidates.context
    match subject:
        case "general":
            return True
        case "context":
            return bool(context.attributes)
        case "engine":
            return bool(context.scores.by_name)
        case "visitor":
            return context.visitor is not None


def compute_features(
    candidates: Candidates, history: History, subject: Subject = "general", features: FeatureSet | None = None
) -> FeatureMatrix:
    """By default, ltr's own."""
    columns: list[Column] = []
    versions: dict[str, int] = {}
    for each in (features or built_in()).features:
        if each.subject == subject:
            first = len(columns)
            columns += each.definition(candidates, history)
            if each.version != 1:
                versions |= {column.name: each.version for column in columns[first:]}
    values = np.empty((len(columns), len(candidates)), np.float32)  # by feature, as the trees read it
    for number, column in enumerate(columns):
        values[number] = column.values
    names, _, trends = zip(*columns, strict=True) if columns else ((), (), ())
    return FeatureMatrix(names, trends, values.T, versions)


@lru_cache(256)
def _indices(names: tuple[str, ...], wanted: tuple[str, ...]) -> Ints:
    index_of = {name: i for i, name in enumerate(names)}
    return np.array([index_of.get(name, -1) for name in wanted], np.int64)
