"""`ltr insights`: how search has gone day by day, and the queries that are worth a look."""

from datetime import date, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import polars as pl
from pydantic import BaseModel, Field

from ltr.features.events.log import EventLog
from ltr.features.insights.searches import LATEST_SEARCHES, RecentSearches
from ltr.features.insights.synonyms import ProposedSynonym, as_settings, propose_synonyms
from ltr.features.model.assembly import open_index
from ltr.index.build.migration import analysed_release
from ltr.index.interface import Index
from ltr.releases import Move, read_release
from ltr.text.analyzer import phrase_of
from ltr.workspace import Workspace

RECENT = timedelta(days=7)  # or the last quarter of a shorter log
LEAST_RISING = 5  # searches
RISE = 2  # times the searches that its earlier share would give
RISE_DEVIATIONS = 3  # Poisson's; among thousands of queries, some double by chance

_COUNT = pl.col("count")
_PAGES = _COUNT.filter("is_paged")
_EMPTY = pl.col("results") == 0
_STATS = {
    "searches": _COUNT.sum(),
    # A click-only log does not say how many searches had none.
    "click_rate": ((pl.col("clicks") > 0).filter("is_paged").sum() / _PAGES.sum()).clip(upper_bound=1).fill_nan(None),
    "zero_result_rate": (_COUNT.filter(_EMPTY).sum() / _PAGES.sum()).fill_nan(None),
}


class SearchStats(BaseModel, frozen=True):
    searches: int
    click_rate: float | None = Field(description="The share of searches with a click. Null for a click-only log.")
    zero_result_rate: float | None


class Day(SearchStats, frozen=True):
    date: date


class QueryStats(SearchStats, frozen=True):
    query: str


class RisingQuery(BaseModel, frozen=True):
    query: str
    searches: int
    expected: float = Field(description="The searches that its earlier share of the traffic would give.")


class ModelChange(BaseModel, frozen=True):
    date: date
    action: str
    model: str | None


class Insights(SearchStats, frozen=True):
    days: list[Day]
    releases: list[ModelChange]
    top: list[QueryStats]
    rising: list[RisingQuery]
    zero_results: list[QueryStats]
    no_clicks: list[QueryStats]
    synonyms: list[ProposedSynonym]
    synonym_settings: str = Field(description="Lines for [queries] in ltr.toml, with the synonyms that it has already.")
    bot_searches: int = Field(description="Left out.")
    most_searches: int | None = Field(description="Set if only this many of the latest were read.")


def read_insights(workspace: Workspace, days: int, limit: int, index: Index | None = None) -> Insights:
    recent = RecentSearches.read(EventLog(workspace.events), days)
    zone = workspace.settings.catalog.timezone
    rows = recent.rows.with_columns(date=pl.col("timestamp").dt.convert_time_zone(zone.key).dt.date())
    by_day = _by_day(rows)
    unclicked = pl.col("clicks").sum().over("key") == 0
    settings = workspace.settings.queries
    if index is None:
        index = _live_index(workspace)
    synonyms = propose_synonyms(rows, settings, partial(_overlap, index))[:limit]
    return Insights(
        **rows.select(**_STATS).row(0, named=True),
        days=by_day,
        releases=_releases(read_release(workspace).moves, by_day, zone),
        top=_by_query(rows, limit),
        rising=_rising(rows, limit),
        zero_results=_by_query(rows.filter(_EMPTY, ~pl.col("is_filtered")), limit),
        no_clicks=_by_query(rows.filter(unclicked, ~_EMPTY), limit),
        synonyms=synonyms,
        synonym_settings=as_settings(synonyms, settings),
        bot_searches=recent.bots,
        most_searches=LATEST_SEARCHES if recent.is_cut else None,
    )


def _by_day(rows: pl.DataFrame) -> list[Day]:
    """A day with no search is there too, since that is news."""
    if rows.is_empty():
        return []
    days = rows.select(pl.date_range(pl.min("date"), pl.max("date")).alias("date"))
    stats = days.join(rows.group_by("date").agg(**_STATS), "date", "left", maintain_order="left")
    return [Day(**row) for row in stats.with_columns(pl.col("searches").fill_null(0)).iter_rows(named=True)]


def _by_query(rows: pl.DataFrame, limit: int) -> list[QueryStats]:
    stats = rows.group_by(query="key").agg(**_STATS).filter(pl.col("searches") > 0)
    commonest = stats.sort("searches", "query", descending=[True, False]).head(limit)
    return [QueryStats(**row) for row in commonest.iter_rows(named=True)]


def _rising(rows: pl.DataFrame, limit: int) -> list[RisingQuery]:
    if rows.is_empty():
        return []
    first: datetime = rows["timestamp"][0]
    last: datetime = rows["timestamp"][-1]
    is_recent = pl.col("timestamp") > last - min(RECENT, (last - first) / 4)
    counts = rows.group_by(query="key").agg(
        searches=_COUNT.filter(is_recent).sum(), earlier=_COUNT.filter(~is_recent).sum()
    )
    searches = pl.col("searches")
    expected = pl.col("expected")
    counts = counts.with_columns(expected=(pl.col("earlier") * searches.sum() / pl.sum("earlier")).round(1))
    deviations = (searches - expected) / (expected + 1).sqrt()
    rising = counts.filter(searches >= LEAST_RISING, searches >= RISE * expected, deviations >= RISE_DEVIATIONS)
    steepest = rising.sort(deviations, "query", descending=[True, False]).head(limit)
    return [RisingQuery(**row) for row in steepest.iter_rows(named=True)]


def _releases(moves: tuple[Move, ...], days: list[Day], zone: ZoneInfo) -> list[ModelChange]:
    """From the first day on."""
    dated = [ModelChange(date=move.at.astimezone(zone).date(), action=move.action, model=move.model) for move in moves]
    return [each for each in dated if each.action != "resume" and days and each.date >= days[0].date]


def _live_index(workspace: Workspace) -> Index | None:
    version = analysed_release(workspace).index
    return open_index(workspace.indexes / version) if version else None


def _overlap(index: Index | None, first: str, second: str) -> float:
    terms = phrase_of(first)
    other_terms = phrase_of(second)
    if index is None or not (terms and other_terms):
        return 0
    one, other, both = index.reader().joint_frequencies([terms, other_terms, terms + other_terms])
    return both / max(min(one, other), 1)
