"""What `ltr.Pipeline` returns where the library has no such record. Each is also a command's JSON."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from ltr.errors import InputError, LtrError
from ltr.features.events.ingest.ingest import Ingested
from ltr.features.events.store import Batch
from ltr.features.lifecycle.journal import Training
from ltr.features.lifecycle.models import ListedModel
from ltr.index.build.update import IndexReport
from ltr.releases import Move
from ltr.settings import ModelSettings, Role
from ltr.training.data.checks import Check
from ltr.training.nightly import NightReport
from ltr.training.trained import Trained


class Initialised(ModelSettings):
    id: str
    columns: dict[str, Role]


class UndoneIndex(BaseModel, frozen=True):
    index: str
    documents: int


class UndoneBatch(BaseModel, frozen=True):
    undone: Batch
    notes: list[str]


class Moved(BaseModel, frozen=True):
    model: str | None  # live now
    notes: list[str]


class ModelHistory(BaseModel, frozen=True):
    models: list[ListedModel]
    history: list[Move]
    stopped_runs: list[Training]  # those that fitted no model


class Publication(BaseModel, frozen=True):
    name: str
    index: str | None
    model: str | None


class ExportedFeatures(BaseModel, frozen=True):
    path: Path
    rows: int
    features: list[str]


class LabellingSheet(BaseModel, frozen=True):
    path: Path
    queries: int
    rows: int


class NightResult(BaseModel, frozen=True):
    trained: bool
    promoted: bool = False
    reason: str
    model: str | None = None
    run_id: str | None = None
    kind: str | None = None
    checks: list[Check] = []
    notes: list[str] = []
    metrics: dict[str, float] = {}
    finetuned: Trained | None
    index: IndexReport | None
    ingested: dict[str, Ingested]
    collected_searches: int
    expired_searches: int
    pruned_models: list[str]
    errors: list[str]

    @classmethod
    def of(cls, night: NightReport) -> Self:
        errors = list(map(str, night.failures))
        idle = {"reason": errors[-1] if errors else "nothing new to learn from"}
        training = vars(night.trained) if night.trained else idle
        return cls.model_validate(vars(night) | training | {"trained": bool(night.trained), "errors": errors})


class NightlyError(LtrError):
    """A step of the nightly job failed. The others ran, and `result` says what they did."""

    def __init__(self, night: NightReport) -> None:
        self.result = NightResult.of(night)
        self.is_input_error = all(isinstance(failure, InputError) for failure in night.failures)
        super().__init__("; ".join(self.result.errors))
