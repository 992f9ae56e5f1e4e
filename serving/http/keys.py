"""The service's keys: the admin's, the public one, and those that the admin key signs for a visitor or a tenant."""

import hmac
import ipaddress
import os
import secrets
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import jwt
from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError

from ltr.errors import InputError
from ltr.ranking.caller import LOCAL_ADDRESS
from ltr.ranking.messages import Name
from ltr.storage.atomic import staged_file
from ltr.workspace import Folder

PUBLIC_KEY = "LTR_PUBLIC_KEY"
ADMIN_KEY = "LTR_ADMIN_KEY"
ALGORITHM = "HS256"
STRONG_KEY_CHARACTERS = 32  # a shorter admin key may be guessed offline, from any key that it has signed
_IPV6_PREFIX = 64  # one household has all of such a network

warnings.filterwarnings("ignore", category=jwt.InsecureKeyLengthWarning)  # `ltr key` says so, once


class Claims(BaseModel):
    """An unknown claim is refused, since a misspelt `filter` would open every document."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    exp: float
    sub: Name | None = None
    filter: dict[Name, Any] = {}
    iat: float | None = None  # some libraries add these
    nbf: float | None = None
    jti: str | None = None


@dataclass(frozen=True)
class Keys:
    public: str
    admin: str
    are_required: bool  # the user set one, so a caller with none gets nothing

    @classmethod
    def of(cls, workspace: Folder) -> Self:
        public = os.environ.get(PUBLIC_KEY, "").strip()
        admin = os.environ.get(ADMIN_KEY, "").strip()
        if public and public == admin:
            raise InputError(f"{PUBLIC_KEY} and {ADMIN_KEY} are the same, so every visitor would be an admin.")
        return cls(public, admin or _own_admin_key(workspace), are_required=bool(public or admin))

    def sign(self, expires: datetime, user_id: str | None, visible: dict[str, Any]) -> str:
        claims = Claims(exp=int(expires.timestamp()), sub=user_id, filter=visible)
        return jwt.encode(claims.model_dump(exclude_defaults=True), self.admin, ALGORITHM)

    def claims_in(self, key: bytes) -> Claims | None:
        """None unless the admin key signed it, and it has not expired."""
        lenient: Any = {"verify_sub": False, "verify_iat": False}  # a user id may be a number, and a clock be fast
        with suppress(jwt.InvalidTokenError, ValidationError):
            return Claims.model_validate(jwt.decode(key, self.admin, [ALGORITHM], lenient))
        return None

    def hash_of_address(self, host: str) -> str:
        """Keyed, since there are few enough addresses to try them all."""
        prefix = LOCAL_ADDRESS
        with suppress(ValueError):
            address = ipaddress.ip_address(host)
            address = getattr(address, "ipv4_mapped", None) or address
            prefix = "" if address.is_global else LOCAL_ADDRESS
            host = str(ipaddress.ip_network((address, _IPV6_PREFIX), strict=False) if address.version == 6 else address)
        return prefix + hmac.digest(self.admin.encode(), f"address {host}".encode(), "sha256")[:8].hex()


def _own_admin_key(workspace: Folder) -> str:
    """Made on first use. Where the disk is full or read-only, it lasts only as long as the service does."""
    path = workspace.admin_key
    with suppress(OSError), FileLock(f"{path}.lock"):
        if not path.exists():
            with staged_file(path) as staging:
                staging.touch(mode=0o600)
                staging.write_text(secrets.token_urlsafe(32), encoding="utf-8")
    if path.exists() and (stored := path.read_text(encoding="utf-8").strip()):
        return stored
    return os.environ.setdefault("LTR_UNSTORED_ADMIN_KEY", secrets.token_urlsafe(32))  # the workers inherit it
