"""A catalog too large to hold: a listing in memory, and the documents on disk in parts."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ltr.catalog.documents import CONTENT, ID, document_schema, unique_rows
from ltr.files.parquet import VECTORS
from ltr.settings import CatalogSettings


@dataclass(frozen=True)
class _DocumentPart:
    ids: pl.Series  # of its rows; null for one that another stands in for
    load: Callable[[], pl.DataFrame]


@dataclass(frozen=True)
class Documents:
    schema: pl.Schema
    listing: pl.DataFrame  # by id: a digest of all but the numbers, then the numbers and dates
    parts: tuple[_DocumentPart, ...] = ()  # a document that is in none of them is in the live index

    @classmethod
    def of_parts(
        cls, read: Iterable[tuple[pl.DataFrame, pl.Series]], catalog: CatalogSettings, scratch: Path
    ) -> tuple[Self, dict[str, float]]:
        """Each part comes with where its rows are from. Also returns the share of the rows that has each column."""
        schema = document_schema(catalog)
        listings, locations, loaders = [], [], []
        filled = dict.fromkeys(schema.names()[1:], 0)
        for number, (documents, where) in enumerate(read):
            listings.append(listing_of(documents))
            locations.append(where)
            for name in filled:
                filled[name] += _count_filled(documents[name])
            # Most catalogs are one part, and never touch the disk.
            loaders.append(_spill(documents, scratch / f"{number}.arrow") if number else documents.clone)
        listing = pl.concat(listings)
        kept = unique_rows(listing, pl.concat(locations), catalog)
        ids = listing[ID].set(~kept, None)
        starts = np.cumsum([0, *map(len, listings)]).tolist()
        parts = tuple(
            _DocumentPart(ids[start:end], load) for start, end, load in zip(starts, starts[1:], loaders, strict=False)
        )
        shares = {name: count / listing.height if listing.height else 1 for name, count in filled.items()}
        return cls(schema, listing.filter(kept).sort(ID), parts), shares

    def read(self, ids: Collection[str] | pl.Series) -> Iterator[pl.DataFrame]:
        wanted = pl.Series(ids if isinstance(ids, pl.Series) else list(ids), dtype=pl.String).implode()
        for part, rows in zip(self.parts, self._having(wanted), strict=True):
            if rows.any():
                yield part.load().filter(rows)

    def frame(self, ids: Collection[str]) -> pl.DataFrame:
        return pl.concat([self.schema.to_frame(), *self.read(ids)])

    def replacing(self, ids: list[str], documents: pl.DataFrame) -> "Documents":
        """Without `ids`, and with `documents`."""
        gone = pl.Series(ids, dtype=pl.String).implode()
        documents = documents.select(self.schema.names())
        parts = [
            _DocumentPart(part.ids.set(rows, None), part.load)
            for part, rows in zip(self.parts, self._having(gone), strict=True)
        ]
        listing = pl.concat([self.listing.filter(~pl.col(ID).is_in(gone)), listing_of(documents)]).sort(ID)
        return Documents(self.schema, listing, (*parts, _DocumentPart(documents[ID], documents.clone)))

    def _having(self, ids: pl.Series) -> Iterator[pl.Series]:
        """For each part, which rows. Asking each in turn would hash all of `ids` again."""
        found = pl.concat([pl.Series(dtype=pl.String), *(part.ids for part in self.parts)]).is_in(ids).fill_null(False)
        for part in self.parts:
            yield found[: len(part.ids)]
            found = found[len(part.ids) :]


def _count_filled(column: pl.Series) -> int:
    filled = column.list.len() > 0 if column.dtype == pl.List else column.is_not_null()
    return int(filled.sum())


def _spill(documents: pl.DataFrame, file: Path) -> Callable[[], pl.DataFrame]:
    """Write them to `file`, and return what reads them back."""
    file.write_bytes(documents.write_ipc(None, compression="lz4").getbuffer())
    return partial(_load, file)


def _load(file: Path) -> pl.DataFrame:
    return pl.read_ipc(file.read_bytes())


def listing_of(documents: pl.DataFrame) -> pl.DataFrame:
    kinds = dict(sorted(documents.schema.items()))
    texts = documents[[name for name, kind in kinds.items() if kind not in (pl.Float64, VECTORS)]]
    contents = [line.encode() for line in texts.write_ndjson().split("\n")[: documents.height]]
    for vectors in (documents[name] for name, kind in kinds.items() if kind == VECTORS):
        ends = vectors.list.len().fill_null(0).cum_sum().to_list()
        values = vectors.explode().drop_nulls().to_numpy()
        contents = [
            text + values[start:end].tobytes() for text, start, end in zip(contents, [0, *ends], ends, strict=False)
        ]
    digests = np.frombuffer(b"".join(hashlib.sha256(content).digest()[:8] for content in contents), "<u8")
    measures = [documents[name] for name, kind in kinds.items() if kind in (pl.Float64, pl.Datetime)]
    return pl.DataFrame([documents[ID], pl.Series(CONTENT, digests), *measures])
