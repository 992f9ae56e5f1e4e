"""Documents that were read under some roles, under others. A value that the other role cannot hold is blank."""

import polars as pl

from ltr.catalog.cells import composed
from ltr.catalog.documents import ID, schema_of
from ltr.files.values import parse_numbers
from ltr.settings import Role

_ISO_TIME = "%Y-%m-%dT%H:%M:%S%.fZ"


def recast(documents: pl.DataFrame, roles: dict[str, Role]) -> pl.DataFrame:
    schema = schema_of(roles)
    columns = [
        documents[name] if documents.schema[name] == kind else _from_text(_as_text(documents[name]), role).cast(kind)
        for (name, role), kind in zip(roles.items(), schema.dtypes()[1:], strict=True)
    ]
    columns = [composed(column) if column.dtype == pl.List(pl.String) else column for column in columns]
    return pl.DataFrame([documents[ID], *columns])


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List:
        return column.cast(pl.List(pl.String)).list.join(", ").replace("", None)
    if column.dtype == pl.Datetime:
        return column.dt.to_string(_ISO_TIME).str.strip_suffix("T00:00:00Z")
    return column.cast(pl.String).str.strip_suffix(".0") if column.dtype == pl.Float64 else column


def _from_text(text: pl.Series, role: Role) -> pl.Series:
    match role:
        case "keyword" | "private":
            return text.reshape((-1, 1)).arr.to_list().list.drop_nulls()
        case "number":
            return parse_numbers(text)
        case "date":
            days = text.str.to_datetime("%Y-%m-%d", time_unit="us", time_zone="UTC", strict=False)
            return days.fill_null(text.str.to_datetime(_ISO_TIME, time_unit="us", time_zone="UTC", strict=False))
        case "vector":
            return text.clear(len(text)).cast(pl.Null)
    return text
