"""A first page's order, kept where every worker can find it, so that later pages neither repeat nor skip.

Between two pages a model may be promoted, or the cross-encoder be busy. This is a cache: if it fails, a page is
ranked afresh.
"""

import hashlib
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from ltr.ranking.messages import SearchRequest
from ltr.ranking.order import Order

KEPT_ORDERS, KEPT_SECONDS = 10_000, 1800
_PAGE_FIELDS = {"offset", "limit", "explain", "facets", "multi_select", "count", "continues"}
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS orders (number INTEGER PRIMARY KEY, request BLOB, search_id TEXT, at REAL, body TEXT);
CREATE INDEX IF NOT EXISTS orders_by_request ON orders (request);
"""


class OrderCache:
    def __init__(self, path: Path) -> None:
        self._path, self._thread = path, threading.local()

    def keep(self, request: SearchRequest, search_id: str, order: Order) -> None:
        with suppress(sqlite3.Error):
            connection = self._connection()
            row = _name(request), search_id, time.time(), order.model_dump_json()
            number = connection.execute("INSERT INTO orders VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
            if (number or 0) % 100 == 0:
                connection.execute("DELETE FROM orders WHERE number <= ? - ?", (number, KEPT_ORDERS))

    def kept(self, request: SearchRequest) -> Order | None:
        """That of the search which it `continues`, or else of the same visitor's latest like it."""
        select = "SELECT body FROM orders WHERE request = ? AND at > ? AND search_id = coalesce(?, search_id)"
        with suppress(sqlite3.Error, ValidationError):
            wanted = _name(request), time.time() - KEPT_SECONDS, request.continues
            for (body,) in self._connection().execute(f"{select} ORDER BY number DESC LIMIT 1", wanted).fetchall():
                return Order.model_validate_json(body)
        return None

    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._thread, "connection"):
            connection = sqlite3.connect(self._path, timeout=0.2, isolation_level=None)
            connection.executescript(_SCHEMA)
            self._thread.connection = connection
        opened: sqlite3.Connection = self._thread.connection
        return opened


def _name(request: SearchRequest) -> bytes:
    asked = [(name, value) for name, value in sorted(vars(request).items()) if name not in _PAGE_FIELDS]
    return hashlib.blake2b(ascii(asked).encode(), digest_size=16).digest()
