"""A catalog file as typed documents, one for each id."""

from pathlib import Path

import polars as pl

from ltr.catalog.cells import read_column, without_total
from ltr.errors import InputError
from ltr.files.tables import read_table
from ltr.settings import CatalogSettings, Role

ID = "_id"

_TYPES: dict[Role, pl.DataType] = {
    "title": pl.String(),
    "text": pl.String(),
    "keyword": pl.List(pl.String),
    "private": pl.List(pl.String),
    "number": pl.Float64(),
    "date": pl.Datetime("us", "UTC"),
}


def document_schema(catalog: CatalogSettings) -> pl.Schema:
    stored = {column: _TYPES[role] for column, role in catalog.columns.items() if role != "ignored"}
    if ID in stored:
        raise InputError(f'The column name {ID!r} is reserved. Rename it, or give it the role "ignored" in ltr.toml.')
    return pl.Schema({ID: pl.String(), **stored})


def read_documents(path: Path, catalog: CatalogSettings, *, partial: bool = False) -> pl.DataFrame:
    """The documents in the file's order. With `partial`, a configured column that the file lacks is left empty."""
    columns = document_schema(catalog).names()[1:]
    table = without_total(read_table(path, [catalog.id, *catalog.columns]))
    needed = [catalog.id] if partial else [catalog.id, *columns]
    if missing := [column for column in needed if column not in table.frame.columns]:
        raise InputError(
            f"{path} has no column {', '.join(map(repr, missing))}; it has {', '.join(table.frame.columns)}. "
            "Add what is missing, or change [catalog] in ltr.toml to match the file."
        )
    ids = table.ids(catalog.id).alias(ID)
    if ids.has_nulls():
        raise InputError(f"{table.where(ids.is_null().arg_true()[0])}: {catalog.id} is blank. Give the row an id.")
    documents = pl.DataFrame([ids, *(read_column(table, c, catalog.columns[c], catalog.timezone) for c in columns)])
    if ids.is_unique().all():
        return documents

    distinct = documents.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    documents, lines = documents.filter(distinct), table.lines.filter(distinct)
    if (clashing := documents[ID].filter(documents[ID].is_duplicated())).len():
        first, second = lines.filter(documents[ID] == clashing[0])[:2]
        raise InputError(
            f"{path}, {table.unit}s {first} and {second}: {catalog.id} {clashing[0]!r} is used for different "
            "documents. Remove one, or give each its own id."
        )
    return documents
