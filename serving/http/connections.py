"""What uvicorn must be told, although BentoML has no setting for it."""

import asyncio
import os

from uvicorn.config import HTTP_PROTOCOLS
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALLED_SECONDS = 10  # between checks of a connection
LEAST_PROGRESS_BYTES = 10_000  # of a body, in that time


def configure_uvicorn() -> None:
    """Before it starts."""
    HTTP_PROTOCOLS["auto"] = f"{__name__}:{StallTimeoutProtocol.__name__}"
    # By default it trusts X-Forwarded-For from loopback, which nginx by default passes on as the visitor wrote it.
    os.environ.setdefault("FORWARDED_ALLOW_IPS", "")


class StallTimeoutProtocol(HttpToolsProtocol):
    """uvicorn waits for ever for a request that never ends, or a reply that is never read."""

    _received = 0

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def _check(self, before: object) -> None:
        waiting_for = self._waiting_for()
        if waiting_for is not None and waiting_for == before:
            self.transport.abort()
        else:
            self._next_check = self.loop.call_later(STALLED_SECONDS, self._check, waiting_for)

    def _waiting_for(self) -> object:
        """What the client has yet to do, or None if it is the service's turn."""
        if self.transport.get_write_buffer_size():
            return self.cycle, "reading", self.transport.get_write_buffer_size()
        if self.cycle is None or self.cycle.response_complete:
            return self.cycle, "headers"
        return (self.cycle, "body", self._received // LEAST_PROGRESS_BYTES) if self.cycle.more_body else None
