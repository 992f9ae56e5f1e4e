"""Google Analytics 4's BigQuery export. Its events name no search, so each visitor's are first put in order."""

from collections.abc import Callable
from datetime import timedelta

import polars as pl

from ltr.features.events.ingest.formats.cells import read_cells
from ltr.features.events.ingest.formats.ga4_visits import EVENTS, LIST, SEARCHES, Step, searches_of
from ltr.features.events.ingest.formats.positions import MAX_POSITION, clicks_start_at_zero, starts_at_zero
from ltr.features.events.ingest.formats.request_columns import read_requests
from ltr.features.events.ingest.formats.skipped import Skipped
from ltr.features.events.search_identity import derived_ids
from ltr.files.ga4_nesting import ITEM_FIELDS, NOT_SET
from ltr.files.tables import Table
from ltr.files.values import parse_numbers
from ltr.settings import Settings

# What a staged row holds beside the event log's columns, until its search is found.
STEP = pl.Struct(
    {
        **dict.fromkeys(["event", "visit", "page", "referrer", "list_name"], pl.String()),
        **dict.fromkeys(["list_index", "in_batch", "in_event"], pl.Int64()),
    }
)
ATTRIBUTES = {
    "device": "device.category",
    "operating_system": "device.operating_system",
    "browser": "device.web_info.browser",
    "language": "device.language",
    "country": "geo.country",
    "region": "geo.region",
    "city": "geo.city",
}
EARLY_LIST = timedelta(seconds=3)  # a page's tags fire in any order, so its list may come before its search
_KINDS = {"select_item": "click", "view_item": "click", "add_to_cart": "add_to_cart", "purchase": "purchase"}
_VISIT = ["search_id", "visit"]


def is_ga4(table: Table) -> bool:
    return {"event_name", "event_timestamp", "event_params.search_term"} <= set(table.frame.columns)


def read_ga4(table: Table, settings: Settings, skipped: Skipped) -> pl.DataFrame:
    """A row for each item of each event, with its `step`. For now `search_id` names the visitor."""
    table = _by_item(table)
    events = table.text("event_name").fill_null("")
    rows, cell_faults = read_cells(table, events.replace_strict(_KINDS, default="impression"), settings)
    is_search = events.is_in(SEARCHES)
    faults = {
        "other_action": ~events.is_in(EVENTS),
        "no_search": is_search & rows["query"].is_null(),
        "no_item": ~is_search & rows["doc_id"].is_null(),
        **cell_faults,
    }
    used = skipped.usable_rows(table, faults)
    step = table.frame.with_columns(event=events.set(~used, None))
    rows = rows.with_columns(
        # With no consent there are no ids, and only the events that were sent together belong together.
        search_id=pl.coalesce("session_id", "user_id", pl.col("timestamp").cast(pl.String)),
        request=read_requests(table, settings).stored,
        loose=True,
        place=table.locations().set(~used, None),
        step=step.select(pl.col(name).cast(kind, strict=False) for name, kind in STEP.to_schema().items()).to_struct(),
    )
    # The other events still say who signed in, and when the visitor left a page.
    return rows.filter(~(cell_faults["bad_timestamp"] | cell_faults["future_timestamp"]))


def with_searches(
    staged: pl.DataFrame, known: Callable[[pl.Series], pl.DataFrame]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return rows as `read_clicks` gives them, and those that make none, with their `reason`.

    `staged` has every row of its visitors. `known` gives what the log has of some searches.
    """
    steps = _in_order(staged.unnest("step"))
    starts = pl.Series(searches_of(map(Step._make, steps.select(Step._fields).iter_rows())), dtype=pl.UInt32)
    start = steps.select("search_id", "visit", "query", "request", "timestamp")[starts]
    visit = pl.coalesce("visit", pl.col("timestamp").dt.date().cast(pl.String))
    rows = steps.with_columns(
        start["query"],
        start["request"],
        search_id=derived_ids(start.select("search_id", "query", visit=visit)).set(starts.is_null(), None),
        started=start["timestamp"],
    ).drop_nulls("event")
    unsearched = rows.filter(pl.col("search_id").is_null()).with_columns(reason=pl.lit("no_search"))
    rows = _with_positions(rows.drop_nulls("search_id"))

    listed = rows.filter(event=LIST).with_columns(timestamp="started", loose=False)
    # A list that was sorted or filtered again has other documents in the same positions.
    is_first = pl.col("doc_id") == pl.first("doc_id").over("search_id", "position")
    shown = listed.filter(is_first).with_columns(place=None)
    replaced = listed.filter(~is_first).with_columns(reason=pl.lit("list_changed"))
    acted = rows.filter("clicked")
    logged = known(rows["search_id"].unique()).filter(pl.col("click_only").ne_missing(True))
    has_page = pl.col("search_id").is_in(pl.concat([shown["search_id"], logged["search_id"]]).implode())
    click_only = acted.filter(~has_page).with_columns(
        timestamp="started",
        acted_at=pl.max_horizontal("timestamp", "started"),
        click_only=True,
        loose=False,
        place=None,
    )
    found = [shown, acted.filter(has_page), click_only]
    in_vain = rows.filter(pl.col("event").is_in(SEARCHES), ~has_page).join(acted, "search_id", "anti")
    skipped = [unsearched, replaced, in_vain.with_columns(reason=pl.lit("no_results"))]
    columns = staged.drop("step").schema
    return (
        pl.concat(each.select(columns.names()).cast(columns) for each in found),
        pl.concat(each.select(*columns, "reason") for each in skipped),
    )


def _by_item(table: Table) -> Table:
    """Under ltr's column names. An event with no items, or whose items say nothing of a search, is one row."""
    has_items = table.text("event_name").is_in(set(EVENTS) - set(SEARCHES)).fill_null(False)
    sizes = (table.lists("items.item_id").list.len() * has_items).clip(lower_bound=1)
    index = pl.select(pl.int_ranges(0, sizes)).to_series().explode()
    event = pl.select(pl.int_range(len(sizes)).repeat_by(sizes)).to_series().explode()

    def cell(column: str) -> pl.Series:
        return table.text(column).replace(NOT_SET, None).gather(event)

    def item_cell(column: str) -> pl.Series:
        lists = table.lists(column)
        lengths = lists.list.len().cast(pl.Int64)
        offsets = (lengths.cum_sum() - lengths).gather(event) + index
        cells = lists.filter(lengths > 0).explode().replace(NOT_SET, None)
        return cells.gather(offsets.set(index >= lengths.gather(event), None))

    item = {name: item_cell(f"items.{name}") for name in ITEM_FIELDS}
    paid = parse_numbers(item["price"]) * parse_numbers(item["quantity"]).fill_null(1)
    names = [item["item_list_name"], cell("event_params.item_list_name")]
    ids = [item["item_list_id"], cell("event_params.item_list_id")]
    frame = pl.select(
        *(cell(name) for name in ("event_name", "user_id", "platform", *ATTRIBUTES.values())),
        *(cell(theirs).alias(ours) for ours, theirs in ATTRIBUTES.items()),
        timestamp=cell("event_timestamp"),
        query=cell("event_params.search_term"),
        doc_id=item["item_id"],
        value=pl.when(cell("event_name") == "purchase")
        .then(parse_numbers(item["item_revenue"]).fill_null(paid))
        .cast(pl.String),
        # As for UBI, it is the browser that ties a visitor's searches together.
        session_id=cell("user_pseudo_id"),
        visit=cell("event_params.ga_session_id"),
        page=pl.coalesce(cell("event_params.page_location"), cell("event_params.firebase_screen")),
        referrer=cell("event_params.page_referrer"),
        list_name=pl.coalesce(*names, *ids),
        list_index=item["item_list_index"],
        in_batch=cell("batch_event_index"),
        in_event=index.cast(pl.String),
    )
    return table.with_frame(frame, event)


def _in_order(steps: pl.DataFrame) -> pl.DataFrame:
    """Events that were sent together share their time. With no index, they come in the order that visitors act."""
    usual = pl.col("event").replace_strict({event: n for n, event in enumerate(EVENTS)}, default=-1)
    order = ["search_id", "at", "in_batch", usual, "query", "list_name", "in_event", "doc_id"]
    steps = steps.with_columns(at="timestamp").sort(order, nulls_last=True)
    page = pl.col("page")
    is_search = pl.col("event").is_in(SEARCHES)
    steps = steps.with_columns(
        pl.col("user_id").forward_fill().backward_fill().over(_VISIT), page.forward_fill().over(_VISIT)
    )
    search = pl.when(is_search).then(pl.struct("at", "page"))
    steps = steps.with_columns(last=search.forward_fill().over(_VISIT), next=search.backward_fill().over(_VISIT))
    last = pl.col("last")
    next_at = pl.col("next").struct["at"]
    is_early = (
        (pl.col("event") == LIST)
        & (next_at - pl.col("at") <= EARLY_LIST)
        & page.eq_missing(pl.col("next").struct["page"])
        & (last.is_null() | page.ne_missing(last.struct["page"]))
    )
    steps = steps.with_columns(
        at=pl.when(is_early).then(next_at).otherwise("at"),
        in_batch=pl.when(~is_early.fill_null(False)).then("in_batch"),
    )
    return steps.sort(order, nulls_last=True).with_columns(visitor="search_id").drop("last", "next")


def _with_positions(rows: pl.DataFrame) -> pl.DataFrame:
    """Sites count from 0 or from 1, or give no index, and then a list's order stands for it."""
    index = pl.col("list_index")
    is_listed = pl.col("event") == LIST
    listed = rows.filter(is_listed).drop_nulls("list_index")
    if listed.height:
        from_zero = listed.select(starts_at_zero(index, pl.col("search_id"))).item()
    else:
        from_zero = clicks_start_at_zero(rows["list_index"])
    if from_zero:
        index += 1
    rows = rows.with_columns(is_new=is_listed & pl.struct("search_id", "event", "doc_id").is_first_distinct())
    rows = rows.with_columns(nth=pl.when("is_new").then(pl.col("is_new").cum_sum().over("search_id")))
    in_order = pl.when(is_listed).then(pl.min("nth").over("search_id", "doc_id"))
    return rows.with_columns(
        position=pl.coalesce(pl.when(index.is_between(1, MAX_POSITION)).then(index), in_order).cast(pl.Int32)
    )
