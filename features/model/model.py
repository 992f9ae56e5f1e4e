"""A trained model as it is stored. Text, JSON and arrays only: nothing is pickled."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ValidationError

from ltr.errors import DamagedError, FeatureError
from ltr.features.feature_set import load_features
from ltr.features.model.trees import LambdaMart, TreesManifest
from ltr.features.model.tuned import Tuned
from ltr.index.signature import Signature
from ltr.ranking.confidence import Calibration
from ltr.ranking.fusion import Blend
from ltr.ranking.trained_rankers import TrainedRankers
from ltr.runtime.arrays import Ints
from ltr.storage.atomic import checksum
from ltr.storage.batches import write_parquet

MANIFEST = "manifest.json"
JUDGED = "judged-queries.json"
LEARNT = "learnt.npz"
PROFILE = "profile.parquet"
ModelKind = Literal["lambdamart", "blend"]


class Choices(BaseModel, frozen=True):
    """What validation queries chose for the trees for searches. Later nights may keep them."""

    clicks_until: datetime | None  # of the data that they were chosen on
    correction: str | None  # of the click model
    trees: dict[str, int | float]  # under LightGBM's names


class ModelManifest(BaseModel, frozen=True):
    format: Literal[1, 2] = 2
    created: datetime
    signature: Signature
    parts: dict[str, TreesManifest] = {}  # for searches and for lists; filled in as the model is written
    blend: Blend | None = None
    no_cross_encoder: str | None = None  # why judgments ruled it out
    tuned: tuple[str, ...] = ()  # the folders of its neural models; filled in as the model is written
    stock_cross_encoder: str | None = None  # that its own was tuned from
    tuned_for_trees: bool = True
    calibration: Calibration = Calibration()  # of a reply's confidence
    judgments: str | None = None  # the version that it learnt from
    choices: Choices | None = None
    is_sampled: bool = False  # its counters then hold searches that its sources do not name
    passed: bool = False  # the gate's verdict, and its reason
    reason: str = ""
    run_id: str | None = None
    experiment_id: str | None = None
    checksums: dict[str, str] = {}

    @property
    def kind(self) -> ModelKind:
        return "lambdamart" if self.parts else "blend"

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / MANIFEST).read_bytes())
        except (OSError, ValidationError):
            raise DamagedError(f"model {folder.name} is damaged: its {MANIFEST} is missing or unreadable") from None


@dataclass(frozen=True)
class Sources:
    """What a model learnt from, which can therefore no longer judge it."""

    judged_keys: tuple[str, ...] = ()
    searches: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # their fingerprints
    profile: pl.DataFrame = field(default_factory=pl.DataFrame)  # of its queries' features, to measure drift against
    lists: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # as `searches`

    def write(self, folder: Path) -> None:
        (folder / JUDGED).write_text(json.dumps(self.judged_keys), encoding="utf-8")
        np.savez(folder / LEARNT, searches=self.searches, lists=self.lists)
        write_parquet(folder / PROFILE, self.profile)

    @classmethod
    def read(cls, folder: Path) -> Self:
        judged_keys = tuple(json.loads((folder / JUDGED).read_bytes()))
        with np.load(folder / LEARNT) as learnt:
            return cls(judged_keys, learnt["searches"], pl.read_parquet(folder / PROFILE, glob=False), learnt["lists"])


@dataclass(frozen=True)
class Model:
    version: str
    manifest: ModelManifest
    trees: LambdaMart | None = None  # for searches
    sources: Sources = field(default_factory=Sources)
    lists: LambdaMart | None = None
    tuned: Tuned = field(default_factory=Tuned)

    def rankers(self, default_blend: Blend) -> TrainedRankers:
        why = "is a tuned blend: there was too little data for LambdaMART to win"
        no_scorer = f"model {self.version} {why if self.manifest.blend else 'has no trees for searches'}"
        first_day = self.trees.first_day if self.trees else None
        if first_day:
            no_scorer = f"model {self.version} has learnt only from shorter queries"
        return TrainedRankers(
            blend=self.manifest.blend or default_blend,
            model=self.version,
            scorer=self.trees,
            list_scorer=self.lists,
            no_scorer=no_scorer,
            most_terms=first_day.most_terms if first_day else None,
            no_cross_encoder=self.manifest.no_cross_encoder,
            calibration=self.manifest.calibration,
        )

    def require(self, signature: Signature) -> None:
        if changed := signature.differences_for(self.manifest.signature):
            raise DamagedError(f"model {self.version} does not match the index, whose {' and '.join(changed)} changed")

    @property
    def parts(self) -> dict[str, LambdaMart]:
        return {name: trees for name, trees in (("searches", self.trees), ("lists", self.lists)) if trees}

    @property
    def kind(self) -> ModelKind:
        return "lambdamart" if self.parts else "blend"

    def without(self, keys: Collection[str], fingerprints: Ints) -> Self:
        """With no trace of these queries or searches. It is the same object if it had none."""
        searches = self.sources.searches[~np.isin(self.sources.searches, fingerprints)]
        lists = self.sources.lists[~np.isin(self.sources.lists, fingerprints)]
        trees = self.trees and self.trees.without(keys)
        if trees is self.trees and len(searches) + len(lists) == len(self.sources.searches) + len(self.sources.lists):
            return self
        return replace(self, trees=trees, sources=replace(self.sources, searches=searches, lists=lists))

    def write(self, folder: Path) -> None:
        for name, trees in self.parts.items():
            trees.write(folder, name)
        self.sources.write(folder)
        self.tuned.write(folder)
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        written = {
            "format": 2,
            "parts": {name: trees.manifest for name, trees in self.parts.items()},
            "tuned": tuple(self.tuned.folders),
            "stock_cross_encoder": self.tuned.stock_cross_encoder,
            "tuned_for_trees": self.tuned.for_trees,
            "checksums": {path.relative_to(folder).as_posix(): checksum(path) for path in files},
        }
        (folder / MANIFEST).write_text(
            self.manifest.model_copy(update=written).model_dump_json(indent=1), encoding="utf-8"
        )

    @classmethod
    def open(cls, folder: Path, root: Path) -> Self:
        """Ready to score, with its feature modules as the workspace at `root` has them."""
        model = cls.read(folder)
        try:
            parts = {
                name: replace(trees, features=load_features(root, model.manifest.parts[name].feature_modules))
                for name, trees in model.parts.items()
            }
        except FeatureError as error:
            raise DamagedError(f"model {model.version} cannot be used: {error}") from None
        return replace(model, trees=parts.get("searches"), lists=parts.get("lists"))

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Checked and loaded, with no running of the user's code."""
        manifest = ModelManifest.read(folder)
        # Before LightGBM sees it: a cut-off model file can abort the process, or load as fewer trees.
        for name, expected in manifest.checksums.items():
            if not (folder / name).is_file() or checksum(folder / name) != expected:
                raise DamagedError(f"model {folder.name} is damaged: {name} is missing or changed")
        parts = {name: LambdaMart.read(folder, name, each) for name, each in manifest.parts.items()}
        folders = {name: folder / name for name in manifest.tuned}
        tuned = Tuned(folders, manifest.stock_cross_encoder, manifest.tuned_for_trees)
        return cls(folder.name, manifest, parts.get("searches"), Sources.read(folder), parts.get("lists"), tuned)
