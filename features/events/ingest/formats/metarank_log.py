"""Metarank's rankings and interactions, under ltr's column names."""

from dataclasses import replace

import polars as pl

from ltr.catalog.items import event_kinds
from ltr.files.envelopes import ITEM_SCORES
from ltr.files.tables import Table


def from_metarank(table: Table) -> Table:
    kind = pl.lit(event_kinds(table))
    is_ranking = kind == "ranking"
    frame = pl.select(
        search_id=pl.when(is_ranking).then(table.text("id")).otherwise(table.text("ranking")),
        timestamp=table.text("timestamp"),
        query=pl.when(is_ranking).then(table.text("fields.query").fill_null("")),
        doc_ids=table.lists("items"),
        action=pl.when(kind == "interaction")
        .then(table.text("type").fill_null(""))
        .when(~is_ranking)
        .then(pl.lit("ignored")),
        doc_id=table.text("item"),
        session_id=table.text("session"),
        user_id=table.text("user"),
    )
    return replace(table, frame=frame.with_columns(table.lists(ITEM_SCORES)))
