"""Writing an index version, and pointing at it. What changed goes into a new segment; the others are linked."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ltr.catalog.documents import CONTENT, ID
from ltr.catalog.edits import Edits
from ltr.catalog.listing import Documents
from ltr.catalog.past import record_changes
from ltr.catalog.queue import EditQueue
from ltr.errors import DamagedError
from ltr.index.cluster.index_summary import place_of, write_summary
from ltr.index.cluster.managed_sync import synced
from ltr.index.cluster.place import Place
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.embedded.lexical import write_frequencies
from ltr.index.embedded.rows import Rows
from ltr.index.embedded.segments.embedding import KnownVectors
from ltr.index.embedded.segments.segment import Segment, write_segment
from ltr.index.manifest import EDITS, LISTING, MANIFEST, IndexManifest, is_intact
from ltr.index.signature import Signature
from ltr.neural.encoder import Encoder
from ltr.releases import read_release, release_index
from ltr.runtime.progress import track
from ltr.storage.atomic import checksum, new_version, remove_folder, staged_folder, versions_in, write_record
from ltr.storage.batches import write_parquet
from ltr.workspace import Workspace

# A new segment takes in the one before it unless that is this many times larger, so a million documents are in
# six segments at most, and each is rewritten only a few times.
GROWTH, SMALLEST, MOST_DEAD = 4, 1000, 0.25
CHUNK_ROWS, EMBEDDED_CHUNK_ROWS = 10_000, 1000  # the second is what an interrupted build can lose
CHECKPOINTS = ".embedded"


@dataclass(frozen=True)
class Source:
    """The catalog behind an index, before any edits, and the cluster that it is searched on."""

    digest: str
    filled: dict[str, float]
    place: Place | None = None

    @classmethod
    def of(cls, index: EmbeddedIndex) -> Self:
        return cls(index.manifest.catalog, index.manifest.filled, place_of(index.folder))


def publish(
    workspace: Workspace,
    documents: Documents,
    edits: Edits,
    signature: Signature,
    source: Source,
    live: EmbeddedIndex | None,
    *,
    undo_to: str | None,
    undone_catalog: str | None,
) -> tuple[str, int, dict[str, str]]:
    """Return the version that is live afterwards, how many documents were embedded, and those a cluster refused."""
    listing, alike = documents.listing, live if live and live.signature == signature else None
    if (
        alike
        and (alike.edits_applied, place_of(alike.folder)) == (edits.applied, source.place)
        and alike.listing.equals(listing)
    ):
        with synced(workspace, alike.version, alike) as refused:
            write_record(workspace.edits, edits)
        _prune(workspace)
        return alike.version, 0, refused

    version, embedded = new_version(), 0
    unchanged = listing.join(alike.listing, [ID, CONTENT], "semi")[ID] if alike else listing[ID].clear()
    changed = listing.filter(~pl.col(ID).is_in(unchanged.implode()))[ID]
    linked, taken_in = _plan(alike, unchanged, len(changed)) if alike else ([], [])
    with staged_folder(workspace.indexes / version) as folder:
        segments, checksums = list(linked), _link(alike, linked, folder) if alike else {}
        if count := len(taken_in) + len(changed):
            own = signature.own_vectors
            rows = EMBEDDED_CHUNK_ROWS if signature.encoder and not (own and own.searched) else CHUNK_ROWS
            chunks = track(_chunks(alike, taken_in, documents, changed, rows), "Indexing", -(-count // rows))
            schema = pl.Schema({name: kind for name, kind in signature.document_schema.items() if kind != pl.Float64})
            segment, embedded = write_segment(
                folder / version, chunks, schema, signature, linked, _embedding(workspace, signature, live)
            )
            segments.append(segment)
        _write_rows(folder, segments, listing, signature)
        if source.place:
            write_summary(folder, Rows(folder, segments), listing, signature, source.place)
        write_record(folder / EDITS, edits)
        files = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if path.is_file()}
        manifest = IndexManifest(
            signature=signature,
            documents=listing.height,
            segments=tuple(segment.manifest for segment in segments),
            catalog=source.digest,
            filled=source.filled,
            edits_applied=edits.applied,
            checksums={name: checksums.get(name) or checksum(path) for name, path in files.items()},
        )
        write_record(folder / MANIFEST, manifest)
    try:
        with synced(workspace, version, live) as refused:
            if live:
                record_changes(workspace.past_values, live.listing, listing)
            write_record(workspace.edits, edits)
            release_index(workspace, version, undo_to, undone_catalog)
    finally:
        _prune(workspace)
    return version, embedded, refused


def _plan(live: EmbeddedIndex, unchanged: pl.Series, size: int) -> tuple[list[Segment], list[str]]:
    """The segments to keep, and the documents of the others that the new one must take in."""
    kept = np.zeros(len(live.rows.live), bool)
    kept[live.rows.find(unchanged.to_list())] = True
    counts = [(segment.manifest.rows, int(own.sum())) for segment, _, own in live.rows.each(kept)]
    keep = next((number for number, (rows, alive) in enumerate(counts) if alive < (1 - MOST_DEAD) * rows), len(counts))
    size += sum(alive for _, alive in counts[keep:])
    while size and keep and counts[keep - 1][1] < max(GROWTH * size, SMALLEST):
        keep, size = keep - 1, size + counts[keep - 1][1]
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
    workspace: Workspace, signature: Signature, live: EmbeddedIndex | None
) -> tuple[Encoder, KnownVectors] | None:
    if signature.encoder is None:
        return None
    segments = live.rows.segments if live and live.signature.encoder == signature.encoder else ()
    stores = [store for segment in segments if segment.vectors for store in segment.vectors.stores()]
    name = hashlib.sha256(signature.encoder.model_dump_json().encode()).hexdigest()[:12]
    return Encoder.of(signature.encoder, workspace.root), KnownVectors(stores, workspace.indexes / CHECKPOINTS / name)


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


def _prune(workspace: Workspace) -> None:
    release = read_release(workspace)
    for folder in versions_in(workspace.indexes):
        if folder.name not in (release.index, release.earlier_index):
            remove_folder(folder)
    # Later edits stay queued, to be made again if the index is undone.
    with suppress(DamagedError):
        oldest = IndexManifest.read(workspace.indexes / str(release.earlier_index or release.index))
        EditQueue(workspace.edit_queue).drop_until(oldest.edits_applied)
