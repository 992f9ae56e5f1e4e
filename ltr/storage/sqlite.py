"""Opening the workspace's SQLite files."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from ltr.errors import DamagedError, LtrError


def open_sqlite(path: Path, schema: str, version: int) -> sqlite3.Connection:
    """Made from `schema` if it is new. Any process may be the first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):  # switching to WAL does not wait for another process
        connection = sqlite3.connect(path, timeout=10, isolation_level=None)
        connection.execute("PRAGMA secure_delete = ON")  # always, or a moved row would outlive its erasure
        if (found := connection.execute("PRAGMA user_version").fetchone()[0]) == 0:
            connection.executescript(
                f"PRAGMA journal_mode = WAL; BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;"
            )
        elif found != version:
            raise DamagedError(f"{path} has format {found}, from a newer ltr. Upgrade ltr.")
    return connection


@contextmanager
def explained_sqlite(path: Path, remedy: str) -> Iterator[None]:
    """SQLite's own messages do not say which file."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise LtrError(f"{path} cannot be used just now ({error}).") from None
    except sqlite3.DatabaseError as error:
        raise DamagedError(f"{path} cannot be read ({error}). Restore it, or {remedy}.") from None
