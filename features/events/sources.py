"""The nightly job's click logs: which files are new or have changed since they were last read."""

import glob
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ltr.errors import InputError
from ltr.features.events.files.clicks import ClickFile, read_clicks
from ltr.features.events.ingest import Ingested, joined, require_pages, summary
from ltr.features.events.log import EventLog
from ltr.features.events.store import Batch
from ltr.files.folders import data_files, files_in
from ltr.settings import SETTINGS_FILE
from ltr.storage import read_record, write_record
from ltr.workspace import Workspace

WAIT_SECONDS = 3 * 86_400  # how long a file's clicks wait for searches that have yet to be exported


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
    log, ledger, collected = EventLog(workspace.events), _read_ledger(workspace).files, Collected({}, [])
    changed = {name: stat for name, stat in _stats(workspace, collected.problems).items() if ledger.get(name) != stat}

    @contextmanager
    def reporting() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            collected.problems.append(str(error))

    def store(files: dict[str, ClickFile]) -> None:
        rows, outcomes = joined(log, files)
        # Files of pages first, so that the clicks on them count as late ones.
        for name, skipped in sorted(
            zip(files, outcomes, strict=True), key=lambda each: files[each[0]].pages.is_empty()
        ):
            with reporting():
                skipped.require_mostly_good()
                require_pages(log, own := rows.filter(file=name))
                # Only a person can bring back what was undone.
                added = vars(log.add_impressions(log.without_undone(own), name))
                collected.added[name] = summary(workspace, added, own, [skipped], [files[name]])
                waiting = "unknown_search" in skipped.counts and time.time() - changed[name][1] / 1e9 < WAIT_SECONDS
                if (
                    not waiting and "future_timestamp" not in skipped.counts
                ):  # or those rows would never have their turn
                    ledger[name] = changed[name]
                    write_record(_path(workspace), Ledger(files=ledger))

    halves = {}
    for name in changed:
        with reporting():
            (file := read_clicks(workspace.root / name, workspace.settings)).skipped.require_mostly_good()
            store({name: file}) if file.is_whole else halves.update({name: file})
    if halves:
        store(halves)
    return collected


def _stats(workspace: Workspace, problems: list[str]) -> dict[str, tuple[int, int]]:
    stats: dict[str, tuple[int, int]] = {}
    for source in workspace.settings.nightly.sources:
        if (files := _files(workspace, source)) is None:
            problems.append(f"nightly.sources in {SETTINGS_FILE} names {source}, which does not exist")
        stats |= {workspace.name_of(file): (file.stat().st_size, file.stat().st_mtime_ns) for file in files or []}
    return stats


def undo_ingest(workspace: Workspace, number: int | None) -> tuple[Batch, list[Batch]]:
    """Return the batch, and the later ones: a row that their files repeated was stored only with this one."""
    log = EventLog(workspace.events)
    with (store := log.store).lock():
        undone = store.set_aside(number)
        log.visitors.catch_up()
        later = [batch for batch in store.batches() if batch.number > undone.number and batch.kind == undone.kind]
        _path(workspace).unlink(missing_ok=True)  # so every source is read again, for the rows it shared
    return undone, later


def _files(workspace: Workspace, source: str) -> list[Path] | None:
    """None if the source cannot be right. A pattern in a folder that exists may have no match yet."""
    path = workspace.root / Path(source).expanduser()
    if path.exists():
        return files_in(path) if path.is_dir() else [path] * bool(path.stat().st_size)
    pattern = str(Path(source).expanduser())
    fixed = Path(*takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts))
    found = (workspace.root / name for name in glob.glob(pattern, root_dir=workspace.root, recursive=True))  # noqa: PTH207
    return data_files(found) if (workspace.root / fixed).is_dir() else None


def _path(workspace: Workspace) -> Path:
    return workspace.events / "sources.json"


def _read_ledger(workspace: Workspace) -> Ledger:
    return read_record(_path(workspace), Ledger, "delete it to have every source read again")
