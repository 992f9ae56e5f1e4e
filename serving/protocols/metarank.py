"""Metarank's rank, feedback and health routes."""

import time
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field
from starlette.types import Scope

from ltr.catalog.queue import Cell
from ltr.errors import RequestError
from ltr.features.events.actions import action_named
from ltr.features.events.feedback import Feedback
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.erasure import without_forgotten
from ltr.features.events.shown import Shown
from ltr.ranking.messages import Hit
from ltr.ranking.scope import open_columns
from ltr.serving.http.access import as_sent, require_admin
from ltr.serving.http.refusals import RefusedError
from ltr.serving.protocols.metarank_events import (
    EVENT,
    RANK_REQUEST,
    Interaction,
    Item,
    RankingEvent,
    json_values,
    validated,
)
from ltr.serving.worker import Worker, worker_of

router = APIRouter(prefix="/metarank", tags=["Metarank"])


class Feature(BaseModel):
    name: str
    value: float


class ScoredItem(BaseModel):
    item: str
    score: float
    features: list[Feature] | None = None


class Ranked(BaseModel):
    took: int
    items: list[ScoredItem]


class Accepted(BaseModel):
    accepted: int
    updated: int = Field(description="The events that ltr has a use for, and stored.")
    status: Literal["ok"] = "ok"
    tookMillis: int


def _documented(example: dict[str, Any]) -> dict[str, Any]:
    """The bodies are read by hand, so FastAPI cannot describe them."""
    content = {"application/json": {"schema": {"description": "As Metarank takes it."}, "example": example}}
    return {"requestBody": {"required": True, "content": content}}


_EXAMPLE = {"event": "ranking", "id": "r1", "timestamp": "2024-01-31T10:00:00Z", "items": [{"id": "42"}, {"id": "7"}]}


@router.post("/rank/{model}", response_model_exclude_none=True, openapi_extra=_documented(_EXAMPLE))
async def rank(model: str, http: Request, response: Response, explain: bool = False) -> Ranked:
    """Order a ranking event's items with the live model, whatever `model` is called. Nothing is recorded."""
    started = time.perf_counter()
    if explain:
        require_admin(http.scope, "explain")
    worker = worker_of(http)
    values = json_values(await http.body())
    event = validated(RANK_REQUEST, values[0] if len(values) == 1 else values)
    settings = worker.searcher.cascade.settings
    moment = event.moment(settings.catalog.timezone)
    request = event.as_rerank(settings, explain=explain)
    # The caller has applied its filters already, so one that ltr cannot apply is no reason to refuse.
    usable = open_columns(settings, worker.searcher.cascade.retriever.index.signature, "keyword", "number", "date")
    filters = {column: wanted for column, wanted in (request.filters or {}).items() if column in usable}
    reply, _ = await worker.answer(as_sent(request.model_copy(update={"filters": filters}), http.scope), moment)
    response.headers["ltr-ranker"] = reply.ranker  # a strict client would refuse a new key in the body
    # Clients may sort by score, so an unknown item takes that of the one above it.
    items = []
    score = max((hit.score for hit in reply.hits if hit.score is not None), default=0.0)
    for hit in reply.hits:
        if hit.score is not None:
            score = min(score, hit.score)
        items.append(ScoredItem(item=hit.id, score=score, features=_features(hit) if explain else None))
    return Ranked(took=_millis_since(started), items=items)


@router.post("/feedback", openapi_extra=_documented(_EXAMPLE))
async def feedback(http: Request) -> Accepted:
    """Take one event, an array or a stream. Answers once all are on disk; one bad event stores none."""
    started = time.perf_counter()
    accepted, updated = await run_in_threadpool(_store, worker_of(http), http.scope, await http.body())
    return Accepted(accepted=accepted, updated=updated, tookMillis=_millis_since(started))


@router.get("/health", response_class=Response)
async def health(http: Request) -> Response:
    """An empty 200 while the service can search, as `/readyz` gives. It needs no key."""
    if worker_of(http).searcher.damage is not None:
        raise RefusedError(503, None, "the service cannot search; its log says why")
    return Response()


def _store(worker: Worker, scope: Scope, body: bytes) -> tuple[int, int]:
    searcher = worker.searcher
    settings = searcher.cascade.settings
    values = json_values(body)
    pages = []
    actions = []
    items = []
    for number, value in enumerate(values):
        place = str(number) if len(values) > 1 else ""
        event = validated(EVENT, value, place)
        user = event.user or None
        session = event.session or None
        try:
            at = event.moment(settings.catalog.timezone)
            if isinstance(event, RankingEvent):
                request = as_sent(event.as_rerank(settings), scope)
                pages.append(Shown(event.id, at, request, ids=request.given))
        except RequestError as error:
            raise RequestError(f"{place}.{error.field}".lstrip("."), error.message) from None
        if isinstance(event, Item):
            require_admin(scope, "event")
            items.append((at, event))
        elif isinstance(event, Interaction) and (event.ranking or user or session):
            action = action_named(event.type, settings)
            if action == "purchase":
                require_admin(scope, "type")
            if action in ("click", "add_to_cart", "purchase"):
                about = {"search_id": event.ranking or None, "user_id": user, "session_id": session}
                done = Feedback(doc_id=event.item, action=action, event_id=event.id, **about)
                actions.append((as_sent(done, scope), at))
    documents: dict[str, dict[str, Cell]] = {}
    for _, item in sorted(items, key=lambda each: each[0]):
        known = {name: cell for name, cell in item.values.items() if name in settings.catalog.stored}
        documents.setdefault(item.item, {}).update(known)
    changes = searcher.checked("merge", documents) if documents else []
    pages, actions = without_forgotten(EventLog(searcher.workspace.events), pages, actions)
    searcher.events.record_reported(pages, actions)
    if changes:
        searcher.enqueue(changes)
    for done, _ in actions:
        worker.metrics.feedback.labels(done.action).inc()
    return len(values), len(pages) + len(actions) + len(items)


def _features(hit: Hit) -> list[Feature]:
    values = hit.explain.features if hit.explain else {}
    return [Feature(name=name, value=value) for name, value in values.items() if value is not None]


def _millis_since(started: float) -> int:
    return round((time.perf_counter() - started) * 1000)
