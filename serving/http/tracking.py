"""What visitors saw and did: one event, or a batch from a browser."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Request
from pydantic import BaseModel, Discriminator, Field, Tag

from ltr.errors import RequestError
from ltr.features.events.feedback import Feedback, Seen
from ltr.serving.http.access import as_sent, require_admin
from ltr.serving.http.refusals import UNION_TAG, RefusedError
from ltr.serving.worker import worker_of

MAX_EVENTS = 100  # in a batch

router = APIRouter()


class Stored(BaseModel):
    stored: Literal[True] = True


class RefusedEvent(BaseModel):
    index: int
    error: str
    field: str | None


class StoredEvents(Stored):
    refused: list[RefusedEvent] | None = Field(None, exclude_if=lambda refused: refused is None)


def _kind_of(body: Any) -> str:
    if isinstance(body, list):
        return f"{UNION_TAG}batch"
    return f"{UNION_TAG}seen" if isinstance(body, dict) and "doc_ids" in body else f"{UNION_TAG}action"


_Action = Annotated[Feedback, Tag(f"{UNION_TAG}action")]
_Report = Annotated[Seen, Tag(f"{UNION_TAG}seen")]
_Event = Annotated[_Action | _Report, Discriminator(_kind_of)]
_Batch = Annotated[list[_Event], Field(max_length=MAX_EVENTS), Tag(f"{UNION_TAG}batch")]
_Events = Annotated[_Action | _Report | _Batch, Discriminator(_kind_of)]


@router.post("/feedback")
def feedback(events: Annotated[_Events, Body()], http: Request) -> StoredEvents:
    """Report what a visitor did with a result, or a list of such events and of what was seen.

    Answers once they are on disk. In a list, an event that is refused does not cost the others.
    """
    if not isinstance(events, list):
        _record(events, http)
        return StoredEvents()
    refused = []
    for index, event in enumerate(events):
        try:
            _record(event, http)
        except (RequestError, RefusedError) as error:
            refused.append(RefusedEvent(index=index, error=str(error), field=error.field))
    return StoredEvents(refused=refused)


@router.post("/seen")
def seen(report: Seen, http: Request) -> Stored:
    """Say which hits were displayed, so that the rest are not taken for skipped."""
    _record(report, http)
    return Stored()


def _record(event: Feedback | Seen, http: Request) -> None:
    worker = worker_of(http)
    if isinstance(event, Seen):
        return worker.searcher.events.record_seen(event)
    if event.action == "purchase":
        require_admin(http.scope, "action")
    elif event.value is not None:
        require_admin(http.scope, "value")
    worker.searcher.events.record_feedback(as_sent(event, http.scope))
    worker.metrics.feedback.labels(event.action).inc()
