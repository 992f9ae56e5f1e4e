"""Answering searches and suggestions."""

from pydantic import ValidationError
from starlette.datastructures import State
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ltr.features.suggestions.suggester import SuggestReply, SuggestRequest
from ltr.ranking.messages import RerankRequest, SearchReply, SearchRequest
from ltr.serving.http.access import as_sent, caller_of, require_admin, require_operator
from ltr.serving.http.refusals import EXPLAINED, refusal_of
from ltr.serving.worker import Worker

_REQUESTS: dict[str, type[SearchRequest | SuggestRequest]] = {
    "/search": SearchRequest,
    "/rerank": RerankRequest,
    "/suggest": SuggestRequest,
}
_FAST_PATH_BYTES = 100_000


async def answer(request: SearchRequest, scope: Scope, worker: Worker) -> SearchReply:
    if request.explain:
        require_admin(scope, "explain")
    if request.ranker != "auto":
        require_operator(scope, "ranker")
    if request.cross_encoder:
        require_operator(scope, "cross_encoder")
    reply, trace = await worker.answer(as_sent(request, scope))
    if not caller_of(scope).is_browser:
        return reply
    # The reasons name files, columns and rules.
    reasons = list(trace.fallbacks)
    if reply.degraded and not reasons:
        reasons = ["degraded"]
    return reply.model_copy(update={"degraded": reasons})


async def complete(request: SuggestRequest, scope: Scope, worker: Worker) -> SuggestReply:
    return await worker.suggest(as_sent(request, scope))


class FastPathMiddleware:
    """Answers a well-formed search before the routers, which would add a tenth to its cost. Any other goes on."""

    def __init__(self, app: ASGIApp, state: State) -> None:
        self._app = app
        self._state = state

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        kind = _REQUESTS.get(scope["path"]) if scope.get("method") == "POST" else None
        if kind is None or not _is_small_json(scope):
            return await self._app(scope, receive, send)
        try:
            body = await Request(scope, receive).body()
            request = kind.model_validate_json(body)
        except ClientDisconnect:
            return None
        except ValidationError:  # the routers explain it, or take it for another protocol's
            return await self._app(scope, _replaying(body, receive), send)
        response = await self._response_to(request, scope)
        await response(scope, receive, send)

    async def _response_to(self, request: SearchRequest | SuggestRequest, scope: Scope) -> Response:
        reply: SearchReply | SuggestReply
        try:
            if isinstance(request, SearchRequest):
                reply = await answer(request, scope, self._state.worker)
            else:
                reply = await complete(request, scope, self._state.worker)
        except EXPLAINED as error:
            return refusal_of(error, scope["path"])
        return Response(reply.model_dump_json(), media_type="application/json")


def _is_small_json(scope: Scope) -> bool:
    headers = dict(scope["headers"])
    size = int(headers.get(b"content-length", 0))
    return headers.get(b"content-type") == b"application/json" and 0 < size <= _FAST_PATH_BYTES


def _replaying(body: bytes, receive: Receive) -> Receive:
    """For an app that has yet to read a body which has been read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
