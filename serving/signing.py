"""`ltr key`: a key for one visitor or tenant."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from ltr.errors import InputError
from ltr.filters import parse_key_filter
from ltr.runtime.progress import note
from ltr.serving.http.keys import ADMIN_KEY, PUBLIC_KEY, STRONG_KEY_CHARACTERS, Keys
from ltr.settings import describe
from ltr.workspace import Workspace

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"(\d{1,5}) ?([smhdw]?)", re.IGNORECASE)


class SignedKey(BaseModel, frozen=True):
    key: str
    expires: datetime


def sign_key(
    workspace: Workspace, visible: dict[str, Any], user_id: str | None, expires: str | timedelta | datetime
) -> SignedKey:
    catalog = workspace.settings.catalog
    parse_key_filter(visible, catalog.stored, catalog.timezone)
    moment = _moment(expires)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=catalog.timezone)
    keys = Keys.of(workspace)
    if len(keys.admin) < STRONG_KEY_CHARACTERS:
        note(f"Note: give {ADMIN_KEY} {STRONG_KEY_CHARACTERS} random characters, or it can be guessed from this key.")
    if visible and (keys.public or not keys.are_required):
        who = f"with {PUBLIC_KEY}" if keys.public else f"with no key, until {ADMIN_KEY} is set,"
        note(f"Note: a caller {who} still sees every document.")
    if moment < datetime.now(UTC):
        note("Note: that time has passed, so the service will refuse this key.")
    try:
        return SignedKey(key=keys.sign(moment, user_id, visible), expires=moment)
    except ValidationError as error:
        raise InputError(describe(error).replace("sub:", "user:")) from None


def _moment(expires: str | timedelta | datetime) -> datetime:
    if isinstance(expires, str) and (match := _DURATION.fullmatch(expires.strip())):
        expires = timedelta(**{_UNITS[match[2].lower() or "s"]: int(match[1])})
    if isinstance(expires, timedelta):
        return datetime.now(UTC).replace(microsecond=0) + expires
    try:
        return TypeAdapter(datetime).validate_python(expires)
    except ValidationError:
        raise InputError(f"{expires!r} is no time. Write it as 30m, 12h, 7d or 2030-01-31T18:00Z.") from None
