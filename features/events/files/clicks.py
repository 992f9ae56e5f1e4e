"""Click logs. A row is a result with its clicks, a search with its list of results, or something a visitor did."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from ltr.catalog.items import is_metarank
from ltr.errors import InputError
from ltr.features.events.actions import action_named
from ltr.features.events.files.columns import MAP_THEM, read_mapped, require_columns
from ltr.features.events.files.metarank import from_metarank
from ltr.features.events.files.positions import from_one
from ltr.features.events.files.skipped import Skipped
from ltr.features.events.files.ubi import from_ubi, is_ubi
from ltr.features.events.schema import CLOCK_SLACK, IMPRESSIONS
from ltr.files.envelopes import ITEM_SCORES
from ltr.files.tables import ROUNDED, Table
from ltr.files.values import parse_flags, parse_numbers, without_placeholders
from ltr.settings import Settings

RESULT_COLUMNS = ("search_id", "timestamp", "query", "doc_id", "position")
MAX_POSITION = 100_000
RESULT, SEARCH = "result", "search"  # the kinds of row that are no action


@dataclass(frozen=True)
class ClickFile:
    # Both are IMPRESSIONS with `row`, their place in the table.
    pages: pl.DataFrame  # a search whose results are not listed has one row, with no doc_id
    loose: pl.DataFrame  # impressions and clicks that have yet to find their search; what they do not say is null
    skipped: Skipped
    lacks_clicks: bool  # a table of searches alone
    other_actions: list[str]

    @property
    def is_whole(self) -> bool:
        """Whether it needs no other file."""
        return self.loose.is_empty() and not self.pages["doc_id"].has_nulls()


def read_clicks(path: Path, settings: Settings) -> ClickFile:
    table = read_mapped(path, settings, settings.ingest.scores)
    native = not (is_metarank(table) or is_ubi(table))
    table = table if native else from_ubi(table) if is_ubi(table) else from_metarank(table)
    kinds = _kinds(table, settings)
    is_page, is_search = kinds.is_in([RESULT, SEARCH]), kinds == SEARCH

    times = table.times(table.text("timestamp"), settings.catalog.timezone)
    written = {column: without_placeholders(table.text(column)) for column in ("clicked", "carted", "converted")}
    flags = {column: parse_flags(values) for column, values in written.items()}
    carted = flags["carted"].fill_null(False) | (kinds == "add_to_cart")
    converted = flags["converted"].fill_null(False) | (kinds == "purchase")
    places = pl.DataFrame([table.ids("search_id"), parse_numbers(table.text("position"))])
    positions = (
        places.select(from_one(pl.col("position"), pl.col("search_id"))).to_series() if native else places["position"]
    )
    columns = {
        "search_id": places["search_id"],
        "timestamp": times,
        "query": table.text("query"),
        "doc_id": table.ids("doc_id"),
        "position": positions,
        "clicked": flags["clicked"].fill_null(False) | (kinds == "click") | carted | converted,
        "carted": carted,
        "converted": converted,
        "dwell_seconds": _amounts(table, "dwell_seconds"),
        "value": _amounts(table, "value"),
        # Or everyone who was not signed in would be one visitor called NULL.
        "session_id": without_placeholders(table.ids("session_id")),
        "user_id": without_placeholders(table.ids("user_id")),
        "scores": _score_columns(table, settings),
    }
    rows = pl.DataFrame([columns.get(c, table.text("")).cast(t, strict=False).alias(c) for c, t in IMPRESSIONS.items()])
    bad_position = (~positions.is_between(1, MAX_POSITION) | (positions % 1 != 0)).fill_null(True)
    skipped = Skipped.of(
        table,
        {
            "other_action": kinds == "ignored",
            "missing_search_id": rows["search_id"].is_null(),
            "missing_doc_id": rows["doc_id"].is_null() & ~is_search,
            "bad_timestamp": (times.is_null() & (is_page | table.text("timestamp").is_not_null()))
            | (times.dt.year() < 1970),
            "future_timestamp": times > datetime.now(UTC) + CLOCK_SLACK,
            "bad_position": bad_position & (kinds == RESULT),
            **{f"bad_{column}": written[column].is_not_null() & flags[column].is_null() for column in flags},
        },
    )
    used = skipped.reasons.is_null()
    rows = rows.with_row_index("row").with_columns(position=pl.when(~bad_position).then("position"))
    listed = _listed(table.filter(used & is_search), rows.filter(used & is_search))
    pages = pl.concat([rows.filter(used & (kinds == RESULT)), listed]).with_columns(pl.col("query").fill_null(""))
    loose = rows.filter(used & ~is_page)
    if native and "query" in table.frame.columns:  # blank throughout a search, it is a list with no query
        blank = pl.when(pl.col("query").count().over("search_id") == 0).then(pl.lit(""))
        loose = loose.with_columns(pl.col("query").fill_null(blank))
    unknown = table.text("action").filter((kinds == "ignored") & rows["doc_id"].is_not_null()).drop_nulls()
    others = [name for name in unknown.value_counts(sort=True)["action"] if action_named(name, settings) is None]
    lacks_clicks = native and is_page.all() and "clicked" not in table.frame.columns and not pages["clicked"].any()
    return ClickFile(pages, loose, skipped, lacks_clicks and pages.height > 0, others)


def _kinds(table: Table, settings: Settings) -> pl.Series:
    """What each row is, by the columns that the table has."""
    columns = set(table.frame.columns)
    if "grade" in columns and "search_id" not in columns:
        require_columns(table, (*RESULT_COLUMNS, "clicked"), "a click log", "For judgments, add --judgments.")
    if "action" in columns and "clicked" not in columns:
        require_columns(table, ("search_id", "doc_id"), "a log of actions")
        names = table.text("action")
        names = names.set(names.is_null() & table.text("doc_id").is_not_null(), "impression")
        known = {name: action_named(name, settings) or "ignored" for name in names.drop_nulls().unique()}
        is_search = (table.lists("doc_ids").list.len() > 0) | table.text("query").is_not_null()
        is_search &= names.str.to_lowercase().is_in([SEARCH, "query"]).fill_null(True)
        actions = names.replace_strict(known, default="ignored", return_dtype=pl.String).fill_null("ignored")
        return pl.select(pl.when(is_search).then(pl.lit(SEARCH)).otherwise(actions)).to_series()
    if "doc_ids" in columns or (columns >= {"search_id", "query"} and not columns & {"doc_id", "position", "clicked"}):
        require_columns(table, ("search_id", "timestamp", "query", "doc_ids"), "a file with a row for each search")
        kind = SEARCH
    elif "clicked" in columns or "search_id" not in columns or _has_whole_pages(table):
        require_columns(table, (*RESULT_COLUMNS, *["clicked"] * ("search_id" not in columns)), "a click log")
        kind = RESULT
    else:
        require_columns(table, ("search_id", "doc_id"), "a file of clicks", MAP_THEM)
        kind = "click"
    return pl.repeat(kind, table.frame.height, eager=True)


def _has_whole_pages(table: Table) -> bool:
    """Results that were shown come in unbroken runs of positions; those that were clicked seldom do."""
    position = pl.col("position")
    searches = pl.DataFrame([table.text("search_id"), parse_numbers(table.text("position"))]).group_by("search_id")
    least = 2 if "query" in table.frame.columns else 3
    runs = searches.agg(whole=(position.n_unique() >= least) & (position.n_unique() > position.max() - position.min()))
    return runs["whole"].sum() >= max(runs.height / 2, 0.5)


def _listed(table: Table, searches: pl.DataFrame) -> pl.DataFrame:
    """A row for each result in each search's list."""
    ids = table.lists("doc_ids", "|,; ")
    if (rounded := ids.list.eval(pl.element().str.contains(ROUNDED)).list.any()).any():
        raise InputError(f"{table.where(rounded.arg_true()[0])}: doc_ids was rounded as a number. Export it as text.")
    first = pl.col("position").fill_null(1)  # a later page may say where it starts
    lists: dict[str, pl.Series | pl.Expr] = {"doc_id": ids, "position": pl.int_ranges(first, first + ids.list.len())}
    if table.frame.schema.get(ITEM_SCORES) == ids.dtype:
        lists["scores"] = table.lists(ITEM_SCORES)
    rows = searches.with_columns(**lists).explode(*lists, empty_as_null=True)
    return rows.cast(searches.schema).with_columns(pl.col("scores").replace("{}", None))


def _score_columns(table: Table, settings: Settings) -> pl.Series:
    if not (names := [name for name in settings.ingest.scores if name in table.frame.columns]):
        return table.text("")
    return pl.DataFrame([table.numbers(table.text(name)) for name in names]).to_struct().struct.json_encode()


def _amounts(table: Table, column: str) -> pl.Series:
    amounts = table.numbers(table.text(column))
    return pl.select(pl.when(amounts.is_between(0, 1e30)).then(amounts)).to_series()
