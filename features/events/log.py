"""The event log: immutable Parquet batches for ingested files, and the service's live events."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from filelock import FileLock

from ltr.errors import DamagedError
from ltr.features.events.live import LiveEvents
from ltr.features.events.schema import IMPRESSIONS, JUDGMENTS
from ltr.storage import staged_file
from ltr.text.query import query_key

FORMAT = "1"

# Exports that number their searches from 1 each day must not be taken for repeats of each other.
SEARCH = ["search_id", "query", "day"]
_DAY = pl.col("timestamp").dt.date().alias("day")
_GROWING = ["clicked", "carted", "converted", "dwell_seconds", "value"]
_STORED_JUDGMENTS = pl.Schema({**JUDGMENTS, "golden": pl.Boolean()})


@dataclass(frozen=True)
class Added:
    searches: int
    clicks: int
    repeats: int  # rows that said nothing new


def with_query_keys(frame: pl.DataFrame) -> pl.DataFrame:
    """Add `key`, under which queries share their history."""
    typed = frame["query"].unique()
    keys = pl.DataFrame({"query": typed, "key": pl.Series(map(query_key, typed), dtype=pl.String)})
    return frame.join(keys, "query", "left", maintain_order="left")


def by_query_key(judgments: pl.DataFrame) -> pl.DataFrame:
    """One grade for each (key, doc_id)."""
    pairs = with_query_keys(judgments).group_by("key", "doc_id", maintain_order=True)
    return pairs.agg(pl.first("query"), pl.mean("grade"))


class EventLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.live = LiveEvents(folder / "live.sqlite")

    def impressions(self) -> pl.DataFrame:
        """Every result shown, once, in time order, with `search` numbering the searches."""
        shown = self._merged(self._all_rows())
        started = pl.col("timestamp").min().over(SEARCH)
        shown = shown.with_columns(started).sort("timestamp", *SEARCH, "position", "doc_id")
        return shown.with_columns(search=pl.struct(SEARCH).rle_id()).drop("day")

    def add_impressions(self, rows: pl.DataFrame, source: str) -> Added:
        """Store what is new: unseen results, and later actions on known ones."""
        incoming, result = self._merged(rows), [*SEARCH, "doc_id"]
        with self._lock():
            known = self._merged(self._all_rows().join(incoming, "search_id", "semi"))
            compared = incoming.join(known, result, "left", suffix="_known")
            grew = [(pl.col(name) > pl.col(f"{name}_known")).fill_null(pl.col(name).is_not_null()) for name in _GROWING]
            news = compared.filter(pl.any_horizontal(grew))
            self._append("clicks", news.select(IMPRESSIONS.names()).sort("timestamp", "search_id", "position"), source)
        return Added(
            searches=incoming.select(SEARCH).unique().join(known, SEARCH, "anti").height,
            clicks=news.filter(pl.col("clicked") & ~pl.col("clicked_known").fill_null(False)).height,
            repeats=rows.height - news.height,
        )

    def judgments(self, *, golden: bool = False) -> pl.DataFrame:
        """The latest grade of each pair. A golden query is never among those to learn from."""
        rows = self._latest_judgments()
        if not golden:
            rows = rows.join(rows.filter("golden"), "key", "anti")
        return rows.filter(pl.col("golden") == golden).drop("golden").sort("key", "doc_id")

    def add_judgments(self, rows: pl.DataFrame, source: str, *, golden: bool) -> int:
        """Return how many grades were new or changed."""
        incoming = by_query_key(rows).with_columns(golden=golden)
        with self._lock():
            news = incoming.join(self._latest_judgments(), ["key", "doc_id", "grade", "golden"], "anti")
            self._append("judgments", news.select(_STORED_JUDGMENTS.names()), source)
        return news.height

    def _latest_judgments(self) -> pl.DataFrame:
        rows = with_query_keys(self._read("judgments", _STORED_JUDGMENTS))
        return rows.unique(["key", "doc_id", "golden"], keep="last", maintain_order=True)

    def _all_rows(self) -> pl.DataFrame:
        try:
            return pl.concat([self._read("clicks", IMPRESSIONS), self.live.impressions()])
        except sqlite3.DatabaseError as error:
            raise DamagedError(f"{self._folder / 'live.sqlite'} cannot be read ({error}). Restore it.") from None

    @staticmethod
    def _merged(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.group_by("search_id", "query", _DAY, "doc_id").agg(
            pl.min("timestamp", "position", "acted_at", "session_id", "user_id", "ranker", "model"), pl.max(*_GROWING)
        )

    def _batches(self, kind: str) -> list[Path]:
        return sorted((self._folder / kind).glob("[0-9]*.parquet"))

    def _read(self, kind: str, schema: pl.Schema) -> pl.DataFrame:
        frames = [pl.DataFrame(schema=schema)]
        for path in self._batches(kind):
            try:
                if (version := pl.read_parquet_metadata(path).get("ltr.format")) != FORMAT:
                    raise DamagedError(f"{path} has format {version}, which this ltr cannot read. Upgrade ltr.")
                frames.append(pl.read_parquet(path, glob=False))
            except (pl.exceptions.PolarsError, OSError) as error:
                raise DamagedError(
                    f"{path} is damaged ({error}). Restore it, or move it away and ingest its source again."
                ) from None
        return pl.concat(frames)

    def _append(self, kind: str, rows: pl.DataFrame, source: str) -> None:
        if rows.height:
            number = max((int(path.stem) for path in self._batches(kind)), default=0) + 1
            with staged_file(self._folder / kind / f"{number:06}.parquet") as path:
                rows.write_parquet(path, metadata={"ltr.format": FORMAT, "ltr.source": source})

    def _lock(self) -> FileLock:
        self._folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self._folder / "ingest.lock")
