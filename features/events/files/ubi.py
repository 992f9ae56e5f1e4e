"""User Behavior Insights: queries and events, under ltr's column names."""

from dataclasses import replace

import polars as pl

from ltr.features.events.files.positions import from_one
from ltr.files.tables import Table

# The schema's spelling, then two from OpenSearch's docs.
_HIT_LISTS = ("query_response_hit_ids", "query_response_object_ids", "query_response_objects_ids")


def is_ubi(table: Table) -> bool:
    columns = set(table.frame.columns)
    return "query_id" in columns and "search_id" not in columns and bool(columns & {"user_query", "action_name"})


def from_ubi(table: Table) -> Table:
    def first(*columns: str) -> pl.Expr:
        return pl.coalesce(map(table.text, columns))

    hits = pl.coalesce(
        pl.when(table.lists(name, "|,").list.len() > 0).then(table.lists(name, "|,")) for name in _HIT_LISTS
    )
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
    ordinal = from_one(pl.col("position").cast(pl.Int64, strict=False), pl.col("search_id"), "application")
    # Only events can name the user; a query has just the browser's id.
    named = pl.when(pl.col("search_id").is_not_null()).then(pl.col("user_id").max().over("search_id"))
    frame = frame.with_columns(position=ordinal.cast(pl.String), user_id=pl.coalesce("user_id", named, "client"))
    return replace(table, frame=frame.drop("client", "application"))
