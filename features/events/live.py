"""What the service showed and heard back, in SQLite so that every worker can write at once."""

import json
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

import polars as pl
from filelock import FileLock

from ltr.errors import DamagedError, LtrError, RequestError
from ltr.features.events.feedback import Feedback, Seen, UnknownSearchError
from ltr.features.events.schema import ACTIONS, LIVE_SEARCHES, PURCHASES, TIME
from ltr.ranking.messages import SearchReply, SearchRequest

FORMAT = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE searches (
    search_id TEXT PRIMARY KEY, timestamp INTEGER NOT NULL, query TEXT NOT NULL, session_id TEXT, user_id TEXT,
    ranker TEXT NOT NULL, model TEXT, first_position INTEGER NOT NULL, doc_ids TEXT NOT NULL, seen TEXT,
    experiment TEXT, arm TEXT, teams TEXT, found_by TEXT
);
CREATE INDEX searches_by_time ON searches (timestamp);
CREATE TABLE actions (
    search_id TEXT NOT NULL, doc_id TEXT NOT NULL, action TEXT NOT NULL, event_id TEXT NOT NULL,
    timestamp INTEGER NOT NULL, dwell_seconds REAL, value REAL, user_id TEXT, session_id TEXT,
    PRIMARY KEY (search_id, doc_id, action, event_id)
);
CREATE TABLE purchases (
    user_id TEXT, session_id TEXT, doc_id TEXT NOT NULL, event_id TEXT, timestamp INTEGER NOT NULL, value REAL
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_ACTIONS = """
SELECT search_id, doc_id, min(timestamp), max(action = 'add_to_cart'), max(action = 'purchase'), max(dwell_seconds),
    sum(iif(action = 'purchase', value, NULL)), min(user_id), min(session_id)
FROM actions WHERE timestamp >= ? GROUP BY search_id, doc_id
"""
_AMONG = "IN (SELECT value FROM json_each(?))"
_LIST = pl.List(pl.String)


class LiveEvents:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._thread = threading.local()

    def record_search(self, request: SearchRequest, reply: SearchReply) -> None:
        """Survives the process being killed; a power cut may lose the last moment's searches."""
        trial = reply.experiment
        self._connection("NORMAL").execute(
            "INSERT INTO searches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, ?)",
            (
                *(reply.search_id, _now(), request.query, request.session_id, request.user_id),
                *(reply.ranker, reply.model, request.offset + 1, json.dumps([hit.id for hit in reply.hits])),
                *((trial.name, trial.arm, trial.teams, trial.found_by) if trial else [None] * 4),
            ),
        )

    def record_feedback(self, feedback: Feedback) -> None:
        """On disk, with its search, when this returns. Sending it again changes nothing but a longer dwell."""
        connection, fields = self._connection("FULL"), feedback.model_dump() | {"now": _now()}
        if feedback.search_id is None:
            if feedback.action != "purchase" or not (feedback.user_id or feedback.session_id):
                raise RequestError("search_id", "needed, except for a purchase that has a user_id or session_id")
            connection.execute(
                "INSERT INTO purchases VALUES (:user_id, :session_id, :doc_id, :event_id, :now, :value)", fields
            )
            return
        self._require_shown(feedback.search_id, "doc_id", [feedback.doc_id])
        connection.execute(
            """INSERT INTO actions VALUES (:search_id, :doc_id, :action, coalesce(:event_id, ''), :now,
                :dwell_seconds, :value, :user_id, :session_id)
            ON CONFLICT DO UPDATE SET value = coalesce(value, :value),
                dwell_seconds = coalesce(max(dwell_seconds, :dwell_seconds), dwell_seconds, :dwell_seconds)""",
            fields,
        )

    def record_seen(self, seen: Seen) -> None:
        """The longest report stands, so those of a scrolling page may arrive in any order."""
        ids = list(dict.fromkeys(seen.doc_ids))
        self._require_shown(seen.search_id, "doc_ids", ids)
        self._connection("FULL").execute(
            "UPDATE searches SET seen = ? WHERE search_id = ? AND coalesce(json_array_length(seen), -1) < ?",
            (json.dumps(ids), seen.search_id, len(ids)),
        )

    def searches(self, since: datetime | None = None, ids: Sequence[str] | None = None) -> pl.DataFrame:
        select = f"SELECT {', '.join(LIVE_SEARCHES)} FROM searches WHERE timestamp >= ?"
        if ids is None:
            return self._select(LIVE_SEARCHES, select, _micros(since))
        return self._select(LIVE_SEARCHES, f"{select} AND search_id {_AMONG}", _micros(since), json.dumps(ids))

    def search_times(self) -> pl.Series:
        return self._select(pl.Schema({"timestamp": TIME}), "SELECT timestamp FROM searches").to_series()

    def actions(self, since: datetime | None = None) -> pl.DataFrame:
        return self._select(ACTIONS, _ACTIONS, _micros(since))

    def purchases(self, since: datetime | None = None) -> pl.DataFrame:
        """Those that came with no search, as they arrived: repeats are still in."""
        select = f"SELECT {', '.join(PURCHASES)} FROM purchases WHERE timestamp >= ? ORDER BY timestamp"
        return self._select(PURCHASES, select, _micros(since))

    def counts(self) -> tuple[int, ...]:
        """Changes whenever an event is added."""
        tables = ", ".join(f"(SELECT count(*) FROM {table})" for table in ("searches", "actions", "purchases"))
        rows = self._select(pl.Schema(dict.fromkeys("abc", pl.Int64())), f"SELECT {tables}")
        return rows.row(0) if rows.height else (0, 0, 0)

    def erase(self, search_ids: Sequence[str], user_id: str, session_ids: Collection[str]) -> None:
        """These searches, and the purchases of this user or of these sessions."""
        self._delete(
            (f"DELETE FROM actions WHERE search_id {_AMONG}", json.dumps(search_ids)),
            (f"DELETE FROM searches WHERE search_id {_AMONG}", json.dumps(search_ids)),
            ("DELETE FROM purchases WHERE user_id = ?", user_id),
            (f"DELETE FROM purchases WHERE user_id IS NULL AND session_id {_AMONG}", json.dumps(list(session_ids))),
        )

    def erase_before(self, moment: datetime) -> None:
        old = "WHERE timestamp < ?"
        self._delete(
            (f"DELETE FROM actions WHERE search_id IN (SELECT search_id FROM searches {old})", _micros(moment)),
            *((f"DELETE FROM {table} {old}", _micros(moment)) for table in ("searches", "purchases")),
        )

    def _delete(self, *statements: tuple[str, object]) -> None:
        if not self.path.exists():
            return
        with self._private_connection() as connection:
            connection.execute("BEGIN IMMEDIATE")
            for statement, parameter in statements:
                connection.execute(statement, [parameter])
            connection.execute("COMMIT")
            # The write-ahead log still holds the old pages.
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise LtrError(f"A reader of {self.path} kept deleted events on disk. Run the command again.")

    def _require_shown(self, search_id: str, field: str, doc_ids: list[str]) -> None:
        found = self._connection("FULL").execute("SELECT doc_ids FROM searches WHERE search_id = ?", [search_id])
        if not (rows := found.fetchall()):
            raise UnknownSearchError
        if strangers := set(doc_ids) - set(json.loads(rows[0][0])):
            raise RequestError(field, f"that search did not show {min(strangers)!r}")

    def _select(self, schema: pl.Schema, statement: str, *parameters: object) -> pl.DataFrame:
        stored = {
            name: pl.Int64() if kind in (TIME, pl.Boolean) else pl.String() if kind == _LIST else kind
            for name, kind in schema.items()
        }
        chunks = [pl.DataFrame(schema=stored)]
        if self.path.exists():
            with self._private_connection() as connection:
                rows = connection.execute(statement, parameters)
                while chunk := rows.fetchmany(100_000):
                    chunks.append(pl.DataFrame(chunk, stored, orient="row"))
        lists = (pl.col(name).str.json_decode(kind) for name, kind in schema.items() if kind == _LIST)
        return pl.concat(chunks).with_columns(lists).cast(schema)

    @contextmanager
    def _private_connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(self._open()) as connection:
                yield connection
        except sqlite3.OperationalError as error:
            raise LtrError(f"{self.path} cannot be used just now ({error}).") from None
        except sqlite3.DatabaseError as error:
            raise DamagedError(f"{self.path} cannot be read ({error}). Restore it.") from None

    def _connection(self, synchronous: Literal["NORMAL", "FULL"]) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._thread, synchronous, None)
        if connection is None:
            connection = self._open()
            connection.execute(f"PRAGMA synchronous = {synchronous}")
            setattr(self._thread, synchronous, connection)
        return connection

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock"):  # switching to WAL does not wait for another process
            connection = sqlite3.connect(self.path, timeout=10, isolation_level=None)
            connection.execute("PRAGMA secure_delete = ON")  # always, or a moved row would outlive its erasure
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                connection.executescript(_SCHEMA)
            elif version != FORMAT:
                raise DamagedError(f"{self.path} has format {version}, from a newer ltr. Upgrade ltr.")
        return connection


def _now() -> int:
    return time.time_ns() // 1000


def _micros(moment: datetime | None) -> int:
    return round(moment.timestamp() * 1e6) if moment else 0
