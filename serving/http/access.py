"""Who may call what. It wraps BentoML's own routes too."""

import base64
import hmac
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from ltr.errors import InputError
from ltr.runtime.ports import is_loopback
from ltr.serving.http.refusals import RefusedError, refusal

Access = Literal["nobody", "public", "admin"]
PUBLIC_KEY = "LTR_PUBLIC_KEY"
ADMIN_KEY = "LTR_ADMIN_KEY"
_OPEN_PATHS = ("/", "/docs", "/openapi.json", "/readyz", "/livez", "/healthz")
_OPEN_FOLDERS = ("/page/", "/static_content/")
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")
_PUBLIC_PATHS = ("/search", "/rerank", "/feedback", "/seen", "/info")


@dataclass(frozen=True)
class Keys:
    public: str
    admin: str

    @classmethod
    def from_environment(cls) -> Self:
        keys = cls(os.environ.get(PUBLIC_KEY, "").strip(), os.environ.get(ADMIN_KEY, "").strip())
        if keys.public and keys.public == keys.admin:
            raise InputError(f"{PUBLIC_KEY} and {ADMIN_KEY} are the same, so every visitor would be an admin.")
        return keys

    def __bool__(self) -> bool:
        return bool(self.public or self.admin)

    def role_of(self, headers: Headers, path: str) -> Access:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        offered = given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        if scheme.lower() == "basic" and path.startswith("/metarank/"):  # its clients have only a URL to put a key in
            with suppress(ValueError):
                offered = base64.b64decode(given).partition(b":")[2]
        if self.admin and hmac.compare_digest(offered, self.admin.encode()):
            return "admin"
        if self.public and hmac.compare_digest(offered, self.public.encode()):
            return "public"
        return "nobody"


def require_admin(scope: Scope, field: str) -> None:
    if scope.get("ltr.role") != "admin":
        raise RefusedError(403, field, f"{field}: needs the admin key")


class AuthMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._keys = Keys.from_environment()
        self._entry: ASGIApp = self._admit
        if self._keys:
            # A key, unlike a cookie, is sent only by a page that has it, so any storefront may call.
            self._entry = CORSMiddleware(
                self._admit, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["authorization"]
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._entry if scope["type"] == "http" else self._app
        await app(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        role = self._role(scope, headers)
        scope["ltr.role"] = role
        app = self._refusal(scope, headers, role) or self._app
        await app(scope, receive, send)

    def _role(self, scope: Scope, headers: Headers) -> Access:
        if self._keys:
            return self._keys.role_of(headers, scope["path"])
        # Left to its defaults, nginx gives itself away by nothing but its HTTP version.
        return "public" if scope.get("http_version") == "1.0" else "admin"

    def _refusal(self, scope: Scope, headers: Headers, role: Access) -> ASGIApp | None:
        path = scope["path"]
        if not self._keys and not _is_local(scope, headers):
            return refusal(403, None, f"with no keys, only this machine may call; set {PUBLIC_KEY} and {ADMIN_KEY}")
        if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return None
        if role == "nobody":
            return refusal(401, None, "send a key as `Authorization: Bearer KEY`")
        if role == "public" and path not in _PUBLIC_PATHS:
            return refusal(403, None, "this route needs the admin key")
        return None


def _is_local(scope: Scope, headers: Headers) -> bool:
    """Another site's page gives its own Origin or, having pointed its name at this machine, its own Host."""
    host = headers.get("host", "")
    server_address = (scope.get("server") or ["localhost"])[0]
    if not is_loopback(server_address):  # `bentoml serve` listens on every address unless told
        return False
    if any(name.startswith(_PROXY_HEADERS) for name in headers):  # a proxy here would make every caller look local
        return False
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return is_loopback(name) and headers.get("origin", f"http://{host}") == f"http://{host}"
