"""User Behavior Insights: queries and events, under ltr's column names."""

from dataclasses import replace

import polars as pl

from ltr.features.events.ingest.formats.positions import starts_at_zero
from ltr.files.tables import Table

# The schema's spelling, then two from OpenSearch's docs.
_HIT_LISTS = ("query_response_hit_ids", "query_response_object_ids", "query_response_objects_ids")
_FEW_SEARCHES = 50  # a client with no more is a browser, however small the file


def is_ubi(table: Table) -> bool:
    columns = set(table.frame.columns)
    return "query_id" in columns and "search_id" not in columns and bool(columns & {"user_query", "action_name"})


def from_ubi(table: Table) -> Table:
    def first(*columns: str) -> pl.Expr:
        return pl.coalesce(map(table.text, columns))

    lists = [table.id_lists(name) for name in _HIT_LISTS]
    hits = pl.coalesce(pl.when(each.list.len() > 0).then(each) for each in lists)
    frame = pl.select(
        search_id=first("query_id"),
        timestamp=first("timestamp", "@timestamp"),
        query=pl.coalesce(first("user_query"), pl.when(first("action_name").is_null()).then(pl.lit(""))),
        doc_ids=hits,
        action=first("action_name"),
        doc_id=first("event_attributes.object.object_id"),
        position=first("event_attributes.position.ordinal"),
        session_id=first("session_id", "event_attributes.session_id"),
        user_id=first("user_id"),
        client=first("client_id"),
        application=first("application").fill_null(""),
    )
    # Each application has its own idea of where ordinals start.
    ordinal = pl.col("position").cast(pl.Int64, strict=False)
    for (name,), shown in frame.filter(action="impression").group_by("application"):
        table.conventions.setdefault(
            ("from zero", name), shown.select(starts_at_zero(ordinal, pl.col("search_id"))).item()
        )
    from_zero = [name for name in frame["application"].unique() if table.conventions.get(("from zero", name))]
    ordinal += pl.col("application").is_in(from_zero)
    # Queries have only the client's id, so that is what ties a visitor's searches together. It may name a service.
    searches = pl.col("search_id").n_unique()
    browser = pl.when(searches.over("client") <= pl.max_horizontal(searches / 2, _FEW_SEARCHES)).then("client")
    frame = frame.with_columns(position=ordinal.cast(pl.String), session_id=pl.coalesce(browser, "session_id"))
    return replace(table, frame=frame.drop("client", "application"))
