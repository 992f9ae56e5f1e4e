"""What the service showed and heard back, in SQLite so that every worker can write at once."""

import json
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal, Protocol

import polars as pl

from ltr.errors import LtrError, RequestError
from ltr.features.events.bots import VISITOR_IDS, real_id
from ltr.features.events.feedback import Feedback, Seen, UnknownSearchError
from ltr.features.events.schema import ACTIONS, LIVE_SEARCHES, PURCHASES, TIME
from ltr.features.events.scores import stored_scores
from ltr.ranking.context import EngineScores
from ltr.ranking.messages import Enrolment
from ltr.storage.sqlite import explained_sqlite, open_sqlite

FORMAT = 1
ERASED_AT_ONCE, CHECKPOINT_TRIES = 5000, 150
GIVE_WAY_SECONDS = 0.15  # SQLite's waiting writers look again every tenth of a second
BY_VISITOR = "".join(
    f"CREATE INDEX IF NOT EXISTS {table}_by_{who} ON {table} ({who}, timestamp) WHERE {who} IS NOT NULL;"
    for table in ("searches", "actions")
    for who in VISITOR_IDS
)
NO_SEARCH = ""  # the search_id of an action elsewhere on the site, which tells only of the visitor
_SCHEMA = f"""
CREATE TABLE searches (
    search_id TEXT PRIMARY KEY, timestamp INTEGER NOT NULL, query TEXT NOT NULL, session_id TEXT, user_id TEXT,
    ranker TEXT, model TEXT, first_position INTEGER NOT NULL, doc_ids TEXT NOT NULL, seen TEXT,
    experiment TEXT, arm TEXT, teams TEXT, found_by TEXT, scores TEXT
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
CREATE UNIQUE INDEX purchases_once ON purchases (
    timestamp, doc_id, coalesce(user_id, ''), coalesce(session_id, ''), coalesce(event_id, '')
);
{BY_VISITOR}
"""
_ACTIONS = """
SELECT search_id, doc_id, min(timestamp), max(action = 'add_to_cart'), max(action = 'purchase'), max(dwell_seconds),
    sum(iif(action = 'purchase', value, NULL)), min(user_id), min(session_id)
FROM actions WHERE {} AND search_id != '' GROUP BY search_id, doc_id
"""
_AMONG = "IN (SELECT value FROM json_each(?))"
_RECENT = "timestamp >= ?"
_LIST = pl.List(pl.String)


@dataclass(frozen=True)
class Shown:
    """One page of results."""

    search_id: str
    at: datetime
    query: str
    session_id: str | None
    user_id: str | None
    ids: list[str]
    scores: EngineScores
    ranker: str | None = None  # unknown where the caller reports a page of its own
    model: str | None = None
    first_position: int = 1
    experiment: Enrolment | None = None


class Recorder(Protocol):
    def record_search(self, page: Shown) -> None: ...

    def record_feedback(self, feedback: Feedback) -> None: ...

    def record_seen(self, seen: Seen) -> None: ...

    def record_reported(self, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]]) -> None: ...


class LiveEvents:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._thread = threading.local()

    def record_search(self, page: Shown) -> None:
        """Survives the process being killed; a power cut may lose the last moment's searches."""
        _insert_page(self._connection("NORMAL"), page)

    def record_feedback(self, feedback: Feedback) -> None:
        """On disk, with its search, when this returns. Sending it again changes nothing but a longer dwell."""
        feedback.require_someone()
        if feedback.search_id is not None:
            self._require_shown(feedback.search_id, "doc_id", [feedback.doc_id])
        self.record_reported([], [(feedback, datetime.now(UTC))])

    def record_reported(self, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]]) -> None:
        """All or none, and on disk when this returns. An action may come before its page, or have none."""
        with self._connection("FULL") as connection:
            connection.execute("BEGIN IMMEDIATE")
            for page in pages:
                _insert_page(connection, page)
                _require_same_visitor(connection, page)
            for feedback, at in actions:
                _insert_action(connection, feedback, at)
            for search_id in {*(page.search_id for page in pages), *(feedback.search_id for feedback, _ in actions)}:
                _tie_to_search(connection, search_id)

    def record_seen(self, seen: Seen) -> None:
        """The longest report stands, so those of a scrolling page may arrive in any order."""
        self._require_shown(seen.search_id, "doc_ids", seen.doc_ids)
        _update_seen(self._connection("FULL"), seen)

    def record_collected(
        self, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]], reports: Sequence[Seen]
    ) -> None:
        """What replicas took in, where nobody can be told of a mistake. The same events again change nothing."""
        with self._connection("FULL") as connection:
            connection.execute("BEGIN IMMEDIATE")
            for page in pages:
                _insert_page(connection, page)
            for feedback, at in actions:
                with suppress(RequestError):
                    with suppress(UnknownSearchError):  # its search may still be in another replica's spool
                        self._require_shown(feedback.search_id or NO_SEARCH, "doc_id", [feedback.doc_id])
                    _insert_action(connection, feedback, at)
            for search_id in {*(page.search_id for page in pages), *(feedback.search_id for feedback, _ in actions)}:
                _tie_to_search(connection, search_id)
            for seen in reports:
                with suppress(RequestError):
                    self._require_shown(seen.search_id, "doc_ids", seen.doc_ids)
                    _update_seen(connection, seen)

    def searches(self, since: datetime | None = None, ids: Iterable[str] | None = None) -> pl.DataFrame:
        select = f"SELECT {', '.join(LIVE_SEARCHES)} FROM searches WHERE {_RECENT}{_chosen(ids)}"
        return self._select(LIVE_SEARCHES, select, *self._parameters(since, ids))

    def search_names(self, since: datetime | None = None) -> pl.DataFrame:
        schema = pl.Schema({name: LIVE_SEARCHES[name] for name in ("search_id", "query", "timestamp")})
        return self._select(schema, f"SELECT {', '.join(schema)} FROM searches WHERE {_RECENT}", micros(since))

    def actions(self, since: datetime | None = None, ids: Iterable[str] | None = None) -> pl.DataFrame:
        return self._select(ACTIONS, _ACTIONS.format(_RECENT + _chosen(ids)), *self._parameters(since, ids))

    def _parameters(self, since: datetime | None, ids: Iterable[str] | None) -> list[object]:
        return [micros(since), *([json.dumps(list(ids))] if ids is not None and self.path.exists() else [])]

    def purchases(self, since: datetime | None = None) -> pl.DataFrame:
        """Those that came with no search, as they arrived: repeats are still in."""
        select = f"SELECT {', '.join(PURCHASES)} FROM purchases WHERE timestamp >= ? ORDER BY timestamp"
        return self._select(PURCHASES, select, micros(since))

    def acting_visitors(self) -> pl.DataFrame:
        """Who did anything, and when; with no search too."""
        schema = pl.Schema({name: PURCHASES[name] for name in (*VISITOR_IDS, "timestamp")})
        return self._select(schema, f"SELECT {', '.join(schema)} FROM actions")

    def counts(self) -> tuple[int, ...]:
        """Changes whenever an event is added."""
        tables = ", ".join(f"(SELECT count(*) FROM {table})" for table in ("searches", "actions", "purchases"))
        rows = self._select(pl.Schema(dict.fromkeys("abc", pl.Int64())), f"SELECT {tables}")
        return rows.row(0) if rows.height else (0, 0, 0)

    def erase(self, search_ids: Sequence[str], user_id: str, visits: Collection[tuple[str, date]]) -> None:
        """These searches, and the actions and purchases of this user, or of nobody in these sessions on these days."""
        anonymous = f"user_id IS NULL AND session_id || ' ' || date(timestamp / 1000000, 'unixepoch') {_AMONG}"
        named = json.dumps([f"{session} {day}" for session, day in visits])
        self._delete(
            (f"DELETE FROM actions WHERE search_id {_AMONG}", json.dumps(search_ids)),
            (f"DELETE FROM searches WHERE search_id {_AMONG}", json.dumps(search_ids)),
            *((f"DELETE FROM {table} WHERE user_id = ?", user_id) for table in ("purchases", "actions")),
            *((f"DELETE FROM {table} WHERE {anonymous}", named) for table in ("purchases", "actions")),
        )
        self._empty_write_ahead_log()

    def erase_before(self, moment: datetime) -> None:
        """A few thousand searches at a time, since no other can be logged meanwhile."""
        old = "SELECT search_id FROM searches WHERE timestamp < ?"
        for some in self._select(pl.Schema({"search_id": pl.String()}), old, micros(moment)).iter_slices(
            ERASED_AT_ONCE
        ):
            ids = json.dumps(some["search_id"].to_list())
            self._delete(*((f"DELETE FROM {table} WHERE search_id {_AMONG}", ids) for table in ("actions", "searches")))
            time.sleep(GIVE_WAY_SECONDS)
        self._delete(
            *((f"DELETE FROM {name} WHERE timestamp < ?", micros(moment)) for name in ("actions", "purchases"))
        )
        self._empty_write_ahead_log()

    def reader(self) -> sqlite3.Connection:
        return self._connection("NORMAL")

    def _delete(self, *statements: tuple[str, object]) -> None:
        if not self.path.exists():
            return
        with self._private_connection() as connection:
            connection.execute("BEGIN IMMEDIATE")
            for statement, parameter in statements:
                connection.execute(statement, [parameter])
            connection.execute("COMMIT")

    def _empty_write_ahead_log(self) -> None:
        """It still holds the old pages. Each try is short, since searches wait while it waits for a reader."""
        if not self.path.exists():
            return
        with self._private_connection() as connection:
            connection.execute("PRAGMA busy_timeout = 50")
            for _ in range(CHECKPOINT_TRIES):
                if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    return
                time.sleep(GIVE_WAY_SECONDS)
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
        with (
            explained_sqlite(self.path, "move it away and lose the service's events"),
            closing(open_sqlite(self.path, _SCHEMA, FORMAT)) as connection,
        ):
            yield connection

    def _connection(self, synchronous: Literal["NORMAL", "FULL"]) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._thread, synchronous, None)
        if connection is None:
            connection = open_sqlite(self.path, _SCHEMA, FORMAT)
            connection.execute(f"PRAGMA synchronous = {synchronous}")
            setattr(self._thread, synchronous, connection)
        return connection


def _chosen(ids: Iterable[str] | None) -> str:
    return "" if ids is None else f" AND search_id {_AMONG}"


def _insert_page(connection: sqlite3.Connection, page: Shown) -> None:
    trial, scores = page.experiment, [stored_scores(page.scores, doc_id) for doc_id in page.ids if page.scores.by_name]
    connection.execute(
        "INSERT INTO searches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        (
            *(page.search_id, micros(page.at), page.query, real_id(page.session_id), real_id(page.user_id)),
            *(page.ranker, page.model, page.first_position, json.dumps(page.ids)),
            *((trial.name, trial.arm, trial.teams, trial.found_by) if trial else [None] * 4),
            json.dumps(scores) if any(scores) else None,
        ),
    )


def _update_seen(connection: sqlite3.Connection, seen: Seen) -> None:
    ids = list(dict.fromkeys(seen.doc_ids))
    connection.execute(
        "UPDATE searches SET seen = ? WHERE search_id = ? AND coalesce(json_array_length(seen), -1) < ?",
        (json.dumps(ids), seen.search_id, len(ids)),
    )


def _insert_action(connection: sqlite3.Connection, feedback: Feedback, at: datetime) -> None:
    ids = {name: real_id(getattr(feedback, name)) for name in VISITOR_IDS}
    fields = feedback.model_dump() | ids | {"at": micros(at)}
    if feedback.search_id is None:
        if feedback.action == "purchase":
            insert = "INSERT OR IGNORE INTO purchases VALUES (:user_id, :session_id, :doc_id, :event_id, :at, :value)"
            connection.execute(insert, fields)
        # With no search to tell two visitors' actions apart, their ids do.
        who = json.dumps([feedback.user_id, feedback.session_id, feedback.event_id])
        fields |= {"search_id": NO_SEARCH, "event_id": who}
    connection.execute(
        """INSERT INTO actions VALUES (:search_id, :doc_id, :action, coalesce(:event_id, ''), :at,
            :dwell_seconds, :value, :user_id, :session_id)
        ON CONFLICT DO UPDATE SET value = coalesce(value, :value),
            dwell_seconds = coalesce(max(dwell_seconds, :dwell_seconds), dwell_seconds, :dwell_seconds)""",
        fields,
    )


def _require_same_visitor(connection: sqlite3.Connection, page: Shown) -> None:
    stored = connection.execute("SELECT user_id, session_id FROM searches WHERE search_id = ?", [page.search_id])
    given = map(real_id, (page.user_id, page.session_id))
    if any(old and new and old != new for old, new in zip(stored.fetchone(), given, strict=True)):
        raise RequestError("id", f"{page.search_id!r} is already the id of another visitor's ranking")


def _tie_to_search(connection: sqlite3.Connection, search_id: str | None) -> None:
    """Give a search's ids to its actions. None may be earlier than it, or a slow clock would let it foresee them."""
    found = connection.execute("SELECT timestamp, user_id, session_id FROM searches WHERE search_id = ?", [search_id])
    for at, *ids in found.fetchall():
        connection.execute(
            """UPDATE actions SET timestamp = max(timestamp, ?), user_id = coalesce(user_id, ?),
                session_id = coalesce(session_id, ?) WHERE search_id = ?""",
            (at, *ids, search_id),
        )


def micros(moment: datetime | None) -> int:
    return round(moment.timestamp() * 1e6) if moment else 0
