"""`ltr index`: a new index version from the catalog and its edits, reusing every vector it can."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ltr.catalog.documents import ID, read_documents
from ltr.catalog.edits import Edits
from ltr.errors import DamagedError, InputError
from ltr.index.embedded import DOCUMENTS, MANIFEST, EmbeddedIndex, IndexManifest
from ltr.index.interface import Signature
from ltr.index.lexical import write_lexical
from ltr.index.vectors import write_vectors
from ltr.neural.encoder import Encoder
from ltr.releases import read_release, release_index
from ltr.storage import checksum, new_version, staged_folder, versions_in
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


def update_index(workspace: Workspace, file: Path | None = None, delete: Sequence[str] = ()) -> IndexReport:
    settings = workspace.settings
    with workspace.writing():
        catalog = read_documents(workspace.catalog, settings.catalog)
        replacements = read_documents(file, settings.catalog, partial=True) if file else catalog.clear()
        edits = Edits.read(workspace.edits).updated(catalog, settings.catalog, replacements, delete)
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
        earlier = _sound_live_index(workspace)
        edits.write(workspace.edits)
        if earlier and earlier.signature == signature and earlier.table.equals(documents):
            return IndexReport(earlier.version, len(earlier), added=0, updated=0, removed=0, embedded=0)

        version, embedded = new_version(), 0
        with staged_folder(workspace.indexes / version) as folder:
            documents.write_parquet(folder / DOCUMENTS)
            write_lexical(folder, documents, signature)
            if encoder:
                reusable = earlier.vectors if earlier and earlier.signature.encoder == signature.encoder else None
                embedded = write_vectors(folder, documents, signature, encoder, reusable)
            checksums = {path.name: checksum(path) for path in sorted(folder.iterdir())}
            manifest = IndexManifest(signature=signature, documents=documents.height, checksums=checksums)
            (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        release_index(workspace, version)
        _prune(workspace, keep={version, earlier.version if earlier else version})

    before = earlier.table if earlier else documents.clear()
    kept = documents.join(before, ID, "semi")
    shared = [column for column, kind in documents.schema.items() if before.schema.get(column) == kind]
    updated = pl.concat([kept[shared], before[shared]]).n_unique() - before.height
    return IndexReport(
        version, documents.height, documents.height - kept.height, updated, before.height - kept.height, embedded
    )


def _sound_live_index(workspace: Workspace) -> EmbeddedIndex | None:
    """None if any byte is wrong, so that rebuilding mends an index instead of copying its damage."""
    if (version := read_release(workspace).index) is None:
        return None
    folder = workspace.indexes / version
    try:
        index = EmbeddedIndex(folder)
    except DamagedError:
        return None
    return index if all(checksum(folder / name) == want for name, want in index.manifest.checksums.items()) else None


def _prune(workspace: Workspace, keep: set[str]) -> None:
    for folder in versions_in(workspace.indexes):
        if folder.name not in keep:
            shutil.rmtree(folder, ignore_errors=True)
