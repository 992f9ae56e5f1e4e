"""A trained model as it is stored, and as the cascade's scorer. Text, JSON and arrays only: nothing is pickled."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

import lightgbm
import numpy as np
import polars as pl
from pydantic import BaseModel, ValidationError

from ltr.arrays import Floats, Ints
from ltr.batches import write_parquet
from ltr.errors import DamagedError
from ltr.features.history import History, PairRecord
from ltr.features.matrix import compute_features
from ltr.index.interface import Signature
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Learnt
from ltr.ranking.fusion import Blend
from ltr.ranking.messages import Explanation
from ltr.ranking.reply import explain_legs
from ltr.storage import checksum

MANIFEST, TREES, CLICKS, JUDGMENTS = "manifest.json", "trees.txt", "clicks", "judgments"
JUDGED, SEARCHES, PROFILE = "judged-queries.json", "searches.npy", "profile.parquet"


class ModelManifest(BaseModel, frozen=True):
    format: Literal[1] = 1
    created: datetime
    signature: Signature
    features: tuple[str, ...] = ()  # none when the model is a tuned blend
    blend: Blend | None = None
    no_cross_encoder: str | None = None  # why judgments ruled it out
    clicks_until: datetime | None = None  # it learnt from no click at or after this
    judgments: str | None = None  # the version that it learnt from
    passed: bool = False  # the gate's verdict, and its reason
    reason: str = ""
    run_id: str | None = None
    experiment_id: str | None = None
    checksums: dict[str, str] = {}

    @property
    def kind(self) -> Literal["lambdamart", "blend"]:
        return "lambdamart" if self.features else "blend"

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / MANIFEST).read_bytes())
        except (OSError, ValidationError):
            raise DamagedError(f"model {folder.name} is damaged: its {MANIFEST} is missing or unreadable") from None


@dataclass(frozen=True)
class LambdaMart:
    booster: lightgbm.Booster
    features: tuple[str, ...]
    history: History

    def inputs(self, candidates: Candidates) -> Floats:
        return compute_features(candidates, self.history).select(self.features)

    def score(self, candidates: Candidates, places: Ints | None = None) -> Floats:
        if not len(candidates):
            return np.zeros(0)
        inputs = self.inputs(candidates)
        return np.asarray(self.booster.predict(inputs if places is None else inputs[places], num_threads=1))

    def explain(self, candidates: Candidates, places: Sequence[int]) -> list[Explanation]:
        if not places:
            return []
        inputs = self.inputs(candidates)[list(places)]
        shares = np.asarray(self.booster.predict(inputs, pred_contrib=True, num_threads=1))
        return [
            explain_legs(candidates, place).model_copy(
                update={
                    "features": {
                        name: None if np.isnan(value) else float(value)
                        for name, value in zip(self.features, row, strict=True)
                    },
                    "contributions": dict(zip([*self.features, "base"], parts.tolist(), strict=True)),
                }
            )
            for place, row, parts in zip(places, inputs, shares, strict=True)
        ]


@dataclass(frozen=True)
class Sources:
    """What a model learnt from, which can therefore no longer judge it."""

    judged_keys: tuple[str, ...] = ()
    searches: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # their fingerprints
    profile: pl.DataFrame = field(default_factory=pl.DataFrame)  # of its queries' features, to measure drift against

    def write(self, folder: Path) -> None:
        (folder / JUDGED).write_text(json.dumps(self.judged_keys), encoding="utf-8")
        np.save(folder / SEARCHES, self.searches)
        write_parquet(folder / PROFILE, self.profile)

    @classmethod
    def read(cls, folder: Path) -> Self:
        judged_keys = tuple(json.loads((folder / JUDGED).read_bytes()))
        return cls(judged_keys, np.load(folder / SEARCHES), pl.read_parquet(folder / PROFILE, glob=False))


@dataclass(frozen=True)
class Model:
    version: str
    manifest: ModelManifest
    trees: LambdaMart | None
    sources: Sources = field(default_factory=Sources)

    def learnt(self, default_blend: Blend) -> Learnt:
        return Learnt(
            blend=self.manifest.blend or default_blend,
            model=self.version,
            scorer=self.trees,
            no_scorer=f"model {self.version} is a tuned blend: there was too little data for LambdaMART to win",
            no_cross_encoder=self.manifest.no_cross_encoder,
        )

    def require(self, signature: Signature) -> None:
        if changed := self.manifest.signature.differences(signature):
            raise DamagedError(f"model {self.version} does not match the index, whose {' and '.join(changed)} changed")

    def write(self, folder: Path) -> None:
        if self.trees:
            (folder / TREES).write_text(self.trees.booster.model_to_string(), encoding="utf-8")
            for name, record in ((CLICKS, self.trees.history.clicks), (JUDGMENTS, self.trees.history.judgments)):
                if record:
                    record.save(folder / name)
        self.sources.write(folder)
        checksums = {path.name: checksum(path) for path in sorted(folder.iterdir())}
        manifest = self.manifest.model_copy(update={"checksums": checksums})
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        manifest = ModelManifest.read(folder)
        # Before LightGBM sees it: a cut-off model file can abort the process, or load as fewer trees.
        for name, expected in manifest.checksums.items():
            if not (folder / name).is_file() or checksum(folder / name) != expected:
                raise DamagedError(f"model {folder.name} is damaged: {name} is missing or changed")
        if not manifest.features:
            return cls(folder.name, manifest, None, Sources.read(folder))
        clicks, judgments = (
            PairRecord.load(folder / name) if f"{name}.parquet" in manifest.checksums else None
            for name in (CLICKS, JUDGMENTS)
        )
        booster = lightgbm.Booster(model_str=(folder / TREES).read_text(encoding="utf-8"))
        history = History(manifest.clicks_until, clicks, judgments)
        return cls(folder.name, manifest, LambdaMart(booster, manifest.features, history), Sources.read(folder))
