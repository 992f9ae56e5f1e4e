"""The nightly job's click logs: which files are new or have changed since they were last read."""

import glob
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ltr.errors import InputError
from ltr.features.events.ingest import Ingested, ingest
from ltr.features.events.log import EventLog
from ltr.features.events.store import Batch
from ltr.storage import read_record, write_record
from ltr.workspace import SETTINGS_FILE, Workspace

_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".filepart", ".crc")


class Ledger(BaseModel, frozen=True):
    format: Literal[1] = 1
    files: dict[str, tuple[int, int]] = {}  # size and modification time, when it was read


@dataclass(frozen=True)
class Collected:
    added: dict[str, Ingested]
    problems: list[str]


def ingest_sources(workspace: Workspace) -> Collected:
    """A bad file holds up no other, and is tried again next time."""
    with EventLog(workspace.events).store.lock():
        return _ingest_changed(workspace)


def _ingest_changed(workspace: Workspace) -> Collected:
    ledger, collected = _read_ledger(workspace), Collected({}, [])
    for source in workspace.settings.nightly.sources:
        if (files := _files(workspace, source)) is None:
            collected.problems.append(f"nightly.sources in {SETTINGS_FILE} names {source}, which does not exist")
        for file in files or []:
            name, stat = workspace.name_of(file), file.stat()
            if not stat.st_size or ledger.files.get(name) == (state := (stat.st_size, stat.st_mtime_ns)):
                continue
            try:
                collected.added[name] = added = ingest(workspace, [file], unattended=True)
            except InputError as error:
                collected.problems.append(str(error))
                continue
            if "future_timestamp" not in added.skipped:  # or those rows would never have their turn
                ledger = Ledger(files=ledger.files | {name: state})
                write_record(_path(workspace), ledger)
    return collected


def undo_ingest(workspace: Workspace, number: int | None) -> tuple[Batch, list[Batch]]:
    """Return the batch, and the later ones: a row that their files repeated was stored only with this one."""
    store = EventLog(workspace.events).store
    with store.lock():
        undone = store.set_aside(number)
        later = [batch for batch in store.batches() if batch.number > undone.number and batch.kind == undone.kind]
        _path(workspace).unlink(missing_ok=True)  # so every source is read again, for the rows it shared
    return undone, later


def _files(workspace: Workspace, source: str) -> list[Path] | None:
    """None if the source cannot be right. A pattern in a folder that exists may have no match yet."""
    path = workspace.root / Path(source).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [each for each in path.rglob("*") if not each.is_relative_to(workspace.state)]
    else:
        pattern = str(Path(source).expanduser())
        found = [workspace.root / name for name in glob.glob(pattern, root_dir=workspace.root, recursive=True)]  # noqa: PTH207
        fixed = Path(*takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts))
        if not (workspace.root / fixed).is_dir():
            return None
    finished = (each for each in found if not each.name.startswith((".", "_", "~")) and each.suffix not in _UNFINISHED)
    return sorted(filter(Path.is_file, finished))


def _path(workspace: Workspace) -> Path:
    return workspace.events / "sources.json"


def _read_ledger(workspace: Workspace) -> Ledger:
    return read_record(_path(workspace), Ledger, "delete it to have every source read again")
