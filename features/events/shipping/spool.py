"""A replica's events on its own disk, until the cluster has them."""

import json
import time
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ltr.features.events.feedback import Feedback, Seen
from ltr.features.events.shipping.indexes import UbiKind
from ltr.features.events.shipping.ubi_documents import event_document, query_document
from ltr.features.events.shown import Shown
from ltr.index.cluster.client import Json
from ltr.storage.sqlite import IN_JSON_LIST, SECURE_DELETE, Durability, SqliteFile, transaction

_SCHEMA = """
CREATE TABLE IF NOT EXISTS waiting (number INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, id TEXT, at REAL, body TEXT);
"""


class Waiting(NamedTuple):
    number: int
    kind: UbiKind
    id: str  # on the cluster; fixed here, so that sending it twice counts once
    seconds: float  # since it was spooled
    document: Json


class Spool:
    """It records as `LiveEvents` does, but cannot check feedback against a search that another replica answered."""

    def __init__(self, path: Path) -> None:
        self._file = SqliteFile(path, _SCHEMA, pragmas=[SECURE_DELETE])

    def record_search(self, page: Shown) -> None:
        self._add("NORMAL", [page], [])

    def record_feedback(self, feedback: Feedback) -> None:
        feedback.require_someone()
        self._add("FULL", [], [(feedback, datetime.now(UTC))])

    def record_seen(self, seen: Seen) -> None:
        self._add("FULL", [], [(seen, datetime.now(UTC))])

    def record_reported(self, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]]) -> None:
        self._add("FULL", pages, actions)

    def after(self, number: int, count: int) -> list[Waiting]:
        select = "SELECT number, kind, id, ? - at, body FROM waiting WHERE number > ? ORDER BY number LIMIT ?"
        rows = self._file.reader().execute(select, (time.time(), number, count)).fetchall()
        return [Waiting(number, kind, name, age, json.loads(body)) for number, kind, name, age, body in rows]

    def remove(self, numbers: Sequence[int]) -> None:
        delete = f"DELETE FROM waiting WHERE number {IN_JSON_LIST}"
        self._file.writer("NORMAL").execute(delete, [json.dumps(numbers)])

    def oldest_seconds(self) -> float:
        return max((each.seconds for each in self.after(0, 1)), default=0)

    def _add(
        self, durability: Durability, pages: Sequence[Shown], events: Sequence[tuple[Feedback | Seen, datetime]]
    ) -> None:
        rows = [("queries", uuid.uuid5(uuid.NAMESPACE_OID, page.search_id).hex, query_document(page)) for page in pages]
        rows += [("events", uuid.uuid4().hex, event_document(event, at)) for event, at in events]
        with transaction(self._file.writer(durability)) as connection:
            connection.executemany(
                "INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?)",
                [(kind, name, time.time(), json.dumps(document)) for kind, name, document in rows],
            )
