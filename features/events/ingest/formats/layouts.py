"""What each row of a click log is: a result with its clicks, a search with its results, or something a visitor did."""

import re

import polars as pl

from ltr.errors import InputError
from ltr.features.events.actions import action_named
from ltr.features.events.ingest.formats.column_names import require_columns
from ltr.files.headers import header_key
from ltr.files.tables import Table
from ltr.files.values import parse_flags, parse_numbers
from ltr.settings import EVENT_COLUMNS, Settings

RESULT_COLUMNS = ("search_id", "timestamp", "query", "doc_id", "position")
# The kinds of row that are no action.
RESULT = "result"
SEARCH = "search"
FLAGGED = "flagged"  # a file of clicks that lists the other results too
_CLICK_FLAG = re.compile("(?:is|was|has)?click(?:ed|flag)?|(?:是否|已)?点击")
WHOLE_PAGES = 0.6  # of a file's searches


def kinds_of(table: Table, settings: Settings) -> pl.Series:
    columns = set(table.frame.columns)
    if "grade" in columns and "search_id" not in columns:
        require_columns(table, (*RESULT_COLUMNS, "clicked"), "a click log", "For judgments, add --judgments.")
    if "action" in columns and "clicked" not in columns:
        needed = ["search_id"] if "doc_ids" in columns else ["search_id", "doc_id"]
        require_columns(table, needed, "a log of actions")
        names = table.text("action")
        names = names.set(names.is_null() & table.text("doc_id").is_not_null(), "impression")
        known = {name: action_named(name, settings) or "ignored" for name in names.drop_nulls().unique()}
        is_search = table.text("doc_ids").is_not_null() | table.text("query").is_not_null()
        is_search &= names.str.to_lowercase().is_in([SEARCH, "query"]).fill_null(True)
        actions = names.replace_strict(known, default="ignored", return_dtype=pl.String).fill_null("ignored")
        return pl.select(pl.when(is_search).then(pl.lit(SEARCH)).otherwise(actions)).to_series()
    asked = ("kind", " ".join(sorted(columns)))
    if asked not in table.habits:
        table.habits[asked] = _only_kind(table, settings)
    if table.habits[asked] == FLAGGED:
        unclicked = ~parse_flags(table.text("clicked").fill_null("0")).fill_null(True)
        return pl.select(pl.when(unclicked).then(pl.lit("impression")).otherwise(pl.lit("click"))).to_series()
    return pl.repeat(str(table.habits[asked]), table.frame.height, eager=True)


def flag_columns(table: Table) -> list[str]:
    """Those of no known name that hold yes or no, and so might say what was clicked."""
    spare = {name: table.text(name).drop_nulls().unique() for name in table.frame.columns if name not in EVENT_COLUMNS}
    return [name for name, values in spare.items() if 0 < len(values) <= 3 and not parse_flags(values).has_nulls()]


def _only_kind(table: Table, settings: Settings) -> str:
    columns = set(table.frame.columns)
    spare = sorted(columns - set(EVENT_COLUMNS))
    if "clicked" not in columns:
        for name in spare:
            if _actions_in(table, name, settings) - {None, "click"}:
                raise _unmapped(table, name, "action")
    if "doc_ids" in columns or (columns >= {"search_id", "query"} and not columns & {"doc_id", "position", "clicked"}):
        require_columns(table, ("search_id", "timestamp", "query", "doc_ids"), "a file with a row for each search")
        return SEARCH
    # With a time and two columns to spare, it is more likely a whole log whose query and position are not yet mapped.
    may_be_whole = "timestamp" in columns and len(spare) >= 2
    if columns >= {"search_id", "doc_id", "clicked"} and not (columns & {"position", "query"} or may_be_whole):
        return FLAGGED
    if "clicked" in columns or "search_id" not in columns or _has_whole_pages(table):
        needed = RESULT_COLUMNS if "search_id" in columns else (*RESULT_COLUMNS, "clicked")
        require_columns(table, needed, "a click log")
        return RESULT
    require_columns(table, ("search_id", "doc_id"), "a file of clicks")
    for name in spare:
        if _actions_in(table, name, settings) == {None, "click"}:
            raise _unmapped(table, name, "action")
        if _CLICK_FLAG.fullmatch(header_key(name)) and not parse_flags(table.text(name).fill_null("0")).all():
            raise _unmapped(table, name, "clicked")
    return "click"


def _actions_in(table: Table, column: str, settings: Settings) -> set[str | None]:
    return {action_named(value, settings) for value in table.text(column).drop_nulls().unique().head(50)}


def _unmapped(table: Table, name: str, ours: str) -> InputError:
    return InputError(f"{table.path}: {name} seems to say what each row is. Say so with --column {name}={ours}.")


def _has_whole_pages(table: Table) -> bool:
    """Results that were shown come in unbroken runs of positions; those that were clicked seldom do."""
    position = pl.col("position")
    least = 2 if "query" in table.frame.columns else 3
    searches = pl.DataFrame([table.text("search_id"), parse_numbers(table.text("position"))]).group_by("search_id")
    runs = searches.agg(whole=(position.n_unique() >= least) & (position.n_unique() > position.max() - position.min()))
    return runs["whole"].sum() >= max(WHOLE_PAGES * runs.height, 1)
