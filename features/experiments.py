"""Online experiments: which one is running, and how it answers a request."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Self, cast, get_args

from pydantic import BaseModel

from ltr.errors import InputError
from ltr.features.assembly import with_model
from ltr.features.events.bots import visitor_of
from ltr.features.model import Model, ModelManifest
from ltr.features.models import model_problem
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Cascade
from ltr.ranking.interleaving import team_draft
from ltr.ranking.messages import Enrolment, Ranker, SearchRequest
from ltr.ranking.order import Order
from ltr.releases import held_release, read_release
from ltr.storage import new_version, read_record, versions_in, write_record
from ltr.text.query import query_key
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
        return f"logged requests to {'' if self.needs_ids else '/search and '}/rerank with the ranker auto{ids}"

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
        yield (experiments := list(Experiments.read(workspace).all))
        write_record(workspace.experiments, Experiments(all=tuple(experiments)))


def experiment_problem(workspace: Workspace) -> str | None:
    if experiment := Experiments.read(workspace).running:
        for arm in (experiment.a, experiment.b):
            if problem := _why_unusable(workspace, arm):
                return f"experiment {experiment.name} can no longer use {arm} ({problem}); run `ltr experiment stop`"
    return None


def _why_unusable(workspace: Workspace, arm: str) -> str | None:
    """An arm must be what its name says, not that ranker's fallback."""
    models, live = workspace.settings.models, read_release(workspace).model
    if (arm == "vector" and not models.encoder) or (arm == "cross-encoder" and not models.cross_encoder):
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


@dataclass(frozen=True)
class RunningExperiment:
    experiment: Experiment
    arms: dict[str, tuple[Cascade, Ranker]]

    @classmethod
    def load(cls, workspace: Workspace, live: Cascade) -> Self | None:
        if (experiment := Experiments.read(workspace).running) is None:
            return None

        def arm(name: str) -> tuple[Cascade, Ranker]:
            if name in RANKERS:
                return live, cast(Ranker, name)
            return with_model(live, Model.read(workspace.models / name)), "auto"

        return cls(experiment, {"a": arm(experiment.a), "b": arm(experiment.b)})

    def order(self, request: SearchRequest, candidates: Candidates, *, overloaded: bool) -> Order | None:
        """None for a request that takes no part."""
        experiment, visitor = self.experiment, visitor_of(request.user_id, request.session_id)
        learnt_lists = any(cascade.learnt.list_scorer for cascade, _ in self.arms.values())
        ranked = not request.sort and (candidates.query.text or request.given is not None or learnt_lists)
        if (
            request.ranker != "auto"
            or not request.log
            or not ranked
            or (experiment.needs_ids and request.given is None)
        ):
            return None

        def order_of(arm: str) -> Order:
            cascade, ranker = self.arms[arm]
            return cascade.order(request.model_copy(update={"ranker": ranker}), candidates, overloaded=overloaded)

        if experiment.method == "interleave":
            # A visitor who repeats a search must see the same mix.
            coins = experiment.draw(visitor or f"{datetime.now(UTC):%F %H}", query_key(request.query))
            return _interleaved(experiment.name, order_of("a"), order_of("b"), coins)
        if visitor is None:
            return None
        arm = "b" if experiment.draw(visitor).random() < experiment.share else "a"
        return order_of(arm).model_copy(update={"experiment": Enrolment(name=experiment.name, arm=arm)})


def _interleaved(name: str, a: Order, b: Order, coins: random.Random) -> Order:
    firm = [each.ids[: len(each.ids) - each.buried] for each in (a, b)]
    ids, teams = team_draft(firm[0], firm[1], coins)
    drafted = set(ids)  # or the arm with fewer results would draft its buried ones among the other's best
    tails = [[doc_id for doc_id in each.ids if doc_id not in drafted] for each in (a, b)]
    buried, their_teams = team_draft(tails[0], tails[1], coins)
    ids, teams = ids + buried, teams + their_teams
    return Order(
        ranker="interleaved",
        model=" ".join(dict.fromkeys(filter(None, [a.model, b.model]))) or None,
        ids=ids,
        scores=list(range(len(ids), 0, -1)),
        buried=len(buried),
        rules=a.rules | b.rules,
        degraded=list(dict.fromkeys(a.degraded + b.degraded)),
        experiment=Enrolment(name=name, arm="both", teams=teams, found_by="a" * bool(a.ids) + "b" * bool(b.ids)),
    )
