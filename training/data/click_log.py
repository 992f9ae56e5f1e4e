"""Usable impressions, cut into periods, with the counters as they stood at the start of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from ltr.catalog.past import PastValues
from ltr.features.counters import count_by_context, count_clicks, known_before, typed_by_several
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


def history_at(shown: pl.DataFrame, moment: datetime | None, vectors: Mapping[str, Floats], index: Index) -> History:
    """Even the position curve comes from earlier clicks alone, so nothing later can reach a counter."""
    if moment is None:
        return History()
    known = known_before(shown, moment)
    expected_clicks: Floats = np.zeros(0)
    if known.height:
        curve = ClickModel.fit(Views.by_pair(known), "pbm").relevant
        expected_clicks = curve[known["slot"].to_numpy()]
    is_of_lists = (shown["key"] == "").all()  # for which no leg recalls
    spelt = None if is_of_lists else typed_by_several(known)
    clicks = PairRecord.build(count_clicks(known, expected_clicks), dict(vectors), spelt)
    if not shown["has_context"].any():
        return History(moment, clicks)
    return History(moment, clicks, context_clicks=PairRecord.build(count_by_context(known, expected_clicks, index), {}))
