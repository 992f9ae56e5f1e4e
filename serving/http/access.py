"""Who may call what. It wraps BentoML's own routes too."""

import base64
import hmac
from contextlib import suppress
from typing import Literal, TypeVar
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders, QueryParams, State
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from ltr.ranking.caller import Caller
from ltr.ranking.messages import VisitorMessage
from ltr.runtime.ports import is_loopback
from ltr.serving.http.keys import ADMIN_KEY, PUBLIC_KEY, Claims, Keys
from ltr.serving.http.refusals import RefusedError, refusal

# A keyless caller may be anyone, through a proxy. It gets what the public key does, and may also try other rankers.
Access = Literal["nobody", "public", "keyless", "admin"]
Sent = TypeVar("Sent", bound=VisitorMessage)
_OPEN_PATHS = ("/", "/docs", "/openapi.json", "/readyz", "/livez", "/healthz", "/metarank/health")
_OPEN_FOLDERS = ("/page/", "/static_content/")
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")
_PUBLIC_PATHS = ("/search", "/rerank", "/similar", "/suggest", "/feedback", "/seen", "/info")
_BEACON_PATHS = ("/feedback", "/seen")
_KEYLESS_FOLDERS = ("/v1/", "/v2/", "/metarank/")
_NEEDS_ADMIN = f"needs the admin key, which is {ADMIN_KEY} or else the one that `ltr serve` printed"


def caller_of(scope: Scope) -> Caller:
    caller: Caller = scope["ltr.caller"]
    return caller


def as_sent(message: Sent, scope: Scope) -> Sent:
    caller = caller_of(scope)
    if caller.user_id and message.user_id not in (None, caller.user_id):
        raise RefusedError(403, "user_id", "user_id: this key was signed for another user")
    return message.sent_by(caller)


def require_admin(scope: Scope, field: str) -> None:
    if scope["ltr.access"] != "admin":
        raise RefusedError(403, field, f"{field}: {_NEEDS_ADMIN}")


def require_operator(scope: Scope, field: str) -> None:
    if scope["ltr.access"] != "keyless":
        require_admin(scope, field)


class AuthMiddleware:
    def __init__(self, app: ASGIApp, state: State) -> None:
        self._app = app
        self._state = state
        # A key, unlike a cookie, is sent only by a page that has it, so any storefront may call.
        self._entry = CORSMiddleware(
            self._admit, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["authorization"]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._entry if scope["type"] == "http" else self._app
        await app(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        keys: Keys = self._state.keys
        headers = Headers(scope=scope)
        access, claims = _access_of(_offered_key(headers, scope["path"]), keys)
        if scope["path"] in _BEACON_PATHS and "authorization" not in headers and scope["query_string"]:
            access, claims = _access_of(QueryParams(scope["query_string"]).get("key", "").encode(), keys)
            access = "nobody" if access == "admin" else access  # an address ends up in proxies' logs
        if scope["path"] in _BEACON_PATHS and headers.get("content-type", "").startswith("text/plain"):
            # A beacon to another site can only be text.
            MutableHeaders(scope=scope)["content-type"] = "application/json"
        scope["ltr.access"] = access
        scope["ltr.caller"] = _caller(scope, access, claims, keys)
        app = _refusal(scope, headers, access) or self._app
        await app(scope, receive, send)


def _offered_key(headers: Headers, path: str) -> bytes:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic" and path.startswith("/metarank/"):  # its clients have only a URL to put a key in
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _access_of(offered: bytes, keys: Keys) -> tuple[Access, Claims | None]:
    if hmac.compare_digest(offered, keys.admin.encode()):
        return "admin", None
    if keys.public and hmac.compare_digest(offered, keys.public.encode()):
        return "public", None
    if offered.count(b".") == 2:  # a signed key that has expired must not fall back to seeing more
        claims = keys.claims_in(offered)
        return ("public" if claims else "nobody"), claims
    return ("nobody" if keys.are_required else "keyless"), None


def _caller(scope: Scope, access: Access, claims: Claims | None, keys: Keys) -> Caller:
    if access == "admin":
        return Caller("admin")
    address = keys.hash_of_address((scope.get("client") or [""])[0])
    if claims is None:
        return Caller("public", address)
    return Caller("signed" if claims.sub else "public", address, claims.sub, visible=claims.filter)


def _refusal(scope: Scope, headers: Headers, access: Access) -> ASGIApp | None:
    path = scope["path"]
    if access == "keyless" and _is_from_elsewhere(scope, headers):
        return refusal(403, None, f"with no keys, only this machine may call; set {PUBLIC_KEY} and {ADMIN_KEY}")
    if access == "admin" or path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
        return None
    if access == "nobody":
        return refusal(401, None, "send a key that has not expired, as `Authorization: Bearer KEY`")
    reads_a_document = scope["method"] == "GET" and path.startswith("/documents/")
    if path in _PUBLIC_PATHS or reads_a_document or (access == "keyless" and path.startswith(_KEYLESS_FOLDERS)):
        return None
    return refusal(403, None, f"this route {_NEEDS_ADMIN}")


def _is_from_elsewhere(scope: Scope, headers: Headers) -> bool:
    """Another site's page gives its own Origin or, having pointed its name at this machine, its own Host."""
    host = headers.get("host", "")
    server_address = (scope.get("server") or ["localhost"])[0]
    if not is_loopback(server_address):  # `bentoml serve` listens on every address unless told
        return True
    if any(name.startswith(_PROXY_HEADERS) for name in headers):
        return True
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return True
    return not is_loopback(name) or headers.get("origin", f"http://{host}") != f"http://{host}"
