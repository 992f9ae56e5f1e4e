"""The event log: immutable Parquet batches for ingested files, and the service's live events."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from ltr.batches import read_batch
from ltr.features.events.attribution import credit_purchases, live_impressions
from ltr.features.events.bots import VISITOR_IDS
from ltr.features.events.forgotten import Forgotten
from ltr.features.events.identity import GROWING, RESULT, SEARCH, merged, with_starts
from ltr.features.events.live import LiveEvents
from ltr.features.events.schema import IMPRESSIONS, JUDGMENTS
from ltr.features.events.store import KINDS, BatchStore
from ltr.features.events.visitors import Visitors
from ltr.text.query import query_key

STRAY_SEARCHES = 20  # this many wrong timestamps do not move the end of a window
_STORED_JUDGMENTS = pl.Schema({**JUDGMENTS, "golden": pl.Boolean()})


@dataclass(frozen=True)
class Added:
    searches: int
    clicks: int
    repeats: int  # results of which nothing new was said
    forgotten: int  # rows of people who asked to be forgotten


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
        self.store = BatchStore(folder)
        self.forgotten = folder / "forgotten.json"
        self.live = LiveEvents(folder / "live.sqlite")
        self.visitors = Visitors(folder / "visitors.sqlite", self.store, self.live)

    def impressions(self, since: datetime | None = None) -> pl.DataFrame:
        """Every result shown, once, in time order, with `search` numbering the searches."""
        stored = self.store.read("clicks", IMPRESSIONS, pl.col("timestamp") >= since if since else True)
        live = live_impressions(self.live.searches(since), self.live.actions(since))
        shown = merged(with_starts(pl.concat([stored, live]))).with_columns(timestamp="started")
        shown = shown.sort("timestamp", "search_id", "query", "position", "doc_id")
        shown = credit_purchases(shown, self.live.purchases(since))
        return shown.with_columns(search=pl.struct(SEARCH).rle_id()).drop("started")

    def search_times(self) -> pl.Series:
        """When each search ran, in order."""
        columns = pl.Schema({name: IMPRESSIONS[name] for name in ("search_id", "query", "timestamp")})
        stored = with_starts(self.store.read("clicks", columns).unique()).unique(SEARCH)
        return pl.concat([stored["started"], self.live.search_times()]).sort()

    def window_start(self, days: int, searches: int) -> datetime | None:
        """`days` before the log's end, or earlier if that leaves fewer than `searches`. None is the whole log."""
        if len(times := self.search_times()) <= searches:
            return None
        end = times[-1 - min(STRAY_SEARCHES, len(times) // 100)]
        start: datetime = min(end - timedelta(days=days), times[-searches])
        return start

    def stamp(self) -> str:
        """Changes whenever the log does, and takes no reading of it."""
        files = [(path.name, path.stat().st_size) for kind in KINDS for path in self.store.paths(kind)]
        return repr((files, self.live.counts()))

    def has_searches(self, search_ids: pl.Series) -> pl.Series:
        return search_ids.is_in(self.known(search_ids)["search_id"].implode())

    def add_impressions(self, rows: pl.DataFrame, source: str) -> Added:
        """Store what is new: unseen results, and later actions on known ones. `rows` names each one's `file`."""
        with self.store.lock():
            forgotten = Forgotten.read(self.forgotten).covers(rows)
            both = with_starts(
                pl.concat([self.known(rows["search_id"].unique()), rows.filter(~forgotten)], how="diagonal")
            )
            known, incoming = (merged(both.filter(pl.col("file").is_null() == old)) for old in (True, False))
            compared = incoming.join(known, RESULT, "left", suffix="_known")
            grew = [(pl.col(name) > pl.col(f"{name}_known")).fill_null(pl.col(name).is_not_null()) for name in GROWING]
            named = [pl.col(name).is_not_null() & pl.col(f"{name}_known").is_null() for name in VISITOR_IDS]
            news = compared.filter(pl.any_horizontal(*grew, *named))
            files = both.group_by(RESULT).agg(pl.min("file"))
            stored = news.join(files, RESULT).select(*IMPRESSIONS, "file").sort("timestamp", "search_id", "position")
            self.store.append("clicks", stored, source)
            self.visitors.catch_up()
        return Added(
            searches=incoming.select(SEARCH).unique().join(known, SEARCH, "anti").height,
            clicks=news.filter(pl.col("clicked") & ~pl.col("clicked_known").fill_null(False)).height,
            repeats=incoming.height - news.height,
            forgotten=int(forgotten.sum()),
        )

    def without_undone(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Less the rows of an undone file, if all of them are still here. Otherwise it has been mended."""
        compared = ["search_id", "timestamp", "query", "doc_id", "position", "clicked"]
        if not (paths := self.store.undone("clicks")):
            return rows
        results = with_starts(rows)
        offered = merged(results)
        for path in paths:
            for _, undone in read_batch(path).group_by("file"):
                if undone.join(offered, compared, "anti").is_empty():
                    held = offered.join(undone, compared, "semi")
                    results = results.join(held, RESULT, "anti", maintain_order="left")
        return results.drop("started")

    def judgments(self, *, golden: bool = False) -> pl.DataFrame:
        """The latest grade of each pair. A golden query is never among those to learn from."""
        rows = self._latest_judgments()
        if not golden:
            rows = rows.join(rows.filter("golden"), "key", "anti")
        return rows.filter(pl.col("golden") == golden).drop("golden").sort("key", "doc_id")

    def add_judgments(self, rows: pl.DataFrame, source: str, *, golden: bool) -> int:
        """Return how many grades were new or changed."""
        incoming = by_query_key(rows).with_columns(golden=golden)
        with self.store.lock():
            news = incoming.join(self._latest_judgments(), ["key", "doc_id", "grade", "golden"], "anti")
            self.store.append("judgments", news.select(_STORED_JUDGMENTS.names()), source)
        return news.height

    def _latest_judgments(self) -> pl.DataFrame:
        rows = with_query_keys(self.store.read("judgments", _STORED_JUDGMENTS))
        return rows.unique(["key", "doc_id", "golden"], keep="last", maintain_order=True)

    def known(self, search_ids: pl.Series) -> pl.DataFrame:
        stored = self.store.read("clicks", IMPRESSIONS, pl.col("search_id").is_in(search_ids.implode()))
        served = self.live.searches(ids=search_ids.to_list())
        return pl.concat([stored, live_impressions(served, self.live.actions())]) if served.height else stored
