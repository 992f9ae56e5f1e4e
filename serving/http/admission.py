"""Overload: a few searches run at once, the rest wait a short while, and the cross-encoder is dropped first."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ltr.serving.http.refusals import RefusedError

MAX_WAITING = 256


class Admission:
    def __init__(self, concurrency: int) -> None:
        self._turns, self._waiting = asyncio.Semaphore(concurrency), 0

    @asynccontextmanager
    async def turn(self, wait_ms: int) -> AsyncIterator[bool]:
        """Yields whether the worker is overloaded, which it is if this request had to wait."""
        overloaded = self._turns.locked()
        self._waiting += 1
        try:
            async with asyncio.timeout(None if not overloaded else wait_ms / 1000 * (self._waiting <= MAX_WAITING)):
                await self._turns.acquire()
        except TimeoutError:
            raise RefusedError(503, None, "the service is overloaded; try again") from None
        finally:
            self._waiting -= 1
        try:
            yield overloaded
        finally:
            self._turns.release()
