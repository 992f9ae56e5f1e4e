"""What the live index, and perhaps a staged one, should hold, given the catalog, its edits and the live model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ltr.catalog.documents import ID
from ltr.catalog.edits import Edits
from ltr.catalog.listing import Documents
from ltr.catalog.queue import Change
from ltr.catalog.recasting import recast
from ltr.errors import InputError, LtrError
from ltr.index.build.catalog_source import catalog_source
from ltr.index.build.going_live import model_signature
from ltr.index.build.guard import require_plausible
from ltr.index.build.versions import Contents, Source
from ltr.index.cluster.place import find_place
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.manifest import standing_edits
from ltr.index.own_vectors import describe_own
from ltr.index.signature import Signature
from ltr.neural.encoder import Encoder
from ltr.settings import CatalogSettings, Role
from ltr.storage.batches import digest
from ltr.text.analyzer import ANALYZER_VERSION
from ltr.workspace import Workspace


@dataclass(frozen=True)
class Catalog:
    """As it was read, before any edits."""

    documents: Documents
    settings: CatalogSettings
    source: Source
    scratch: Path  # where its larger parts wait


@dataclass(frozen=True)
class Plan:
    live: Contents
    staged: Contents | None = None
    differences: Sequence[str] = ()  # why the live model cannot use the staged one


def read_catalog_documents(workspace: Workspace, scratch: Path, *, confirmed: bool) -> Catalog:
    catalog = _read(workspace, workspace.settings.catalog, scratch)
    if not confirmed:
        documents, _ = _with_edits(workspace, catalog, standing_edits(workspace))
        require_plausible(workspace, catalog.source, documents.listing.height)
    return catalog


def plan_indexes(
    workspace: Workspace, catalog: Catalog, changes: Sequence[Change], model: str | None, latest: EmbeddedIndex | None
) -> Plan:
    """`latest` is the index that was last built as ltr.toml asked."""
    documents, edits = _with_edits(workspace, catalog, standing_edits(workspace), changes)
    signature = _signature(workspace, documents, latest.signature if latest else None)
    wanted = _placed(workspace, Contents(documents, edits, signature, catalog.source))
    learnt = model_signature(workspace, model)
    if learnt is None or not signature.differences_for(learnt) or not _has_encoder(workspace, learnt):
        return Plan(wanted)
    held = signature.as_read_by(learnt)
    if held.columns != signature.columns:
        documents, edits = _with_edits(workspace, _under_roles(workspace, catalog, held.columns), edits)
    live = _placed(workspace, Contents(documents, edits, held, catalog.source))
    return Plan(live, wanted, signature.differences_for(learnt))


def _read(workspace: Workspace, settings: CatalogSettings, scratch: Path) -> Catalog:
    parts = catalog_source(workspace).parts(settings)
    documents, filled = Documents.of_parts(parts, settings, scratch)
    return Catalog(documents, settings, Source(digest(documents.listing), filled), scratch)


def _under_roles(workspace: Workspace, catalog: Catalog, roles: dict[str, Role]) -> Catalog:
    settings = catalog.settings.model_copy(update={"columns": catalog.settings.columns | roles})
    scratch = catalog.scratch / "earlier-roles"
    scratch.mkdir()
    try:
        return _read(workspace, settings, scratch)
    except InputError:  # a role is often changed because the catalog no longer reads under the old one
        frames = catalog.documents.read(catalog.documents.listing[ID])
        parts = ((recast(frame, roles), pl.Series(frame[ID])) for frame in frames)
        return replace(catalog, documents=Documents.of_parts(parts, settings, scratch)[0], settings=settings)


def _with_edits(
    workspace: Workspace, catalog: Catalog, edits: Edits, changes: Sequence[Change] = ()
) -> tuple[Documents, Edits]:
    return catalog_source(workspace).edited(catalog.documents, catalog.settings, edits, changes)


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


def _placed(workspace: Workspace, contents: Contents) -> Contents:
    if not workspace.settings.cluster.hosts:
        return contents
    place = find_place(workspace.settings, contents.signature)
    signature = contents.signature.model_copy(update={"kind": place.kind})
    return replace(contents, signature=signature, source=replace(contents.source, place=place))


def _has_encoder(workspace: Workspace, learnt: Signature) -> bool:
    """Without its encoder the model is lost already, and there is nothing to keep serving."""
    try:
        return learnt.encoder is None or bool(Encoder.of(learnt.encoder, workspace.root))
    except LtrError:
        return False
