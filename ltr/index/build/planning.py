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
from ltr.index.build.versions import CatalogOrigin, VersionContents
from ltr.index.cluster.place import find_place
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.manifest import standing_edits
from ltr.index.own_vectors import describe_own
from ltr.index.signature import Signature
from ltr.neural.document_encoders import ENCODERS, document_encoders
from ltr.neural.encoder import Encoder
from ltr.neural.identity import EncoderIdentity
from ltr.neural.pinning import identify
from ltr.settings import CatalogSettings, Role
from ltr.storage.batches import digest
from ltr.text.analyzer import ANALYZER_VERSION
from ltr.workspace import Workspace


@dataclass(frozen=True)
class Catalog:
    """As it was read, before any edits."""

    documents: Documents
    settings: CatalogSettings
    source: CatalogOrigin
    scratch: Path  # where its larger parts wait


@dataclass(frozen=True)
class Plan:
    live: VersionContents
    staged: VersionContents | None = None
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
    learnt = model_signature(workspace, model)
    signature = _signature(workspace, documents, latest.signature if latest else None, learnt)
    wanted = _placed(workspace, VersionContents(documents, edits, signature, catalog.source))
    if learnt is None or not signature.differences_for(learnt) or not _has_encoders(workspace, learnt):
        return Plan(wanted)
    held = signature.as_read_by(learnt)
    if held.columns != signature.columns:
        documents, edits = _with_edits(workspace, _under_roles(workspace, catalog, held.columns), edits)
    live = _placed(workspace, VersionContents(documents, edits, held, catalog.source))
    return Plan(live, wanted, signature.differences_for(learnt))


def _read(workspace: Workspace, settings: CatalogSettings, scratch: Path) -> Catalog:
    parts = catalog_source(workspace).parts(settings)
    documents, filled = Documents.of_parts(parts, settings, scratch)
    return Catalog(documents, settings, CatalogOrigin(digest(documents.listing), filled), scratch)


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


def _signature(
    workspace: Workspace, documents: Documents, earlier: Signature | None, learnt: Signature | None
) -> Signature:
    settings = workspace.settings
    identity = _encoder_identity(workspace, earlier, learnt)
    encoder = Encoder.of(identity, workspace.root) if identity else None
    stages = {
        stage: identify(name, kind.kind, workspace.root, earlier.stages.get(stage) if earlier else None)
        for stage, kind in ENCODERS.items()
        if (name := getattr(settings.models, stage))
    }
    signature = Signature(
        kind="embedded",
        analyzer=ANALYZER_VERSION,
        encoder=identity,
        columns=settings.catalog.stored,
        bm25=settings.bm25,
        stages=stages,
        passages=settings.catalog.passages,
    )
    return signature.model_copy(update={"own_vectors": describe_own(documents, signature, encoder, earlier)})


def _encoder_identity(
    workspace: Workspace, earlier: Signature | None, learnt: Signature | None
) -> EncoderIdentity | None:
    """The live model's tuned encoder stands for the one that it was tuned from."""
    models = workspace.settings.models
    if not models.encoder:
        return None
    pinned = earlier.encoder.stock if earlier and earlier.encoder else None
    stock = identify(models.encoder, "encoder", workspace.root, pinned, (models.query_prefix, models.document_prefix))
    if learnt and learnt.encoder and learnt.encoder.tuned_from == stock and _has_encoders(workspace, learnt):
        return learnt.encoder
    return stock


def _placed(workspace: Workspace, contents: VersionContents) -> VersionContents:
    if not workspace.settings.cluster.hosts:
        return contents
    place = find_place(workspace.settings, contents.signature, contents.documents)
    signature = contents.signature.model_copy(update={"kind": place.kind})
    return replace(contents, signature=signature, source=replace(contents.source, place=place))


def _has_encoders(workspace: Workspace, learnt: Signature) -> bool:
    """Without them the model is lost already, and there is nothing to keep serving."""
    try:
        if learnt.encoder:
            Encoder.of(learnt.encoder, workspace.root)
        document_encoders(learnt.stages, workspace.root)
    except LtrError:
        return False
    return True
