"""Ingested files as numbered, immutable Parquet batches."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import polars as pl
from filelock import FileLock

from ltr.errors import InputError
from ltr.features.events.schema import SINCE_FORMAT_2
from ltr.storage import inventory
from ltr.storage.atomic import sweep
from ltr.storage.batches import batch_lock, batch_notes, batch_parts, batch_rows, read_batch, write_batch

BatchKind = Literal["clicks", "judgments"]
KINDS: tuple[BatchKind, ...] = ("clicks", "judgments")
UNDONE = "undone"


@dataclass(frozen=True)
class Batch:
    number: int
    kind: BatchKind
    at: datetime
    source: str
    rows: int


class BatchStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def lock(self) -> FileLock:
        return batch_lock(self._folder)

    def paths(self, kind: BatchKind) -> list[Path]:
        return sorted((self._folder / kind).glob("[0-9]*.parquet"))

    def undone(self, kind: BatchKind) -> list[Path]:
        return sorted((self._folder / kind / UNDONE).glob("[0-9]*.parquet"))

    def read(self, kind: BatchKind, schema: pl.Schema, where: pl.Expr | bool = True) -> pl.DataFrame:
        batches = (read_batch(path, where, _columns_in(path, schema)) for path in self.paths(kind))
        return pl.concat([pl.DataFrame(schema=schema), *batches], how="diagonal")

    def distinct(self, kind: BatchKind, schema: pl.Schema, where: pl.Expr | bool = True) -> pl.DataFrame:
        parts = (part.unique() for path in self.paths(kind) for part in batch_parts(path, where, schema.names()))
        return pl.concat([pl.DataFrame(schema=schema), *parts])

    def append(self, kind: BatchKind, rows: pl.LazyFrame, source: str) -> None:
        sweep(self._folder / kind)
        lost = [path for path in inventory.lost_files(self._folder.parent) if path.parent.name in KINDS]
        taken = (int(path.stem) for each in KINDS for path in self.paths(each) + self.undone(each) + lost)
        path = self._folder / kind / f"{max(taken, default=0) + 1:06}.parquet"
        write_batch(path, rows, source=source, at=datetime.now(UTC).isoformat())
        inventory.expect(path)

    def batches(self) -> list[Batch]:
        found = []
        for kind in KINDS:
            for path in self.paths(kind):
                notes = batch_notes(path)
                at = datetime.fromisoformat(notes["at"])
                found.append(Batch(int(path.stem), kind, at, notes["source"], batch_rows(path)))
        return sorted(found, key=lambda batch: batch.number)

    def set_aside(self, number: int | None) -> Batch:
        """Take a batch (by default the latest) out of the log. Its file is kept."""
        with self.lock():
            matching = [batch for batch in self.batches() if number in (None, batch.number)]
            if not matching:
                which = "nothing to undo" if number is None else f"no batch {number}"
                raise InputError(f"There is {which}. `ltr ingest --list` shows what has been ingested.")
            chosen = matching[-1]
            path = self._folder / chosen.kind / f"{chosen.number:06}.parquet"
            (path.parent / UNDONE).mkdir(exist_ok=True)
            inventory.stop_expecting(path)
            path.rename(path.parent / UNDONE / path.name)
            return chosen


def _columns_in(path: Path, schema: pl.Schema) -> list[str]:
    lacking = SINCE_FORMAT_2 if batch_notes(path)["format"] == "1" else ()
    return [name for name in schema if name not in lacking]
