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
_SHORTCUT_BYTES = 100_000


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


class Shortcut:
    """Answers a well-formed search before the routers, which would add a tenth to its cost. Any other goes on."""

    def __init__(self, app: ASGIApp, state: State) -> None:
        self._app, self._state = app, state

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        kind = _REQUESTS.get(scope["path"]) if scope.get("method") == "POST" else None
        headers = dict(scope["headers"]) if kind else {}
        is_json = headers.get(b"content-type") == b"application/json"
        if not (kind and is_json and 0 < int(headers.get(b"content-length", 0)) <= _SHORTCUT_BYTES):
            return await self._app(scope, receive, send)
        try:
            body = await Request(scope, receive).body()
            request = kind.model_validate_json(body)
            worker = self._state.worker
            reply = await (
                answer(request, scope, worker)
                if isinstance(request, SearchRequest)
                else complete(request, scope, worker)
            )
            response = Response(reply.model_dump_json(), media_type="application/json")
        except ClientDisconnect:
            return None
        except ValidationError:
            unread: list[Message] = [{"type": "http.request", "body": body}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            return await self._app(scope, again, send)
        except EXPLAINED as error:
            response = refusal_of(error, scope["path"])
        await response(scope, receive, send)
