"""Click logs, a part at a time, as rows of the event log."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from ltr.catalog.items import is_metarank
from ltr.errors import InputError
from ltr.features.events.actions import action_named
from ltr.features.events.ingest.formats.cells import quoting_filters, read_cells
from ltr.features.events.ingest.formats.click_only import read_click_only
from ltr.features.events.ingest.formats.column_names import read_mapped
from ltr.features.events.ingest.formats.ga4 import is_ga4, read_ga4
from ltr.features.events.ingest.formats.layouts import (
    RESULT,
    SEARCH,
    click_only_kinds,
    flag_columns,
    is_click_only,
    kinds_of,
)
from ltr.features.events.ingest.formats.metarank_log import from_metarank
from ltr.features.events.ingest.formats.positions import MAX_POSITION, starts_at_zero
from ltr.features.events.ingest.formats.request_columns import RowRequests, read_requests
from ltr.features.events.ingest.formats.skipped import Skipped
from ltr.features.events.ingest.formats.ubi import from_ubi, is_ubi
from ltr.features.events.schema import NO_RESULT
from ltr.files.envelopes import ITEM_SCORES
from ltr.files.tables import ROUNDED, Table
from ltr.files.values import parse_numbers
from ltr.settings import EVENT_COLUMNS, Settings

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
    Rows from Google Analytics are all loose, and also have a `step`.
    """
    for table in read_mapped(path, settings, settings.ingest.scores):
        if is_ga4(table):
            found.is_whole = False  # a session may go on in the next file
            yield read_ga4(table, settings, found.skipped)
            continue
        native = not (is_metarank(table) or is_ubi(table))
        click_only = native and is_click_only(table)
        if click_only:
            requests = read_requests(table, settings)
            rows = _click_only_rows(table, requests, settings, found)
        elif native:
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
            if not click_only:
                read.remove("count")
            found.unread |= dict.fromkeys(name for name in table.frame.columns if name not in read)
        if native and not click_only and rows.height and not {"clicked", "action"} & set(table.frame.columns):
            found.searches_alone = table.frame.columns
            found.flags = flag_columns(_without(table, requests.columns))
        yield rows
    if found.has_clicks:
        found.searches_alone = None


def _click_only_rows(table: Table, requests: RowRequests, settings: Settings, found: ClickFile) -> pl.DataFrame:
    kinds = click_only_kinds(_without(table, [*requests.columns, *settings.ingest.scores]), settings)
    rows = read_click_only(table, kinds, requests, settings, found.skipped)
    _note_other_actions(table, kinds, settings, found)
    return rows.with_columns(loose=False, place=pl.lit(None, pl.String))


def _rows(table: Table, requests: RowRequests, settings: Settings, found: ClickFile, *, native: bool) -> pl.DataFrame:
    kinds = kinds_of(_without(table, requests.columns), settings)
    is_page = kinds.is_in([RESULT, SEARCH])
    is_search = kinds == SEARCH
    # What a click says of the request is not read, or only the searches with clicks would have it.
    is_shown = is_page | (kinds == "impression")
    rows, cell_faults = read_cells(table, kinds, settings)
    ids = rows["search_id"]
    positions = parse_numbers(table.text("position"))
    if native and positions.count() and _counts_from_zero(table, ids, positions):
        positions += 1
    bad_position = (~positions.is_between(1, MAX_POSITION) | (positions % 1 != 0)).fill_null(True)
    rows = rows.with_columns(
        position=positions.set(bad_position, None).cast(pl.Int32), request=requests.stored.set(~is_shown, None)
    )
    cell_faults["bad_timestamp"] &= is_page | table.text("timestamp").is_not_null()
    faults = {
        "other_action": kinds == "ignored",
        "no_search": ids.is_null() & rows["clicked"] & ~is_page,
        "missing_search_id": ids.is_null(),
        "missing_doc_id": rows["doc_id"].is_null() & ~is_search,
        **cell_faults,
        "bad_position": bad_position & (kinds == RESULT),
        "bad_filters": requests.unreadable.is_not_null() & is_shown,
    }
    used = found.skipped.usable_rows(quoting_filters(table, requests), faults)
    _note_other_actions(table, kinds, settings, found)

    blank = table.text("")
    rows = rows.with_columns(loose=~is_page, place=blank if (kinds == RESULT).all() else table.locations())
    listed = _listed(table.filter(used & is_search), rows.filter(used & is_search))
    pages = pl.concat([rows.filter(used & (kinds == RESULT)), listed]).with_columns(
        pl.col("query").fill_null(""), place=pl.when(pl.col("doc_id").is_null()).then("place")
    )
    loose = rows.filter(used & ~is_page)
    if native and "query" in table.frame.columns:  # a list with no query, unless another of its rows has one
        loose = loose.with_columns(pl.col("query").fill_null(pl.when(~pl.col("clicked")).then(pl.lit(""))))
    return pl.concat([pages, loose])


def _note_other_actions(table: Table, kinds: pl.Series, settings: Settings, found: ClickFile) -> None:
    unknown = table.text("action").filter((kinds == "ignored") & table.text("doc_id").is_not_null()).drop_nulls()
    found.other_actions |= dict.fromkeys(
        name for name in unknown.value_counts(sort=True)["action"][:REPORTED_NAMES] if not action_named(name, settings)
    )


def _counts_from_zero(table: Table, ids: pl.Series, positions: pl.Series) -> bool:
    """The first part of a file or sheet decides for all."""
    sheet = "" if table.parts is None else table.parts[0]
    vote = pl.DataFrame([ids, positions]).select(starts_at_zero(pl.col("position"), pl.col("search_id"))).item()
    return bool(table.conventions.setdefault(("from zero", sheet), vote))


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
    if ids.list.len().max():  # where no search has a list, the results are events
        rows = rows.with_columns(pl.col("doc_id").fill_null(NO_RESULT))
    return rows.cast(searches.schema).with_columns(pl.col("scores").replace("{}", None))
