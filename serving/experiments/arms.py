"""How a running experiment answers a request."""

import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self, cast

from ltr.features.events.bots import visitor_of
from ltr.features.lifecycle.experiments import RANKERS, Experiment, Experiments
from ltr.features.model.assembly import with_stored_model
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Cascade
from ltr.ranking.interleaving import team_draft
from ltr.ranking.messages import Enrolment, Ranker, SearchRequest, SimilarRequest
from ltr.ranking.order import Order
from ltr.text.query import query_key
from ltr.workspace import Workspace


@dataclass(frozen=True)
class RunningExperiment:
    experiment: Experiment
    arms: dict[str, tuple[Cascade, Ranker]]

    @classmethod
    def load(cls, workspace: Workspace, live: Cascade, earlier: "RunningExperiment | None") -> Self | None:
        experiment = Experiments.read(workspace).running
        if experiment is None:
            return None

        def arm(side: str, name: str) -> tuple[Cascade, Ranker]:
            if name in RANKERS:
                return live, cast(Ranker, name)
            return with_stored_model(workspace, live, name, earlier.arms[side][0] if earlier else None), "auto"

        return cls(experiment, {"a": arm("a", experiment.a), "b": arm("b", experiment.b)})

    def order(self, request: SearchRequest, candidates: Candidates, *, overloaded: bool) -> Order | None:
        """None for a request that takes no part."""
        if not self._is_eligible(request, candidates):
            return None
        experiment = self.experiment
        visitor = visitor_of(request.named_user_id, request.session_id)

        def order_of(arm: str) -> Order:
            cascade, ranker = self.arms[arm]
            asked = request.model_copy(update={"ranker": ranker})
            own = candidates
            if cascade.retriever_for(ranker).legs != candidates.legs:  # each model recalls from its own clicks
                own = replace(cascade.gather(asked), context=candidates.context, trace=candidates.trace)
            return cascade.order(asked, own, overloaded=overloaded)

        if experiment.method == "interleave":
            # A visitor who repeats a search must see the same mix.
            rng = experiment.draw(visitor or f"{datetime.now(UTC):%F %H}", query_key(request.query))
            return _interleaved(experiment.name, order_of("a"), order_of("b"), rng)
        if visitor is None:
            return None
        arm = "b" if experiment.draw(visitor).random() < experiment.share else "a"
        return order_of(arm).model_copy(update={"experiment": Enrolment(name=experiment.name, arm=arm)})

    def _is_eligible(self, request: SearchRequest, candidates: Candidates) -> bool:
        if request.ranker != "auto" or not request.log or request.sort or isinstance(request, SimilarRequest):
            return False
        if request.given is not None:
            return True
        if self.experiment.needs_ids:
            return False
        return bool(candidates.query.text) or any(cascade.trained.list_scorer for cascade, _ in self.arms.values())


def _interleaved(name: str, a: Order, b: Order, rng: random.Random) -> Order:
    # Buried results are drafted last, or the arm with fewer results would draft its own among the other's best.
    heads = [order.ids[: len(order.ids) - order.buried] for order in (a, b)]
    ids, teams = team_draft(heads[0], heads[1], rng)
    drafted = set(ids)
    tails = [[doc_id for doc_id in order.ids if doc_id not in drafted] for order in (a, b)]
    buried, buried_teams = team_draft(tails[0], tails[1], rng)
    ids = ids + buried
    teams = teams + buried_teams
    found_by = "".join(arm for arm, order in (("a", a), ("b", b)) if order.ids)
    return Order(
        ranker="interleaved",
        model=" ".join(dict.fromkeys(filter(None, [a.model, b.model]))) or None,
        ids=ids,
        scores=list(range(len(ids), 0, -1)),
        buried=len(buried),
        rules=a.rules | b.rules,
        degraded=list(dict.fromkeys(a.degraded + b.degraded)),
        experiment=Enrolment(name=name, arm="both", teams=teams, found_by=found_by),
    )
