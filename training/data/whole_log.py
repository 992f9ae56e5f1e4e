"""Counting the clicks of the whole window, where the trees learn from a sample of it.

The log is read a slice of time at once, and filtered as a small log is. What is left is dealt into parts by who sent
it, because a visitor has one vote, and a browser one quota, however long the log. Each part is counted on its own, and
the counts add up.
"""

import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from io import BytesIO
from typing import IO

import numpy as np
import polars as pl

from ltr.features.counters import ClickCounts, known_before, voters
from ltr.features.events.bots import VISITOR_IDS
from ltr.features.events.log import EventLog, with_query_keys
from ltr.features.events.schema import CLOCK_SLACK
from ltr.ranking.cascade import Cascade
from ltr.runtime.arrays import Floats
from ltr.runtime.portable import Locate, Portable
from ltr.runtime.progress import track
from ltr.runtime.workers import workers
from ltr.training.data.campaigns import without_campaigns
from ltr.training.data.click_log import ClickLog, Cutoff, history_of, period_starts
from ltr.training.data.replay import with_replayable_requests
from ltr.training.data.steering import ORIGINS, with_sources, within_quotas
from ltr.training.data.traffic import (
    CALLERS_SHARE,
    Traffic,
    in_odd_stretches,
    repeated_searches,
    usable_traffic,
    without_the_future,
)
from ltr.training.data.untracked import without_untracked
from ltr.workspace import Workspace

PART_SEARCHES = 200_000  # memory follows this, and not the length of the log
MAX_COUNTED_QUERIES = 100_000  # the most frequent, beside those that are learnt; a model's size follows this
_COLUMNS = ("search", "timestamp", "acted_at", "key", "doc_id", "slot", "clicked", "click_only", "request")
_COLUMNS_OF_SENDER = ("has_context", "source", "address", *VISITOR_IDS)

Cutoffs = dict[bool, Sequence[Cutoff]]  # for searches, under True, and for lists
Counted = dict[bool, list[ClickCounts]]  # at each of those


@dataclass(frozen=True)
class WholeLog:
    workspace: Workspace
    cascade: Cascade
    searches: pl.DataFrame  # all that people have made by now, in order, as `EventLog.searches` gives them
    sample: Traffic

    def frequent_queries(self, most: int) -> pl.DataFrame:
        """Their `key` and `query`."""
        counts = self.searches.filter(pl.col("key") != "").group_by("key").agg(pl.first("query"), count=pl.len())
        return counts.sort("count", "key", descending=[True, False]).head(most).select("key", "query")

    def counted_into(
        self, searches: ClickLog, lists: ClickLog, vectors: Mapping[str, Floats]
    ) -> tuple[ClickLog, ClickLog, dict[str, int]]:
        """The sample's two logs with these counters. Also how many searches were counted, and why the others were not.

        A search that lists only its clicks is counted if it is in the sample, where its page has been guessed.
        """
        logs = {True: searches, False: lists}
        cutoffs: Cutoffs = {has_queries: self._cutoffs(log) for has_queries, log in logs.items() if log}
        if not cutoffs:
            return searches, lists, {}
        counted, report = self._count(cutoffs, set(searches.shown["key"].unique()), searches.shown.filter("click_only"))
        index = self.cascade.retriever.index
        for has_queries in cutoffs:
            histories = [
                history_of(counts, cutoff.moment, vectors, index, has_queries=has_queries)
                for counts, cutoff in zip(counted[has_queries], cutoffs[has_queries], strict=True)
            ]
            logs[has_queries] = replace(logs[has_queries], histories=histories)
        return logs[True], logs[False], report

    def _cutoffs(self, log: ClickLog) -> list[Cutoff]:
        *starts, end = filter(None, period_starts(log.shown))
        end = max(end, self.searches["timestamp"][-1] + timedelta(microseconds=1))
        return [Cutoff.of(log.shown, moment) for moment in (*starts, end)]

    def _count(
        self, cutoffs: Cutoffs, learnt: Collection[str], guessed: pl.DataFrame
    ) -> tuple[Counted, dict[str, int]]:
        keys = pl.Series([*{"", *learnt, *self.frequent_queries(MAX_COUNTED_QUERIES)["key"]}])
        parts = math.ceil(self.searches.height / PART_SEARCHES)
        report: Counter[str] = Counter()
        last_clicks = _LastClicks(cutoffs)
        # The file has no name, so no query outlives the process, however that ends.
        with tempfile.TemporaryFile(dir=self.workspace.state) as file:
            dealt = _Dealt(file, parts)
            for rows in track(self._slices(keys, report), "Reading the whole log", parts):
                last_clicks.add(rows)
                dealt.add(rows)
            last_clicks.add(guessed)
            dealt.add(guessed)

            counter = _PartCounter(cutoffs, last_clicks.times)
            total: Counted = {}
            with workers(counter, Portable(counter.start), self.workspace.settings.compute.ray) as count_parts:
                for counted, searches in track(count_parts(dealt.parts()), "Counting clicks", parts):
                    report["with_pages"] += searches
                    for kind, counts in counted.items():
                        earlier = total.get(kind)
                        total[kind] = [a + b for a, b in zip(earlier, counts, strict=True)] if earlier else counts
        unusable = self.searches.height - report["with_pages"] - report["rare"] - report["click_only"]
        return total, {
            "counted_searches": report["with_pages"] + guessed["search"].n_unique(),
            "uncounted_rare_searches": report["rare"],
            "uncounted_click_only_searches": max(report["click_only"] - guessed["search"].n_unique(), 0),
            "uncounted_unusable_searches": unusable,
        }

    def _slices(self, keys: pl.Series, report: Counter[str]) -> Iterator[pl.DataFrame]:
        events = EventLog(self.workspace.events)
        index = self.cascade.retriever.index
        slices = math.ceil(self.searches.height / PART_SEARCHES)
        for searches in self.searches.iter_slices(math.ceil(self.searches.height / slices)):
            since = searches["timestamp"][0]
            impressions = events.impressions(since, searches, until=searches["timestamp"][-1] + CLOCK_SLACK)
            origins = events.live.searches(since, searches["search_id"], ORIGINS)
            sourced = with_sources(without_the_future(with_query_keys(impressions))[0], origins)
            shown = usable_traffic(sourced, index, np.zeros(0, np.int64)).shown
            # A slice may lie wholly within a fault of the tracking, which only a view of all the window shows.
            shown = shown.filter(pl.col("click_only") | ~in_odd_stretches(shown["timestamp"], self.sample))
            shown = without_campaigns(without_untracked(shown, index))
            report["click_only"] += shown.filter("click_only")["search"].n_unique()
            paged = shown.filter(~pl.col("click_only"))
            is_counted = pl.col("key").is_in(keys.implode())
            report["rare"] += paged.filter(~is_counted)["search"].n_unique()
            yield with_replayable_requests(paged.filter(is_counted), self.cascade)


class _LastClicks:
    """When the latest search with a click before each cutoff was made. Every part's votes fade from then."""

    def __init__(self, cutoffs: Cutoffs) -> None:
        self._cutoffs = cutoffs
        self.times: dict[tuple[bool, datetime], datetime] = {}

    def add(self, rows: pl.DataFrame) -> None:
        clicks = rows.filter("clicked").select("key", "timestamp", "acted_at", "clicked")
        for has_query, cutoffs in self._cutoffs.items():
            for cutoff in cutoffs:
                known = known_before(_of_kind(clicks, has_query), cutoff.moment).filter("clicked")
                if latest := known.select(pl.max("timestamp")).item():
                    name = (has_query, cutoff.moment)
                    self.times[name] = max(latest, self.times.get(name, latest))


class _Dealt:
    """Rows on disk, in parts. A visitor's are all in one part, in the order that they came."""

    def __init__(self, file: IO[bytes], parts: int) -> None:
        self._file = file
        self._parts = parts
        self._extents: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._searches = 0

    def add(self, rows: pl.DataFrame) -> None:
        rows = rows.select(*_COLUMNS, *_COLUMNS_OF_SENDER)
        rows = rows.with_columns(search=pl.col("search").rank("dense").cast(pl.Int64) + self._searches)
        self._searches += rows["search"].n_unique()
        self._extents[0].append(self._written(rows.clear()))  # so that there is a part, even if no row is usable
        # An id that the shop's own server sends this often names a program, and would not fit in one part.
        is_program = pl.col("source").is_null() & (pl.n_unique("search").over("voter") > CALLERS_SHARE * PART_SEARCHES)
        sender = pl.when(is_program).then(pl.col("search").cast(pl.String)).otherwise("voter")
        rows = rows.with_columns(voter=voters()).with_columns(part=sender.hash() % self._parts).drop("voter")
        for (part,), its_rows in rows.partition_by("part", as_dict=True, include_key=False).items():
            self._extents[part].append(self._written(its_rows))

    def parts(self) -> Iterator[list[bytes]]:
        for part in sorted(self._extents):
            yield [self._read(start, size) for start, size in self._extents[part]]

    def _written(self, rows: pl.DataFrame) -> tuple[int, int]:
        buffer = BytesIO()
        rows.write_ipc(buffer, compression="lz4")
        return self._file.tell(), self._file.write(buffer.getbuffer())

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


@dataclass(frozen=True)
class _PartCounter:
    cutoffs: Cutoffs
    last_clicks: dict[tuple[bool, datetime], datetime]

    def start(self, locate: Locate) -> Callable[[list[bytes]], tuple[Counted, int]]:
        return self

    def __call__(self, pieces: list[bytes]) -> tuple[Counted, int]:
        """Also returns how many searches with logged pages it counted."""
        rows = pl.concat(pl.read_ipc(BytesIO(piece)) for piece in pieces)
        guessed = rows.filter("click_only")  # whose clicks were bounded before their pages were guessed
        paged = rows.filter(~pl.col("click_only"))
        repeats = repeated_searches(
            paged.group_by("search", maintain_order=True).agg(pl.first("key"), pl.max(*VISITOR_IDS))
        )
        rows = pl.concat([within_quotas(paged.filter(~pl.col("search").is_in(repeats.implode()))), guessed])
        counted = {}
        for has_query, cutoffs in self.cutoffs.items():
            own = _of_kind(rows, has_query)
            counted[has_query] = [each.count(own, self.last_clicks.get((has_query, each.moment))) for each in cutoffs]
        return counted, rows.filter(~pl.col("click_only"))["search"].n_unique()


def _of_kind(rows: pl.DataFrame, has_query: bool) -> pl.DataFrame:
    return rows.filter((pl.col("key") != "") == has_query)
