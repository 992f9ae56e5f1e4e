"""The files of the service's events: live.sqlite for the latest, and an archive of the same layout for each month.

Searches wait while live.sqlite is rewritten, as an erasure needs, so it is kept small.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path

import polars as pl

from ltr.features.events import live_tables as tables
from ltr.features.events.schema import TIME, micros
from ltr.storage.sqlite import GIVE_WAY_SECONDS, IN_JSON_LIST, SECURE_DELETE, SqliteFile, format_of, transaction

ARCHIVED_AFTER = timedelta(days=2)
MOVED_AT_ONCE = 5000  # rows; no search can be logged meanwhile
FETCHED_ROWS = 100_000  # held as Python objects at once
_REMEDY = "move it away and run `ltr accept-loss`, which loses the events in it"
_IS_MOSTLY_EMPTY = "SELECT 2 * freelist_count > page_count FROM pragma_freelist_count, pragma_page_count"
_LIST = pl.List(pl.String)


class LiveFiles:
    def __init__(self, path: Path) -> None:
        self.current = _events_file(path)
        self._folder = path.parent / "archive"
        self._archives: dict[str, SqliteFile] = {}

    def archives(self, since: datetime | None = None) -> list[SqliteFile]:
        """The latest first."""
        first = _month(micros(since))
        months = sorted((path.stem for path in self._folder.glob("[0-9]*.sqlite")), reverse=True)
        return [self._archive(month) for month in months if month >= first]

    def existing(self, since: datetime | None = None) -> list[SqliteFile]:
        """In the order in which rows move, so that a reader misses none that is moved meanwhile."""
        return [file for file in (self.current, *self.archives(since)) if file.path.exists()]

    def select(
        self,
        schema: pl.Schema,
        statement: str | Callable[[int], str],
        parameters: Sequence[object] = (),
        since: datetime | None = None,
    ) -> pl.DataFrame:
        """A `statement` may depend on the file's format. Reading does not migrate it: the disk may be read-only."""
        stored = {name: _stored_type(kind) for name, kind in schema.items()}
        chunks = [pl.DataFrame(schema=stored)]
        for file in self.existing(since):
            with file.opened(_REMEDY) as connection:
                text = statement if isinstance(statement, str) else statement(format_of(connection))
                rows = connection.execute(text, parameters)
                while chunk := rows.fetchmany(FETCHED_ROWS):
                    chunks.append(pl.DataFrame(chunk, stored, orient="row"))
        lists = (pl.col(name).str.json_decode(kind) for name, kind in schema.items() if kind == _LIST)
        return pl.concat(chunks).with_columns(lists).cast(schema)

    def archive(self) -> None:
        """The caller holds the event log's lock."""
        if not self.current.path.exists():
            return
        until = micros(datetime.now(UTC) - ARCHIVED_AFTER)
        with self.current.opened(_REMEDY) as connection:
            self.current.migrate(connection)
            for table in tables.TABLES:
                while self._move_some(connection, table, until) == MOVED_AT_ONCE:
                    time.sleep(GIVE_WAY_SECONDS)
            is_mostly_empty = connection.execute(_IS_MOSTLY_EMPTY).fetchone()[0]
        if is_mostly_empty:  # otherwise the next day's events fill the room
            self.current.scrub(_REMEDY)

    def erase(self, deletions: Sequence[tuple[str, object]], *, is_routine: bool = False) -> None:
        """A routine erasure does not hold up searches to rewrite live.sqlite, whose pages are soon used again."""
        self.archive()
        for file in self.existing():
            with file.opened(_REMEDY) as connection, file.erasing(connection):
                for statement, parameter in deletions:
                    connection.execute(statement, [parameter])
            if not (is_routine and file is self.current):
                file.scrub(_REMEDY)

    def _move_some(self, connection: sqlite3.Connection, table: str, until: int) -> int:
        """A crash between the two commits leaves a row in both files, and readers take it once."""
        with self.current.erasing(connection):
            select = f"SELECT rowid, timestamp, * FROM {table} WHERE timestamp < ? ORDER BY timestamp LIMIT ?"
            rows = connection.execute(select, [until, MOVED_AT_ONCE]).fetchall()
            for month, own in groupby(rows, key=lambda row: _month(row[1])):
                with self._archive(month).opened(_REMEDY) as archive, transaction(archive):
                    tables.copy_rows(archive, table, [row[2:] for row in own])
            connection.execute(f"DELETE FROM {table} WHERE rowid {IN_JSON_LIST}", [json.dumps([r[0] for r in rows])])
        return len(rows)

    def _archive(self, month: str) -> SqliteFile:
        if month not in self._archives:
            self._archives[month] = _events_file(self._folder / f"{month}.sqlite")
        return self._archives[month]


def _events_file(path: Path) -> SqliteFile:
    return SqliteFile(path, tables.SCHEMA, migrations=tables.MIGRATIONS, pragmas=[SECURE_DELETE], irreplaceable=True)


def _month(microseconds: int) -> str:
    return time.strftime("%Y-%m", time.gmtime(microseconds // 1_000_000))


def _stored_type(kind: pl.DataType) -> pl.DataType:
    """SQLite holds times and flags as integers, and lists as JSON."""
    if kind in (TIME, pl.Boolean):
        return pl.Int64()
    return pl.String() if kind == _LIST else kind
