"""The pages that a click-only log's visitors probably saw.

Clicks show only what the old engine showed, so an unclicked document says nothing unless it was on the page.
No row is put on a page because of that page's click, except in a slot that carries no evidence.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ltr.catalog.past import PastValues
from ltr.features.choices import CLICKS
from ltr.features.history import History
from ltr.features.model.assembly import with_history
from ltr.ranking.cascade import Cascade
from ltr.training.data.old_engine import OldEngine
from ltr.training.data.replay import LoggedRequest, replay
from ltr.training.labels.click_model import OFF_PAGE, UNPLACED, with_slots

MAX_SEARCHES_A_QUERY = 2000  # from counts; a click rate is known well enough by then
LEAST_SEARCHES_A_QUERY = 10
EARLIER_CHOICES = 10
_A_DAY = 86_400_000_000  # microseconds
_OF_A_RESULT = ["doc_id", "position", "slot", "clicked", "carted", "converted", "dwell_seconds", "value", "acted_at"]


def with_counts_spread(impressions: pl.DataFrame, most: int, seed: int) -> tuple[pl.DataFrame, int]:
    """A row with a `count` becomes that many searches, at random times in the next day.

    Frequent queries are thinned to give about `most` in all. Also returns how many clicks that left out.
    """
    counted = impressions.filter(pl.col("count").is_not_null())
    if counted.is_empty():
        return impressions, 0
    totals = counted.group_by("key").agg(pl.sum("count"))["count"]
    cap = MAX_SEARCHES_A_QUERY
    while cap > LEAST_SEARCHES_A_QUERY and totals.clip(upper_bound=cap).sum() > most:
        cap = cap * 3 // 4
    random = np.random.default_rng(seed)
    chance = counted.select((cap / pl.sum("count").over("key")).clip(upper_bound=1)).to_series()
    kept = pl.Series(random.binomial(counted["count"].to_numpy(), chance.to_numpy()))
    spread = counted.with_columns(copy=pl.int_ranges(kept)).explode("copy").drop_nulls("copy")
    delays = pl.Series(random.integers(_A_DAY, size=spread.height)).cast(pl.Duration("us"))
    spread = spread.with_columns(
        search_id=pl.format("{} {} {}", "search_id", "doc_id", "copy"),
        timestamp=pl.col("timestamp") + delays,
        acted_at=pl.col("acted_at") + delays,
    )
    rows = pl.concat([impressions.filter(pl.col("count").is_null()), spread.drop("copy")])
    rows = rows.sort("timestamp", "search_id", "query", maintain_order=True)
    numbered = rows.with_columns(search=pl.struct("timestamp", "search_id", "query").rle_id())
    return numbered, int(totals.sum()) - spread.height


@dataclass(frozen=True)
class PageGuesser:
    engine: OldEngine
    cascade: Cascade
    past: PastValues
    _pages: dict[str, list[str]] = field(default_factory=dict)  # by scoped key

    def pages(self, clicks: pl.DataFrame, history: History) -> pl.DataFrame:
        """A row for each result of each search in `clicks`. `history` is from before them.

        A page has the old engine's guessed results. What earlier visitors chose for such a query was on it somewhere
        too, since they saw it.
        """
        if clicks.is_empty():
            return clicks
        guessed = self._guessed(clicks, history)
        searches = clicks.unique("search", keep="first", maintain_order=True).drop(_OF_A_RESULT)
        listed = searches.select("search", "scoped_key").join(guessed, "scoped_key").drop("scoped_key")
        results = listed.join(clicks.select("search", *_OF_A_RESULT), ["search", "doc_id"], "full", coalesce=True)
        results = results.with_columns(
            pl.col("clicked", "carted", "converted").fill_null(False),
            is_off_page=pl.col("guessed").is_null(),
            position=pl.when(pl.col("guessed") < UNPLACED).then(pl.coalesce("position", "guessed")).otherwise(UNPLACED),
        )
        rows = with_slots(results.join(searches, "search").sort("search", "position", "doc_id"))
        slot = pl.when("is_off_page").then(OFF_PAGE).otherwise("slot")
        return rows.with_columns(slot=slot).select(clicks.columns).cast(clicks.schema)

    def _guessed(self, clicks: pl.DataFrame, history: History) -> pl.DataFrame:
        logged = clicks.drop_nulls("position").group_by("scoped_key", "doc_id").agg(pl.median("position"))
        positions = logged.sort("position", "doc_id").rows_by_key("scoped_key")
        with_choices = with_history(self.cascade, history)
        rows = []
        queries = clicks.unique("scoped_key", keep="first", maintain_order=True)
        for scoped_key, query, scope, moment in queries.select("scoped_key", "query", "scope", "timestamp").iter_rows():
            request = LoggedRequest(query, scope, moment)
            if scoped_key not in self._pages:
                self._pages[scoped_key] = self.engine.page(replay(self.cascade, request, self.past))
            page = _with_logged_positions(self._pages[scoped_key], positions.get(scoped_key, []))
            chosen = replay(with_choices, request, self.past).leg_ids.get(CLICKS, [])[:EARLIER_CHOICES]
            page = dict.fromkeys(chosen, UNPLACED) | page
            rows += [(scoped_key, doc_id, position) for doc_id, position in page.items()]
        return pl.DataFrame(rows, {"scoped_key": pl.String, "doc_id": pl.String, "guessed": pl.Int32}, orient="row")


def _with_logged_positions(guess: list[str], logged: list[tuple[str, float]]) -> dict[str, int]:
    """Where the log says where a document stood, that stands, and the guess fills the gaps."""
    page = {doc_id: min(round(position), UNPLACED) for doc_id, position in logged}
    free = sorted(set(range(1, len(guess) + 1)) - set(page.values()))
    return page | dict(zip([doc_id for doc_id in guess if doc_id not in page], free, strict=False))
