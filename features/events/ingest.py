"""`ltr ingest`: files into the event log. Every file is read before any is stored, so a bad one adds nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from ltr.errors import InputError
from ltr.features.events.files.clicks import ClickFile, read_clicks
from ltr.features.events.files.columns import MAP_THEM
from ltr.features.events.files.joining import join_events
from ltr.features.events.files.judgments import read_judgments
from ltr.features.events.files.skipped import CLICKS_ONLY, Skipped, write_skipped
from ltr.features.events.log import EventLog
from ltr.files.folders import files_named
from ltr.index.embedded import indexed_ids
from ltr.releases import read_release
from ltr.workspace import Workspace

ALL_CLICKED_SEARCHES = 5  # fewer than this can have every result clicked by chance
NAME_THEM = "Say which are clicks with --action YOURS=click, or in ingest.actions"


class Ingested(BaseModel, frozen=True):
    searches: int = 0
    clicks: int = 0
    judgments: int = 0
    repeats: int  # results that the log already had
    forgotten: int = 0  # results of people who asked to be forgotten
    used: int  # rows or events; with those skipped, all that the files hold
    skipped: dict[str, int]
    first_skipped: dict[str, str]  # where each reason first applied
    other_actions: list[str] = []  # the names of those skipped that concern a document
    unknown_documents: int  # results kept although their id is not indexed; it may be by the time of training


def ingest(
    workspace: Workspace,
    paths: Sequence[Path],
    *,
    judgments: bool = False,
    golden: bool = False,
    queries: Path | None = None,
    skipped_to: Path | None = None,
) -> Ingested:
    """The skipped rows are written to `skipped_to` even if a file is then refused."""
    files = {workspace.name_of(file): file for path in paths for file in files_named(path)}
    log, settings = EventLog(workspace.events), workspace.settings
    if judgments:
        graded = [read_judgments(file, settings, queries) for file in files.values()]
        rows, skipped, read = pl.concat(each.rows for each in graded), [each.skipped for each in graded], {}
    else:
        read = {name: read_clicks(file, settings) for name, file in files.items()}
        rows, skipped = joined(log, read)
    if skipped_to:
        write_skipped(skipped_to, skipped)
    for each in skipped:
        each.require_mostly_good()
    if judgments:
        new = log.add_judgments(rows, ", ".join(files), golden=golden)
        return summary(workspace, {"judgments": new, "repeats": rows.height - new}, rows, skipped, [])
    require_pages(log, rows)
    _require_clicks(read, rows)
    return summary(workspace, vars(log.add_impressions(rows, ", ".join(files))), rows, skipped, list(read.values()))


def joined(log: EventLog, files: Mapping[str, ClickFile]) -> tuple[pl.DataFrame, list[Skipped]]:
    """The files' results, each with the name of its `file`, and what was skipped of each file."""
    pages = pl.concat(each.pages.with_columns(file=pl.lit(name)) for name, each in files.items())
    if all(each.is_whole for each in files.values()):
        return pages.drop("row"), [each.skipped for each in files.values()]
    loose = pl.concat(each.loose.with_columns(file=pl.lit(name)) for name, each in files.items())
    ids = pl.concat([loose["search_id"], pages.filter(pl.col("doc_id").is_null())["search_id"]]).unique()
    rows, unjoined = join_events(pages, loose, log.known(ids))
    return rows, [each.skipped.also(unjoined.filter(file=name)) for name, each in files.items()]


def require_pages(log: EventLog, rows: pl.DataFrame) -> None:
    """A file of nothing but clicks is of use only where the pages behind them are known, as with late clicks."""
    with_pages = rows.filter(~pl.col("clicked"))["search_id"].implode()
    for (name,), clicks in rows.filter(pl.col("clicked").all().over("file")).group_by("file"):
        ids = clicks["search_id"].unique()
        if len(ids) >= ALL_CLICKED_SEARCHES and (log.has_searches(ids) | ids.is_in(with_pages)).sum() < len(ids) / 2:
            raise InputError(f"{name}: every row is a click, with no record of what else was shown. {CLICKS_ONLY}")


def _require_clicks(files: Mapping[str, ClickFile], rows: pl.DataFrame) -> None:
    """Clicks under a name that ltr does not know would otherwise pass for a log in which nobody clicked."""
    for name, file in files.items():
        if file.lacks_clicks and not any(other.loose.height for other in files.values()):
            raise InputError(
                f"{name} has no column clicked; it has {', '.join(file.skipped.table.frame.columns)}. {MAP_THEM} "
                "If it lists what was shown, ingest the file of clicks together with it. "
                f"If it lists only what was clicked, that is not enough. {CLICKS_ONLY}"
            )
        if file.other_actions and not rows["clicked"].any():
            raise InputError(
                f"{name} has no click, but has the actions {', '.join(file.other_actions[:20])}. {NAME_THEM}."
            )


def summary(
    workspace: Workspace, added: Mapping[str, int], rows: pl.DataFrame, skipped: list[Skipped], files: list[ClickFile]
) -> Ingested:
    counts: Counter[str] = Counter()
    first: dict[str, str] = {}
    for each in skipped:
        counts.update(each.counts)
        first = {reason: each.first(reason) for reason in each.counts} | first
    index = read_release(workspace).index
    unknown = (~rows["doc_id"].is_in(indexed_ids(workspace.indexes / index).implode())).sum() if index else 0
    return Ingested(
        **added,
        used=sum(each.reasons.null_count() for each in skipped),
        skipped=counts,
        first_skipped=first,
        other_actions=list(dict.fromkeys(name for file in files for name in file.other_actions))[:20],
        unknown_documents=int(unknown),
    )
