"""Signs that a click log was misread, or would count twice. Such a file is refused before anything is stored."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from ltr.errors import InputError
from ltr.features.events.ingest.formats.skipped import AS_CLICK_ONLY, Skipped
from ltr.features.events.ingest.staged import StagedFile, scan_staged
from ltr.features.events.schema import IMPRESSIONS, NO_RESULT
from ltr.features.events.search_identity import LONGEST_PAUSE, SEARCH, with_starts
from ltr.features.events.store import BatchStore

ALL_CLICKED_SEARCHES = 5  # fewer than this can have every result clicked by chance
SAMPLED_CLICKS = 10_000  # of a file, to tell whether it was read before in another way
ZONES_APART = timedelta(hours=20)


class RefusedFileError(InputError):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


def count_page_shapes(rows: pl.DataFrame, known: pl.DataFrame, files: Sequence[StagedFile]) -> Counter[tuple[str, str]]:
    """Counts of each file's searches, by the shapes that show a misread file, such as having only clicks."""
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


def count_time_shifts(rows: pl.DataFrame, known: pl.DataFrame) -> Counter[tuple[str, float]]:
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


def require_same_zone(file: StagedFile, shifts: Counter[tuple[str, float]]) -> None:
    """A smaller shift is taken for the same searches, and one near a day for ids that start again."""
    own = Counter({abs(hours): n for (name, hours), n in shifts.items() if name == file.name})
    for hours, repeats in own.most_common(1):
        if LONGEST_PAUSE < timedelta(hours=hours) <= ZONES_APART and repeats > max(own.total() / 2, 2):
            raise RefusedFileError(
                file.name,
                f"{file.name} has {repeats:,} searches that are in the log already, {hours:g} hours away, and would "
                "count twice. If catalog.timezone was wrong then, take those batches out with `ltr ingest --undo`.",
            )


def require_plausible_pages(file: StagedFile, skipped: Skipped, shapes: Counter[tuple[str, str]]) -> None:
    name = file.name
    searches = shapes[name, "searches"]
    try:
        skipped.require_mostly_good()
    except InputError as error:
        raise RefusedFileError(name, str(error)) from None
    if searches >= ALL_CLICKED_SEARCHES and not shapes[name, "unclicked"] and shapes[name, "bare"] > searches / 2:
        raise RefusedFileError(
            name, f"{name}: every row is a click, with no record of what else was shown. {AS_CLICK_ONLY}"
        )
    if shapes[name, "partial"] > searches / 2:
        raise RefusedFileError(
            name,
            f"{name} repeats a few results of searches that are listed elsewhere, so its rows may be clicks. "
            "Give it a column clicked or action.",
        )


def require_same_columns(file: StagedFile, store: BatchStore) -> None:
    """A click-only row's search is named after its visitor and filters, so mapping a column later renames it."""
    click = ["timestamp", "query", "doc_id"]
    offered = scan_staged([file]).filter("clicked", pl.col("step").is_null()).select(*click, "search_id")
    sample = offered.head(SAMPLED_CLICKS).collect()
    schema = pl.Schema({name: IMPRESSIONS[name] for name in (*click, "search_id", "click_only")})
    time = pl.col("timestamp")
    # Where times are round, another file may well hold other people's clicks at the same ones.
    comparable = (pl.col("file") == file.name) | (time != time.dt.truncate("1m"))
    stored = store.read("clicks", schema, time.is_in(sample["timestamp"].implode()) & comparable)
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
