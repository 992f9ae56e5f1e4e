"""Making edits in a catalog, of which only the rows that they touch are read."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import polars as pl

from ltr.catalog.documents import ID, read_documents
from ltr.catalog.edits import Edits, by_id
from ltr.catalog.items import read_catalog
from ltr.catalog.listing import Documents
from ltr.catalog.queue import Change, EditQueue, outcomes_of
from ltr.errors import InputError
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.runtime.progress import note
from ltr.settings import CatalogSettings, Settings
from ltr.workspace import Workspace


def read_edits(file: Path, settings: Settings, live: EmbeddedIndex | None) -> list[Change]:
    """A column that the file lacks keeps its value, so a price list changes only prices."""
    catalog = settings.catalog
    rows = by_id(read_documents(file, catalog, settings.files, partial=True))
    tables = read_catalog(file, [catalog.id, *catalog.columns], settings.files)[0]
    given = {column for table in tables for column in table.frame.columns}
    if given.isdisjoint(catalog.named("title", "text") or catalog.named("keyword")):
        if live is None:
            raise InputError(f"{file} has no text, so it can only change what is indexed. Run `ltr index` first.")
        if unknown := [doc_id for doc_id in rows if doc_id not in live]:
            raise InputError(f"{file} has no text, so it cannot add {unknown[0]!r}. Remove that row, or give its text.")
    if strangers := sorted(given - {catalog.id, *catalog.columns}):
        note(f"Note: left out the columns {', '.join(strangers[:20])}, which catalog.columns does not have.")
    roles = {name: role for name, role in catalog.stored.items() if name in given}
    return [Change(doc_id=doc_id, action="merge", fields=row, roles=roles) for doc_id, row in rows.items()]


def edit_catalog(workspace: Workspace, catalog: Documents, changes: Sequence[Change]) -> tuple[Documents, Edits]:
    return _edited(workspace, workspace.settings.catalog, catalog, lambda ids, _: catalog.frame(ids), changes)


def edit_index(workspace: Workspace, live: EmbeddedIndex, changes: Sequence[Change]) -> tuple[Documents, Edits]:
    """With no look at the catalog's file, or at any settings that the index has yet to be built with."""
    settings = workspace.settings.catalog.model_copy(update={"columns": live.signature.columns})

    def catalog_rows(ids: Collection[str], edits: Edits) -> pl.DataFrame:
        return edits.taken_from(live.documents([doc_id for doc_id in ids if doc_id in live]), settings)

    return _edited(workspace, settings, Documents(live.signature.document_schema, live.listing), catalog_rows, changes)


def _edited(
    workspace: Workspace,
    settings: CatalogSettings,
    documents: Documents,
    catalog_rows: Callable[[Collection[str], Edits], pl.DataFrame],
    changes: Sequence[Change],
) -> tuple[Documents, Edits]:
    if workspace.settings.cluster.attach:  # any edits are from before it was attached
        return documents, Edits(applied=Edits.read(workspace.edits).applied)
    edits = Edits.read(workspace.edits)
    queued = EditQueue(workspace.edit_queue).after(edits.applied)
    touched = sorted({*edits.by_id, *queued.ids, *(change.doc_id for change in changes)})
    edits = queued.made(edits, catalog := catalog_rows(touched, edits), settings)
    known = {*edits.by_id, *catalog[ID]}
    if unknown := [change.doc_id for change in changes if change.action == "delete" and change.doc_id not in known]:
        raise InputError(f"No document has the id {', '.join(map(repr, unknown[:10]))}, so nothing was changed.")
    edits = edits.updated(catalog, settings, outcomes_of(changes, edits, catalog, settings))
    return documents.replacing(touched, edits.applied_to(catalog, settings)), edits
