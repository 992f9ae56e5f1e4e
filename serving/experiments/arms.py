"""How a running experiment answers a request."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self, cast

from ltr.features.events.bots import visitor_of
from ltr.features.lifecycle.experiments import RANKERS, Experiment, Experiments
from ltr.features.model.assembly import open_model, with_model
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Cascade
from ltr.ranking.interleaving import team_draft
from ltr.ranking.messages import Enrolment, Ranker, SearchRequest
from ltr.ranking.order import Order
from ltr.text.query import query_key
from ltr.workspace import Workspace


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
            return with_model(live, open_model(workspace, name)), "auto"

        return cls(experiment, {"a": arm(experiment.a), "b": arm(experiment.b)})

    def order(self, request: SearchRequest, candidates: Candidates, *, overloaded: bool) -> Order | None:
        """None for a request that takes no part."""
        experiment, visitor = self.experiment, visitor_of(request.user_id, request.session_id)
        learnt_lists = any(cascade.trained.list_scorer for cascade, _ in self.arms.values())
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
