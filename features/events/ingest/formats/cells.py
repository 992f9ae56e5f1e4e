"""The cells that every layout of click log shares, as the event log's columns."""

from dataclasses import replace

import polars as pl

from ltr.features.events.ingest.formats.request_columns import RowRequests
from ltr.features.events.schema import IMPRESSIONS, latest_plausible_time
from ltr.files.tables import Table
from ltr.files.values import parse_flags, without_placeholders
from ltr.settings import Settings

Faults = dict[str, pl.Series]  # for each reason to skip a row, the rows that have it


def read_cells(table: Table, kinds: pl.Series, settings: Settings) -> tuple[pl.DataFrame, Faults]:
    """IMPRESSIONS with no position or request, and the faults of their times and flags."""
    times = table.times(table.text("timestamp"), settings.catalog.timezone)
    written = {column: without_placeholders(table.text(column)) for column in ("clicked", "carted", "converted")}
    flags = {column: parse_flags(values) for column, values in written.items()}
    carted = flags["carted"].fill_null(False) | (kinds == "add_to_cart")
    converted = flags["converted"].fill_null(False) | (kinds == "purchase")
    columns = {
        "search_id": table.ids("search_id"),
        "timestamp": times,
        "query": table.text("query"),
        "doc_id": table.ids("doc_id"),
        "clicked": flags["clicked"].fill_null(False) | (kinds == "click") | carted | converted,
        "carted": carted,
        "converted": converted,
        "dwell_seconds": _amounts(table, "dwell_seconds"),
        "value": _amounts(table, "value"),
        # Or everyone who was not signed in would be one visitor called NULL.
        "session_id": without_placeholders(table.ids("session_id")),
        "user_id": without_placeholders(table.ids("user_id")),
        "scores": _score_columns(table, settings),
        "sender": pl.repeat("file", table.frame.height, dtype=pl.String, eager=True),
    }
    blank = table.text("")
    rows = {name: columns.get(name, blank.cast(pl.Null)).cast(kind, strict=False) for name, kind in IMPRESSIONS.items()}
    faults = {
        "bad_timestamp": times.is_null() | (times.dt.year() < 1970),
        "future_timestamp": times > latest_plausible_time(),
        **{f"bad_{column}": written[column].is_not_null() & flags[column].is_null() for column in flags},
    }
    return pl.DataFrame(rows), faults


def quoting_filters(table: Table, requests: RowRequests) -> Table:
    """The report of skipped rows quotes the column `filters`, wherever the file had them."""
    if not requests.unreadable.count():
        return table
    return replace(table, frame=table.frame.with_columns(filters=requests.unreadable.fill_null(table.text("filters"))))


def _score_columns(table: Table, settings: Settings) -> pl.Series:
    names = [name for name in settings.ingest.scores if name in table.frame.columns]
    if not names:
        return table.text("")
    return pl.DataFrame([table.numbers(table.text(name)) for name in names]).to_struct().struct.json_encode()


def _amounts(table: Table, column: str) -> pl.Series:
    if column not in table.frame.columns:
        return table.text(column)
    amounts = table.numbers(table.text(column))
    return pl.select(pl.when(amounts.is_between(0, 1e30)).then(amounts)).to_series()
