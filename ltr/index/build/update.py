"""`ltr index`: bringing the index up to date with the catalog, its edits and the settings."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from ltr.catalog.documents import ID
from ltr.catalog.edits import Edits
from ltr.catalog.queue import Change, EditQueue
from ltr.errors import InputError
from ltr.index.build.catch_up import empty_queue
from ltr.index.build.editing import edit_index, read_edits
from ltr.index.build.going_live import going_live, prune_indexes, release_index
from ltr.index.build.planning import Plan, plan_indexes, read_catalog_documents
from ltr.index.build.switching import stage
from ltr.index.build.versions import (
    CHECKPOINTS,
    CatalogOrigin,
    VersionContents,
    WrittenVersion,
    intact_index,
    write_version,
)
from ltr.index.manifest import IndexManifest, standing_edits
from ltr.releases import read_release
from ltr.storage.atomic import scratch_folder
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
    overtaken: list[str]  # the ids whose edit gave way, since the catalog changed that very column
    vector_recall: float | None  # None while vector search is exact
    note: str | None
    refused: dict[str, str]  # by the cluster: why, for each id
    staged: str | None = None  # an index built as ltr.toml asks, which waits for a model
    staged_changes: list[str] = field(default_factory=list)  # why the live model cannot use that one


def update_index(
    workspace: Workspace, file: Path | None = None, delete: Sequence[str] = (), *, confirmed: bool = False
) -> IndexReport:
    """Unless `confirmed`, a catalog that has lost much of itself is refused.

    Where ltr.toml asks for an index that the live model cannot use, that one is staged, and the live index takes the
    same documents under the signature that the model needs.
    """
    if file or delete:
        workspace.require_editable()
    with workspace.writing(), workspace.indexing(), scratch_folder(workspace.indexes) as scratch:
        release = read_release(workspace)
        live = intact_index(workspace, release.index)
        staged = intact_index(workspace, release.staged_index)
        stored = [each for each in (live, staged) if each]
        edited = standing_edits(workspace)
        by_service = set(EditQueue(workspace.edit_queue).after(edited.applied).ids)
        changes = read_edits(file, workspace, live) if file else []
        changes += [Change(doc_id=doc_id, action="delete") for doc_id in delete]
        refusal = None
        pointers: dict[str, str | None] = {}
        try:
            catalog = read_catalog_documents(workspace, scratch, confirmed=confirmed)
        except InputError as error:
            # A product must be removable today, whatever is wrong with today's export.
            if not changes or not live or live.signature.columns.keys() != workspace.settings.catalog.stored.keys():
                raise
            documents, edits = edit_index(workspace, live, changes)
            plan = Plan(VersionContents(documents, edits, live.signature, CatalogOrigin.of(live)))
            refusal = f"only your edits were made, since the catalog was refused: {error}"
        else:
            plan = plan_indexes(workspace, catalog, changes, release.model, staged or live)
            pointers["undone_catalog"] = None
            if not plan.staged:
                pointers["staged_index"] = None
        if plan.live.documents.listing.is_empty() and not confirmed:
            raise InputError("That would leave the index with no documents. If that is right, add --confirm.")

        before = live.listing if live else plan.live.documents.listing.clear()
        new = write_version(workspace, plan.live, stored, workspace.settings.compute.ray)
        if live and live.version != new.version:
            pointers["earlier_index"] = live.version
        with going_live(workspace, new, plan.live.edits, live) as refused:
            release_index(workspace, new.version, release.model, **pointers)
        edited = edited.without({change.doc_id for change in changes} | by_service)
        report = _report(workspace, new, plan.live, before, edited)
        report = replace(report, refused=refused, note=refusal or report.note)
        if plan.staged:  # second, since it may take hours, and a closed column must not wait
            waiting = write_version(workspace, plan.staged, stored, workspace.settings.compute.ray)
            stage(workspace, waiting)
            prune_indexes(workspace)
            embedded = report.embedded + waiting.embedded
            report = replace(report, embedded=embedded, staged=waiting.version, staged_changes=list(plan.differences))
        empty_queue(workspace)
        shutil.rmtree(workspace.indexes / CHECKPOINTS, ignore_errors=True)
    return report


def _report(
    workspace: Workspace, new: WrittenVersion, contents: VersionContents, before: pl.DataFrame, edited: Edits
) -> IndexReport:
    after = contents.documents.listing
    kept = after.join(before, ID, "semi")
    shared = [column for column, kind in after.schema.items() if before.schema.get(column) == kind]
    dropped_edits = after.filter(pl.col(ID).is_in(edited.overtaken(contents.edits)))
    # A row that has only caught up with its edit changes nothing.
    overtaken = dropped_edits.join(before, shared, "anti", nulls_equal=True, maintain_order="left")
    segments = IndexManifest.read(workspace.indexes / new.version).segments
    own = contents.signature.own_vectors
    return IndexReport(
        index=new.version,
        documents=after.height,
        added=after.height - kept.height,
        updated=pl.concat([kept[shared], before[shared]]).n_unique() - before.height,
        removed=before.height - kept.height,
        embedded=new.embedded,
        overtaken=overtaken[ID].to_list(),
        vector_recall=min((each.approximation.recall for each in segments if each.approximation), default=None),
        note=_FOREIGN.format(own.column) if own and not own.searched and new.embedded else None,
        refused={},
    )
