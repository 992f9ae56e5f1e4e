"""What each row of a click log is: a result with its clicks, a search with its results, or something a visitor did."""

import re

import polars as pl

from ltr.errors import InputError
from ltr.features.events.actions import action_named
from ltr.features.events.ingest.formats.column_names import MAP_THEM, require_columns
from ltr.files.headers import header_key
from ltr.files.tables import Table
from ltr.files.values import parse_flags, parse_numbers, without_placeholders
from ltr.settings import EVENT_COLUMNS, Settings

RESULT_COLUMNS = ("search_id", "timestamp", "query", "doc_id", "position")
# The kinds of row that are no action.
RESULT = "result"
SEARCH = "search"
FLAGGED = "flagged"  # a file of clicks that lists the other results too
_CLICK_FLAG = re.compile("(?:is|was|has)?click(?:ed|flag)?|(?:是否|已)?点击")
WHOLE_PAGES = 0.6  # of a file's searches
CLICK_ONLY_COLUMNS = ("timestamp", "query", "doc_id")
# What a column that is not mapped may be, going by its name as `header_key` gives it.
_SEARCH_ID = re.compile(
    "(?:search|query|request|req|impression|ranking|serp|results?(?:list|set)?)(?:id|uuid|guid|key|token|no)"
    "|qid|search|request|(?:搜索|请求|查询|曝光)(?:id|编号)|请求"
)
_CLICK_COUNT = re.compile("(?:n|num|total|sum|item)?clicks|clickc(?:ou)?nt|cnt|n|freq(?:uency)?|点击(?:量|次?数)|次数")
_OUTCOME = re.compile(
    ".*(?:click|klick|clic|点击).*|(?:is|was)?(?:selected|chosen|tapped|opened|relevant)|label|target"
)
FLAG_SPELLINGS = 20  # a flag may be a small count
MIXED_SEARCHES = 0.3  # a flag that differs within this share of searches describes results, of a page that is listed


def is_click_only(table: Table) -> bool:
    columns = set(table.frame.columns)
    if "doc_ids" in columns:
        return False
    if "search_id" not in columns:
        return True
    # An export may have the column and never fill it. The first part decides for all.
    unfilled = columns >= set(CLICK_ONLY_COLUMNS) and "clicked" not in columns and not table.text("search_id").count()
    return bool(table.conventions.setdefault(("no search ids", " ".join(sorted(columns))), unfilled))


def click_only_kinds(table: Table, settings: Settings) -> pl.Series:
    """Every row is taken for a click unless it says otherwise, so whatever might say so must be mapped."""
    columns = set(table.frame.columns)
    if "grade" in columns:
        raise InputError(f"{table.path} has a column grade, which no click log has. For judgments, add --judgments.")
    if missing := [column for column in CLICK_ONLY_COLUMNS if column not in columns]:
        raise InputError(
            f"{table.path} has no column {', '.join(missing)}. It has {', '.join(table.frame.columns)}; a click log "
            f"needs {', '.join(CLICK_ONLY_COLUMNS)}, and search_id, position and clicked if it lists every result "
            f"shown. {MAP_THEM}"
        )
    asked = ("click only", " ".join(sorted(columns)))
    if asked not in table.conventions:
        _require_no_hidden_pages(table, settings)
        table.conventions[asked] = True
    if "action" in columns:
        return _actions(table.text("action").fill_null("impression"), settings)
    return pl.repeat("impression" if "clicked" in columns else "click", table.frame.height, eager=True)


def kinds_of(table: Table, settings: Settings) -> pl.Series:
    columns = set(table.frame.columns)
    if "action" in columns and "clicked" not in columns:
        needed = ["search_id"] if "doc_ids" in columns else ["search_id", "doc_id"]
        require_columns(table, needed, "a log of actions")
        names = table.text("action")
        names = names.set(names.is_null() & table.text("doc_id").is_not_null(), "impression")
        is_search = table.text("doc_ids").is_not_null() | table.text("query").is_not_null()
        is_search &= names.str.to_lowercase().is_in([SEARCH, "query"]).fill_null(True)
        return pl.select(pl.when(is_search).then(pl.lit(SEARCH)).otherwise(_actions(names, settings))).to_series()
    asked = ("kind", " ".join(sorted(columns)))
    if asked not in table.conventions:
        table.conventions[asked] = _only_kind(table, settings)
    if table.conventions[asked] == FLAGGED:
        unclicked = ~parse_flags(table.text("clicked").fill_null("0")).fill_null(True)
        return pl.select(pl.when(unclicked).then(pl.lit("impression")).otherwise(pl.lit("click"))).to_series()
    return pl.repeat(str(table.conventions[asked]), table.frame.height, eager=True)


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
    if "clicked" in columns or _has_whole_pages(table):
        require_columns(table, RESULT_COLUMNS, "a click log")
        return RESULT
    require_columns(table, ("search_id", "doc_id"), "a file of clicks")
    for name in spare:
        if _actions_in(table, name, settings) == {None, "click"}:
            raise _unmapped(table, name, "action")
        if _CLICK_FLAG.fullmatch(header_key(name)) and not parse_flags(table.text(name).fill_null("0")).all():
            raise _unmapped(table, name, "clicked")
    return "click"


def _require_no_hidden_pages(table: Table, settings: Settings) -> None:
    columns = set(table.frame.columns)
    spare = [name for name in table.frame.columns if name not in EVENT_COLUMNS or name == "query_id"]
    spare = [name for name in spare if table.text(name).count()]
    for name in spare:
        if _SEARCH_ID.fullmatch(header_key(name)):
            raise _doubted(table, name, "name each row's search", "search_id")
        if "count" not in columns and _CLICK_COUNT.fullmatch(header_key(name)):
            raise _doubted(table, name, "count each row's clicks", "count")
    if columns & {"clicked", "action"}:
        return
    moment = pl.DataFrame(map(table.text, ("timestamp", "query", "user_id", "session_id"))).hash_rows()
    for name in spare:
        actions = _actions_in(table, name, settings)
        if actions - {None} and actions != {"click"}:
            raise _doubted(table, name, "say what each row is", "action")
        if "count" not in columns and _is_click_flag(table.text(name), moment):
            raise _doubted(table, name, "say which rows were clicked", "clicked")
    if "count" not in columns and "position" in columns and _lists_pages(table, moment):
        raise InputError(
            f"{table.path} seems to list every result shown, since its positions run unbroken, but nothing says which "
            "were clicked. Give it the columns search_id and clicked; or if every row is a click, an action of click."
        )


def _is_click_flag(values: pl.Series, moment: pl.Series) -> bool:
    if values.n_unique() > FLAG_SPELLINGS:
        return False
    flags = parse_flags(without_placeholders(values).fill_null("0"))
    if flags.has_nulls() or flags.all():
        return False
    searches = pl.DataFrame({"moment": moment, "flag": flags}).group_by("moment").agg(pl.n_unique("flag") > 1)
    return bool(_OUTCOME.fullmatch(header_key(values.name))) or searches["flag"].sum() > MIXED_SEARCHES * len(searches)


def _lists_pages(table: Table, moment: pl.Series) -> bool:
    position = pl.col("position")
    searches = pl.DataFrame({"moment": moment, "position": parse_numbers(table.text("position"))}).group_by("moment")
    unbroken = (position.n_unique() == pl.len()) & (pl.len() > position.max() - position.min())
    runs = searches.agg(whole=(pl.len() >= 3) & unbroken)
    return runs["whole"].sum() >= max(WHOLE_PAGES * runs.height, 1)


def _doubted(table: Table, name: str, purpose: str, ours: str) -> InputError:
    return InputError(
        f"{table.path}: {name} seems to {purpose}. Say so with --column {name}={ours}. "
        f"To read the file as a click-only log without it, give --column {name}=ignored."
    )


def _actions(names: pl.Series, settings: Settings) -> pl.Series:
    known = {name: action_named(name, settings) or "ignored" for name in names.drop_nulls().unique()}
    return names.replace_strict(known, default="ignored", return_dtype=pl.String).fill_null("ignored")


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
