"""Writing an index version, reusing all that it can of the one before, and pointing at it."""

from contextlib import suppress

import numpy as np
import polars as pl

from ltr.arrays import Ints
from ltr.batches import write_parquet
from ltr.catalog.documents import ID
from ltr.catalog.edits import Edits
from ltr.catalog.past import record_changes
from ltr.catalog.queue import EditQueue
from ltr.errors import DamagedError
from ltr.index.embedded import DOCUMENTS, EDITS, MANIFEST, EmbeddedIndex, IndexManifest
from ltr.index.interface import Signature
from ltr.index.postings import write_lexical
from ltr.index.vectors import write_vectors
from ltr.releases import read_release, release_index
from ltr.storage import checksum, new_version, remove_folder, staged_folder, versions_in, write_record
from ltr.workspace import Workspace


def publish(
    workspace: Workspace,
    documents: pl.DataFrame,
    edits: Edits,
    signature: Signature,
    catalog_digest: str,
    live: EmbeddedIndex | None,
    *,
    undo_to: str | None,
    undone_catalog: str | None,
) -> tuple[str, int]:
    """Return the version that is live afterwards, and how many documents were embedded."""
    searched = [ID, *signature.analysed]
    same_text = live and live.signature == signature and live.table[searched].equals(documents[searched])
    if live and same_text and live.table.equals(documents) and live.manifest.edits_applied == edits.applied:
        write_record(workspace.edits, edits)
        _prune(workspace)
        return live.version, 0

    version, embedded, checksums = new_version(), 0, {}
    with staged_folder(workspace.indexes / version) as folder:
        write_parquet(folder / DOCUMENTS, documents)
        write_record(folder / EDITS, edits)
        if live and same_text:  # only prices and the like changed
            checksums = {name: each for name, each in live.manifest.checksums.items() if name not in (DOCUMENTS, EDITS)}
            for name in checksums:
                (folder / name).hardlink_to(workspace.indexes / live.version / name)
        else:
            rows = _rows_with_same_text(live, documents, signature)
            write_lexical(folder, documents, signature, workspace.indexes / live.version if live else None, rows)
            if signature.encoder:
                reusable = live.vectors if live and live.signature.encoder == signature.encoder else None
                embedded = write_vectors(folder, documents, signature, workspace.root, reusable, rows)
        manifest = IndexManifest(
            signature=signature,
            documents=documents.height,
            catalog=catalog_digest,
            edits_applied=edits.applied,
            checksums={path.name: checksums.get(path.name) or checksum(path) for path in sorted(folder.iterdir())},
        )
        write_record(folder / MANIFEST, manifest)
    if live:
        record_changes(workspace.past_values, live.table, documents)
    write_record(workspace.edits, edits)
    release_index(workspace, version, undo_to, undone_catalog)
    _prune(workspace)
    return version, embedded


def _rows_with_same_text(live: EmbeddedIndex | None, documents: pl.DataFrame, signature: Signature) -> Ints:
    """Each document's row in `live`, or -1."""
    if live is None or live.signature != signature:
        return np.full(documents.height, -1)
    searched = [ID, *signature.analysed]
    now, before = (table[searched].to_struct("text").to_frame() for table in (documents, live.table))
    return (
        now.join(before.with_row_index(), "text", "left", maintain_order="left")["index"]
        .cast(int)
        .fill_null(-1)
        .to_numpy()
    )


def _prune(workspace: Workspace) -> None:
    release = read_release(workspace)
    for folder in versions_in(workspace.indexes):
        if folder.name not in (release.index, release.earlier_index):
            remove_folder(folder)
    # Later edits stay queued, to be made again if the index is undone.
    with suppress(DamagedError):
        oldest = IndexManifest.read(workspace.indexes / str(release.earlier_index or release.index))
        EditQueue(workspace.edit_queue).drop_until(oldest.edits_applied)
