"""What the service showed and heard back, in SQLite so that every worker can write at once."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl

from ltr.errors import LtrError, RequestError
from ltr.features.events import live_tables as tables
from ltr.features.events.bots import VISITOR_IDS
from ltr.features.events.feedback import Feedback, Seen, UnknownSearchError
from ltr.features.events.schema import ACTIONS, LIVE_SEARCHES, PURCHASES, SINCE_FORMAT_2, TIME, micros
from ltr.features.events.shown import Shown
from ltr.storage.sqlite import IN_JSON_LIST, SECURE_DELETE, SqliteFile, format_of, transaction

ERASED_AT_ONCE = 5000  # searches; no other can be logged meanwhile
CHECKPOINT_TRIES = 150  # about half a minute in all
GIVE_WAY_SECONDS = 0.15  # SQLite's waiting writers look again every tenth of a second
FETCHED_ROWS = 100_000  # held as Python objects at once
_REMEDY = "move it away and lose the service's events"
_ACTIONS = """
SELECT search_id, doc_id, min(timestamp), max(action = 'add_to_cart'), max(action = 'purchase'), max(dwell_seconds),
    sum(iif(action = 'purchase', value, NULL)), min(user_id), min(session_id)
FROM actions WHERE {} AND search_id != '' GROUP BY search_id, doc_id
"""
_LIST = pl.List(pl.String)


class LiveEvents:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = SqliteFile(path, tables.SCHEMA, migrations=tables.MIGRATIONS, pragmas=[SECURE_DELETE])

    def record_search(self, page: Shown) -> None:
        """Survives the process being killed; a power cut may lose the last moment's searches."""
        tables.insert_page(self._file.writer("NORMAL"), page)

    def record_feedback(self, feedback: Feedback) -> None:
        """On disk, with its search, when this returns. Sending it again changes nothing but a longer dwell."""
        feedback.require_someone()
        if feedback.search_id is not None:
            tables.require_shown(self._file.writer("FULL"), feedback.search_id, "doc_id", [feedback.doc_id])
        self.record_reported([], [(feedback, datetime.now(UTC))])

    def record_reported(self, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]]) -> None:
        """All or none, and on disk when this returns. An action may come before its page, or have none."""
        with transaction(self._file.writer("FULL")) as connection:
            for page in pages:
                tables.insert_page(connection, page)
                tables.require_same_visitor(connection, page)
            for feedback, at in actions:
                tables.insert_action(connection, feedback, at)
            for search_id in _search_ids(pages, actions):
                tables.tie_to_search(connection, search_id)

    def record_seen(self, seen: Seen) -> None:
        """The longest report stands, so those of a scrolling page may arrive in any order."""
        connection = self._file.writer("FULL")
        tables.require_shown(connection, seen.search_id, "doc_ids", seen.doc_ids)
        tables.update_seen(connection, seen)

    def record_collected(
        self, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]], reports: Sequence[Seen]
    ) -> None:
        """What replicas took in, where nobody can be told of a mistake. The same events again change nothing."""
        with transaction(self._file.writer("FULL")) as connection:
            for page in pages:
                tables.insert_page(connection, page)
            for feedback, at in actions:
                with suppress(RequestError):
                    with suppress(UnknownSearchError):  # its search may still be in another replica's spool
                        its_search = feedback.search_id or tables.NO_SEARCH
                        tables.require_shown(connection, its_search, "doc_id", [feedback.doc_id])
                    tables.insert_action(connection, feedback, at)
            for search_id in _search_ids(pages, actions):
                tables.tie_to_search(connection, search_id)
            for seen in reports:
                with suppress(RequestError):
                    tables.require_shown(connection, seen.search_id, "doc_ids", seen.doc_ids)
                    tables.update_seen(connection, seen)

    def searches(self, since: datetime | None = None, ids: Iterable[str] | None = None) -> pl.DataFrame:
        lacking = self._lacking_columns()
        columns = ", ".join("NULL" if name in lacking else name for name in LIVE_SEARCHES)
        condition, parameters = self._where(since, ids)
        return self._select(LIVE_SEARCHES, f"SELECT {columns} FROM searches WHERE {condition}", parameters)

    def search_names(self, since: datetime | None = None) -> pl.DataFrame:
        names = ("search_id", "query", "timestamp", "user_id", "session_id")
        schema = pl.Schema({name: LIVE_SEARCHES[name] for name in names})
        return self._select(schema, f"SELECT {', '.join(schema)} FROM searches WHERE timestamp >= ?", [micros(since)])

    def actions(self, since: datetime | None = None, ids: Iterable[str] | None = None) -> pl.DataFrame:
        condition, parameters = self._where(since, ids)
        return self._select(ACTIONS, _ACTIONS.format(condition), parameters)

    def purchases(self, since: datetime | None = None) -> pl.DataFrame:
        """Those that came with no search, as they arrived: repeats are still in."""
        select = f"SELECT {', '.join(PURCHASES)} FROM purchases WHERE timestamp >= ? ORDER BY timestamp"
        return self._select(PURCHASES, select, [micros(since)])

    def acting_visitors(self) -> pl.DataFrame:
        """Who did anything, and when; with no search too."""
        schema = pl.Schema({name: PURCHASES[name] for name in (*VISITOR_IDS, "timestamp")})
        return self._select(schema, f"SELECT {', '.join(schema)} FROM actions")

    def counts(self) -> tuple[int, ...]:
        """Changes whenever an event is added."""
        schema = pl.Schema(dict.fromkeys(["searches", "actions", "purchases"], pl.Int64()))
        counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in schema)
        rows = self._select(schema, f"SELECT {counts}")
        return rows.row(0) if rows.height else (0, 0, 0)

    def erase(self, search_ids: Sequence[str], user_id: str, visits: Collection[tuple[str, date]]) -> None:
        """These searches, and the actions and purchases of this user, or of nobody in these sessions on these days."""
        anonymous = f"user_id IS NULL AND session_id || ' ' || date(timestamp / 1000000, 'unixepoch') {IN_JSON_LIST}"
        session_days = json.dumps([f"{session} {day}" for session, day in visits])
        deletions = _deleting_searches(search_ids)
        for table in ("purchases", "actions"):
            deletions.append((f"DELETE FROM {table} WHERE user_id = ?", user_id))
            deletions.append((f"DELETE FROM {table} WHERE {anonymous}", session_days))
        self._delete(deletions)
        self._empty_write_ahead_log()

    def erase_before(self, moment: datetime) -> None:
        until = micros(moment)
        select = "SELECT search_id FROM searches WHERE timestamp < ?"
        expired = self._select(pl.Schema({"search_id": pl.String()}), select, [until])
        for some in expired.iter_slices(ERASED_AT_ONCE):
            self._delete(_deleting_searches(some["search_id"].to_list()))
            time.sleep(GIVE_WAY_SECONDS)
        self._delete([(f"DELETE FROM {table} WHERE timestamp < ?", until) for table in ("actions", "purchases")])
        self._empty_write_ahead_log()

    def reader(self) -> sqlite3.Connection:
        return self._file.reader()

    def _delete(self, deletions: Sequence[tuple[str, object]]) -> None:
        if not self.path.exists():
            return
        with self._file.opened(_REMEDY) as connection, transaction(connection):
            for statement, parameter in deletions:
                connection.execute(statement, [parameter])

    def _empty_write_ahead_log(self) -> None:
        """It still holds the old pages. Each try is short, since searches wait while it waits for a reader."""
        if not self.path.exists():
            return
        with self._file.opened(_REMEDY) as connection:
            connection.execute("PRAGMA busy_timeout = 50")
            for _ in range(CHECKPOINT_TRIES):
                was_blocked = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                if not was_blocked:
                    return
                time.sleep(GIVE_WAY_SECONDS)
        raise LtrError(f"A reader of {self.path} kept deleted events on disk. Run the command again.")

    def _lacking_columns(self) -> Sequence[str]:
        """Reading does not migrate the file, since the disk may be read-only."""
        if not self.path.exists():
            return ()
        with self._file.opened(_REMEDY) as connection:
            return SINCE_FORMAT_2 if format_of(connection) == 1 else ()

    def _where(self, since: datetime | None, ids: Iterable[str] | None) -> tuple[str, list[object]]:
        if ids is None:
            return "timestamp >= ?", [micros(since)]
        wanted = list(ids) if self.path.exists() else []  # an ingest may ask for millions
        return f"timestamp >= ? AND search_id {IN_JSON_LIST}", [micros(since), json.dumps(wanted)]

    def _select(self, schema: pl.Schema, statement: str, parameters: Sequence[object] = ()) -> pl.DataFrame:
        stored = {name: _stored_type(kind) for name, kind in schema.items()}
        chunks = [pl.DataFrame(schema=stored)]
        if self.path.exists():
            with self._file.opened(_REMEDY) as connection:
                rows = connection.execute(statement, parameters)
                while chunk := rows.fetchmany(FETCHED_ROWS):
                    chunks.append(pl.DataFrame(chunk, stored, orient="row"))
        lists = (pl.col(name).str.json_decode(kind) for name, kind in schema.items() if kind == _LIST)
        return pl.concat(chunks).with_columns(lists).cast(schema)


def _search_ids(pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]]) -> set[str | None]:
    return {feedback.search_id for feedback, _ in actions} | {page.search_id for page in pages}


def _deleting_searches(search_ids: Sequence[str]) -> list[tuple[str, object]]:
    ids = json.dumps(search_ids)
    return [(f"DELETE FROM {table} WHERE search_id {IN_JSON_LIST}", ids) for table in ("actions", "searches")]


def _stored_type(kind: pl.DataType) -> pl.DataType:
    """SQLite holds times and flags as integers, and lists as JSON."""
    if kind in (TIME, pl.Boolean):
        return pl.Int64()
    return pl.String() if kind == _LIST else kind
