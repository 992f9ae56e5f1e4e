"""Click logs: a row for each result shown."""

from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from ltr.features.events.rows import ReadRows, require_columns, sift
from ltr.features.events.schema import CLOCK_SLACK, IMPRESSIONS
from ltr.files.tables import Table, read_table
from ltr.files.values import parse_flags, parse_numbers, parse_times, without_placeholders

NEEDED = ("search_id", "timestamp", "query", "doc_id", "position", "clicked")
OPTIONAL = ("session_id", "user_id", "dwell_seconds", "carted", "converted", "value")
MAX_POSITION = 100_000

CLICKS_ONLY = (
    "Ranking is learnt by comparing clicked results with those passed over, so export a row for every result shown, "
    "with clicked 0 or 1."
)


def read_clicks(path: Path, timezone: ZoneInfo) -> ReadRows:
    table = read_table(path, (*NEEDED, *OPTIONAL, "grade"))
    found = set(table.frame.columns)
    advice = "" if "clicked" in found or not found >= {"query", "doc_id"} else CLICKS_ONLY
    require_columns(table, NEEDED, "a click log", "For judgments, add --judgments." if "grade" in found else advice)

    times = parse_times(table.text("timestamp"), timezone, table.where)
    positions = parse_numbers(table.text("position"))
    written = {column: without_placeholders(table.text(column)) for column in ("clicked", "carted", "converted")}
    flags = {column: parse_flags(values) for column, values in written.items()}
    clicked, carted, converted = (values.fill_null(False) for values in flags.values())
    columns = {
        "search_id": table.ids("search_id"),
        "timestamp": times,
        "query": table.text("query").fill_null(""),
        "doc_id": table.ids("doc_id"),
        "position": positions + int(_counts_from_zero(table, positions)),
        "clicked": clicked | carted | converted,
        "carted": carted,
        "converted": converted,
        "dwell_seconds": _amounts(table, "dwell_seconds"),
        "value": _amounts(table, "value"),
        # Or everyone who was not signed in would be one visitor called NULL.
        "session_id": without_placeholders(table.ids("session_id")),
        "user_id": without_placeholders(table.ids("user_id")),
    }
    rows = pl.DataFrame([columns.get(c, table.text("")).cast(t, strict=False).alias(c) for c, t in IMPRESSIONS.items()])
    faults = {
        "missing_search_id": rows["search_id"].is_null(),
        "missing_doc_id": rows["doc_id"].is_null(),
        "bad_timestamp": times.is_null() | (times.dt.year() < 1970),
        "future_timestamp": times > datetime.now(UTC) + CLOCK_SLACK,
        "bad_position": (~columns["position"].is_between(1, MAX_POSITION) | (positions % 1 != 0)).fill_null(True),
        **{f"bad_{column}": written[column].is_not_null() & flags[column].is_null() for column in flags},
    }
    return sift(table, rows, faults)


def _counts_from_zero(table: Table, positions: pl.Series) -> bool:
    """Whether lists start at 0 more often than at 1, so that one stray 0 moves nothing."""
    tops = pl.DataFrame([table.text("search_id"), positions]).filter(positions >= 0).group_by("search_id").min()
    return (tops["position"] == 0).sum() > (tops["position"] == 1).sum()


def _amounts(table: Table, column: str) -> pl.Series:
    amounts = parse_numbers(table.text(column), table.where, table.separator)
    return pl.select(pl.when(amounts.is_between(0, 1e30)).then(amounts)).to_series()
