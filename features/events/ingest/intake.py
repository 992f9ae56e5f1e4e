"""Click logs of any size into the event log.

Files are read in parts onto the disk. Their searches are then dealt into groups by id, so that each group fits in
memory with all that belongs to it: its pages, its clicks, and what the log already has.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import timedelta
from io import BytesIO
from itertools import count
from pathlib import Path

import polars as pl

from ltr.errors import InputError
from ltr.features.events.ingest.formats.click_only import tallied
from ltr.features.events.ingest.formats.clicks import ClickFile, read_clicks
from ltr.features.events.ingest.formats.ga4 import STEP, with_searches
from ltr.features.events.ingest.formats.joining import join_events
from ltr.features.events.ingest.formats.skipped import AS_CLICK_ONLY, Listener, Skipped
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.forgotten import Forgotten
from ltr.features.events.schema import IMPRESSIONS, NO_RESULT
from ltr.features.events.search_identity import LONGEST_PAUSE, RESULT, SEARCH, merged, with_starts
from ltr.settings import Settings
from ltr.storage.batches import read_batch, write_parquet

GROUP_ROWS = 500_000  # about this many are in memory at once
BUCKETS = 4096  # of search ids; a group is a run of them
ALL_CLICKED_SEARCHES = 5  # fewer than this can have every result clicked by chance
SAMPLED_CLICKS = 10_000  # of a file, to tell whether it was read before in another way
ZONES_APART = timedelta(hours=20)
_BUCKET = pl.col("search_id").hash() % BUCKETS
_COMPARED = [
    "search_id",
    "timestamp",
    "query",
    "doc_id",
    "position",
    "clicked",
]


class RefusedFileError(InputError):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


@dataclass
class StagedFile:
    name: str
    found: ClickFile
    parts: list[Path] = field(default_factory=list)
    rows: int = 0
    has_click_only: bool = False  # known once it is stored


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
            visits = _scan(files).group_by("user_id", "session_id", pl.col("timestamp").dt.date().alias("day"))
            ends = visits.agg(pl.concat_list(pl.min("timestamp"), pl.max("timestamp"))).explode("timestamp")
            forgotten = forgotten.with_sessions(ends.drop_nulls("session_id").collect())
        counts = Counter[str]()
        doubts = Counter[tuple[str, str]]()
        shifts = Counter[tuple[str, float]]()
        click_only: set[str] = set()
        parts = []
        for rows, unjoined, known in self._groups(files):
            for (name,), each in unjoined.group_by("file"):
                skipped[name].add(
                    each["reason"], each["place"], each.select("search_id", "doc_id", "timestamp", "query")
                )
            click_only.update(rows.filter("click_only")["file"].unique())
            doubts += _doubts(rows, known, files)
            shifts += _shifts(rows, known)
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
            _require_sound(file, skipped[file.name], doubts)
            _require_same_zone(file, shifts)
            self._require_same_reading(file)
            file.has_click_only = file.name in click_only
        if parts:
            self._log.store.append("clicks", pl.scan_parquet(parts, glob=False), ", ".join(skipped))
        return StoredCounts(counts, skipped)

    def _groups(self, files: Sequence[StagedFile]) -> Iterator[tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]]:
        """Whole rows, the events that made none, and what the log has of the same searches."""
        staged = _scan(files)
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

    def _require_same_reading(self, file: StagedFile) -> None:
        """A click-only row's search is named after its visitor and filters, so mapping a column later renames it."""
        click = ["timestamp", "query", "doc_id"]
        offered = _scan([file]).filter("clicked", pl.col("step").is_null()).select(*click, "search_id")
        sample = offered.head(SAMPLED_CLICKS).collect()
        schema = pl.Schema({name: IMPRESSIONS[name] for name in (*click, "search_id", "click_only")})
        time = pl.col("timestamp")
        # Where times are round, another file may well hold other people's clicks at the same ones.
        comparable = (pl.col("file") == file.name) | (time != time.dt.truncate("1m"))
        stored = self._log.store.read("clicks", schema, time.is_in(sample["timestamp"].implode()) & comparable)
        stored = stored.filter("click_only")
        if stored.is_empty():
            return
        others = stored.lazy().join(offered, "search_id", "anti").collect()
        renamed = sample.join(others, click, "semi").join(stored, "search_id", "anti")
        if renamed.height > max(sample.height / 2, 2):
            raise RefusedFileError(
                file.name,
                f"{file.name} has clicks that are in the log already, from a click-only file with other columns, and "
                "would count twice. To read them this way instead, take that batch out with `ltr ingest --undo`.",
            )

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


def _scan(files: Sequence[StagedFile]) -> pl.LazyFrame:
    return pl.scan_parquet([part for file in files for part in file.parts], glob=False)


def _among(rows: pl.LazyFrame, others: pl.LazyFrame) -> pl.LazyFrame:
    return rows.join(others, _COMPARED, "semi", nulls_equal=True)  # a click-only row may have no position


def _without(rows: pl.DataFrame, undone: pl.DataFrame) -> pl.DataFrame:
    results = with_starts(rows)
    repeated = _among(merged(results).lazy(), undone.lazy()).collect()
    return results.join(repeated, RESULT, "anti", maintain_order="left").drop("started")


def _doubts(rows: pl.DataFrame, known: pl.DataFrame, files: Sequence[StagedFile]) -> Counter[tuple[str, str]]:
    """Counts of each file's searches, by what might show that it has been misread."""
    rows = rows.filter(pl.col("click_only").ne_missing(True), pl.col("doc_id") != NO_RESULT)
    every = pl.concat([rows, known], how="diagonal").select("search_id", "doc_id", "clicked", "file")
    searches = every.group_by("search_id").agg(paged=(~pl.col("clicked") | pl.col("file").is_null()).any())
    own = (
        rows.group_by("file", "search_id")
        .agg(pl.all("clicked"), results=pl.n_unique("doc_id"))
        .join(searches, "search_id")
    )
    counts = {"searches": own, "unclicked": own.filter(~pl.col("clicked")), "bare": own.filter(~pl.col("paged"))}
    if alone := [file.name for file in files if file.found.searches_alone]:
        elsewhere = every.with_columns(
            twice=pl.n_unique("file").over("search_id", "doc_id") > 1, all=pl.n_unique("doc_id").over("search_id")
        )
        covered = (
            elsewhere.filter(pl.col("file").is_in(alone))
            .group_by("file", "search_id")
            .agg(pl.all("twice"), pl.first("all"))
        )
        counts["partial"] = own.join(covered, ["file", "search_id"]).filter("twice", pl.col("results") < pl.col("all"))
    return Counter({(name, kind): n for kind, each in counts.items() for name, n in each["file"].value_counts().rows()})


def _shifts(rows: pl.DataFrame, known: pl.DataFrame) -> Counter[tuple[str, float]]:
    """Counts of each file's searches that the log has by name, by the hours between the two at their nearest."""
    if known.is_empty():
        return Counter()
    logged = with_starts(known).select(SEARCH).unique().sort("started")
    incoming = with_starts(rows).select(*SEARCH, "file").unique().sort("started")
    pairs = incoming.join_asof(
        logged, on="started", by=["search_id", "query"], strategy="nearest", coalesce=False, check_sortedness=False
    ).drop_nulls("started_right")
    hours = (pl.col("started") - pl.col("started_right")).dt.total_hours(fractional=True)
    return Counter({(name, shift): n for name, shift, n in pairs.group_by("file", hours).len().rows()})


def _require_same_zone(file: StagedFile, shifts: Counter[tuple[str, float]]) -> None:
    """A smaller shift is taken for the same searches, and one near a day for ids that start again."""
    own = Counter({abs(hours): n for (name, hours), n in shifts.items() if name == file.name})
    for hours, repeats in own.most_common(1):
        if LONGEST_PAUSE < timedelta(hours=hours) <= ZONES_APART and repeats > max(own.total() / 2, 2):
            raise RefusedFileError(
                file.name,
                f"{file.name} has {repeats:,} searches that are in the log already, {hours:g} hours away, and would "
                "count twice. If catalog.timezone was wrong then, take those batches out with `ltr ingest --undo`.",
            )


def _require_sound(file: StagedFile, skipped: Skipped, doubts: Counter[tuple[str, str]]) -> None:
    name = file.name
    searches = doubts[name, "searches"]
    try:
        skipped.require_mostly_good()
    except InputError as error:
        raise RefusedFileError(name, str(error)) from None
    if searches >= ALL_CLICKED_SEARCHES and not doubts[name, "unclicked"] and doubts[name, "bare"] > searches / 2:
        raise RefusedFileError(
            name, f"{name}: every row is a click, with no record of what else was shown. {AS_CLICK_ONLY}"
        )
    if doubts[name, "partial"] > searches / 2:
        raise RefusedFileError(
            name,
            f"{name} repeats a few results of searches that are listed elsewhere, so its rows may be clicks. "
            "Give it a column clicked or action.",
        )
