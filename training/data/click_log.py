"""Usable impressions, cut into periods, with the counters as they stood at the start of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import numpy as np
import polars as pl

from ltr.catalog.past import PastValues
from ltr.features.counters import ClickCounts, count_by_context, known_before
from ltr.features.history import History, PairRecord
from ltr.index.interface import Index
from ltr.runtime.arrays import Floats
from ltr.training.labels.click_model import ClickModel, Views

HELD_OUT = 4  # the last period; those before it share the rest of the searches equally
VERSIONS_A_STRETCH = 40  # so that a group is not mostly versions of the same few documents


@dataclass(frozen=True)
class ClickLog:
    """Of searches, or of lists with no query."""

    shown: pl.DataFrame  # with `key`, `scoped_key`, `slot`, `new`, `period`, `judges`, and `with_stretches`' columns
    histories: Sequence[History]  # at each period's start, then after the last event

    def __bool__(self) -> bool:
        """False when nothing was clicked."""
        return not self.shown.is_empty()

    @property
    def learning(self) -> pl.DataFrame:
        return self.shown.filter(pl.col("period") < HELD_OUT)

    @property
    def held_out(self) -> pl.DataFrame:
        """The last period, less what the live model has learnt, unless that is nearly all of it."""
        return self.shown.filter("judges")


def with_periods(shown: pl.DataFrame, holdout: float, least_if_cut: int = 1) -> pl.DataFrame:
    """By counts of searches, so that neither the log's span nor a stray timestamp matters.

    The last period is cut to searches that are new to the live model, unless that leaves under `least_if_cut`.
    """
    searches = shown.unique("search", maintain_order=True)
    held_out = round(searches.height * holdout)
    half_of_new = (int(searches["new"].sum()) + 1) // 2  # the other half is what the challenger has over its rival
    if half_of_new >= least_if_cut:
        held_out = min(held_out, half_of_new)
    learnt = max(searches.height - held_out, 1)
    number = pl.col("search").rank("dense").cast(pl.Int64) - 1
    shown = shown.with_columns(period=(number * HELD_OUT // learnt).clip(upper_bound=HELD_OUT))
    is_last = pl.col("period") == HELD_OUT
    enough_are_new = shown.filter(is_last, "new")["search"].n_unique() >= least_if_cut
    return shown.with_columns(judges=is_last & (pl.col("new") | (not enough_are_new)))


def with_stretches(shown: pl.DataFrame, past: PastValues) -> pl.DataFrame:
    """Add `catalog_span`, `doc_version` and `stretch`, which cuts a query's searches as its results change."""
    shown = past.with_catalog_spans(shown)
    is_new_version = pl.struct("scoped_key", "doc_id", "doc_version").is_first_distinct()
    has_changed = is_new_version & ~pl.struct("scoped_key", "doc_id").is_first_distinct()
    shown = shown.with_columns(stretch=has_changed.cast(pl.Int64))
    shown = shown.with_columns(pl.col("stretch").cum_sum().over("scoped_key") // VERSIONS_A_STRETCH)
    return shown.with_columns(pl.max("stretch").over("search"))


def period_starts(shown: pl.DataFrame) -> list[datetime | None]:
    """And then the end of the last."""
    if shown.is_empty():
        return [None] * (HELD_OUT + 2)
    end = shown.select(pl.max_horizontal("timestamp", "acted_at").max()).item() + timedelta(microseconds=1)
    starts = [shown.select(pl.col("timestamp").filter(pl.col("period") >= n).min()).item() for n in range(HELD_OUT + 1)]
    return [start or end for start in starts] + [end]


@dataclass(frozen=True)
class Cutoff:
    """A moment that counters are frozen at, and how the clicks before it are counted."""

    moment: datetime
    position_curve: Floats | None  # expected clicks by slot; None if the log starts here
    by_context: bool

    @classmethod
    def of(cls, shown: pl.DataFrame, moment: datetime) -> Self:
        """Even the position curve comes from earlier clicks alone, so nothing later can reach a counter."""
        known = known_before(shown, moment)
        curve = ClickModel.fit(Views.by_pair(known), "pbm").relevant if known.height else None
        return cls(moment, curve, bool(shown["has_context"].any()))

    def count(self, shown: pl.DataFrame, last_click: datetime | None = None) -> ClickCounts:
        if self.position_curve is None:
            return ClickCounts.of(shown.clear(), np.zeros(0), by_context=self.by_context)
        known = known_before(shown, self.moment)
        expected_clicks = self.position_curve[known["slot"].to_numpy()]
        return ClickCounts.of(known, expected_clicks, last_click, by_context=self.by_context)


def history_at(shown: pl.DataFrame, moment: datetime | None, vectors: Mapping[str, Floats], index: Index) -> History:
    if moment is None:
        return History()
    has_queries = bool((shown["key"] != "").any())
    return history_of(Cutoff.of(shown, moment).count(shown), moment, vectors, index, has_queries=has_queries)


def history_of(
    counts: ClickCounts, moment: datetime, vectors: Mapping[str, Floats], index: Index, *, has_queries: bool
) -> History:
    spelt = counts.typed_by_several if has_queries else None  # no leg recalls for a list
    clicks = PairRecord.build(counts.pairs, dict(vectors), spelt)
    if counts.by_request is None:
        return History(moment, clicks)
    return History(moment, clicks, context_clicks=PairRecord.build(count_by_context(counts.by_request, index), {}))
