"""A first page's order, kept where every worker can find it, so that later pages neither repeat nor skip.

Between two pages a model may be promoted, or the cross-encoder be busy. This is a cache: if it fails, a page is
ranked afresh.
"""

import hashlib
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from ltr.errors import DamagedError
from ltr.ranking.messages import SearchRequest
from ltr.ranking.order import Order
from ltr.storage.sqlite import SqliteFile

KEPT_ORDERS = 10_000
MOST_BYTES = 100_000_000  # a short request for a deep page keeps a long order
KEPT_SECONDS = 1800
PRUNE_EVERY = 100  # orders
WAIT_SECONDS = 0.2  # for another worker's write, while a visitor waits too
_PAGE_FIELDS = {"offset", "limit", "facets", "multi_select", "count", "continues", "fields", "passages"}
_FAILURES = (sqlite3.Error, OSError, DamagedError)
_SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (number INTEGER PRIMARY KEY, request BLOB, search_id TEXT, at REAL, body TEXT);
CREATE INDEX IF NOT EXISTS orders_by_request ON orders (request);
"""
_BYTES_USED = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_DELETE_OLDER_HALF = "DELETE FROM orders WHERE number <= (? + (SELECT min(number) FROM orders)) / 2"


class OrderCache:
    def __init__(self, path: Path) -> None:
        self._file = SqliteFile(path, _SCHEMA, timeout=WAIT_SECONDS)

    def keep(self, request: SearchRequest, search_id: str, order: Order) -> None:
        with suppress(*_FAILURES):
            connection = self._file.writer("OFF")
            row = _cache_key(request), search_id, time.time(), order.model_dump_json()
            number = connection.execute("INSERT INTO orders VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
            if (number or 0) % PRUNE_EVERY == 0:
                connection.execute("DELETE FROM orders WHERE number <= ? - ?", (number, KEPT_ORDERS))
                if connection.execute(_BYTES_USED).fetchone()[0] > MOST_BYTES:
                    connection.execute(_DELETE_OLDER_HALF, [number])

    def clear(self) -> None:
        """An order is named by a hash of its query and visitor."""
        if self._file.path.exists():
            with self._file.opened("delete it") as connection, self._file.erasing(connection):
                connection.execute("DELETE FROM orders")
            self._file.scrub("delete it")

    def kept(self, request: SearchRequest) -> Order | None:
        """That of the search which it `continues`, or else of the same visitor's latest like it."""
        select = "SELECT body FROM orders WHERE request = ? AND at > ? AND search_id = coalesce(?, search_id)"
        with suppress(*_FAILURES, ValidationError):
            wanted = _cache_key(request), time.time() - KEPT_SECONDS, request.continues
            for (body,) in self._file.reader().execute(f"{select} ORDER BY number DESC LIMIT 1", wanted).fetchall():
                return Order.model_validate_json(body)
        return None


def _cache_key(request: SearchRequest) -> bytes:
    asked = [(name, value) for name, value in sorted(vars(request).items()) if name not in _PAGE_FIELDS]
    text = ascii([asked, request.caller.claimed_user_id, request.caller.visible])
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
