"""Every way in which a request is turned down, in one shape."""

import sqlite3
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from ltr.catalog.queue import UnknownDocumentError
from ltr.errors import ClusterError, DamagedIndexError, LtrError, RequestError
from ltr.features.events.feedback import UnknownSearchError
from ltr.serving.searcher import logger

UNION_TAG = "kind:"  # leads the name of a body's alternative, which is no field of the caller's
_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


class Refusal(BaseModel):
    error: str
    field: str | None


class RefusedError(Exception):
    def __init__(self, status: int, field: str | None, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.field = field


EXPLAINED = (RefusedError, LtrError, sqlite3.Error, OSError)
RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": description}
    for status, description in {
        400: "The body cannot be read",
        401: "No valid key",
        403: "It needs the admin key, or came from another site to a service with no keys",
        404: "No such search or document",
        422: "A missing, unknown or wrong field",
        503: "Too busy, the cluster is down, or the event was not stored; try again",
    }.items()
}


def refusal(status: int, field: str | None, message: str, headers: Mapping[str, str] | None = None) -> Response:
    # The message may quote half a surrogate pair from the request.
    message = message.encode(errors="replace").decode()
    if field:
        field = field.encode(errors="replace").decode()
    body = Refusal(error=message, field=field).model_dump_json()
    return Response(body, status, headers or _HEADERS.get(status), "application/json")


def explain_refusals(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        field = ".".join(part for part in map(str, problem["loc"][1:]) if not part.startswith(UNION_TAG))
        if not field or problem["type"] == "json_invalid":
            return refusal(422, "body", "body: send one JSON object, with the content type application/json")
        return refusal(422, field, f"{field}: {problem['msg']}")

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        field = "body" if error.status_code in (400, 413) else None
        return refusal(error.status_code, field, error.detail, error.headers)

    async def explained(request: Request, error: Exception) -> Response:
        return refusal_of(error, request.url.path)

    for kind in EXPLAINED:
        app.add_exception_handler(kind, explained)


def refusal_of(error: Exception, path: str) -> Response:
    if isinstance(error, RefusedError):
        return refusal(error.status, error.field, str(error))
    if isinstance(error, RequestError):
        unknown = isinstance(error, UnknownSearchError | UnknownDocumentError)
        return refusal(404 if unknown else 422, error.field, str(error))
    logger.error("%s was not served: %s", path, error)
    if isinstance(error, DamagedIndexError):
        return refusal(503, None, "the index is damaged, and `ltr index` must build it again")
    if isinstance(error, ClusterError):
        return refusal(503, None, "the search cluster is not answering; try again")
    return refusal(503, None, "nothing was stored, for a reason that the service's log gives; try again")
