"""Making edits in a catalog, of which only the rows that they touch are read."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from ltr.catalog.documents import ID, read_documents
from ltr.catalog.edits import Edits, by_id, read_again
from ltr.catalog.items import read_catalog
from ltr.catalog.listing import Documents
from ltr.catalog.manuals.folder import is_a_page
from ltr.catalog.queue import Change, EditQueue, Queued, outcomes_of
from ltr.catalog.rows import CatalogRows
from ltr.catalog.shops import SHOPS
from ltr.errors import InputError
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.manifest import standing_edits
from ltr.index.signature import Signature
from ltr.runtime.progress import note
from ltr.settings import CatalogSettings
from ltr.workspace import Folder, Workspace


def read_edits(file: Path, workspace: Workspace, live: EmbeddedIndex | None) -> list[Change]:
    """A column that the file lacks keeps its value, so a price list changes only prices."""
    settings = workspace.settings
    catalog = settings.catalog
    if catalog.format == "documents" and (file.is_dir() or is_a_page(file)):
        raise InputError(f"A page's id is its path in {workspace.catalog}. Put {file} there, and run `ltr index`.")
    rows = by_id(read_documents(file, catalog, settings.files, partial=True))
    read = read_catalog(file, [catalog.id, *catalog.columns], settings.files, catalog.format)
    given = {column for table in read.tables for column in table.frame.columns}
    if catalog.format in SHOPS:
        _require_whole_products(file, read, given, rows, workspace)
    if given.isdisjoint(catalog.named("title", "text") or catalog.named("keyword")):
        if live is None:
            raise InputError(f"{file} has no text, so it can only change what is indexed. Run `ltr index` first.")
        if unknown := [doc_id for doc_id in rows if doc_id not in live]:
            raise InputError(f"{file} has no text, so it cannot add {unknown[0]!r}. Remove that row, or give its text.")
    if strangers := sorted(given - {catalog.id, *catalog.columns, *read.unwanted}):
        note(f"Note: left out the columns {', '.join(strangers[:20])}, which catalog.columns does not have.")
    roles = {name: role for name, role in catalog.stored.items() if name in given}
    withdrawn = [Change(doc_id=doc_id, action="delete") for doc_id in read.unpublished if live and doc_id in live]
    return [Change(doc_id=doc_id, action="merge", fields=row, roles=roles) for doc_id, row in rows.items()] + withdrawn


def _require_whole_products(
    file: Path, read: CatalogRows, given: set[str], ids: Iterable[str], workspace: Workspace
) -> None:
    """Variant rows with some of the export's columns would blank the others, and publish drafts."""
    catalog = workspace.settings.catalog
    export = read_catalog(workspace.catalog, [catalog.id, *catalog.columns], workspace.settings.files, catalog.format)
    advice = f"Export these products whole, or give a row for each, with {catalog.id} and columns of catalog.columns."
    if read.sources:
        if lacking := [column for name, column in export.sources.items() if name not in read.sources]:
            raise InputError(f"{file} has variant rows, but not the catalog's {', '.join(lacking[:10])}. {advice}")
    elif unread := sorted(given.intersection(export.sources.values()) - {catalog.id, *catalog.columns}):
        raise InputError(f"{file} has {', '.join(unread)}, which only a whole export can change. {advice}")
    elif drafts := sorted(set(export.unpublished).intersection(ids)):
        raise InputError(f"{file} names {drafts[0]!r}, which the shop has not published. Remove that row.")


def edit_catalog(
    workspace: Folder, catalog: Documents, settings: CatalogSettings, edits: Edits, changes: Sequence[Change] = ()
) -> tuple[Documents, Edits]:
    """The catalog with the standing `edits`, the service's queued changes and then `changes`; and the edits after."""
    queued = EditQueue(workspace.edit_queue).after(edits.applied)
    return _edited(settings, catalog, catalog.frame, edits, queued, changes)


def edit_index(
    workspace: Folder,
    index: EmbeddedIndex,
    changes: Sequence[Change] = (),
    *,
    edits: Edits | None = None,
    dropped: Collection[str] = (),
    with_queue: bool = True,
) -> tuple[Documents, Edits]:
    """The same, with no look at the catalog's file or at ltr.toml. `edits` are those that `index` holds."""
    settings = settings_of(index.signature)
    held = edits or standing_edits(workspace)
    documents = Documents(index.signature.document_schema, index.listing)
    if index.signature.is_attached:
        return documents, held

    def catalog_rows(ids: Collection[str]) -> pl.DataFrame:
        return held.taken_from(index.documents([doc_id for doc_id in ids if doc_id in index]), settings)

    if dropped:
        documents = documents.replacing(list(dropped), catalog_rows(dropped).filter(pl.col(ID).is_in(list(dropped))))
    queued = EditQueue(workspace.edit_queue).after(held.applied) if with_queue else Queued([], held.applied)
    return _edited(settings, documents, catalog_rows, held.without(dropped), queued, changes)


def settings_of(signature: Signature) -> CatalogSettings:
    """Enough to read documents that ltr itself wrote."""
    return CatalogSettings.model_construct(path="", id=ID, columns=signature.columns)


def _edited(
    settings: CatalogSettings,
    documents: Documents,
    catalog_rows: Callable[[Collection[str]], pl.DataFrame],
    edits: Edits,
    queued: Queued,
    changes: Sequence[Change],
) -> tuple[Documents, Edits]:
    queued = replace(queued, changes=[_under(settings, change) for change in queued.changes])
    changes = [_under(settings, change) for change in changes]
    touched = sorted({*edits.by_id, *queued.ids, *(change.doc_id for change in changes)})
    catalog = catalog_rows(touched).filter(pl.col(ID).is_in(touched))
    edits = queued.made(edits, catalog, settings)
    known = {*edits.by_id, *catalog[ID]}
    if unknown := [change.doc_id for change in changes if change.action == "delete" and change.doc_id not in known]:
        raise InputError(f"No document has the id {', '.join(map(repr, unknown[:10]))}, so nothing was changed.")
    edits = edits.updated(catalog, settings, outcomes_of(changes, edits, catalog, settings))
    return documents.replacing(touched, edits.applied_to(catalog, settings)), edits


def _under(settings: CatalogSettings, change: Change) -> Change:
    """A change may have been read under roles that a release has replaced since."""
    roles = {name: role for name, role in settings.stored.items() if change.roles.get(name, role) != role}
    if not roles:
        return change
    row = read_again({change.doc_id: {name: change.fields[name] for name in roles}}, settings)[change.doc_id]
    fields = change.fields | {name: row[name] for name in roles}
    return change.model_copy(update={"fields": fields, "roles": change.roles | roles})
