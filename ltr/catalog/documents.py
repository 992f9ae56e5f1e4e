"""A catalog file as typed documents, one for each id."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import polars as pl

from ltr.catalog.cells import read_configured
from ltr.catalog.items import read_catalog
from ltr.errors import InputError
from ltr.filters import ID as ID
from ltr.runtime.progress import note
from ltr.settings import CatalogSettings, Duplicates, FileSettings, Role

CONTENT = "_content"

_TYPES: dict[Role, pl.DataType] = {
    "title": pl.String(),
    "text": pl.String(),
    "stored": pl.String(),
    "keyword": pl.List(pl.String),
    "private": pl.List(pl.String),
    "number": pl.Float64(),
    "date": pl.Datetime("us", "UTC"),
    "vector": pl.List(pl.Float32),
}


def document_schema(catalog: CatalogSettings) -> pl.Schema:
    return schema_of(catalog.stored)


def schema_of(roles: dict[str, Role]) -> pl.Schema:
    if reserved := sorted({ID, CONTENT} & set(roles)):
        raise InputError(
            f'The column name {reserved[0]!r} is reserved. Rename it, or give it the role "ignored" in ltr.toml.'
        )
    return pl.Schema({ID: pl.String(), **{column: _TYPES[role] for column, role in roles.items()}})


def read_documents(
    path: Path, catalog: CatalogSettings, files: FileSettings = FileSettings(), *, partial: bool = False
) -> pl.DataFrame:
    """The documents in the file's order. With `partial`, a configured column that the file lacks is left empty."""
    parts = list(read_in_parts(path, catalog, files, partial=partial))
    documents = pl.concat(part for part, _ in parts)
    locations = pl.concat(where for _, where in parts)
    return documents.filter(unique_rows(documents, locations, catalog))


def read_in_parts(
    path: Path, catalog: CatalogSettings, files: FileSettings, *, partial: bool = False
) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    """Each part's documents, repeats included, and where in the file each is."""
    columns = document_schema(catalog).names()[1:]
    found: dict[str, None] = {}

    def require(needed: list[str]) -> None:
        if missing := [column for column in needed if column not in found]:
            raise InputError(
                f"{path} has no column {', '.join(map(repr, missing))}; it has {', '.join(found)}. "
                "Add what is missing, or change [catalog] in ltr.toml to match the file."
            )

    rows = read_catalog(path, [catalog.id, *catalog.columns], files, catalog.format)
    for each in rows.notes:
        note(f"Note: {each}.")
    for table in rows.tables:
        found |= dict.fromkeys(table.frame.columns)
        require([catalog.id])
        ids = table.ids(catalog.id).alias(ID)
        if ids.has_nulls():
            raise InputError(f"{table.where(ids.is_null().arg_true()[0])}: {catalog.id} is blank. Give the row an id.")
        values = [read_configured(table, column, catalog) for column in columns]
        yield pl.DataFrame([ids, *values]), table.locations()
    if not partial:
        require(columns)


def unique_rows(documents: pl.DataFrame, locations: pl.Series, catalog: CatalogSettings) -> pl.Series:
    """Which rows to keep, so that each id has one."""
    kept = distinct_rows(documents, ID, catalog.duplicates)
    ids = documents[ID].filter(kept)
    if ids.is_duplicated().any():
        refuse_duplicate(ids.alias(catalog.id), locations.filter(kept).item)
    return kept


def distinct_rows(rows: pl.DataFrame, id_column: str, duplicates: Duplicates) -> pl.Series:
    if rows[id_column].is_unique().all() or duplicates == "first":
        return rows[id_column].is_first_distinct()
    if duplicates == "last":
        return rows[id_column].is_last_distinct()
    return rows.select(pl.struct(pl.all()).is_first_distinct()).to_series()


def refuse_duplicate(ids: pl.Series, where: Callable[[int], str], advice: str = "") -> NoReturn:
    clashing = ids.filter(ids.is_duplicated())[0]
    first, second = map(where, (ids == clashing).arg_true()[:2])
    file = second.rpartition(" ")[0].rpartition(" ")[0]  # without `line 7`
    first = first.removeprefix(f"{file} ")
    raise InputError(
        f"{second}: {ids.name} {clashing!r} is also at {first}, on a different document. "
        f"Give each its own id, or keep the first or last with --duplicates, or in catalog.duplicates.{advice}"
    )
