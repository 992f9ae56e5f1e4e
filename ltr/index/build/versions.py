"""Writing an index version. What changed goes into a new segment; the others are linked."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ltr.catalog.documents import CONTENT, ID
from ltr.catalog.edits import Edits
from ltr.catalog.listing import Documents
from ltr.errors import DamagedError
from ltr.index.cluster.index_summary import place_of, write_summary
from ltr.index.cluster.place import Place
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.embedded.lexical import write_frequencies
from ltr.index.embedded.rows import Rows
from ltr.index.embedded.segments.embedding import KnownVectors
from ltr.index.embedded.segments.encodings import KnownEncodings
from ltr.index.embedded.segments.segment import Segment, reanalyse_segment, write_segment
from ltr.index.manifest import EDITS, LISTING, MANIFEST, IndexManifest, is_intact
from ltr.index.signature import Signature
from ltr.neural.document_encoders import DocumentEncoder, document_encoders
from ltr.neural.encoder import Encoder
from ltr.neural.identity import EncoderIdentity, Stage
from ltr.runtime.progress import track
from ltr.storage.atomic import checksum, new_version, staged_folder, write_record
from ltr.storage.batches import write_parquet
from ltr.text.analyzer import ANALYZER_VERSION
from ltr.workspace import Folder

# A new segment takes in the one before it unless that is this many times larger, so a million documents are in
# six segments at most, and each is rewritten only a few times.
GROWTH = 4
SMALLEST = 1000  # documents; a smaller segment is always taken in
MOST_DEAD = 0.25  # of a segment's rows, before it is rewritten
CHUNK_ROWS = 10_000
EMBEDDED_CHUNK_ROWS = 1000  # what an interrupted build can lose
CHECKPOINTS = ".embedded"


@dataclass(frozen=True)
class CatalogOrigin:
    """The catalog behind an index, before any edits, and the cluster that it is searched on."""

    digest: str
    filled: dict[str, float]
    place: Place | None = None

    @classmethod
    def of(cls, index: EmbeddedIndex) -> Self:
        return cls(index.manifest.catalog, index.manifest.filled, place_of(index.folder))


@dataclass(frozen=True)
class VersionContents:
    """All that an index version is made from."""

    documents: Documents
    edits: Edits
    signature: Signature
    source: CatalogOrigin


@dataclass(frozen=True)
class WrittenVersion:
    version: str
    embedded: int  # documents
    base: EmbeddedIndex | None  # the version that it differs from in its documents alone


def intact_index(workspace: Folder, version: str | None, segments: Sequence[str] | None = None) -> EmbeddedIndex | None:
    """None if any byte is wrong, so that rebuilding mends an index instead of copying its damage."""
    if version is None or not is_intact(workspace.indexes / version, segments):
        return None
    with suppress(DamagedError):
        return EmbeddedIndex(workspace.indexes / version)
    return None


def write_version(
    workspace: Folder, contents: VersionContents, stored: Sequence[EmbeddedIndex], ray: str = ""
) -> WrittenVersion:
    """Nothing points at it yet. It takes what it can from the `stored` versions, and may be one of them."""
    signature = contents.signature
    listing = contents.documents.listing
    base = next((each for each in stored if each.signature == signature), None)
    if base and _holds(base, contents):
        return WrittenVersion(base.version, 0, base)

    version = new_version()
    unchanged = listing.join(base.listing, [ID, CONTENT], "semi")[ID] if base else listing[ID].clear()
    changed = listing.filter(~pl.col(ID).is_in(unchanged.implode()))[ID]
    linked, taken_in = _plan(base, unchanged, len(changed)) if base else ([], [])
    with staged_folder(workspace.indexes / version) as folder:
        segments = list(linked)
        checksums = _link(base, linked, folder) if base else {}
        embedded = 0
        if count := len(taken_in) + len(changed):
            own = signature.own_vectors
            is_slow = signature.stages or (signature.encoder and not (own and own.searched))
            rows = EMBEDDED_CHUNK_ROWS if is_slow else CHUNK_ROWS
            chunks = _chunks(base, taken_in, contents.documents, changed, rows)
            schema = pl.Schema({name: kind for name, kind in signature.document_schema.items() if kind != pl.Float64})
            embedding = _embedding(workspace, signature, stored)
            encoding = _encoding(workspace, signature, stored)
            tracked = track(chunks, "Indexing", math.ceil(count / rows))
            segment, embedded = write_segment(
                folder / version, tracked, schema, signature, linked, embedding, encoding, ray
            )
            segments.append(segment)
        _finish(folder, contents, segments, checksums)
    return WrittenVersion(version, embedded, base)


def analysed_again(workspace: Folder, index: EmbeddedIndex) -> WrittenVersion:
    """The same segments with today's terms. All their other files are linked, so no encoder is needed."""
    signature = index.signature.model_copy(update={"analyzer": ANALYZER_VERSION})
    documents = Documents(signature.document_schema, index.listing)
    contents = VersionContents(documents, Edits.read(index.folder / EDITS), signature, CatalogOrigin.of(index))
    version = new_version()
    with staged_folder(workspace.indexes / version) as folder:
        segments: list[Segment] = []
        for old in track(index.rows.segments, "Analysing"):
            name = old.manifest.name
            segments.append(reanalyse_segment(folder / name, index.folder / name, old, signature, segments))
        _finish(folder, contents, segments, {})
    return WrittenVersion(version, 0, None)


def _finish(folder: Path, contents: VersionContents, segments: list[Segment], checksums: dict[str, str]) -> None:
    listing = contents.documents.listing
    _write_rows(folder, segments, listing, contents.signature)
    if contents.source.place:
        write_summary(folder, Rows(folder, segments), listing, contents.signature, contents.source.place)
    _write_manifest(folder, contents, segments, checksums)


def _holds(index: EmbeddedIndex, contents: VersionContents) -> bool:
    return (
        Edits.read(index.folder / EDITS) == contents.edits
        and index.signature.model_dump() == contents.signature.model_dump()  # with its revisions
        and index.manifest.catalog == contents.source.digest
        and place_of(index.folder) == contents.source.place
        and index.listing.equals(contents.documents.listing)
    )


def _write_manifest(
    folder: Path, contents: VersionContents, segments: list[Segment], checksums: dict[str, str]
) -> None:
    write_record(folder / EDITS, contents.edits)
    files = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if path.is_file()}
    manifest = IndexManifest(
        signature=contents.signature,
        documents=contents.documents.listing.height,
        segments=tuple(segment.manifest for segment in segments),
        catalog=contents.source.digest,
        filled=contents.source.filled,
        edits_applied=contents.edits.applied,
        checksums={name: checksums.get(name) or checksum(path) for name, path in files.items()},
    )
    write_record(folder / MANIFEST, manifest)


def _plan(live: EmbeddedIndex, unchanged: pl.Series, size: int) -> tuple[list[Segment], list[str]]:
    """The segments to keep, and the documents of the others that the new one must take in."""
    kept = np.zeros(len(live.rows.live), bool)
    kept[live.rows.find(unchanged.to_list())] = True
    counts = [(segment.manifest.rows, int(own.sum())) for segment, _, own in live.rows.each(kept)]
    keep = next((number for number, (rows, alive) in enumerate(counts) if alive < (1 - MOST_DEAD) * rows), len(counts))
    size += sum(alive for _, alive in counts[keep:])
    while size and keep and counts[keep - 1][1] < max(GROWTH * size, SMALLEST):
        keep -= 1
        size += counts[keep][1]
    if not is_intact(live.folder, [segment.manifest.name for segment in live.rows.segments[keep:]]):
        raise DamagedError("The index is damaged, so edits are kept waiting. Run `ltr index`.")
    kept[: live.rows.starts[keep]] = False
    return list(live.rows.segments[:keep]), live.rows.ids(np.flatnonzero(kept))


def _link(live: EmbeddedIndex, segments: list[Segment], folder: Path) -> dict[str, str]:
    """Return the files' checksums as they were, so that damage is never passed off as new."""
    names = {segment.manifest.name for segment in segments}
    checksums = {name: each for name, each in live.manifest.checksums.items() if str(Path(name).parent) in names}
    for name in checksums:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).hardlink_to(live.folder / name)
    return checksums


def _chunks(
    live: EmbeddedIndex | None, taken_in: list[str], documents: Documents, changed: pl.Series, rows: int
) -> Iterator[pl.DataFrame]:
    if live:
        yield from (live.documents(taken_in[start : start + rows]) for start in range(0, len(taken_in), rows))
    for part in documents.read(changed):
        yield from part.iter_slices(rows)


def _embedding(
    workspace: Folder, signature: Signature, stored: Sequence[EmbeddedIndex]
) -> tuple[Encoder, KnownVectors] | None:
    if signature.encoder is None:
        return None
    alike = [index for index in stored if index.signature.encoder == signature.encoder]
    segments = [segment for index in alike for segment in index.rows.segments]
    stores = [store for segment in segments if segment.vectors for store in segment.vectors.stores()]
    known = KnownVectors(stores, _checkpoints(workspace, signature.encoder))
    return Encoder.of(signature.encoder, workspace.root), known


def _encoding(
    workspace: Folder, signature: Signature, stored: Sequence[EmbeddedIndex]
) -> dict[Stage, tuple[DocumentEncoder, KnownEncodings]]:
    encoding = {}
    for stage, encoder in document_encoders(signature.stages, workspace.root).items():
        alike = [index for index in stored if index.signature.stages.get(stage) == encoder.identity]
        stores = [segment.encodings[stage] for index in alike for segment in index.rows.segments]
        encoding[stage] = encoder, KnownEncodings(stores, stage, _checkpoints(workspace, encoder.identity) / stage)
    return encoding


def _checkpoints(workspace: Folder, encoder: EncoderIdentity) -> Path:
    return workspace.indexes / CHECKPOINTS / hashlib.sha256(encoder.model_dump_json().encode()).hexdigest()[:12]


def _write_rows(folder: Path, segments: list[Segment], listing: pl.DataFrame, signature: Signature) -> None:
    """What belongs to this version alone: which rows are live, their numbers, and the terms' frequencies."""
    ids = pl.Series(ID, [doc_id for segment in segments for doc_id in segment.documents.ids], pl.String)
    # Of an id's rows only the last is live. Its place in `listing` takes the one column name that is not the user's.
    rows = (
        ids.set(~ids.is_last_distinct(), None)
        .to_frame()
        .join(listing.with_columns(pl.row_index().alias(CONTENT)), ID, "left", maintain_order="left")
    )
    np.save(folder / "id_ranks.npy", rows[CONTENT].cast(pl.Int32).fill_null(-1).to_numpy())
    measures = [rows[name].to_physical().cast(pl.Float64).to_numpy() for name in signature.measures]
    np.save(folder / "measures.npy", np.column_stack([np.zeros((rows.height, 0)), *measures]))
    write_frequencies(folder, Rows(folder, segments), len(signature.fields))
    write_parquet(folder / LISTING, listing)
