"""What the service showed and heard back, in SQLite so that every worker can write at once."""

import json
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Literal

import polars as pl
from filelock import FileLock
from pydantic import Field

from ltr.errors import DamagedError, RequestError
from ltr.features.events.schema import IMPRESSIONS, TIME
from ltr.ranking.messages import Message, Name, SearchReply, SearchRequest

FORMAT = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE searches (
    search_id TEXT PRIMARY KEY, timestamp INTEGER NOT NULL, query TEXT NOT NULL, session_id TEXT, user_id TEXT,
    ranker TEXT NOT NULL, model TEXT, first_position INTEGER NOT NULL, doc_ids TEXT NOT NULL
);
CREATE TABLE actions (
    search_id TEXT NOT NULL, doc_id TEXT NOT NULL, action TEXT NOT NULL, event_id TEXT NOT NULL,
    timestamp INTEGER NOT NULL, dwell_seconds REAL, value REAL, PRIMARY KEY (search_id, doc_id, action, event_id)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_SHOWN = """
SELECT search_id, searches.timestamp, query, shown.value AS doc_id, first_position + shown.key AS position,
    acted_at IS NOT NULL AS clicked, coalesce(carted, 0), coalesce(converted, 0), dwell_seconds, paid, acted_at,
    session_id, user_id, ranker, model
FROM searches, json_each(doc_ids) AS shown LEFT JOIN (
    SELECT search_id AS acted_search, doc_id AS acted_doc, min(timestamp) AS acted_at,
        max(action = 'add_to_cart') AS carted, max(action = 'purchase') AS converted,
        max(dwell_seconds) AS dwell_seconds, sum(iif(action = 'purchase', value, NULL)) AS paid
    FROM actions GROUP BY search_id, doc_id
) ON acted_search = search_id AND acted_doc = shown.value
"""


class Feedback(Message):
    search_id: Name
    doc_id: Name
    action: Literal["click", "add_to_cart", "purchase"]
    dwell_seconds: float | None = Field(None, ge=0, le=1e9)
    value: float | None = Field(None, ge=0, le=1e15)
    event_id: Name | None = Field(None, description="Tells two purchases of one result from one sent twice.")


class UnknownSearchError(RequestError):
    pass


class LiveEvents:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = threading.local()

    def record_search(self, request: SearchRequest, reply: SearchReply) -> None:
        """Survives the process being killed; a power cut may lose the last moment's searches."""
        self._connection("NORMAL").execute(
            "INSERT INTO searches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                reply.search_id,
                time.time_ns() // 1000,
                request.query,
                request.session_id,
                request.user_id,
                reply.ranker,
                reply.model,
                request.offset + 1,
                json.dumps([hit.id for hit in reply.hits]),
            ),
        )

    def record_feedback(self, feedback: Feedback) -> None:
        """On disk, with its search, when this returns. Sending it again changes nothing but a longer dwell."""
        connection = self._connection("FULL")
        found = connection.execute("SELECT doc_ids FROM searches WHERE search_id = ?", [feedback.search_id]).fetchall()
        if not found:
            raise UnknownSearchError(
                "search_id", "no such search was logged; one sent with log: false takes no feedback"
            )
        if feedback.doc_id not in json.loads(found[0][0]):
            raise RequestError("doc_id", "that search did not show this document")
        connection.execute(
            """INSERT INTO actions VALUES (:search_id, :doc_id, :action, :event_id, :now, :dwell_seconds, :value)
            ON CONFLICT DO UPDATE SET value = coalesce(value, :value),
                dwell_seconds = coalesce(max(dwell_seconds, :dwell_seconds), dwell_seconds, :dwell_seconds)""",
            feedback.model_dump() | {"event_id": feedback.event_id or "", "now": time.time_ns() // 1000},
        )

    def impressions(self) -> pl.DataFrame:
        stored = {name: pl.Int64() if kind in (TIME, pl.Boolean) else kind for name, kind in IMPRESSIONS.items()}
        chunks = [pl.DataFrame(schema=stored)]
        if self._path.exists():
            with closing(self._open()) as connection:
                rows = connection.execute(_SHOWN)
                while chunk := rows.fetchmany(100_000):
                    chunks.append(pl.DataFrame(chunk, stored, orient="row"))
        return pl.concat(chunks).cast(IMPRESSIONS)

    def searches_without_results(self) -> int:
        if not self._path.exists():
            return 0
        with closing(self._open()) as connection:
            return int(connection.execute("SELECT count(*) FROM searches WHERE doc_ids = '[]'").fetchone()[0])

    def _connection(self, synchronous: Literal["NORMAL", "FULL"]) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._thread, synchronous, None)
        if connection is None:
            connection = self._open()
            connection.execute(f"PRAGMA synchronous = {synchronous}")
            setattr(self._thread, synchronous, connection)
        return connection

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self._path}.lock"):  # switching to WAL does not wait for another process
            connection = sqlite3.connect(self._path, timeout=10, isolation_level=None)
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                connection.executescript(_SCHEMA)
            elif version != FORMAT:
                raise DamagedError(f"{self._path} has format {version}, from a newer ltr. Upgrade ltr.")
        return connection
