"""A workspace: `ltr.toml`, and where each kind of state lives beside it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from ltr.errors import InputError, LtrError, RequestError
from ltr.settings import SETTINGS_FILE, Settings, read_settings
from ltr.storage.atomic import sweep
from ltr.storage.inventory import STATE_FOLDER
from ltr.storage.sqlite import explained_sqlite

REPLICA = "replica.json"  # marks a folder that only follows another workspace


@dataclass(frozen=True)
class Folder:
    """A workspace's paths and locks. They need no settings, so a slip in ltr.toml cannot hold back a rollback."""

    root: Path

    @staticmethod
    def find(folder: str | Path) -> "Folder":
        root = Path(folder).expanduser().resolve()
        if not (root / SETTINGS_FILE).is_file():
            raise InputError(
                f"{root} is not a workspace: it has no {SETTINGS_FILE}. Create one with `ltr init CATALOG`, "
                "or name yours with `ltr -C FOLDER ...`."
            )
        return Folder(root)

    @property
    def state(self) -> Path:
        return self.root / STATE_FOLDER

    @property
    def indexes(self) -> Path:
        return self.state / "indexes"

    @property
    def models(self) -> Path:
        return self.state / "models"

    @property
    def popular(self) -> Path:
        return self.state / "popular"

    @property
    def ui_port(self) -> Path:
        """That `ltr ui` last listened on."""
        return self.mlflow / "port"

    @property
    def events(self) -> Path:
        return self.state / "events"

    @property
    def past_values(self) -> Path:
        return self.events / "catalog"

    @property
    def experiments(self) -> Path:
        return self.state / "experiments.json"

    @property
    def exported_features(self) -> Path:
        return self.state / "features.parquet"

    @property
    def edit_queue(self) -> Path:
        return self.state / "edit-queue.sqlite"

    @property
    def edit_failure(self) -> Path:
        """Why the queued edits could not be indexed, when that was last tried."""
        return self.state / "edit-queue.error"

    @property
    def spool(self) -> Path:
        return self.state / "spool.sqlite"

    @property
    def order_cache(self) -> Path:
        return self.state / "pages.cache"

    @property
    def journal(self) -> Path:
        return self.state / "journal.json"

    @property
    def edits(self) -> Path:
        return self.state / "edits.json"

    @property
    def identity(self) -> Path:
        return self.state / "identity.json"

    @property
    def admin_key(self) -> Path:
        return self.state / "admin.key"

    @property
    def release(self) -> Path:
        return self.state / "release.json"

    @property
    def mlflow(self) -> Path:
        return self.state / "mlflow"

    @property
    def runs(self) -> Path:
        return self.mlflow / "mlflow.db"

    @property
    def is_replica(self) -> bool:
        return (self.state / REPLICA).exists()

    def require_sound_runs(self) -> None:
        if self.runs.exists():
            remedy = "move it away and lose the past runs; the models stay"
            with explained_sqlite(self.runs, remedy), closing(sqlite3.connect(self.runs, timeout=10)) as database:
                if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise sqlite3.DatabaseError(verdict.splitlines()[-1])

    def name_of(self, file: Path) -> str:
        """A path that still names the file after the workspace has moved, if the file is inside it."""
        path = file.parent.resolve() / file.name  # a link to the latest export stays a link
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    @contextmanager
    def indexing(self) -> Iterator[None]:
        """One build at a time. The service's edits take only this lock, so they need not wait for training."""
        self.state.mkdir(exist_ok=True)
        with FileLock(self.state / "index.lock", is_singleton=True):
            for folder in (self.indexes, self.past_values):
                sweep(folder)
            yield

    def counting(self) -> FileLock:
        """Held while what is popular is replaced, or uploaded."""
        self.state.mkdir(exist_ok=True)
        return FileLock(self.state / "popular.lock")

    @contextmanager
    def writing(self, *, wait: bool = False) -> Iterator[None]:
        """One command changes a workspace at a time, and may nest these. Serving never takes this lock."""
        self.state.mkdir(exist_ok=True)
        lock = FileLock(self.state / "writer.lock", is_singleton=True)
        try:
            lock.acquire(timeout=-1 if wait else 0)
        except Timeout:
            raise LtrError(f"Another ltr command is changing {self.root}. Try again when it has finished.") from None
        try:
            if lock.lock_counter == 1:  # what an outer block has there is still in use
                sweep(self.models)
            yield
        finally:
            lock.release()


@dataclass(frozen=True)
class Workspace(Folder):
    settings: Settings

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        root = Folder.find(folder).root
        return cls(root, read_settings(root / SETTINGS_FILE))

    @property
    def catalog(self) -> Path:
        return self.root / Path(self.settings.catalog.path).expanduser()

    def require_editable(self) -> None:
        if self.settings.cluster.attach:
            raise RequestError("documents", "the index is attached, and ltr never writes to it; change them there")
        if self.is_replica:
            raise RequestError("documents", "a replica takes no changes; send them to `ltr serve` where ltr trains")
