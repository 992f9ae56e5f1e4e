"""A catalog file as typed documents, one for each id."""

from pathlib import Path

import polars as pl

from ltr.catalog.cells import read_column
from ltr.catalog.items import read_catalog
from ltr.errors import InputError
from ltr.files.tables import Table
from ltr.settings import CatalogSettings, Duplicates, FileSettings, Role

ID = "_id"

_TYPES: dict[Role, pl.DataType] = {
    "title": pl.String(),
    "text": pl.String(),
    "keyword": pl.List(pl.String),
    "private": pl.List(pl.String),
    "number": pl.Float64(),
    "date": pl.Datetime("us", "UTC"),
    "vector": pl.List(pl.Float32),
}


def document_schema(catalog: CatalogSettings) -> pl.Schema:
    stored = {column: _TYPES[role] for column, role in catalog.columns.items() if role != "ignored"}
    if ID in stored:
        raise InputError(f'The column name {ID!r} is reserved. Rename it, or give it the role "ignored" in ltr.toml.')
    return pl.Schema({ID: pl.String(), **stored})


def read_documents(
    path: Path, catalog: CatalogSettings, files: FileSettings = FileSettings(), *, partial: bool = False
) -> pl.DataFrame:
    """The documents in the file's order. With `partial`, a configured column that the file lacks is left empty."""
    columns = document_schema(catalog).names()[1:]
    table, _ = read_catalog(path, [catalog.id, *catalog.columns], files)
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
    kept = table.filter(rows := distinct_rows(documents, ID, catalog.duplicates))
    require_unique(kept, kept.ids(catalog.id))
    return documents.filter(rows)


def distinct_rows(rows: pl.DataFrame, id_column: str, duplicates: Duplicates) -> pl.Series:
    if rows[id_column].is_unique().all() or duplicates == "first":
        return rows[id_column].is_first_distinct()
    if duplicates == "last":
        return rows[id_column].is_last_distinct()
    return rows.select(pl.struct(pl.all()).is_first_distinct()).to_series()


def require_unique(table: Table, ids: pl.Series, advice: str = "") -> None:
    if (clashing := ids.filter(ids.is_duplicated())).len():
        first, second = (ids == clashing[0]).arg_true()[:2]
        earlier = table.where(first).removeprefix(f"{table.path}, ")
        raise InputError(
            f"{table.where(second)}: {ids.name} {clashing[0]!r} is also at {earlier}, on a different document. "
            f"Give each its own id, or keep the first or last with --duplicates, or in catalog.duplicates.{advice}"
        )
