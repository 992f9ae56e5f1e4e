"""A request's results from first to last: the ranked candidates, then the matches that recall did not reach."""

from collections.abc import Callable

from pydantic import BaseModel

from ltr.index.interface import Index, Matches, Scope
from ltr.ranking.candidates import Candidates
from ltr.ranking.messages import MAX_RESULTS, Answerer, Enrolment, SearchRequest
from ltr.ranking.rules import Rules
from ltr.settings import Settings


class Order(BaseModel, frozen=True):
    """All that a later page needs in order to carry on from the first."""

    ranker: Answerer
    model: str | None = None
    ids: list[str] = []
    scores: list[float] = []
    buried: int = 0  # how many at the end
    rules: dict[str, list[str]] = {}
    rank_before_rules: dict[str, int] = {}
    degraded: list[str] = []
    experiment: Enrolment | None = None  # with a team for each of `ids`


def results_of(
    order: Order,
    request: SearchRequest,
    candidates: Candidates,
    index: Index,
    matches: Callable[[], Matches | None],
    rules: Rules,
    settings: Settings,
) -> list[str]:
    """The ids in their final order, reaching at least one past the requested page if that many exist."""
    collapse = settings.funnel.collapse if request.collapse is None else request.collapse

    def collapsed(ids: list[str]) -> list[str]:
        if collapse not in index.signature.named("keyword"):
            return ids
        families = index.documents(ids)[collapse].list.first().str.to_lowercase()
        return [
            doc_id
            for doc_id, first in zip(ids, families.is_first_distinct() | families.is_null(), strict=True)
            if first
        ]

    cut = len(order.ids) - order.buried
    firm, buried = order.ids[:cut], order.ids[cut:]
    if (given := request.given) is not None:
        ranked = (
            index.select(Matches(ids=tuple(given)), candidates.scope, [request.sort], len(given))
            if request.sort
            else order.ids
        )
        return _with_new_arrivals(collapsed(ranked), given, index)
    if len(results := collapsed(firm)) > request.offset + request.limit:
        return results
    if order.ranker == "vector":
        return collapsed(order.ids)

    keys = [request.sort] if request.sort else [] if candidates.query.text else browse_keys(settings, index)
    burying = () if request.sort else rules.selections("bury", request.query)
    count = MAX_RESULTS if collapse or burying else len(order.ids) + request.offset + request.limit + 1
    listed = set(order.ids)
    rest = [doc_id for doc_id in index.select(matches(), candidates.scope, keys, count) if doc_id not in listed]
    unburied = index.admit(rest, Scope(hidden=burying))
    return collapsed(list(dict.fromkeys(firm + unburied + buried + rest)))


def browse_keys(settings: Settings, index: Index) -> list[str]:
    return [key for key in settings.funnel.browse if key.removeprefix("-") in index.signature.named("number", "date")]


def _with_new_arrivals(ranked: list[str], given: list[str], index: Index) -> list[str]:
    """Ids that the index has never seen keep their places among those that are left."""
    kept, known = set(ranked), iter(ranked)
    return [next(known) if doc_id in kept else doc_id for doc_id in given if doc_id in kept or doc_id not in index]
