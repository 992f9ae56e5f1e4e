"""`ltr ingest`: files into the event log. Every file is read before any is stored, so a bad one adds nothing."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from ltr.errors import InputError
from ltr.features.events.click_files import CLICKS_ONLY, read_clicks
from ltr.features.events.judgment_files import read_judgments
from ltr.features.events.log import EventLog
from ltr.features.events.rows import ReadRows
from ltr.index.embedded import indexed_ids
from ltr.releases import read_release
from ltr.workspace import Workspace

ALL_CLICKED_SEARCHES = 5  # fewer than this can have every result clicked by chance


class Ingested(BaseModel, frozen=True):
    searches: int = 0
    clicks: int = 0
    judgments: int = 0
    repeats: int  # rows that the log already had
    forgotten: int = 0  # rows of people who asked to be forgotten
    skipped: dict[str, int]
    first_skipped: dict[str, str]  # where each reason first applied
    unknown_documents: int  # rows kept although their id is not indexed; it may be by the time of training


def ingest(
    workspace: Workspace,
    files: Sequence[Path],
    *,
    judgments: bool = False,
    golden: bool = False,
    unattended: bool = False,
) -> Ingested:
    """Only a person can bring back what was undone; an `unattended` ingest leaves it out."""
    timezone, log = workspace.settings.catalog.timezone, EventLog(workspace.events)
    read: list[ReadRows] = [read_judgments(file) if judgments else read_clicks(file, timezone) for file in files]
    names = list(map(workspace.name_of, files))
    rows = pl.concat(each.rows.with_columns(file=pl.lit(name)) for each, name in zip(read, names, strict=True))
    if judgments:
        new = log.add_judgments(rows, ", ".join(names), golden=golden)
        added = {"judgments": new, "repeats": rows.height - new}
    else:
        _require_pages(log, rows)
        added = vars(log.add_impressions(log.without_undone(rows) if unattended else rows, ", ".join(names)))

    skipped: Counter[str] = Counter()
    first: dict[str, str] = {}
    for file, each in zip(files, read, strict=True):
        skipped.update(each.skipped_counts)
        for reason, line in each.skipped.group_by("reason").agg(pl.min("line")).iter_rows():
            first.setdefault(reason, f"{file.name}, line {line}")
    index = read_release(workspace).index
    unknown = (~rows["doc_id"].is_in(indexed_ids(workspace.indexes / index).implode())).sum() if index else 0
    return Ingested(**added, skipped=skipped, first_skipped=first, unknown_documents=int(unknown))


def _require_pages(log: EventLog, rows: pl.DataFrame) -> None:
    """A file of nothing but clicks is of use only where the pages behind them are known, as with late clicks."""
    with_pages = rows.filter(~pl.col("clicked"))["search_id"].implode()
    for (name,), clicks in rows.filter(pl.col("clicked").all().over("file")).group_by("file"):
        ids = clicks["search_id"].unique()
        if len(ids) >= ALL_CLICKED_SEARCHES and (log.has_searches(ids) | ids.is_in(with_pages)).sum() < len(ids) / 2:
            raise InputError(f"{name}: every row is a click, with no record of what else was shown. {CLICKS_ONLY}")
