"""What each visitor saw and clicked. Serving and training both read it here, as of the request's time."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from ltr.errors import LtrError
from ltr.features.events.bots import VISITOR_IDS, real_id, somebody
from ltr.features.events.feedback import VERDICTS
from ltr.features.events.live import LiveEvents
from ltr.features.events.live_tables import BY_VISITOR
from ltr.features.events.schema import micros
from ltr.features.events.search_identity import SEARCH, with_starts
from ltr.features.events.store import BatchStore
from ltr.ranking.context import Activity
from ltr.storage.batches import batch_parts
from ltr.storage.sqlite import SECURE_DELETE, SqliteFile, transaction

# How much of a visitor's past one request reads.
LATEST_CLICKS = 100
LATEST_PAGES = 10
LOOKED_AT = 30  # results of each page
USER_MEMORY = timedelta(days=90)
SESSION_MEMORY = timedelta(days=1)  # session ids are often reused

# The columns that it shares with the live log are named alike, so that one query reads both.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS batches (batch TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS searches (batch, search_id, timestamp, user_id, session_id, doc_ids);
CREATE TABLE IF NOT EXISTS actions (batch, search_id, timestamp, user_id, session_id, doc_id, action);
{BY_VISITOR}
"""
_LARGE_CACHE = "PRAGMA cache_size = -250000"  # in KiB, for filling the indexes
_NAMED = pl.any_horizontal(somebody(name).is_not_null() for name in VISITOR_IDS)
_OF_USER = "user_id = :user AND timestamp >= :user_from"
# On a shared computer, the session may hold another person's clicks too.
_OF_SESSION = "session_id = :session AND timestamp >= :session_from AND coalesce(user_id = :user, 1)"


class VisitorHistory:
    """Live events are read where they are. Ingested ones are copied to a database that can always be made again."""

    def __init__(self, path: Path, store: BatchStore, live: LiveEvents) -> None:
        self._path = path
        self._store = store
        self._live = live
        self._for_copying = SqliteFile(path, _SCHEMA, pragmas=[SECURE_DELETE, _LARGE_CACHE])
        self._for_requests = SqliteFile(path, _SCHEMA, timeout=1)

    def before(self, moment: datetime, user_id: str | None, session_id: str | None) -> dict[str, Activity]:
        user = real_id(user_id)
        session = real_id(session_id)
        if not (user or session):
            return {}
        now = micros(moment)
        who = {"user": user, "session": session, "now": now}
        who |= {"user_from": micros(moment - USER_MEMORY), "session_from": micros(moment - SESSION_MEMORY)}
        since = moment - (USER_MEMORY if user else SESSION_MEMORY)
        pages = self._latest("doc_ids", "searches", LATEST_PAGES, who, since)
        actions = self._latest("doc_id, action, coalesce(session_id, '')", "actions", LATEST_CLICKS, who, since)
        return activities(now, session, [(search, json.loads(ids)) for _, search, ids in pages], actions)

    def catch_up(self) -> None:
        """Copy the batches that are new, and drop those that were undone or had events erased."""
        with self._store.lock():
            try:
                self._copy_batches()
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:  # damaged
                for path in self._path.parent.glob(f"{self._path.name}*"):
                    path.unlink()
                self._copy_batches()

    def _copy_batches(self) -> None:
        stats = {path: path.stat() for path in self._store.paths("clicks")}
        named = {f"{path.stem} {stat.st_size} {stat.st_mtime_ns}": path for path, stat in stats.items()}
        with closing(self._for_copying.connect()) as database:
            self._for_copying.migrate(database)
            copied = {batch for (batch,) in database.execute("SELECT batch FROM batches")}
            with self._for_copying.erasing(database):
                for batch in copied - set(named):
                    for table in ("batches", "searches", "actions"):
                        database.execute(f"DELETE FROM {table} WHERE batch = ?", [batch])
            with transaction(database):
                for batch in sorted(set(named) - copied):
                    _copy_batch(database, batch, named[batch])
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._for_copying.scrub("delete it")

    def _latest(
        self, columns: str, table: str, count: int, who: dict[str, Any], since: datetime
    ) -> list[tuple[Any, ...]]:
        select = f"SELECT timestamp, search_id, {columns} FROM {table} WHERE timestamp < :now"
        conditions = [condition for name, condition in (("user", _OF_USER), ("session", _OF_SESSION)) if who[name]]
        try:
            rows = {
                row
                for database in self._databases(since)
                for whose in conditions
                for row in database.execute(f"{select} AND {whose} ORDER BY timestamp DESC LIMIT {count}", who)
            }
        except (sqlite3.Error, OSError) as error:
            raise LtrError(f"Visitors' earlier clicks in {self._path.parent} cannot be read ({error}).") from None
        return sorted(rows, reverse=True)[:count]

    def _databases(self, since: datetime) -> list[sqlite3.Connection]:
        files = (self._live.files.current, *self._live.files.archives(since), self._for_requests)
        return [file.reader() for file in files if file.path.exists()]


def activities(
    now: int, session: str | None, pages: list[tuple[str, list[str]]], actions: list[tuple[Any, ...]]
) -> dict[str, Activity]:
    """`actions` are (microseconds, search, document, action, session), the latest first."""
    shown = {(search, doc_id) for search, ids in pages for doc_id in ids[:LOOKED_AT]}
    verdicts = {(search, doc_id): action for _, search, doc_id, action, _ in reversed(actions) if action in VERDICTS}
    actions = [each for each in actions if verdicts.get(each[1:3]) != "not_helpful"]
    clicked = {(search, doc_id) for _, search, doc_id, _, _ in actions}
    bought = {doc_id for _, _, doc_id, action, _ in actions if action == "purchase"}
    last = {doc_id: ((now - at) / 1e6, its == session) for at, _, doc_id, _, its in reversed(actions)}
    views = Counter(doc_id for _, doc_id in shown | clicked)
    clicks = Counter(doc_id for _, doc_id in clicked)
    return {
        doc_id: Activity(views[doc_id], clicks[doc_id], doc_id in bought, *last.get(doc_id, ()))
        for doc_id in sorted(views)
    }


def _copy_batch(database: sqlite3.Connection, batch: str, path: Path) -> None:
    database.execute("INSERT INTO batches VALUES (?)", [batch])
    for part in batch_parts(path, _NAMED):
        for table, rows in _rows_of(part).items():
            insert = f"INSERT INTO {table} VALUES (?{', ?' * rows.width})"
            database.executemany(insert, ((batch, *row) for row in rows.iter_rows()))


def _rows_of(part: pl.DataFrame) -> dict[str, pl.DataFrame]:
    rows = with_starts(part).sort("position", "doc_id").with_columns(map(somebody, VISITOR_IDS))
    pages = rows.group_by(SEARCH).agg(pl.max(*VISITOR_IDS), pl.col("doc_id").head(LOOKED_AT))
    ids = pl.struct("doc_id").struct.json_encode().str.extract(r"(?s)(\[.*\])")
    # A file that does not say when a click came is taken to mean at once.
    at = pl.coalesce("acted_at", "timestamp")
    action = pl.when("converted").then(pl.lit("purchase")).otherwise(pl.lit("click"))
    return {
        "searches": pages.select("search_id", pl.col("started").dt.epoch("us"), *VISITOR_IDS, ids),
        "actions": rows.filter("clicked").select("search_id", at.dt.epoch("us"), *VISITOR_IDS, "doc_id", action=action),
    }
