"""The record of online experiments: starting one, stopping it, and which is running."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal, Self, get_args

from pydantic import BaseModel

from ltr.errors import InputError
from ltr.features.lifecycle.models import model_problem
from ltr.features.model.model import ModelManifest
from ltr.ranking.messages import Ranker
from ltr.releases import held_release, read_release
from ltr.storage.atomic import new_version, read_record, versions_in, write_record
from ltr.workspace import Folder, Workspace

Method = Literal["split", "interleave"]
Goal = Literal["clicks", "conversions", "value"]
RANKERS: tuple[str, ...] = get_args(Ranker)


class Experiment(BaseModel, frozen=True):
    name: str
    a: str  # a ranker, or a stored model
    b: str
    method: Method
    share: float  # of visitors who get `b`, in a split
    goal: Goal  # chosen beforehand, since one of several measures may move by chance
    started: datetime
    stopped: datetime | None = None

    @property
    def needs_ids(self) -> bool:
        return "given" in (self.a, self.b)

    @property
    def audience(self) -> str:
        ids = " that have a user_id or session_id" if self.method == "split" else ""
        routes = "/rerank" if self.needs_ids else "/search and /rerank"
        return f"logged requests to {routes} with the ranker auto{ids}"

    def draw(self, *about: str) -> random.Random:
        """The same in every worker, and unrelated from one experiment to the next."""
        return random.Random(hashlib.sha256(repr((self.name, *about)).encode()).digest())


class Experiments(BaseModel, frozen=True):
    format: Literal[1] = 1
    all: tuple[Experiment, ...] = ()

    @classmethod
    def read(cls, workspace: Folder) -> Self:
        return read_record(workspace.experiments, cls, "delete it to forget the experiments")

    @property
    def running(self) -> Experiment | None:
        return self.all[-1] if self.all and self.all[-1].stopped is None else None


def start_experiment(workspace: Workspace, a: str, b: str, method: Method, share: float, goal: Goal) -> Experiment:
    if not 0 < share < 1:
        raise InputError(f"--share is the part of the visitors who get {b}: give a number between 0 and 1.")
    with _editing(workspace) as experiments:
        if experiments and experiments[-1].stopped is None:
            raise InputError(f"Experiment {experiments[-1].name} is still running. Run `ltr experiment stop` first.")
        for arm in (a, b):
            if problem := _why_unusable(workspace, arm):
                raise InputError(f"Cannot compare {arm!r}: {problem}.")
        experiments.append(
            Experiment(name=new_version(), a=a, b=b, method=method, share=share, goal=goal, started=datetime.now(UTC))
        )
    return experiments[-1]


def stop_experiment(workspace: Folder) -> Experiment:
    with _editing(workspace) as experiments:
        if not experiments or experiments[-1].stopped:
            raise InputError("No experiment is running.")
        experiments[-1] = experiments[-1].model_copy(update={"stopped": datetime.now(UTC)})
    return experiments[-1]


@contextmanager
def _editing(workspace: Folder) -> Iterator[list[Experiment]]:
    with held_release(workspace):  # which pruning holds too, so that it cannot take a model from under an arm
        experiments = list(Experiments.read(workspace).all)
        yield experiments
        write_record(workspace.experiments, Experiments(all=tuple(experiments)))


def experiment_problem(workspace: Workspace) -> str | None:
    if experiment := Experiments.read(workspace).running:
        for arm in (experiment.a, experiment.b):
            if problem := _why_unusable(workspace, arm):
                return f"experiment {experiment.name} can no longer use {arm} ({problem}); run `ltr experiment stop`"
    return None


def _why_unusable(workspace: Workspace, arm: str) -> str | None:
    """An arm must be what its name says, not that ranker's fallback."""
    models = workspace.settings.models
    live = read_release(workspace).model
    needed = {
        "vector": models.encoder,
        "sparse": models.sparse,
        "late-interaction": models.late_interaction,
        "cross-encoder": models.cross_encoder,
    }
    if needed.get(arm) == "":
        return "its model is turned off in ltr.toml"
    if arm == "lambdamart":
        if problem := model_problem(workspace):
            return problem
        return None if live and ModelManifest.read(workspace.models / live).parts else "no LambdaMART model is live"
    if arm in RANKERS:
        return None
    if arm not in [folder.name for folder in versions_in(workspace.models)]:
        return f"name a ranker ({', '.join(RANKERS)}) or one of `ltr models`"
    return model_problem(workspace, arm)
