"""What each training run and nightly job came to. It outlives the models that pruning removes."""

import hashlib
from datetime import UTC, datetime
from itertools import takewhile
from typing import Literal, Self

from pydantic import BaseModel, Field

from ltr.features.events.log import EventLog
from ltr.features.feature_set import module_file
from ltr.index.manifest import IndexManifest
from ltr.releases import read_release
from ltr.storage.atomic import checksum, read_record, write_record
from ltr.workspace import Workspace


class Training(BaseModel, frozen=True):
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    passed: bool  # the gate's verdict
    promoted: bool  # it may pass while promotion is paused
    reason: str
    model: str | None
    run_id: str
    warnings: list[str] = []
    inputs: str  # equal inputs would give the same outcome
    finetuned: str | None = None  # the part, in a run of `ltr finetune`


class Night(BaseModel, frozen=True):
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    problems: list[str]


class Journal(BaseModel, frozen=True):
    format: Literal[1] = 1
    trainings: tuple[Training, ...] = ()
    last_night: Night | None = None

    @classmethod
    def read(cls, workspace: Workspace) -> Self:
        return read_record(workspace.journal, cls, "delete it to forget past verdicts")

    @property
    def refusals(self) -> int:
        """How many of the latest trainings were refused, in a row. A refused tuning is no cause for alarm."""
        counted = (each for each in reversed(self.trainings) if each.passed or not each.finetuned)
        return len(list(takewhile(lambda each: not each.passed, counted)))

    @property
    def held_back(self) -> int:
        """How many have passed since the last that went live."""
        return sum(each.passed for each in takewhile(lambda each: not each.promoted, reversed(self.trainings)))


def training_inputs(workspace: Workspace) -> str:
    """A digest of what decides a training's outcome. A catalog that changed brings no new evidence."""
    release = read_release(workspace)
    index = release.staged_index or release.index
    signature = IndexManifest.read(workspace.indexes / index).signature.model_dump_json() if index else ""
    settings = workspace.settings.model_dump_json(exclude={"nightly", "api", "rules", "cluster", "compute"})
    files = (module_file(workspace.root, name) for name in workspace.settings.training.feature_modules)
    modules = [checksum(file) for file in files if file and file.is_file()]
    inputs = f"{signature} {settings} {modules} {EventLog(workspace.events).stamp()}"
    return hashlib.sha256(inputs.encode()).hexdigest()[:16]


def record(workspace: Workspace, entry: Training | Night) -> None:
    """The caller holds the writer's lock."""
    journal = Journal.read(workspace)
    change = {"last_night": entry} if isinstance(entry, Night) else {"trainings": (*journal.trainings, entry)}
    write_record(workspace.journal, journal.model_copy(update=change))
