"""LambdaMART as the cascade's scorer: trees for everyone, and more that adjust for what a request brings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import BaseModel

from ltr.features.history import History, PairRecord
from ltr.features.matrix import compute_features, has_subject
from ltr.features.model.forest import Forest
from ltr.features.registry import Subject
from ltr.ranking.candidates import Candidates
from ltr.ranking.messages import Explanation
from ltr.ranking.reply import explain_legs
from ltr.runtime.arrays import Floats, Ints

if TYPE_CHECKING:
    import lightgbm


class StageManifest(BaseModel, frozen=True):
    features: tuple[str, ...]
    weight: float


class TreesManifest(BaseModel, frozen=True):
    stages: dict[Subject, StageManifest]
    clicks_until: datetime | None  # it learnt from no click at or after this


@dataclass(frozen=True)
class Stage:
    text: str  # as LightGBM saves it
    features: tuple[str, ...]
    weight: float = 1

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
    """A request with no visitor and no scores meets `general` alone, so adjustments cost it nothing."""

    general: Stage
    history: History
    adjustments: Mapping[Subject, Stage] = field(default_factory=dict)

    @property
    def stages(self) -> dict[Subject, Stage]:
        return {"general": self.general, **self.adjustments}

    def inputs(self, candidates: Candidates) -> Iterator[tuple[Stage, Floats]]:
        for subject, stage in self.stages.items():
            if has_subject(candidates, subject):
                matrix = compute_features(candidates, self.history, subject)
                if not set(stage.features).isdisjoint(matrix.names):  # a caller may bring only scores that are new
                    yield stage, matrix.select(stage.features)

    def score(self, candidates: Candidates, indices: Ints | None = None) -> Floats:
        if not len(candidates):
            return np.zeros(0)
        scores = np.asarray(sum(stage.predict(inputs) for stage, inputs in self.inputs(candidates)))
        return scores if indices is None else scores[indices]

    def explain(self, candidates: Candidates, indices: Sequence[int]) -> list[Explanation]:
        features: list[dict[str, float | None]] = [{} for _ in indices]
        contributions = [{"base": 0.0} for _ in indices]
        for stage, inputs in self.inputs(candidates) if indices else ():
            shares = stage.contributions(rows := inputs[list(indices)]).tolist()
            for values, parts, row, (*own, base) in zip(features, contributions, rows.tolist(), shares, strict=True):
                values |= {
                    name: None if np.isnan(value) else value for name, value in zip(stage.features, row, strict=True)
                }
                parts |= dict(zip(stage.features, own, strict=True)) | {"base": parts["base"] + base}
        return [
            explain_legs(candidates, i).model_copy(update={"features": values, "contributions": parts})
            for i, values, parts in zip(indices, features, contributions, strict=True)
        ]

    @property
    def manifest(self) -> TreesManifest:
        stages = {name: StageManifest(features=each.features, weight=each.weight) for name, each in self.stages.items()}
        return TreesManifest(stages=stages, clicks_until=self.history.until)

    def write(self, folder: Path, name: str) -> None:
        for subject, stage in self.stages.items():
            (folder / f"{name}-{subject}.txt").write_text(stage.text, encoding="utf-8")
        for kind, record in (("clicks", self.history.clicks), ("judgments", self.history.judgments)):
            if record:
                record.save(folder / f"{name}-{kind}")

    @classmethod
    def read(cls, folder: Path, name: str, manifest: TreesManifest) -> Self:
        stages = {}
        for subject, stage in manifest.stages.items():
            text = (folder / f"{name}-{subject}.txt").read_text(encoding="utf-8")
            stages[subject] = Stage(text, stage.features, stage.weight)
        stems = (folder / f"{name}-{kind}" for kind in ("clicks", "judgments"))
        records = (PairRecord.load(stem) if stem.with_suffix(".parquet").exists() else None for stem in stems)
        return cls(stages.pop("general"), History(manifest.clicks_until, *records), stages)
