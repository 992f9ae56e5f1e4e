"""LambdaMART as the cascade's scorer: trees for everyone, and more that adjust for what a request brings."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import BaseModel

from ltr.features.feature_set import FeatureSet, built_in
from ltr.features.history import History, PairRecord
from ltr.features.matrix import FeatureMatrix, compute_features, has_subject
from ltr.features.model.forest import Forest
from ltr.features.registry import Description, Subject, Trend
from ltr.ranking.candidates import Candidates
from ltr.ranking.fusion import Blend
from ltr.ranking.messages import Explanation
from ltr.ranking.reply import explain_legs
from ltr.runtime.arrays import Floats, Ints

if TYPE_CHECKING:
    import lightgbm

_RECORDS = ("clicks", "judgments", "context_clicks")  # of a `History`
UNTRAINED_BLEND = "untrained_blend"  # in an explanation


class StageManifest(BaseModel, frozen=True):
    features: tuple[str, ...]
    weight: float
    versions: dict[str, int] = {}  # of the features whose version is not 1


class FirstDay(BaseModel, frozen=True):
    """Of trees that learnt from the cross-encoder. They are added to the blend, as it is."""

    blend: Blend
    most_terms: int  # a longer query is unlike those that they learnt, and is left to the cross-encoder


class TreesManifest(BaseModel, frozen=True):
    stages: dict[Subject, StageManifest]
    clicks_until: datetime | None  # it learnt from no click at or after this
    feature_modules: tuple[str, ...] = ()  # its own list, so that a change to ltr.toml's does not cost the model
    first_day: FirstDay | None = None


@dataclass(frozen=True)
class Stage:
    text: str  # as LightGBM saves it
    features: tuple[str, ...]
    weight: float = 1
    versions: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, booster: "lightgbm.Booster", matrix: FeatureMatrix) -> Self:
        return cls(booster.model_to_string(), matrix.names, versions=matrix.versions)

    @cached_property
    def booster(self) -> "lightgbm.Booster":
        import lightgbm  # it takes over a second, and only explanations need it

        return lightgbm.Booster(model_str=self.text)

    @cached_property
    def _forest(self) -> Forest:
        return Forest.parse(self.text)

    def predict(self, inputs: Floats) -> Floats:
        return self._forest.predict(inputs) * self.weight

    def contributions(self, inputs: Floats) -> Floats:
        """[row, feature and then the base]"""
        shares: Floats = np.asarray(self.booster.predict(inputs, pred_contrib=True, num_threads=1))
        return shares * self.weight


@dataclass(frozen=True)
class LambdaMart:
    """A request with no attributes, visitor or scores meets `general` alone, so adjustments cost it nothing."""

    general: Stage
    history: History
    adjustments: Mapping[Subject, Stage] = field(default_factory=dict)
    features: FeatureSet = field(default_factory=built_in)
    first_day: FirstDay | None = None

    @property
    def stages(self) -> dict[Subject, Stage]:
        return {"general": self.general, **self.adjustments}

    @cached_property
    def descriptions(self) -> dict[str, Description]:
        names = dict.fromkeys(name for stage in self.stages.values() for name in stage.features)
        found = {name: self.features.describe(name) for name in names}
        if self.first_day:
            found[UNTRAINED_BLEND] = Description(
                "words", "Words and meaning, before any training", "训练前的词语与语义综合得分"
            )
        return {name: description for name, description in found.items() if description}

    def inputs(self, candidates: Candidates) -> Iterator[tuple[Stage, Floats]]:
        general = compute_features(candidates, self.history, "general", self.features)
        yield self.general, general.select(self.general.features)
        for subject, stage in self.adjustments.items():
            if not has_subject(candidates, subject):
                continue
            own = compute_features(candidates, self.history, subject, self.features)
            if not set(stage.features).isdisjoint(own.names):  # a caller may bring only scores that are new
                yield stage, stage_matrix(subject, own, general).select(stage.features)

    def score(self, candidates: Candidates, indices: Ints | None = None) -> Floats:
        if not len(candidates):
            return np.zeros(0)
        scores = np.asarray(sum(stage.predict(inputs) for stage, inputs in self.inputs(candidates)))
        if self.first_day:
            scores = scores + self.first_day.blend.score(candidates)
        return scores if indices is None else scores[indices]

    def explain(self, candidates: Candidates, indices: Sequence[int]) -> list[Explanation]:
        if not indices:
            return []
        stages = [(stage, inputs[list(indices)]) for stage, inputs in self.inputs(candidates)]
        shap_values = [stage.contributions(rows) for stage, rows in stages]
        blended = self.first_day.blend.score(candidates) if self.first_day else None
        explanations = []
        for hit, i in enumerate(indices):
            values: dict[str, float | None] = {}
            contributions = {"base": 0.0}
            if blended is not None:
                values[UNTRAINED_BLEND] = contributions[UNTRAINED_BLEND] = float(blended[i])
            for (stage, rows), shap in zip(stages, shap_values, strict=True):
                for name, value in zip(stage.features, rows[hit].tolist(), strict=True):
                    values[name] = None if math.isnan(value) else value
                for name, contribution in zip((*stage.features, "base"), shap[hit].tolist(), strict=True):
                    contributions[name] = contributions.get(name, 0.0) + contribution
            by_trees = {"features": values, "contributions": contributions}
            explanations.append(explain_legs(candidates, i).model_copy(update=by_trees))
        return explanations

    @property
    def manifest(self) -> TreesManifest:
        stages = {
            subject: StageManifest(features=stage.features, weight=stage.weight, versions=dict(stage.versions))
            for subject, stage in self.stages.items()
        }
        modules = self.features.modules
        return TreesManifest(
            stages=stages, clicks_until=self.history.until, feature_modules=modules, first_day=self.first_day
        )

    def without(self, keys: Collection[str]) -> Self:
        history = self.history
        clicks = history.clicks and history.clicks.without(keys)
        by_context = history.context_clicks and history.context_clicks.without(keys)
        if clicks is history.clicks and by_context is history.context_clicks:
            return self
        return replace(self, history=replace(history, clicks=clicks, context_clicks=by_context))

    def write(self, folder: Path, name: str) -> None:
        for subject, stage in self.stages.items():
            (folder / f"{name}-{subject}.txt").write_text(stage.text, encoding="utf-8")
        for kind in _RECORDS:
            if record := getattr(self.history, kind):
                record.save(folder / f"{name}-{kind}")

    @classmethod
    def read(cls, folder: Path, name: str, manifest: TreesManifest) -> Self:
        stages = {}
        for subject, stage in manifest.stages.items():
            text = (folder / f"{name}-{subject}.txt").read_text(encoding="utf-8")
            stages[subject] = Stage(text, stage.features, stage.weight, stage.versions)
        stems = {kind: folder / f"{name}-{kind}" for kind in _RECORDS}
        records = {kind: PairRecord.load(stem) for kind, stem in stems.items() if stem.with_suffix(".parquet").exists()}
        unloaded = replace(built_in(), modules=tuple(manifest.feature_modules))  # so that it is written as it was
        return cls(
            stages.pop("general"), History(manifest.clicks_until, **records), stages, unloaded, manifest.first_day
        )


def stage_matrix(subject: Subject, own: FeatureMatrix, general: FeatureMatrix) -> FeatureMatrix:
    """An attribute is the same for all of a page's results, so its trees also get what tells them apart."""
    if subject != "context":
        return own
    # What raises a score everywhere may raise it less on a phone.
    no_trend: Trend = 0
    return own.beside(replace(general, trends=(no_trend,) * len(general.names)))
