"""All that a server needs of an index beside the cluster: statistics, ids and any local vectors, and no document."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from ltr.catalog.documents import ID
from ltr.errors import DamagedError
from ltr.index.cluster.attached_layout import keyword_key
from ltr.index.cluster.place import Place
from ltr.index.cluster.stored_tokens import write_term_keys
from ltr.index.embedded.lexical import totals_of
from ltr.index.embedded.rows import Rows
from ltr.index.embedded.segments.encodings import encoding_files
from ltr.index.embedded.segments.vectors import FILES
from ltr.index.lexicon import Totals
from ltr.index.manifest import SUMMARY
from ltr.index.signature import Signature
from ltr.storage.atomic import write_record
from ltr.storage.batches import write_parquet
from ltr.text.categories import ancestors_of
from ltr.text.offsets import occurrences_in

STEPS = 40  # of each number's ranks, for browsing by several
SPELLINGS = 3  # of each term; a term's commonest
_PART_ROWS = 20_000  # documents read at once


class Step(BaseModel, frozen=True):
    value: float
    rank: float  # from the lowest, as a share of the catalog


class IndexSummary(BaseModel, frozen=True):
    format: Literal[1, 2] = 2
    place: Place
    totals: Totals
    steps: dict[str, list[Step]]
    vector_size: int

    @classmethod
    def read(cls, index: Path) -> Self:
        try:
            return cls.model_validate_json((index / SUMMARY / "summary.json").read_bytes())
        except (OSError, ValueError):
            raise DamagedError(f"The index in {index} has no readable summary. Run `ltr index`.") from None


def place_of(index: Path) -> Place | None:
    return IndexSummary.read(index).place if (index / SUMMARY).is_dir() else None


def write_summary(index: Path, rows: Rows, listing: pl.DataFrame, signature: Signature, place: Place) -> None:
    folder = index / SUMMARY
    folder.mkdir()
    (folder / "ids.arrow").write_bytes(listing.select(ID).rechunk().write_ipc(None).getbuffer())
    np.save(folder / "rows.npy", rows.by_id())
    segment_files = ["terms.parquet", "words.parquet"]
    if not place.knn:
        segment_files += FILES
    segment_files += [name for stage in signature.stages for name in encoding_files(stage)]
    linked = [Path("frequencies.npy"), Path("id_ranks.npy")]
    linked += [Path(segment.manifest.name, name) for segment in rows.segments for name in segment_files]
    for name in linked:
        if (index / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).hardlink_to(index / name)
    if place.is_packed:
        write_term_keys(folder, [term for each in rows.segments for term in each.names.terms])
    if place.fields is not None:
        write_parquet(folder / "spellings.parquet", _spellings(rows, signature))
    summary = IndexSummary(
        place=place,
        totals=totals_of(rows, len(signature.fields)),
        steps={name: _steps(listing[name].to_physical().cast(pl.Float64)) for name in signature.measures},
        vector_size=next((each.vectors.size for each in rows.segments if each.vectors), 0),
    )
    write_record(folder / "summary.json", summary)


def _steps(column: pl.Series) -> list[Step]:
    values = column.drop_nulls().sort().to_numpy()
    chosen = np.unique(values[np.linspace(0, len(values) - 1, min(STEPS, len(values))).astype(int)])
    ranks = (np.searchsorted(values, chosen, "left") + np.searchsorted(values, chosen, "right") + 1) / 2
    return [Step(value=value, rank=rank / len(column)) for value, rank in zip(chosen, ranks, strict=True)]


def _spellings(rows: Rows, signature: Signature) -> pl.DataFrame:
    """How an attached index's documents write each term, since its analyzer is not ltr's."""
    found: defaultdict[str, Counter[str]] = defaultdict(Counter)
    keywords: defaultdict[str, set[str]] = defaultdict(set)
    for part in _live_parts(rows, signature.named("title", "text", "keyword", "private")):
        pieces: Counter[str] = Counter()
        for column in part:
            values = (column.explode() if column.dtype == pl.List else column).drop_nulls()
            if column.dtype == pl.List:
                for value in values.filter(values.str.contains(r"[\p{Lu}--A-Z]")).unique():
                    keywords[keyword_key(value.lower())].add(value)
                for value in values.filter(values.str.contains(">", literal=True)).unique():
                    for ancestor in ancestors_of(value):
                        keywords[keyword_key(ancestor.lower())].add(value)
            if signature.columns[column.name] != "private":
                counts = values.str.split(" ").explode().alias("piece").value_counts()
                pieces.update(dict(counts.iter_rows()))
        for piece, count in pieces.items():
            for start, end, term in occurrences_in(piece):
                found[term][piece[start:end]] += count
    spellings = {term: _commonest(counts) for term, counts in found.items()}
    spellings |= {key: sorted(values) for key, values in keywords.items()}
    kept = [(term, ways) for term, ways in sorted(spellings.items()) if ways != [term]]
    return pl.DataFrame(kept, {"term": pl.String, "spellings": pl.List(pl.String)}, orient="row")


def _live_parts(rows: Rows, columns: list[str]) -> Iterator[pl.DataFrame]:
    for segment, _, live in rows.each(rows.live):
        for part in np.array_split(np.flatnonzero(live), len(live) // _PART_ROWS + 1):
            yield segment.documents.frame(part, columns)


def _commonest(counts: Counter[str]) -> list[str]:
    """Each as it is most often capitalised, which a keyword field minds and a text field does not."""
    by_word: dict[str, str] = {}
    for spelling, _ in sorted(counts.items(), key=lambda each: (-each[1], each[0])):
        by_word.setdefault(spelling.lower(), spelling)
    return list(by_word.values())[:SPELLINGS]
