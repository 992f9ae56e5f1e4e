"""A half-written export must not empty the shop."""

import polars as pl

from ltr.errors import InputError

SMALLEST_SHARE = 0.6  # of the live documents
FILLED_SHARE, EMPTIED_SHARE = 0.5, 0.05  # a column that was filled this often, and now only this often


def require_no_collapse(source: str, before: pl.DataFrame, after: pl.DataFrame, deleted: int) -> None:
    """`deleted` documents were named by the user, and are no surprise."""
    if after.height + deleted <= SMALLEST_SHARE * before.height:
        loss = f"would take the index from {before.height:,} documents to {after.height:,}"
    elif emptied := [
        name
        for name, kind in after.schema.items()
        if before.schema.get(name) == kind
        and _filled(before[name]) >= FILLED_SHARE
        and _filled(after[name]) < EMPTIED_SHARE
    ]:
        loss = f"has almost nothing left in the column {', '.join(emptied)}"
    else:
        return
    raise InputError(f"{source} {loss}, so nothing was changed. If that is right, run `ltr index --confirm`.")


def _filled(column: pl.Series) -> float:
    filled = column.list.len() > 0 if column.dtype == pl.List else column.is_not_null()
    return float(filled.sum()) / len(column) if len(column) else 1.0
