"""The prices, stock levels and ratings that documents used to have, so that a click meets those of its day."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ltr.catalog.documents import ID
from ltr.runtime.arrays import Floats, spans
from ltr.storage.atomic import new_version, versions_in
from ltr.storage.batches import read_batch, write_batch

SETTLED_BYTES = 2**22  # a larger file is left alone, so a night's work does not grow with the history
# `value` was live until `until`; null is a blank cell.
CHANGES = pl.Schema(
    {"doc_id": pl.String(), "column": pl.String(), "until": pl.Datetime("us", "UTC"), "value": pl.Float64()}
)


def record_changes(folder: Path, before: pl.DataFrame, after: pl.DataFrame) -> None:
    """Call as `after` is about to replace `before`. A removed document's values are kept too: it may come back."""
    columns = [name for name, kind in before.schema.items() if kind == pl.Float64 == after.schema.get(name)]
    now = datetime.now(UTC)
    changes = [pl.DataFrame(schema=CHANGES)]
    for name in columns:
        old, new = (rows.select(doc_id=ID, value=pl.selectors.by_name(name)) for rows in (before, after))
        gone = old.join(new, ["doc_id", "value"], "anti", nulls_equal=True)
        changes.append(gone.select("doc_id", column=pl.lit(name), until=pl.lit(now), value="value"))
    rows = pl.concat(changes)
    if rows.height:
        write_batch(folder / f"{new_version()}.parquet", rows)


def compact(folder: Path, expired: datetime | None = None) -> None:
    """Each of the service's edits leaves a small file. A crash here leaves repeats, which are harmless."""
    if expired:
        for path in versions_in(folder):
            if not read_batch(path, pl.col("until") >= expired, ["until"]).height:
                path.unlink()
    paths = [path for path in versions_in(folder) if path.stat().st_size < SETTLED_BYTES]
    if len(paths) > 1:
        wanted = pl.col("until") >= expired if expired else True
        write_batch(folder / f"{new_version()}.parquet", pl.concat(read_batch(path, wanted) for path in paths).unique())
        for path in paths:
            path.unlink()


class PastValues:
    """Before the workspace first saw a document, its first known values stand."""

    def __init__(self, changes: pl.DataFrame) -> None:
        self._changes = changes.sort("doc_id", "until")
        runs = self._changes["doc_id"].rle().struct.unnest()
        self._documents = {doc_id: number for number, doc_id in enumerate(runs["value"])}
        self._offsets = np.concatenate([[0], np.cumsum(runs["len"].to_numpy(), dtype=np.int64)])

    @classmethod
    def read(cls, folder: Path, since: datetime | None) -> Self:
        batches = (read_batch(path, pl.col("until") > since) for path in versions_in(folder) if since)
        return cls(pl.concat([pl.DataFrame(schema=CHANGES), *batches]))

    def at(self, moment: datetime | None, ids: list[str], measures: Floats, names: list[str]) -> Floats:
        """`measures` holds today's values of the columns `names`. Return them as they stood at `moment`."""
        if moment is None or not self._documents:
            return measures
        changed = [self._documents[doc_id] for doc_id in ids if doc_id in self._documents]
        if not changed:
            return measures
        change_rows, _ = spans(self._offsets, np.array(changed))
        later = self._changes[change_rows].filter(pl.col("until") > moment, pl.col("column").is_in(names))
        then = later.unique(["doc_id", "column"], keep="first")
        row_of = {doc_id: row for row, doc_id in enumerate(ids)}
        rows = [row_of[doc_id] for doc_id in then["doc_id"]]
        columns = [names.index(name) for name in then["column"]]
        measures = measures.copy()
        measures[rows, columns] = then["value"].to_numpy()
        return measures

    def with_catalog_spans(self, shown: pl.DataFrame) -> pl.DataFrame:
        """Add `catalog_span`, which steps for a query whenever a number changed in any document it has shown.

        `doc_version` steps for a document whenever one of its own did.
        """
        own = self._changes.select("doc_id", "until").unique().sort("until")
        own = own.with_columns(doc_version=pl.int_range(1, pl.len() + 1).over("doc_id"))
        shown = shown.join_asof(own, left_on="timestamp", right_on="until", by="doc_id", check_sortedness=False)
        shown = shown.drop("until").with_columns(pl.col("doc_version").fill_null(0))
        pairs = shown.select("key", "doc_id").unique()
        steps = pairs.join(own, "doc_id").select("key", "until").unique()
        steps = steps.sort("until").with_columns(catalog_span=pl.int_range(1, pl.len() + 1).over("key"))
        joined = shown.join_asof(steps, left_on="timestamp", right_on="until", by="key", check_sortedness=False)
        return joined.drop("until").with_columns(pl.col("catalog_span").fill_null(0))
