"""A request's results from first to last: the ranked candidates, then the matches that recall did not reach."""

from collections.abc import Iterator
from itertools import islice

from pydantic import BaseModel, Field

from ltr.index.interface import EVERYTHING, Index, Matches, Scope
from ltr.index.signature import Signature
from ltr.ranking.candidates import Candidates
from ltr.ranking.interleaving import NO_TEAM
from ltr.ranking.matches import Matcher
from ltr.ranking.messages import MAX_RESULTS, Enrolment, SearchRequest, ServedRanker
from ltr.ranking.rules import Ruled, Rules
from ltr.ranking.scope import keeps_unknown_ids
from ltr.ranking.scoring import Ranking
from ltr.settings import Settings

KEPT_AHEAD = 500  # results past the requested page whose places are fixed with it


class Order(BaseModel, frozen=True):
    """All that a later page needs in order to carry on from the first."""

    ranker: ServedRanker
    model: str | None = None
    ids: list[str] = []
    scores: list[float] = []
    buried: int = 0  # how many at the end
    rules: dict[str, list[str]] = Field(default_factory=dict)  # pydantic would deep-copy a default, in every search
    rank_before_rules: dict[str, int] = Field(default_factory=dict)
    degraded: list[str] = []
    experiment: Enrolment | None = None  # with a team for each of `ids`

    @classmethod
    def of(cls, ranking: Ranking, candidates: Candidates, model: str | None) -> "Order":
        uses_model = ranking.ranker.startswith(("lambdamart", "cross-encoder", "late-interaction", "blend"))
        return cls(
            ranker=ranking.ranker,
            model=model if uses_model else None,
            ids=list(map(candidates.ids.__getitem__, ranking.order.tolist())),
            scores=ranking.scores[ranking.order].tolist(),
            degraded=ranking.degraded,
        )

    def after_rules(self, ruled: Ruled) -> "Order":
        before = {doc_id: rank for rank, doc_id in enumerate(self.ids, start=1) if doc_id in ruled.rules}
        return self.model_copy(update=vars(ruled) | {"rank_before_rules": before})

    def with_ids(self, ids: list[str], buried: int = 0) -> "Order":
        """Those that were not ranked score below all that were."""
        scores = dict(zip(self.ids, self.scores, strict=True))
        unranked = min(self.scores[: len(self.scores) - self.buried], default=1) - 1
        experiment = self.experiment
        if experiment and experiment.teams is not None:
            team_of = dict(zip(self.ids, experiment.teams, strict=True))
            teams = "".join(team_of.get(doc_id, NO_TEAM) for doc_id in ids)
            experiment = experiment.model_copy(update={"teams": teams})
        new_scores = [scores.get(doc_id, unranked) for doc_id in ids]
        return self.model_copy(update={"ids": ids, "scores": new_scores, "buried": buried, "experiment": experiment})


def completed(
    order: Order,
    request: SearchRequest,
    candidates: Candidates,
    matcher: Matcher,
    rules: Rules,
    settings: Settings,
) -> Order:
    """Collapsed, and reaching past the requested page if that many results exist. No earlier page is changed."""
    index = candidates.index
    collapse = settings.funnel.collapse if request.collapse is None else request.collapse

    def collapsed(ids: list[str], most: int = MAX_RESULTS) -> list[str]:
        wanted = _first_of_each_family(ids, collapse, index) if collapse in index.signature.named("keyword") else ids
        return list(islice(wanted, most))

    given = request.given
    if given is not None:
        if request.sort:
            sorted_ids = index.select(
                Matches(ids=tuple(given)), candidates.scope, request.sort, len(given), in_turn=True
            )
            order = order.with_ids(sorted_ids)
        ids = collapsed(order.ids)
        return order.with_ids(
            _with_new_arrivals(ids, given, index) if keeps_unknown_ids(request, candidates.scope) else ids
        )

    page_end = request.offset + request.limit
    first_buried = len(order.ids) - order.buried
    ranked, buried = order.ids[:first_buried], order.ids[first_buried:]
    results = collapsed(ranked)
    if len(results) > page_end:
        return order if len(results) == len(ranked) else order.with_ids(results + buried, len(buried))
    if order.ranker == "vector":
        return order.with_ids(collapsed(order.ids))

    if request.sort:
        keys = request.sort
    elif candidates.query.text:
        keys = []
    else:
        keys = browse_keys(settings, index.signature)
    burying = () if request.sort else rules.for_candidates(candidates).buried
    count = MAX_RESULTS if collapse or burying else len(order.ids) + page_end + KEPT_AHEAD
    matching = index.select(matcher.matches(candidates), candidates.scope, keys, count, in_turn=bool(request.sort))
    listed = set(order.ids)
    rest = [doc_id for doc_id in matching if doc_id not in listed]
    unburied = index.admit(rest, Scope(hidden=burying)) if burying else rest
    everything = list(dict.fromkeys(ranked + unburied + buried + rest))
    return order.with_ids(collapsed(everything, page_end + KEPT_AHEAD))


def browse_keys(settings: Settings, signature: Signature) -> list[str]:
    return [key for key in settings.funnel.browse if key.removeprefix("-") in signature.measures]


def _first_of_each_family(ids: list[str], column: str, index: Index) -> Iterator[str]:
    """A family shares its value of `column`. Ids are read a few hundred at a time, as a page needs few."""
    seen = set[str | None]()
    for start in range(0, len(ids), KEPT_AHEAD):
        batch = ids[start : start + KEPT_AHEAD]
        known = index.fetch([], batch, EVERYTHING)[1]
        families = index.documents(known, [column])[column].list.first().str.to_lowercase()
        family_of = dict(zip(known, families.to_list(), strict=True))
        for doc_id in batch:
            family = family_of.get(doc_id)
            if family is None or family not in seen:
                seen.add(family)
                yield doc_id


def _with_new_arrivals(ranked: list[str], given: list[str], index: Index) -> list[str]:
    """Ids that the index has never seen keep their places among those that are left."""
    kept = set(ranked)
    known = iter(ranked)
    return [next(known) if doc_id in kept else doc_id for doc_id in given if doc_id in kept or doc_id not in index]
