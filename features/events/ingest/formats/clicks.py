"""Click logs, a part at a time, as rows of the event log."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from ltr.catalog.items import is_metarank
from ltr.errors import InputError
from ltr.features.events.actions import action_named
from ltr.features.events.ingest.formats.column_names import read_mapped
from ltr.features.events.ingest.formats.layouts import RESULT, SEARCH, flag_columns, kinds_of
from ltr.features.events.ingest.formats.metarank_log import from_metarank
from ltr.features.events.ingest.formats.positions import starts_at_zero
from ltr.features.events.ingest.formats.request_columns import RowRequests, read_requests
from ltr.features.events.ingest.formats.skipped import Skipped
from ltr.features.events.ingest.formats.ubi import from_ubi, is_ubi
from ltr.features.events.schema import CLOCK_SLACK, IMPRESSIONS
from ltr.files.envelopes import ITEM_SCORES
from ltr.files.tables import ROUNDED, Table
from ltr.files.values import parse_flags, parse_numbers, without_placeholders
from ltr.settings import EVENT_COLUMNS, Settings

MAX_POSITION = 100_000
REPORTED_NAMES = 20  # of unknown actions, and of unread columns


@dataclass
class ClickFile:
    """What was found in a file, beside its rows."""

    skipped: Skipped
    is_whole: bool = True  # it needs no other file
    has_clicks: bool = False
    has_loose: bool = False
    searches_alone: list[str] | None = None  # its columns, if it has results and no place for clicks
    flags: list[str] = field(default_factory=list)  # those of them that might be that place
    other_actions: dict[str, None] = field(default_factory=dict)
    unread: dict[str, None] = field(default_factory=dict)  # columns


def read_clicks(path: Path, settings: Settings, found: ClickFile) -> Iterator[pl.DataFrame]:
    """IMPRESSIONS, with `loose` and `place`.

    A loose row is an impression or a click that has yet to find its search, and what it does not say is null.
    A search whose results are not listed has one row, with no doc_id. Only those two have their `place` in the file.
    """
    for table in read_mapped(path, settings, settings.ingest.scores):
        native = not (is_metarank(table) or is_ubi(table))
        if native:
            requests = read_requests(table, settings)
            rows = _rows(table, requests, settings, found, native=True)
        elif is_ubi(table):
            requests = read_requests(table, settings, "query_attributes.")
            rows = _rows(from_ubi(table), requests, settings, found, native=False)
        else:
            requests = read_requests(table, settings, "fields.", reranked=True)
            rows = _rows(from_metarank(table), requests, settings, found, native=False)
        found.is_whole &= not rows["place"].count()
        found.has_clicks |= rows["clicked"].any()
        found.has_loose |= rows["loose"].any()
        if native:
            read = {*EVENT_COLUMNS, *settings.ingest.scores, *requests.columns}
            found.unread |= dict.fromkeys(name for name in table.frame.columns if name not in read)
        if native and rows.height and not {"clicked", "action"} & set(table.frame.columns):
            found.searches_alone = table.frame.columns
            found.flags = flag_columns(_without(table, requests.columns))
        yield rows
    if found.has_clicks:
        found.searches_alone = None


def _rows(table: Table, requests: RowRequests, settings: Settings, found: ClickFile, *, native: bool) -> pl.DataFrame:
    kinds = kinds_of(_without(table, requests.columns), settings)
    is_page = kinds.is_in([RESULT, SEARCH])
    is_search = kinds == SEARCH
    # What a click says of the request is not read, or only the searches with clicks would have it.
    is_shown = is_page | (kinds == "impression")
    ids = table.ids("search_id")
    times = table.times(table.text("timestamp"), settings.catalog.timezone)
    written = {column: without_placeholders(table.text(column)) for column in ("clicked", "carted", "converted")}
    flags = {column: parse_flags(values) for column, values in written.items()}
    carted = flags["carted"].fill_null(False) | (kinds == "add_to_cart")
    converted = flags["converted"].fill_null(False) | (kinds == "purchase")
    positions = parse_numbers(table.text("position"))
    if native and positions.count() and _counts_from_zero(table, ids, positions):
        positions += 1
    bad_position = (~positions.is_between(1, MAX_POSITION) | (positions % 1 != 0)).fill_null(True)
    columns = {
        "search_id": ids,
        "timestamp": times,
        "query": table.text("query"),
        "doc_id": table.ids("doc_id"),
        "position": positions.set(bad_position, None),
        "clicked": flags["clicked"].fill_null(False) | (kinds == "click") | carted | converted,
        "carted": carted,
        "converted": converted,
        "dwell_seconds": _amounts(table, "dwell_seconds"),
        "value": _amounts(table, "value"),
        # Or everyone who was not signed in would be one visitor called NULL.
        "session_id": without_placeholders(table.ids("session_id")),
        "user_id": without_placeholders(table.ids("user_id")),
        "scores": _score_columns(table, settings),
        "request": requests.stored.set(~is_shown, None),
        "sender": pl.repeat("file", table.frame.height, dtype=pl.String, eager=True),
    }
    blank = table.text("")
    rows = pl.DataFrame({name: columns.get(name, blank).cast(kind, strict=False) for name, kind in IMPRESSIONS.items()})
    needs_time = is_page | table.text("timestamp").is_not_null()
    faults = {
        "other_action": kinds == "ignored",
        "no_search": ids.is_null() & rows["clicked"] & ~is_page,
        "missing_search_id": ids.is_null(),
        "missing_doc_id": rows["doc_id"].is_null() & ~is_search,
        "bad_timestamp": (times.is_null() & needs_time) | (times.dt.year() < 1970),
        "future_timestamp": times > datetime.now(UTC) + CLOCK_SLACK,
        "bad_position": bad_position & (kinds == RESULT),
        **{f"bad_{column}": written[column].is_not_null() & flags[column].is_null() for column in flags},
        "bad_filters": requests.unreadable.is_not_null() & is_shown,
    }
    if faults["bad_filters"].any():  # the report quotes this column, wherever the file had them
        quoted = requests.unreadable.fill_null(table.text("filters"))
        table = replace(table, frame=table.frame.with_columns(filters=quoted))
    used = found.skipped.sift(table, faults)
    unknown = table.text("action").filter((kinds == "ignored") & rows["doc_id"].is_not_null()).drop_nulls()
    found.other_actions |= dict.fromkeys(
        name for name in unknown.value_counts(sort=True)["action"][:REPORTED_NAMES] if not action_named(name, settings)
    )

    rows = rows.with_columns(loose=~is_page, place=blank if (kinds == RESULT).all() else table.places())
    listed = _listed(table.filter(used & is_search), rows.filter(used & is_search))
    pages = pl.concat([rows.filter(used & (kinds == RESULT)), listed]).with_columns(
        pl.col("query").fill_null(""), place=pl.when(pl.col("doc_id").is_null()).then("place")
    )
    loose = rows.filter(used & ~is_page)
    if native and "query" in table.frame.columns:  # a list with no query, unless another of its rows has one
        loose = loose.with_columns(pl.col("query").fill_null(pl.when(~pl.col("clicked")).then(pl.lit(""))))
    return pl.concat([pages, loose])


def _counts_from_zero(table: Table, ids: pl.Series, positions: pl.Series) -> bool:
    """The first part of a file or sheet decides for all."""
    sheet = "" if table.parts is None else table.parts[0]
    vote = pl.DataFrame([ids, positions]).select(starts_at_zero(pl.col("position"), pl.col("search_id"))).item()
    return bool(table.habits.setdefault(("from zero", sheet), vote))


def _without(table: Table, columns: list[str]) -> Table:
    """An attribute's values, such as `cart` or `yes`, must not be taken for actions or clicks."""
    return replace(table, frame=table.frame.drop(columns, strict=False))


def _listed(table: Table, searches: pl.DataFrame) -> pl.DataFrame:
    """A row for each result in each search's list."""
    ids = table.id_lists("doc_ids")
    rounded = ids.list.eval(pl.element().str.contains(ROUNDED)).list.any()
    if rounded.any():
        raise InputError(f"{table.where(rounded.arg_true()[0])}: doc_ids was rounded as a number. Export it as text.")
    first = pl.col("position").fill_null(1)  # a later page may say where it starts
    lists: dict[str, pl.Series | pl.Expr] = {"doc_id": ids, "position": pl.int_ranges(first, first + ids.list.len())}
    if table.frame.schema.get(ITEM_SCORES) == ids.dtype:
        lists["scores"] = table.lists(ITEM_SCORES)
    rows = searches.with_columns(**lists).explode(*lists, empty_as_null=True)
    return rows.cast(searches.schema).with_columns(pl.col("scores").replace("{}", None))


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
