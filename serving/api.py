"""The routes. Each hands its request to the engine; every refusal names its field."""

import sqlite3
from importlib.metadata import version
from typing import Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from ltr.errors import RequestError
from ltr.features.engine import Engine
from ltr.features.events.feedback import Feedback, Seen, UnknownSearchError
from ltr.ranking.messages import RerankRequest, SearchReply, SearchRequest

MAX_BODY_BYTES = 2_000_000


class Refusal(BaseModel):
    error: str
    field: str | None


class Stored(BaseModel):
    stored: Literal[True] = True


app = FastAPI(title="ltr", version=version("ltr"), redoc_url=None, responses={422: {"model": Refusal}})
app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)


def _engine() -> Engine:
    engine: Engine = app.state.engine
    return engine


@app.post("/search")
def search(request: SearchRequest) -> SearchReply:
    """Search the catalog."""
    return _engine().answer(request)


@app.post("/rerank")
def rerank(request: RerankRequest) -> SearchReply:
    """Order candidates from the caller's own engine."""
    return _engine().answer(request)


@app.post("/feedback", responses={404: {"model": Refusal}, 503: {"model": Refusal}})
def feedback(event: Feedback) -> Stored:
    """Report what a visitor did with a result. Answers once the event is on disk."""
    _engine().events.record_feedback(event)
    return Stored()


@app.post("/seen", responses={404: {"model": Refusal}, 503: {"model": Refusal}})
def seen(report: Seen) -> Stored:
    """Say which hits were displayed, so that the rest are not taken for skipped."""
    _engine().events.record_seen(report)
    return Stored()


@app.exception_handler(RequestValidationError)
def _malformed(request: Request, error: RequestValidationError) -> JSONResponse:
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"][1:]))
    if not field or problem["type"] == "json_invalid":
        return _refuse(422, "body", "body: send one JSON object, with the content type application/json")
    return _refuse(422, field, f"{field}: {problem['msg']}")


@app.exception_handler(RequestError)
def _mistaken(request: Request, error: RequestError) -> JSONResponse:
    return _refuse(404 if isinstance(error, UnknownSearchError) else 422, error.field, str(error))


@app.exception_handler(sqlite3.Error)
@app.exception_handler(OSError)
def _not_stored(request: Request, error: Exception) -> JSONResponse:
    return _refuse(503, None, f"the event was not stored ({error}); send it again")


def _refuse(status: int, field: str | None, message: str) -> JSONResponse:
    return JSONResponse(Refusal(error=message, field=field).model_dump(), status)
