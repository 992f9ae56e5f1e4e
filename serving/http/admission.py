"""Overload: a few searches run at once, the rest wait a short while, and the cross-encoder is dropped first."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ltr.serving.http.refusals import RefusedError

MAX_WAITING = 256


class Admission:
    def __init__(self, concurrency: int) -> None:
        self._slots = asyncio.Semaphore(concurrency)
        self._waiting = 0

    @asynccontextmanager
    async def slot(self, wait_ms: int) -> AsyncIterator[bool]:
        """Yields whether the worker is overloaded, which it is if this request had to wait."""
        overloaded = self._slots.locked()
        self._waiting += 1
        timeout = None
        if overloaded:
            timeout = wait_ms / 1000 if self._waiting <= MAX_WAITING else 0
        try:
            async with asyncio.timeout(timeout):
                await self._slots.acquire()
        except TimeoutError:
            raise RefusedError(503, None, "the service is overloaded; try again") from None
        finally:
            self._waiting -= 1
        try:
            yield overloaded
        finally:
            self._slots.release()
