"""The nightly job's click logs: which files are new or have changed since they were last read."""

import glob
import time
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ltr.errors import InputError
from ltr.features.events.ingest.file_checks import RefusedFileError
from ltr.features.events.ingest.formats.skipped import Skipped
from ltr.features.events.ingest.ingest import Ingested, open_intake, require_clicks
from ltr.features.events.ingest.intake import Intake
from ltr.features.events.ingest.staged import StagedFile
from ltr.features.events.log import EventLog
from ltr.features.events.store import Batch
from ltr.files.folders import data_files, files_in
from ltr.settings import SETTINGS_FILE
from ltr.storage.atomic import read_record, write_record
from ltr.workspace import Workspace

MOST_BATCHES = 30  # of one night; each is compared with the whole log
WAIT_SECONDS = 3 * 86_400  # how long a file's clicks wait for searches that have yet to be exported


class Ledger(BaseModel, frozen=True):
    format: Literal[1] = 1
    files: dict[str, tuple[int, int]] = {}  # size and modification time, when it was read
    reading: str = ""  # the settings under which they were


@dataclass(frozen=True)
class IngestedSources:
    added: dict[str, Ingested]
    problems: list[str]


def ingest_sources(workspace: Workspace) -> IngestedSources:
    """A bad file holds up no other, and is tried again next time."""
    collected = IngestedSources({}, [])
    reading = workspace.settings.model_dump_json(include={"files", "ingest", "context"})
    with open_intake(workspace) as intake:
        # A file may hold more under a new name for one of its columns, or a new attribute.
        stored = read_ledger(workspace)
        ledger = stored.files if stored.reading == reading else {}
        changed = {
            name: stat for name, stat in _stats(workspace, collected.problems).items() if ledger.get(name) != stat
        }
        for files in _batches(_staged(workspace, intake, list(changed), collected.problems)):
            while files:
                try:
                    outcome = intake.store(files, unattended=True)
                except RefusedFileError as error:
                    collected.problems.append(str(error))
                    files = [file for file in files if file.name != error.name]
                    continue
                collected.added[", ".join(outcome.skipped)] = Ingested.of(
                    outcome.counts, outcome.skipped.values(), files
                )
                ledger |= {
                    name: changed[name] for name, each in outcome.skipped.items() if _is_done(each, changed[name])
                }
                write_record(_path(workspace), Ledger(files=ledger, reading=reading))
                break
    return collected


def _staged(workspace: Workspace, intake: Intake, names: list[str], problems: list[str]) -> list[StagedFile]:
    read = []
    for name in names:
        try:
            read.append(intake.read(name, workspace.root / name))
        except InputError as error:
            problems.append(str(error))
    usable = []
    for file in read:
        try:
            require_clicks(file, read, may_follow=True)
            usable.append(file)
        except InputError as error:
            problems.append(str(error))
    return usable


def _batches(files: list[StagedFile]) -> list[list[StagedFile]]:
    """One for each file, so that each can be undone, unless they need each other or are too many."""
    apart = [file for file in files if file.found.is_whole and len(files) <= MOST_BATCHES]
    return [*([file] for file in apart), [file for file in files if file not in apart]]


def _is_done(skipped: Skipped, stat: tuple[int, int]) -> bool:
    waiting = "unknown_search" in skipped.counts and time.time() - stat[1] / 1e9 < WAIT_SECONDS
    return not waiting and "future_timestamp" not in skipped.counts  # or those rows would never have their turn


def _stats(workspace: Workspace, problems: list[str]) -> dict[str, tuple[int, int]]:
    stats: dict[str, tuple[int, int]] = {}
    for source in workspace.settings.nightly.sources:
        files = _files(workspace, source)
        if files is None:
            problems.append(f"nightly.sources in {SETTINGS_FILE} names {source}, which does not exist")
        stats |= {workspace.name_of(file): (file.stat().st_size, file.stat().st_mtime_ns) for file in files or []}
    return stats


def undo_ingest(workspace: Workspace, number: int | None) -> tuple[Batch, list[Batch]]:
    """Return the batch, and the later ones: a row that their files repeated was stored only with this one."""
    log = EventLog(workspace.events)
    store = log.store
    with store.lock():
        undone = store.set_aside(number)
        log.visitors.catch_up()
        later = [batch for batch in store.batches() if batch.number > undone.number and batch.kind == undone.kind]
        read_sources_again(workspace)  # for the rows that it shared
    return undone, later


def read_sources_again(workspace: Workspace) -> None:
    _path(workspace).unlink(missing_ok=True)


def _files(workspace: Workspace, source: str) -> list[Path] | None:
    """None if the source cannot be right. A pattern in a folder that exists may have no match yet."""
    path = workspace.root / Path(source).expanduser()
    if path.is_dir():
        return files_in(path)
    if path.exists():
        return [path] if path.stat().st_size else []
    pattern = str(Path(source).expanduser())
    fixed = Path(*takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts))
    found = (workspace.root / name for name in glob.glob(pattern, root_dir=workspace.root, recursive=True))  # noqa: PTH207
    return data_files(found) if (workspace.root / fixed).is_dir() else None


def _path(workspace: Workspace) -> Path:
    return workspace.events / "sources.json"


def read_ledger(workspace: Workspace) -> Ledger:
    return read_record(_path(workspace), Ledger, "delete it to have every source read again")
