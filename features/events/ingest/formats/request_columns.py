"""The request behind each row of a click log, from its columns of filters and attributes."""

import json
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from ltr.errors import RequestError
from ltr.features.events.request_fields import RequestFields
from ltr.features.events.requests import RERANKED, merged_request, stored_request
from ltr.files.tables import Table
from ltr.files.values import without_placeholders
from ltr.ranking.messages import RerankRequest, SearchRequest
from ltr.settings import Settings

_SHIPPED = "query_attributes.request"  # in the UBI documents that ltr's replicas write


@dataclass(frozen=True)
class RowRequests:
    columns: list[str]  # those that were read
    stored: pl.Series  # as `stored_request` gives it
    unreadable: pl.Series  # the filters as written, in the rows where they make no sense


def read_requests(table: Table, settings: Settings, prefix: str = "", *, reranked: bool = False) -> RowRequests:
    """Python reads each distinct combination of cells once."""
    plain = RerankRequest(ids=[]) if reranked else SearchRequest(query="")
    fields = RequestFields(table.frame.columns, settings, prefix)
    cells = [without_placeholders(table.text(name)) for name in (*fields.filter_objects, *fields.attributes)]
    cells += [_filter_cells(table, name, part.column, settings) for name, part in fields.filter_parts.items()]
    if _SHIPPED in table.frame.columns:
        is_ours = table.text("application").eq_missing("ltr")
        cells.append(table.text(_SHIPPED).set(~is_ours, None))
    if not cells:
        blank = table.text("")
        return RowRequests([], blank.fill_null(stored_request(plain)) if reranked else blank, blank)

    combinations = pl.DataFrame(cells).to_struct().struct.json_encode()
    distinct = combinations.unique()
    outcomes = [_stored_or_unreadable(fields, json.loads(each), plain) for each in distinct]
    read = pl.DataFrame(outcomes, {"stored": pl.String, "unreadable": pl.String}, orient="row")
    rows = combinations.to_frame("cells").join(read.with_columns(cells=distinct), "cells", maintain_order="left")
    return RowRequests(fields.names, rows["stored"], rows["unreadable"])


def _stored_or_unreadable(
    fields: RequestFields, cells: dict[str, Any], plain: SearchRequest
) -> tuple[str | None, str | None]:
    if shipped := cells.get(_SHIPPED):
        return (merged_request([shipped]), None) if _is_stored_request(shipped) else (None, shipped)
    try:
        filters = fields.filters_in(cells)
    except RequestError:
        written = [cells[name] for name in fields.filter_objects if cells[name]]
        written += [f"{name} = {cells[name]}" for name in fields.filter_parts if cells[name]]
        return None, ", ".join(written)
    return stored_request(plain.model_copy(update={"filters": filters, "context": fields.context_in(cells)})), None


def _is_stored_request(text: str) -> bool:
    try:
        fields = json.loads(text)
        SearchRequest.model_validate({"query": ""} | {name: fields[name] for name in fields.keys() - {RERANKED}})
    except (ValueError, TypeError, AttributeError, RecursionError):
        return False
    return True


def _filter_cells(table: Table, name: str, column: str, settings: Settings) -> pl.Series:
    """A list of values for each row."""
    if table.frame.schema[name] != pl.String:
        return table.lists(name)
    cells = table.text(name)
    if table.separator:  # in a typed file, `unknown` is a value like any other
        cells = without_placeholders(cells)
    if settings.catalog.columns.get(column) == "number":
        cells = table.numbers(cells).cast(pl.String).str.strip_suffix(".0").fill_null(cells)
    return replace(table, frame=cells.to_frame(name)).lists(name).alias(name)
