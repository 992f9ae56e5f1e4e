"""`ltr ingest`: files into the event log. Every file is read before any is stored, so a bad one adds nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from ltr.errors import InputError
from ltr.features.events.ingest.formats.clicks import REPORTED_NAMES
from ltr.features.events.ingest.formats.column_names import MAP_THEM
from ltr.features.events.ingest.formats.judgments import read_judgments
from ltr.features.events.ingest.formats.skipped import AS_CLICK_ONLY, Skipped, writing_skipped
from ltr.features.events.ingest.intake import Intake
from ltr.features.events.ingest.staged import StagedFile
from ltr.features.events.log import EventLog
from ltr.files.folders import files_named
from ltr.index.manifest import indexed_ids
from ltr.releases import read_release
from ltr.runtime.progress import track
from ltr.storage.atomic import scratch_folder, sweep
from ltr.workspace import Workspace

NAME_THEM = "Say which are clicks with --action YOURS=click, or in ingest.actions"


class Ingested(BaseModel, frozen=True):
    searches: int = 0
    clicks: int = 0
    click_only: list[str] = []  # the files that hold clicks with no record of what else was shown
    judgments: int = 0
    repeats: int = 0  # results that the log already had
    forgotten: int = 0  # results of people who asked to be forgotten
    used: int  # rows or events; with those skipped, all that the files hold
    skipped: dict[str, int]
    first_skipped: dict[str, str]  # where each reason first applied
    other_actions: list[str] = []  # the names of those skipped that concern a document
    unread_columns: list[str] = []
    unknown_documents: int = 0  # results kept although their id is not indexed; it may be by the time of training

    @classmethod
    def of(cls, counts: Mapping[str, int], skipped: Iterable[Skipped], files: Sequence[StagedFile] = ()) -> "Ingested":
        used = 0
        reasons = Counter[str]()
        first: dict[str, str] = {}
        for each in skipped:
            used += each.used
            reasons += each.counts
            first = each.first | first
        others = list(dict.fromkeys(name for file in files for name in file.found.other_actions))[:REPORTED_NAMES]
        unread = list(dict.fromkeys(name for file in files for name in file.found.unread))[:REPORTED_NAMES]
        click_only = [file.name for file in files if file.has_click_only]
        found = {"skipped": dict(reasons.most_common()), "first_skipped": first, "other_actions": others}
        return cls.model_validate({**counts, **found, "used": used, "unread_columns": unread, "click_only": click_only})


def ingest(
    workspace: Workspace,
    paths: Sequence[Path],
    *,
    judgments: bool = False,
    golden: bool = False,
    queries: Path | None = None,
    skipped_to: Path | None = None,
) -> Ingested:
    files = {workspace.name_of(file): file for path in paths for file in files_named(path)}
    with writing_skipped(skipped_to) as listener:
        if judgments:
            graded = [read_judgments(file, workspace.settings, queries, listener) for file in files.values()]
            rows = pl.concat(each.rows for each in graded)
            indexed = _indexed(workspace)
            new = EventLog(workspace.events).add_judgments(rows, ", ".join(files), golden=golden)
            unknown = 0 if indexed is None else int((~rows["doc_id"].is_in(indexed.implode())).sum())
            counts = {"judgments": new, "repeats": rows.height - new, "unknown_documents": unknown}
            return Ingested.of(counts, (each.skipped for each in graded))
        with open_intake(workspace) as intake:
            staged = [intake.read(name, file, listener) for name, file in track(files.items(), "Reading")]
            for file in staged:
                require_clicks(file, staged)
            stored = intake.store(staged)
        return Ingested.of(stored.counts, stored.skipped.values(), staged)


@contextmanager
def open_intake(workspace: Workspace) -> Iterator[Intake]:
    log = EventLog(workspace.events)
    with log.store.lock():
        sweep(workspace.events, "scratch")
        with scratch_folder(workspace.events) as scratch:
            yield Intake(log, workspace.settings, _indexed(workspace), scratch)
        log.visitors.catch_up()


def require_clicks(file: StagedFile, together: Sequence[StagedFile], *, may_follow: bool = False) -> None:
    """Clicks under a name that ltr does not know would otherwise pass for a log in which nobody clicked."""
    found = file.found
    expected = any(other.found.has_loose for other in together) or (may_follow and not found.flags)
    if found.searches_alone and not expected:
        raise InputError(
            f"{file.name} has no column clicked; it has {', '.join(found.searches_alone)}. {MAP_THEM} "
            "If it lists what was shown, ingest the file of clicks together with it. "
            f"{AS_CLICK_ONLY}"
        )
    if found.other_actions and not any(other.found.has_clicks for other in together):
        raise InputError(
            f"{file.name} has no click, but has the actions {', '.join(found.other_actions)}. {NAME_THEM}."
        )


def _indexed(workspace: Workspace) -> pl.Series | None:
    index = read_release(workspace).index
    return indexed_ids(workspace.indexes / index) if index else None
