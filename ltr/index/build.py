"""`ltr index`: bringing the index up to date with the catalog, its edits and the settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ltr.catalog.documents import ID, read_documents
from ltr.catalog.edits import Edits, Row, by_id
from ltr.catalog.queue import EditQueue
from ltr.errors import InputError
from ltr.index.embedded import sound_index
from ltr.index.guard import accepted_catalog
from ltr.index.interface import Signature
from ltr.index.own_vectors import describe_own
from ltr.index.publish import publish
from ltr.neural.encoder import Encoder
from ltr.releases import read_release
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
    note: str | None


def update_index(
    workspace: Workspace, file: Path | None = None, delete: Sequence[str] = (), *, confirmed: bool = False
) -> IndexReport:
    """Unless `confirmed`, a catalog that has lost much of itself is refused."""
    settings = workspace.settings
    with workspace.writing(), workspace.indexing():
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
        edits = EditQueue(workspace.edit_queue).made(stored_edits, catalog, settings.catalog)
        given = read_documents(file, settings.catalog, settings.files, partial=True) if file else catalog.clear()
        changes: dict[str, Row | None] = {**by_id(given)}
        if unknown := [each for each in delete if each not in changes | edits.by_id and each not in catalog[ID]]:
            raise InputError(f"No document has the id {', '.join(map(repr, unknown[:10]))}, so nothing was changed.")
        edits = edits.updated(catalog, settings.catalog, changes | dict.fromkeys(delete))
        documents = edits.applied_to(catalog, settings.catalog).sort(ID)
        if documents.is_empty() and not confirmed:
            raise InputError("That would leave the index with no documents. If that is right, add --confirm.")

        encoder = Encoder.load(settings.models, workspace.root) if settings.models.encoder else None
        signature = Signature(
            kind="embedded",
            analyzer=ANALYZER_VERSION,
            encoder=encoder.identity if encoder else None,
            columns=settings.catalog.stored,
            bm25=settings.bm25,
        )
        own = describe_own(documents, signature, encoder, earlier.signature if earlier else None)
        signature = signature.model_copy(update={"own_vectors": own})
        version, embedded = publish(
            *(workspace, documents, edits, signature, source, earlier),
            undo_to=earlier.version if earlier else release.earlier_index,
            undone_catalog=release.undone_catalog if refusal else None,
        )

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
        refusal or (_FOREIGN.format(own.column) if own and not own.searched and embedded else None),
    )
