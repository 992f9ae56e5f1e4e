"""`ltr index`: a new index version from the catalog and its edits, reusing every vector it can."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ltr.batches import write_parquet
from ltr.catalog.documents import ID, read_documents
from ltr.catalog.edits import Edits
from ltr.catalog.past import record_changes
from ltr.errors import InputError
from ltr.index.embedded import DOCUMENTS, EDITS, MANIFEST, IndexManifest, sound_index
from ltr.index.guard import accepted_catalog
from ltr.index.interface import Signature
from ltr.index.lexical import write_lexical
from ltr.index.vectors import write_vectors
from ltr.neural.encoder import Encoder
from ltr.releases import read_release, release_index
from ltr.storage import checksum, new_version, remove_folder, staged_folder, versions_in, write_record
from ltr.text.analyzer import ANALYZER_VERSION
from ltr.workspace import Workspace


@dataclass(frozen=True)
class IndexReport:
    index: str
    documents: int
    added: int
    updated: int
    removed: int
    embedded: int
    note: str | None


def update_index(
    workspace: Workspace, file: Path | None = None, delete: Sequence[str] = (), *, confirmed: bool = False
) -> IndexReport:
    """Unless `confirmed`, a catalog that has lost much of itself is refused."""
    settings = workspace.settings
    with workspace.writing():
        release, stored_edits, refusal = read_release(workspace), Edits.read(workspace.edits), None
        earlier = sound_index(workspace, release.index)
        try:
            catalog, source = accepted_catalog(workspace, earlier, stored_edits, confirmed=confirmed)
        except InputError as error:
            # A product must be removable today, whatever is wrong with today's export.
            if not (file or delete) or not earlier or earlier.signature.columns != settings.catalog.stored:
                raise
            catalog, source = stored_edits.taken_from(earlier.table, settings.catalog), earlier.manifest.catalog
            refusal = f"only your edits were made, since the catalog was refused: {error}"
        replacements = read_documents(file, settings.catalog, partial=True) if file else catalog.clear()
        edits = stored_edits.updated(catalog, settings.catalog, replacements, delete)
        documents = edits.applied_to(catalog, settings.catalog).sort(ID)
        if documents.is_empty():
            raise InputError(f"{workspace.catalog} would leave the index with no documents, so nothing was changed.")

        encoder = Encoder.load(settings.models, workspace.root) if settings.models.encoder else None
        signature = Signature(
            kind="embedded",
            analyzer=ANALYZER_VERSION,
            encoder=encoder.identity if encoder else None,
            columns=settings.catalog.stored,
            bm25=settings.bm25,
        )
        if earlier and earlier.signature == signature and earlier.table.equals(documents):
            write_record(workspace.edits, edits)
            _prune(workspace)
            return IndexReport(earlier.version, len(earlier), added=0, updated=0, removed=0, embedded=0, note=refusal)

        version, embedded = new_version(), 0
        with staged_folder(workspace.indexes / version) as folder:
            write_parquet(folder / DOCUMENTS, documents)
            write_record(folder / EDITS, edits)
            write_lexical(folder, documents, signature)
            if encoder:
                reusable = earlier.vectors if earlier and earlier.signature.encoder == signature.encoder else None
                embedded = write_vectors(folder, documents, signature, encoder, reusable)
            checksums = {path.name: checksum(path) for path in sorted(folder.iterdir())}
            manifest = IndexManifest(
                signature=signature, documents=documents.height, catalog=source, checksums=checksums
            )
            (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        if earlier:
            record_changes(workspace.past_values, earlier.table, documents)
        write_record(workspace.edits, edits)
        before_this = earlier.version if earlier else release.earlier_index
        release_index(workspace, version, before_this, release.undone_catalog if refusal else None)
        _prune(workspace)

    before = earlier.table if earlier else documents.clear()
    kept = documents.join(before, ID, "semi")
    shared = [column for column, kind in documents.schema.items() if before.schema.get(column) == kind]
    updated = pl.concat([kept[shared], before[shared]]).n_unique() - before.height
    return IndexReport(
        version,
        documents.height,
        documents.height - kept.height,
        updated,
        before.height - kept.height,
        embedded,
        refusal,
    )


def _prune(workspace: Workspace) -> None:
    release = read_release(workspace)
    for folder in versions_in(workspace.indexes):
        if folder.name not in (release.index, release.earlier_index):
            remove_folder(folder)
