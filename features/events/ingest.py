"""`ltr ingest`: files into the event log. Every file is read before any is stored, so a bad one adds nothing."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from ltr.features.events.click_files import read_clicks
from ltr.features.events.judgment_files import read_judgments
from ltr.features.events.log import EventLog
from ltr.features.events.rows import ReadRows
from ltr.index.embedded import indexed_ids
from ltr.releases import read_release
from ltr.workspace import Workspace


class Ingested(BaseModel, frozen=True):
    searches: int = 0
    clicks: int = 0
    judgments: int = 0
    repeats: int  # rows that the log already had
    forgotten: int = 0  # rows of people who asked to be forgotten
    skipped: dict[str, int]
    first_skipped: dict[str, str]  # where each reason first applied
    unknown_documents: int  # rows kept although their id is not indexed; it may be by the time of training


def ingest(workspace: Workspace, files: Sequence[Path], *, judgments: bool = False, golden: bool = False) -> Ingested:
    timezone = workspace.settings.catalog.timezone
    read: list[ReadRows] = [read_judgments(file) if judgments else read_clicks(file, timezone) for file in files]
    rows, source = pl.concat([each.rows for each in read]), ", ".join(map(workspace.name_of, files))
    log = EventLog(workspace.events)
    if judgments:
        new = log.add_judgments(rows, source, golden=golden)
        added = {"judgments": new, "repeats": rows.height - new}
    else:
        added = vars(log.add_impressions(rows, source))

    skipped: Counter[str] = Counter()
    first: dict[str, str] = {}
    for file, each in zip(files, read, strict=True):
        skipped.update(each.skipped_counts)
        for reason, line in each.skipped.group_by("reason").agg(pl.min("line")).iter_rows():
            first.setdefault(reason, f"{file.name}, line {line}")
    index = read_release(workspace).index
    unknown = (~rows["doc_id"].is_in(indexed_ids(workspace.indexes / index).implode())).sum() if index else 0
    return Ingested(**added, skipped=skipped, first_skipped=first, unknown_documents=int(unknown))
