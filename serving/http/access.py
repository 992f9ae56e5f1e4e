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
PUBLIC_KEY, ADMIN_KEY = "LTR_PUBLIC_KEY", "LTR_ADMIN_KEY"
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
        return "public" if self.public and hmac.compare_digest(offered, self.public.encode()) else "nobody"


def require_admin(scope: Scope, field: str) -> None:
    if scope.get("ltr.role") != "admin":
        raise RefusedError(403, field, f"{field}: needs the admin key")


class AuthMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app, self._keys = app, Keys.from_environment()
        # A key, unlike a cookie, is sent only by a page that has it, so any storefront may call.
        allowed = {"allow_methods": ["GET", "POST"], "allow_headers": ["authorization"], "allow_origins": ["*"]}
        self._entry = CORSMiddleware(self._admit, **allowed) if self._keys else self._admit  # type: ignore[arg-type]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._entry if scope["type"] == "http" else self._app)(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = Headers(scope=scope), scope["path"]
        # Left to its defaults, nginx gives itself away by nothing but its HTTP version.
        keyless: Access = "public" if scope.get("http_version") == "1.0" else "admin"
        role = scope["ltr.role"] = self._keys.role_of(headers, path) if self._keys else keyless
        app = self._app
        if not self._keys and not _is_local(scope, headers):
            app = refusal(403, None, f"with no keys, only this machine may call; set {PUBLIC_KEY} and {ADMIN_KEY}")
        elif path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            pass
        elif role == "nobody":
            app = refusal(401, None, "send a key as `Authorization: Bearer KEY`")
        elif role == "public" and path not in _PUBLIC_PATHS:
            app = refusal(403, None, "this route needs the admin key")
        await app(scope, receive, send)


def _is_local(scope: Scope, headers: Headers) -> bool:
    """Another site's page gives its own Origin or, having pointed its name at this machine, its own Host."""
    host, reached = headers.get("host", ""), (scope.get("server") or ["localhost"])[0]
    if not is_loopback(reached):  # `bentoml serve` listens on every address unless told
        return False
    if any(name.startswith(_PROXY_HEADERS) for name in headers):  # a proxy here would make every caller look local
        return False
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return is_loopback(name) and headers.get("origin", f"http://{host}") == f"http://{host}"
