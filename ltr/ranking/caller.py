"""Who sent a request, as far as the service can tell. No request's body can set this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# Any browser, a browser with a key signed for its user, the admin key, a program through `ltr.load`, or a file.
Sender = Literal["public", "signed", "admin", "python", "file"]
BROWSERS: tuple[Sender, ...] = ("public", "signed")
# Leads the hash of an address that is not on the internet. That is mostly a proxy's, which many visitors share.
LOCAL_ADDRESS = "local "


@dataclass(frozen=True)
class Caller:
    sender: Sender | None = "python"  # unknown for a page that a replica of 0.2.0 logged
    address: str | None = None  # a keyed hash of a browser's
    user_id: str | None = None  # for whom its key was signed
    claimed_user_id: str | None = None  # nobody vouches for it, so it opens no visitor's past
    visible: Mapping[str, Any] = field(default_factory=dict)  # its key's filter

    @property
    def is_browser(self) -> bool:
        return self.sender in BROWSERS
