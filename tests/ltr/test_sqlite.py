import sqlite3
from contextlib import closing

import pytest

from ltr.errors import DamagedError
from ltr.storage.sqlite import SqliteFile, format_of, transaction

SCHEMA = "CREATE TABLE IF NOT EXISTS notes (text);"
ADD_AUTHOR = "ALTER TABLE notes ADD COLUMN author;"


def test_a_writer_migrates_and_a_reader_does_not(tmp_path):
    SqliteFile(tmp_path / "db", SCHEMA).writer("FULL").execute("INSERT INTO notes VALUES ('a')")
    newer = SqliteFile(tmp_path / "db", SCHEMA, migrations=[ADD_AUTHOR])
    assert format_of(newer.reader()) == 1
    assert newer.writer("FULL").execute("SELECT text, author FROM notes").fetchall() == [("a", None)]
    with pytest.raises(DamagedError, match="has format 2, from a newer ltr"):
        SqliteFile(tmp_path / "db", SCHEMA).reader()


def test_a_migration_that_fails_changes_nothing_and_holds_no_lock(tmp_path):
    old = SqliteFile(tmp_path / "db", SCHEMA, timeout=0).writer("FULL")
    broken = SqliteFile(tmp_path / "db", SCHEMA, migrations=[f"{ADD_AUTHOR} DROP TABLE missing;"])
    with pytest.raises(sqlite3.OperationalError, match="missing"):
        broken.writer("FULL")
    old.execute("INSERT INTO notes VALUES ('a')")
    assert format_of(old) == 1


def test_a_file_from_before_formats_keeps_its_rows(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as old:
        old.executescript(f"{SCHEMA} INSERT INTO notes VALUES ('a');")
    connection = SqliteFile(tmp_path / "db", SCHEMA).writer("OFF")
    assert (format_of(connection), connection.execute("SELECT * FROM notes").fetchall()) == (1, [("a",)])


def test_a_transaction_is_all_or_none(tmp_path):
    connection = SqliteFile(tmp_path / "db", SCHEMA).writer("FULL")
    with pytest.raises(sqlite3.OperationalError), transaction(connection):
        connection.execute("INSERT INTO notes VALUES ('a')").execute("INSERT INTO missing VALUES (1)")
    assert connection.execute("SELECT * FROM notes").fetchall() == []


def test_a_file_is_opened_again_once_it_is_replaced(tmp_path):
    for name in ("db", "new"):
        SqliteFile(tmp_path / name, SCHEMA, write_ahead_log=False).writer("FULL").execute(
            "INSERT INTO notes VALUES (?)", [name]
        )
    file = SqliteFile(tmp_path / "db", SCHEMA)
    assert file.reader().execute("SELECT * FROM notes").fetchall() == [("db",)]
    (tmp_path / "new").replace(tmp_path / "db")
    assert file.reader().execute("SELECT * FROM notes").fetchall() == [("new",)]
