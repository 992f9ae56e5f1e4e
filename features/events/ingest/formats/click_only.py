"""Logs that say what was clicked for each query, but not what else was shown."""

import json

import polars as pl

from ltr.features.events.bots import visitors
from ltr.features.events.ingest.formats.cells import quoting_filters, read_cells
from ltr.features.events.ingest.formats.positions import MAX_POSITION, clicks_start_at_zero
from ltr.features.events.ingest.formats.request_columns import RowRequests
from ltr.features.events.ingest.formats.skipped import Skipped
from ltr.features.events.requests import stored_request
from ltr.features.events.search_identity import derived_ids
from ltr.files.tables import Table
from ltr.files.values import without_placeholders
from ltr.ranking.messages import SearchRequest
from ltr.settings import Settings

MAX_COUNT = 10**9  # anything larger is an id or a time in the wrong column


def read_click_only(
    table: Table, kinds: pl.Series, requests: RowRequests, settings: Settings, skipped: Skipped
) -> pl.DataFrame:
    """IMPRESSIONS. Only the rows that are to be added up have a `count`, until `tallied` has done so."""
    rows, cell_faults = read_cells(table, kinds, settings)
    written = without_placeholders(table.text("count"))
    counts = table.numbers(written)
    filters = _filters_of(requests.stored)
    unclear_flags = cell_faults["bad_clicked"] | cell_faults["bad_carted"] | cell_faults["bad_converted"]
    faults = {
        "other_action": kinds == "ignored",
        "not_clicked": (~rows["clicked"] & ~unclear_flags) | (counts == 0),
        "no_search": rows["query"].is_null() & filters.is_null() & requests.unreadable.is_null(),
        "missing_doc_id": rows["doc_id"].is_null(),
        **cell_faults,
        "bad_count": written.is_not_null() & (~counts.is_between(1, MAX_COUNT) | (counts % 1 != 0)).fill_null(True),
        "bad_filters": requests.unreadable.is_not_null(),
    }
    used = skipped.usable_rows(quoting_filters(table, requests), faults)
    rows = rows.with_columns(
        pl.col("query").fill_null(""),
        position=_positions(table),
        acted_at="timestamp",
        request=requests.stored,
        click_only=True,
        count=counts.cast(pl.Int64, strict=False),
    )
    return _with_search_ids(rows.filter(used), filters.filter(used))


def tallied(rows: pl.DataFrame) -> pl.DataFrame:
    """Add up each `file`'s counts of one click. Files are not added to each other, since they may overlap."""
    counted = rows.filter(pl.col("count").is_not_null())
    if counted.is_empty():
        return rows
    search = ["file", "search_id"]
    # These rows are several people's, so their attributes may differ.
    agreed = counted.select(pl.n_unique("request").over(search) == 1).to_series()
    counted = counted.with_columns(request=counted["request"].zip_with(agreed, _filters_of(counted["request"])))
    busiest_first = counted.with_columns(
        at_position=pl.sum("count").over(*search, "doc_id", "position"), count=pl.sum("count").over(*search, "doc_id")
    ).sort(pl.col("position").is_null(), -pl.col("at_position"), "position", maintain_order=True)
    totals = busiest_first.unique([*search, "doc_id"], keep="first", maintain_order=True).drop("at_position")
    return pl.concat([rows.filter(pl.col("count").is_null()), totals.with_columns(pl.col("count").replace(1, None))])


def _with_search_ids(rows: pl.DataFrame, filters: pl.Series) -> pl.DataFrame:
    """An id depends on its own row alone, so no way of cutting a log into files can change it.

    A visitor has one id for a query all day, which a long pause divides as it does any reused id.
    """
    time = pl.col("timestamp")
    anonymous = visitors().is_null()
    # Many people share a date or a minute. The same click twice in one second is one click, logged twice.
    shared_time = time == time.dt.truncate("1m")
    adds_up = (pl.col("count") > 1).fill_null(False) | (anonymous & (shared_time | pl.col("count").is_not_null()))
    named_by = rows.select(
        visitor=visitors(),
        query="query",
        filters=filters,
        time=pl.when(anonymous | adds_up).then(time).otherwise(time.dt.truncate("1d")).dt.epoch("us"),
        # Or one purchase would be credited to every click that was counted with it.
        outcome=pl.when(adds_up).then(pl.col("carted") + 2 * pl.col("converted")),
    )
    return rows.with_columns(search_id=derived_ids(named_by), count=pl.when(adds_up).then(pl.col("count").fill_null(1)))


def _filters_of(requests: pl.Series) -> pl.Series:
    """Stored requests with nothing but their filters, or null."""
    distinct = requests.drop_nulls().unique()
    found = (json.loads(each).get("filters") for each in distinct)
    kept = [stored_request(SearchRequest(query="", filters=each)) if each else None for each in found]
    return requests.replace(distinct, pl.Series(kept, dtype=pl.String))


def _positions(table: Table) -> pl.Series:
    """An average is rounded. A click with an unreadable position is still a click."""
    positions = table.numbers(table.text("position")).round(mode="half_away_from_zero")
    if positions.count() and table.conventions.setdefault(("from zero", "clicks"), clicks_start_at_zero(positions)):
        positions += 1
    return pl.select(pl.when(positions.is_between(1, MAX_POSITION)).then(positions).cast(pl.Int32)).to_series()
