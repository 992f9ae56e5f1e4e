"""The workspace's SQLite files, which many threads and processes open at once."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock

from ltr.errors import DamagedError, LtrError
from ltr.storage import inventory

# SQLite's `synchronous`. With a write-ahead log, a commit under NORMAL survives a kill, and under FULL a power cut.
Durability = Literal["OFF", "NORMAL", "FULL"]
# For any file that holds visitors' events. It is always on, or a moved row would outlive its erasure.
SECURE_DELETE = "PRAGMA secure_delete = ON"
IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"  # one parameter, however long the list
GIVE_WAY_SECONDS = 0.15  # SQLite's waiting writers look again every tenth of a second
CHECKPOINT_TRIES = 150  # about half a minute in all
_NEEDS_SCRUBBING = "application_id"  # a number in the file's header that SQLite leaves to us, and commits like a row


class SqliteFile:
    """Made by whoever uses it first. Only a writer migrates it, so an old one can be read on a read-only disk."""

    def __init__(
        self,
        path: Path,
        schema: str,
        *,
        migrations: Sequence[str] = (),
        pragmas: Sequence[str] = (),
        timeout: float = 10,
        write_ahead_log: bool = True,
        irreplaceable: bool = False,
    ) -> None:
        """`schema` makes format 1, and each of `migrations` the next format. `pragmas` are set on each connection.

        `timeout` is how many seconds to wait for another writer. A file that is moved away while open is begun
        afresh, and the inventory remembers that of an `irreplaceable` one.
        """
        self.path = path
        self._scripts = [schema, *migrations]
        self._pragmas = pragmas
        self._timeout = timeout
        self._write_ahead_log = write_ahead_log
        self._irreplaceable = irreplaceable
        self._is_migrated = False
        self._thread = threading.local()

    def reader(self) -> sqlite3.Connection:
        """This thread's own connection, which stays open. The file may still have an older format."""
        return self._of_this_thread("NORMAL")

    def writer(self, durability: Durability) -> sqlite3.Connection:
        """This thread's own connection, which stays open. It commits each statement, outside a `transaction`."""
        connection = self._of_this_thread(durability)
        if not self._is_migrated:
            self.migrate(connection)
        return connection

    @contextmanager
    def opened(self, remedy: str) -> Iterator[sqlite3.Connection]:
        """A connection for one task, whose errors name the file and the `remedy` for damage."""
        with explained_sqlite(self.path, remedy), closing(self.connect()) as connection:
            yield connection

    def connect(self, durability: Durability = "FULL") -> sqlite3.Connection:
        if not self.path.exists():
            self._create()
        connection = sqlite3.connect(self.path, timeout=self._timeout, isolation_level=None)
        try:
            for pragma in (f"PRAGMA synchronous = {durability}", *self._pragmas):
                connection.execute(pragma)
            self._known_format(connection)
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                self.migrate(connection)
        except BaseException:
            connection.close()
            raise
        if self._irreplaceable:
            inventory.expect(self.path)
        return connection

    @contextmanager
    def erasing(self, connection: sqlite3.Connection) -> Iterator[None]:
        """A transaction that deletes rows, of which the next `scrub` leaves no trace, even after a crash."""
        with transaction(connection):
            before = connection.total_changes
            yield
            if connection.total_changes > before:
                connection.execute(f"PRAGMA {_NEEDS_SCRUBBING} = 1")

    def scrub(self, remedy: str) -> None:
        """Even with `secure_delete`, a page that was split keeps copies of its rows, and the log keeps old pages."""
        with self.opened(remedy) as connection:
            if not connection.execute(f"PRAGMA {_NEEDS_SCRUBBING}").fetchone()[0]:
                return
            connection.execute("VACUUM")
            # Each try is short, since writers wait while it waits for a reader.
            connection.execute("PRAGMA busy_timeout = 50")
            for _ in range(CHECKPOINT_TRIES):
                was_blocked = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                if not was_blocked:
                    connection.execute(f"PRAGMA busy_timeout = {self._timeout * 1000:.0f}")
                    connection.execute(f"PRAGMA {_NEEDS_SCRUBBING} = 0")
                    return
                time.sleep(GIVE_WAY_SECONDS)
        raise LtrError(f"A reader of {self.path} kept deleted rows on disk. Run the command again.")

    def migrate(self, connection: sqlite3.Connection) -> None:
        """To the latest format, wholly or not at all."""
        latest = len(self._scripts)
        if self._known_format(connection) < latest:
            with FileLock(f"{self.path}.lock"), connection:  # switching to WAL does not wait for another process
                if self._write_ahead_log:
                    connection.execute("PRAGMA journal_mode = WAL")
                # Asked again, since another process may have had the lock first.
                scripts = "".join(self._scripts[self._known_format(connection) :])
                connection.executescript(f"BEGIN IMMEDIATE; {scripts} PRAGMA user_version = {latest}; COMMIT;")
        self._is_migrated = True

    def _known_format(self, connection: sqlite3.Connection) -> int:
        found = format_of(connection)
        if found > len(self._scripts):
            raise DamagedError(f"{self.path} has format {found}, from a newer ltr. Upgrade ltr.")
        return found

    def _create(self) -> None:
        """A file that was moved away has left its log, which open connections still write to."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock"):
            if not self.path.exists():
                inventory.begin_afresh(self.path)
                for companion in ("wal", "shm"):
                    Path(f"{self.path}-{companion}").unlink(missing_ok=True)
                self.path.touch()

    def _of_this_thread(self, durability: Durability) -> sqlite3.Connection:
        opened: tuple[sqlite3.Connection, int | None] | None = getattr(self._thread, durability, None)
        if opened:
            connection, opened_inode = opened
            if opened_inode == self._inode():
                return connection
            with suppress(sqlite3.Error):  # so that the moved file has all that was written to it
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            self._is_migrated = False
        connection = self.connect(durability)
        setattr(self._thread, durability, (connection, self._inode()))
        return connection

    def _inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return None


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """All or none. It takes the write lock at once, since SQLite does not wait to turn a reader into a writer."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield connection


@contextmanager
def explained_sqlite(path: Path, remedy: str) -> Iterator[None]:
    """SQLite's own messages do not say which file."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise LtrError(f"{path} cannot be used just now ({error}).") from None
    except sqlite3.DatabaseError as error:
        raise DamagedError(f"{path} cannot be read ({error}). Restore it, or {remedy}.") from None
