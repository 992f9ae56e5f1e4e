"""`ltr index`: bringing the index up to date with the catalog, its edits and the settings."""

import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ltr.catalog.documents import ID, read_in_parts
from ltr.catalog.edits import Edits
from ltr.catalog.listing import Documents
from ltr.catalog.queue import Change
from ltr.errors import InputError
from ltr.index.build.editing import edit_catalog, edit_index, read_edits
from ltr.index.build.guard import require_plausible
from ltr.index.build.versions import CHECKPOINTS, Source, publish
from ltr.index.cluster.attached_catalog import read_attached
from ltr.index.cluster.place import find_place
from ltr.index.embedded.embedded import sound_index
from ltr.index.manifest import IndexManifest
from ltr.index.own_vectors import describe_own
from ltr.index.signature import Signature
from ltr.neural.encoder import Encoder
from ltr.releases import read_release
from ltr.storage.atomic import scratch_folder
from ltr.storage.batches import digest
from ltr.text.analyzer import ANALYZER_VERSION
from ltr.workspace import Workspace

_FOREIGN = (
    "the vectors in {} were not made by models.encoder, so they serve only to personalise. "
    "To search by them too, name the sentence-transformers model that made them"
)


@dataclass(frozen=True)
class IndexReport:
    index: str
    documents: int
    added: int
    updated: int
    removed: int
    embedded: int
    overtaken: list[str]  # the ids whose edit or deletion gave way to a changed catalog row
    vector_recall: float | None  # None while vector search is exact
    note: str | None
    refused: dict[str, str]  # by the cluster: why, for each id


def update_index(
    workspace: Workspace, file: Path | None = None, delete: Sequence[str] = (), *, confirmed: bool = False
) -> IndexReport:
    """Unless `confirmed`, a catalog that has lost much of itself is refused."""
    settings = workspace.settings
    if file or delete:
        workspace.require_editable()
    with workspace.writing(), workspace.indexing(), scratch_folder(workspace.indexes) as scratch:
        release, refusal = read_release(workspace), None
        earlier, edited = sound_index(workspace, release.index), Edits.read(workspace.edits).by_id
        changes = read_edits(file, settings, earlier) if file else []
        changes += [Change(doc_id=doc_id, action="delete") for doc_id in delete]
        try:
            catalog, source = _accepted_catalog(workspace, scratch, confirmed=confirmed)
        except InputError as error:
            # A product must be removable today, whatever is wrong with today's export.
            if not changes or not earlier or earlier.signature.columns != settings.catalog.stored:
                raise
            refusal = f"only your edits were made, since the catalog was refused: {error}"
            documents, edits = edit_index(workspace, earlier, changes)
            signature, source = earlier.signature, Source.of(earlier)
        else:
            documents, edits = edit_catalog(workspace, catalog, changes)
            signature = _signature(workspace, documents, earlier.signature if earlier else None)
            if settings.cluster.hosts:
                source = replace(source, place=(place := find_place(settings, signature)))
                signature = signature.model_copy(update={"kind": place.kind})
        if documents.listing.is_empty() and not confirmed:
            raise InputError("That would leave the index with no documents. If that is right, add --confirm.")
        before, after = earlier.listing if earlier else documents.listing.clear(), documents.listing
        version, embedded, refused = publish(
            *(workspace, documents, edits, signature, source, earlier),
            undo_to=earlier.version if earlier else release.earlier_index,
            undone_catalog=release.undone_catalog if refusal else None,
        )
        shutil.rmtree(workspace.indexes / CHECKPOINTS, ignore_errors=True)

    kept, own = after.join(before, ID, "semi"), signature.own_vectors
    shared = [column for column, kind in after.schema.items() if before.schema.get(column) == kind]
    recalls = [
        each.approximation.recall
        for each in IndexManifest.read(workspace.indexes / version).segments
        if each.approximation
    ]
    return IndexReport(
        index=version,
        documents=after.height,
        added=after.height - kept.height,
        updated=pl.concat([kept[shared], before[shared]]).n_unique() - before.height,
        removed=before.height - kept.height,
        embedded=embedded,
        overtaken=[] if settings.cluster.attach else _overtaken(edited, edits, before, after),
        vector_recall=min(recalls, default=None),
        note=refusal or (_FOREIGN.format(own.column) if own and not own.searched and embedded else None),
        refused=refused,
    )


def _overtaken(edited: Collection[str], now: Edits, before: pl.DataFrame, after: pl.DataFrame) -> list[str]:
    """A row that has only caught up with its edit changes nothing."""
    dropped = after.filter(pl.col(ID).is_in([doc_id for doc_id in edited if doc_id not in now.by_id]))
    shared = [column for column, kind in after.schema.items() if before.schema.get(column) == kind]
    return dropped.join(before, shared, "anti", nulls_equal=True, maintain_order="left")[ID].to_list()


def _accepted_catalog(workspace: Workspace, scratch: Path, *, confirmed: bool) -> tuple[Documents, Source]:
    settings = workspace.settings
    attached = settings.cluster.attach
    parts = read_attached(settings) if attached else read_in_parts(workspace.catalog, settings.catalog, settings.files)
    catalog, filled = Documents.of_parts(parts, settings.catalog, scratch)
    source = Source(digest(catalog.listing), filled)
    if not confirmed:
        require_plausible(workspace, source, edit_catalog(workspace, catalog, [])[0].listing.height)
    return catalog, source


def _signature(workspace: Workspace, documents: Documents, earlier: Signature | None) -> Signature:
    settings = workspace.settings
    encoder = Encoder.load(settings.models, workspace.root) if settings.models.encoder else None
    signature = Signature(
        kind="embedded",
        analyzer=ANALYZER_VERSION,
        encoder=encoder.identity if encoder else None,
        columns=settings.catalog.stored,
        bm25=settings.bm25,
    )
    return signature.model_copy(update={"own_vectors": describe_own(documents, signature, encoder, earlier)})
