"""What many visitors do: the queries that they click on, and the documents that they click together.

It is counted afresh from the log, and is no part of a release, so a refused model does not hold it back.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import polars as pl

from ltr.storage.atomic import versions_in
from ltr.storage.batches import read_batch, write_batch
from ltr.workspace import Folder

QUERIES = pl.Schema({"text": pl.String(), "weight": pl.Float64(), "doc_ids": pl.List(pl.String)})
TOGETHER = pl.Schema({"doc_id": pl.String(), "other": pl.String(), "share": pl.Float64()})


@dataclass(frozen=True)
class Popular:
    queries: pl.DataFrame = field(default_factory=QUERIES.to_frame)  # each with the documents most clicked for it
    together: pl.DataFrame = field(default_factory=TOGETHER.to_frame)
    version: str | None = None

    @classmethod
    def read(cls, folder: Path | None) -> Self:
        if folder is None:
            return cls()
        return cls(read_batch(folder / "queries.parquet"), read_batch(folder / "together.parquet"), folder.name)

    def write(self, folder: Path) -> None:
        write_batch(folder / "queries.parquet", self.queries)
        write_batch(folder / "together.parquet", self.together)

    def clicked_with(self, doc_id: str) -> dict[str, float]:
        return dict(self.together.filter(doc_id=doc_id).select("other", "share").iter_rows())


def latest_popular(workspace: Folder) -> Path | None:
    return next(reversed(versions_in(workspace.popular)), None)
