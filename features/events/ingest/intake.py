"""Click logs of any size into the event log.

Files are read in parts onto the disk. Their searches are then split into groups by id, so that each group fits in
memory with all that belongs to it: its pages, its clicks, and what the log already has.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from io import BytesIO
from itertools import count
from pathlib import Path

import polars as pl

from ltr.features.events.ingest.file_checks import (
    count_page_shapes,
    count_time_shifts,
    require_plausible_pages,
    require_same_columns,
    require_same_zone,
)
from ltr.features.events.ingest.formats.click_only import tallied
from ltr.features.events.ingest.formats.clicks import ClickFile, read_clicks
from ltr.features.events.ingest.formats.ga4 import STEP, with_searches
from ltr.features.events.ingest.formats.joining import join_events
from ltr.features.events.ingest.formats.skipped import Listener, Skipped
from ltr.features.events.ingest.staged import StagedFile, scan_staged
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.forgotten import Forgotten
from ltr.features.events.schema import IMPRESSIONS, NO_RESULT
from ltr.features.events.search_identity import RESULT, merged, with_starts
from ltr.settings import Settings
from ltr.storage.batches import read_batch, write_parquet

GROUP_ROWS = 500_000  # about this many are in memory at once
BUCKETS = 4096  # of search ids; a group is a run of them
_BUCKET = pl.col("search_id").hash() % BUCKETS
_COMPARED = ["search_id", "timestamp", "query", "doc_id", "position", "clicked"]


@dataclass
class StoredCounts:
    counts: Counter[str]  # searches, clicks, repeats, forgotten and unknown_documents
    skipped: dict[str, Skipped]  # by file


class Intake:
    """The caller holds the ingest lock."""

    def __init__(self, log: EventLog, settings: Settings, indexed: pl.Series | None, scratch: Path) -> None:
        self._log = log
        self._settings = settings
        self._indexed = indexed
        self._paths = (scratch / f"{number}.parquet" for number in count())

    def read(self, name: str, path: Path, listener: Listener | None = None) -> StagedFile:
        file = StagedFile(name, ClickFile(Skipped(listener)))
        for rows in read_clicks(path, self._settings, file.found):
            if "step" not in rows.columns:
                rows = rows.with_columns(step=pl.lit(None, STEP))
            rows = rows.with_columns(file=pl.lit(name), bucket=_BUCKET).sort("bucket", maintain_order=True)
            buffer = BytesIO()
            # In several row groups, so that a run of buckets can be read without the rest.
            rows.write_parquet(buffer, compression="lz4", row_group_size=max(rows.height // 16, 2000))
            part = next(self._paths)
            file.parts.append(part)
            part.write_bytes(buffer.getbuffer())
            file.rows += rows.height
        file.found.skipped.require_mostly_good()
        return file

    def store(self, files: Sequence[StagedFile], *, unattended: bool = False) -> StoredCounts:
        """As one batch, or not at all. Only a person can bring back what was undone."""
        skipped = {file.name: deepcopy(file.found.skipped) for file in files}
        undone = self._undone_again(files) if unattended else []
        forgotten = Forgotten.read(self._log.forgotten)
        if forgotten.until:  # one session's searches may be in different groups
            visits = scan_staged(files).group_by("user_id", "session_id", pl.col("timestamp").dt.date().alias("day"))
            ends = visits.agg(pl.concat_list(pl.min("timestamp"), pl.max("timestamp"))).explode("timestamp")
            forgotten = forgotten.with_sessions(ends.drop_nulls("session_id").collect())
        counts = Counter[str]()
        shapes = Counter[tuple[str, str]]()
        shifts = Counter[tuple[str, float]]()
        click_only: set[str] = set()
        parts = []
        for rows, unjoined, known in self._groups(files):
            for (name,), each in unjoined.group_by("file"):
                skipped[name].add(
                    each["reason"], each["place"], each.select("search_id", "doc_id", "timestamp", "query")
                )
            click_only.update(rows.filter("click_only")["file"].unique())
            shapes += count_page_shapes(rows, known, files)
            shifts += count_time_shifts(rows, known)
            for earlier in undone:
                rows = _without(rows, earlier.filter(pl.col("search_id").is_in(rows["search_id"].implode())).collect())
            news, added = self._log.news_in(rows, known, forgotten)
            counts.update(vars(added))
            if self._indexed is not None:
                shown = rows.filter(pl.col("doc_id") != NO_RESULT)["doc_id"]
                counts["unknown_documents"] += int((~shown.is_in(self._indexed.implode())).sum())
            if news.height:
                parts.append(next(self._paths))
                write_parquet(parts[-1], news)
        for file in files:
            require_plausible_pages(file, skipped[file.name], shapes)
            require_same_zone(file, shifts)
            require_same_columns(file, self._log.store)
            file.has_click_only = file.name in click_only
        if parts:
            self._log.store.append("clicks", pl.scan_parquet(parts, glob=False), ", ".join(skipped))
        return StoredCounts(counts, skipped)

    def _groups(self, files: Sequence[StagedFile]) -> Iterator[tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]]:
        """Whole rows, the events that made none, and what the log has of the same searches."""
        staged = scan_staged(files)
        step = max(BUCKETS * GROUP_ROWS // max(sum(file.rows for file in files), 1), 1)
        for start in range(0, BUCKETS, step):
            rows = (
                staged.filter(pl.col("bucket").is_between(start, min(start + step, BUCKETS), "left"))
                .drop("bucket")
                .collect()
            )
            steps = rows.drop_nulls("step")
            rows = tallied(rows.filter(pl.col("step").is_null()).drop("step"))
            unjoined = []
            if steps.height:
                found, unused = with_searches(steps, self._log.known)
                rows = pl.concat([rows, found])
                unjoined.append(unused)
            known = self._log.known(rows["search_id"].unique())
            if rows["place"].count():
                rows, unused = join_events(rows.filter(~pl.col("loose")), rows.filter("loose"), known)
                unjoined.append(unused)
            yield rows.select(*IMPRESSIONS, "file"), pl.concat([rows.clear(), *unjoined], how="diagonal"), known

    def _undone_again(self, files: Sequence[StagedFile]) -> list[pl.LazyFrame]:
        """The rows of each undone file, if all of them are still here. Otherwise it has been mended."""
        undone = [
            (pl.scan_parquet(path, glob=False).filter(file=name), rows)
            for path in self._log.store.undone("clicks")
            for name, rows in read_batch(path, columns=["file"])["file"].value_counts().rows()
        ]
        if not undone:
            return []
        found = [0] * len(undone)
        for rows, _, _ in self._groups(files):
            offered = merged(with_starts(rows)).lazy()
            for number, (earlier, _) in enumerate(undone):
                found[number] += _among(earlier, offered).select(pl.len()).collect().item()
        return [earlier for (earlier, rows), here in zip(undone, found, strict=True) if here == rows]


def _among(rows: pl.LazyFrame, others: pl.LazyFrame) -> pl.LazyFrame:
    return rows.join(others, _COMPARED, "semi", nulls_equal=True)  # a click-only row may have no position


def _without(rows: pl.DataFrame, undone: pl.DataFrame) -> pl.DataFrame:
    results = with_starts(rows)
    repeated = _among(merged(results).lazy(), undone.lazy()).collect()
    return results.join(repeated, RESULT, "anti", maintain_order="left").drop("started")
