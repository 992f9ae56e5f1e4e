"""The event log: immutable Parquet batches for ingested files, and the service's live events."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from ltr.features.events.attribution import credit_carts, credit_purchases, live_impressions
from ltr.features.events.bots import VISITOR_IDS
from ltr.features.events.live import LiveEvents, Totals
from ltr.features.events.privacy.forgotten import Forgotten
from ltr.features.events.schema import IMPRESSIONS, JUDGMENTS, NO_RESULT, latest_plausible_time
from ltr.features.events.search_identity import GROWING, RESULT, SEARCH, merged, merged_requests, with_starts
from ltr.features.events.store import KINDS, BatchStore
from ltr.features.events.visitor_history import VisitorHistory
from ltr.text.query import query_key

STRAY_SEARCHES = 20  # this many wrong timestamps do not move the end of a window
_NAMING = ("search_id", "query", "timestamp")
_ADDED_LATER = (*VISITOR_IDS, "scores")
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


def _latest(times: pl.Series, other: datetime | None) -> datetime | None:
    """One event with a wrong year must not pass for news until then."""
    past = times.filter(times <= latest_plausible_time()).to_frame().max().item()
    return max(filter(None, [past, other]), default=None)


class EventLog:
    def __init__(self, folder: Path) -> None:
        self.store = BatchStore(folder)
        self.forgotten = folder / "forgotten.json"
        self.live = LiveEvents(folder / "live.sqlite")
        self.visitors = VisitorHistory(folder / "visitors.sqlite", self.store, self.live)

    def impressions(
        self, since: datetime | None = None, only: pl.DataFrame | None = None, until: datetime | None = None
    ) -> pl.DataFrame:
        """Every result shown, once, in time order, with `search` numbering the searches; or `only` some `searches`.

        Files' rows from after `until` are not read.
        """
        ids = None if only is None else only["search_id"].unique()
        wanted = pl.col("timestamp") >= since if since else pl.lit(True)
        if until:
            wanted &= pl.col("timestamp") <= until
        if ids is not None:
            wanted &= pl.col("search_id").is_in(ids.implode())
        live = live_impressions(self.live.searches(since, ids), self.live.actions(since, ids))
        rows = with_starts(pl.concat([self.store.read("clicks", IMPRESSIONS, wanted), live]))
        rows = rows.filter(pl.col("doc_id") != NO_RESULT)
        if only is not None:  # by time and query too, since ids are reused
            rows = rows.join(only.rename({"timestamp": "started"}), SEARCH, "semi")
        shown = merged(rows).with_columns(timestamp="started")
        if shown["click_only"].any():  # a page that came in a later file did not show these
            shown = shown.filter(~pl.col("click_only") | pl.col("click_only").all().over(SEARCH))
        shown = shown.sort("timestamp", "search_id", "query", "position", "doc_id")
        shown = credit_purchases(credit_carts(shown, self.live.carts(since)), self.live.purchases(since))
        return shown.with_columns(search=pl.struct(SEARCH).rle_id()).drop("started")

    def searches(self, since: datetime | None = None) -> pl.DataFrame:
        """Each search's id, query, key, time and visitor, in order, with no reading of its results."""
        recent = pl.col("timestamp") >= since if since else True
        schema = pl.Schema({name: IMPRESSIONS[name] for name in (*_NAMING, *VISITOR_IDS)})
        stored = self.store.distinct("clicks", schema, recent)
        rows = with_starts(pl.concat([stored, self.live.search_names(since)]))
        found = rows.group_by("search_id", "query", timestamp="started").agg(pl.max(*VISITOR_IDS))
        return with_query_keys(found.sort("timestamp", "search_id", "query"))

    def totals(self) -> Totals:
        """Of the service's events, it reads only those that a file has too."""
        schema = pl.Schema({name: IMPRESSIONS[name] for name in (*_NAMING, "doc_id", "acted_at", "count")})
        stored = self.store.distinct("clicks", pl.Schema({name: IMPRESSIONS[name] for name in _NAMING}))
        in_both = self.live.search_names(ids=stored["search_id"].unique()).select(_NAMING)
        clicked_in_both = self.live.actions(ids=in_both["search_id"]).join(in_both, "search_id")
        searches = with_starts(pl.concat([stored, in_both])).select(SEARCH).unique()
        clicked = [self.store.read("clicks", schema, pl.col("clicked")), clicked_in_both.select(schema.names()[:-1])]
        at = pl.coalesce(pl.min("acted_at"), pl.min("timestamp"))
        clicks = with_starts(pl.concat(clicked, how="diagonal")).group_by(RESULT).agg(at=at, count=pl.max("count"))
        live = self.live.totals()
        return Totals(
            searches=searches.height + live.searches - in_both.height,
            clicks=int(clicks["count"].fill_null(1).sum()) + live.clicks - clicked_in_both.height,
            last_search=_latest(searches["started"], live.last_search),
            last_click=_latest(clicks["at"], live.last_click),
        )

    def search_times(self) -> pl.Series:
        return self.searches()["timestamp"]

    def window_start(self, days: int, searches: int = 1, most: int | None = None) -> datetime | None:
        """`days` before the log's end, moved to leave at least `searches`, and about `most` at most. None is all."""
        times = self.search_times()
        start: datetime | None = None
        if len(times) > searches:
            strays = min(STRAY_SEARCHES, len(times) // 100)  # at most 1% of a small log
            start = min(times[-1 - strays] - timedelta(days=days), times[-searches])
        if most and len(times) > most:
            start = max(start or times[0], times[-most])
        return start

    def stamp(self) -> str:
        """Changes whenever the log does, and takes no reading of it."""
        files = [(path.name, path.stat().st_size) for kind in KINDS for path in self.store.paths(kind)]
        return repr((files, self.live.counts()))

    def news_in(self, rows: pl.DataFrame, known: pl.DataFrame, people: Forgotten) -> tuple[pl.DataFrame, Added]:
        """What `rows` add to what is `known`: unseen results, and later actions. `rows` names each one's `file`."""
        forgotten = people.covers(rows)
        both = with_starts(pl.concat([known, rows.filter(~forgotten)], how="diagonal"))
        known = merged(both.filter(pl.col("file").is_null()), "file")
        incoming = merged(both.filter(pl.col("file").is_not_null()), "file")
        compared = incoming.join(known, RESULT, "left", suffix="_known")
        grew = [(pl.col(name) > pl.col(f"{name}_known")).fill_null(pl.col(name).is_not_null()) for name in GROWING]
        named = [pl.col(name).is_not_null() & pl.col(f"{name}_known").is_null() for name in _ADDED_LATER]
        # An attribute that was declared since the first reading adds to a request that is known.
        both_requests = compared.select(pl.concat_str("request", "request_known", separator="\n", ignore_nulls=True))
        request_grew = merged_requests(both_requests.to_series()).ne_missing(compared["request_known"])
        page_found = pl.col("click_only_known") & ~pl.col("click_only")
        news = compared.filter(pl.any_horizontal(*grew, *named, request_grew, page_found))
        clicks = pl.col("clicked") * pl.col("count").fill_null(1)
        known_clicks = pl.col("clicked_known").fill_null(False) * pl.col("count_known").fill_null(1)
        added = Added(
            searches=incoming.select(SEARCH).unique().join(known, SEARCH, "anti").height,
            clicks=news.select((clicks - known_clicks).clip(lower_bound=0).sum()).item(),
            repeats=incoming.height - news.height,
            forgotten=int(forgotten.sum()),
        )
        return news.select(*IMPRESSIONS, "file").sort("timestamp", "search_id", "position"), added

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
            if news.height:
                self.store.append("judgments", news.select(_STORED_JUDGMENTS.names()).lazy(), source)
        return news.height

    def _latest_judgments(self) -> pl.DataFrame:
        rows = with_query_keys(self.store.read("judgments", _STORED_JUDGMENTS))
        return rows.unique(["key", "doc_id", "golden"], keep="last", maintain_order=True)

    def known(self, search_ids: pl.Series) -> pl.DataFrame:
        stored = self.store.read("clicks", IMPRESSIONS, pl.col("search_id").is_in(search_ids.implode()))
        served = self.live.searches(ids=search_ids)
        if served.is_empty():
            return stored
        return pl.concat([stored, live_impressions(served, self.live.actions(ids=served["search_id"]))])
