"""Getting ready the index that another model needs, with the documents that are live now."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import polars as pl

from ltr.catalog.documents import ID
from ltr.catalog.edits import Edits
from ltr.catalog.listing import Documents
from ltr.catalog.recasting import recast
from ltr.errors import DamagedError
from ltr.index.build.catch_up import catch_up
from ltr.index.build.editing import edit_index, settings_of
from ltr.index.build.going_live import going_live, model_signature, prune_indexes
from ltr.index.build.versions import (
    CHECKPOINTS,
    CHUNK_ROWS,
    CatalogOrigin,
    VersionContents,
    WrittenVersion,
    intact_index,
    write_version,
)
from ltr.index.cluster.managed_sync import synced
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.manifest import EDITS, IndexManifest, standing_edits
from ltr.index.signature import Signature
from ltr.neural.identity import EncoderIdentity
from ltr.releases import held_release, read_release, write_release
from ltr.storage.atomic import scratch_folder
from ltr.workspace import Folder


@contextmanager
def index_for(workspace: Folder, model: str | None) -> Iterator[str | None]:
    """Yields the index that must go live with `model`, or None if the live one will do. No edit is made meanwhile."""
    learnt = model_signature(workspace, model) if model else _untuned_signature(workspace)
    if learnt is None or not _needs_another(workspace, learnt):
        yield None
        return
    with workspace.indexing():
        catch_up(workspace)
        release = read_release(workspace)
        live = _intact_live_index(workspace)
        staged = intact_index(workspace, release.staged_index)
        standby = intact_index(workspace, release.standby_index)
        edits = standing_edits(workspace)
        if staged and not staged.signature.differences_for(learnt):
            new, edits = _caught_up(workspace, staged, live)
            stage(workspace, new)
        else:
            stored = [each for each in (standby, staged) if each]
            new = reindexed(workspace, live, live.signature.as_read_by(learnt), edits, stored)
        with going_live(workspace, new, edits, live):
            yield new.version


def stage(workspace: Folder, new: WrittenVersion) -> None:
    with synced(workspace, new.version, new.base, staged=True), held_release(workspace) as release:
        if release.staged_index != new.version:
            write_release(workspace, release, staged_index=new.version)


def stage_encoder(workspace: Folder, encoder: EncoderIdentity, ray: str = "") -> str:
    """Stage the live documents under another encoder, and return that index."""
    with workspace.indexing():
        catch_up(workspace)
        live = _intact_live_index(workspace)
        signature = Signature.model_validate(live.signature.model_dump() | {"encoder": encoder})
        new = reindexed(workspace, live, signature, standing_edits(workspace), [], ray)
        stage(workspace, new)
        shutil.rmtree(workspace.indexes / CHECKPOINTS, ignore_errors=True)
    return new.version


def unstage_tuned_index(workspace: Folder) -> None:
    """One that a refused or killed `ltr finetune` left. No other training has its encoder."""
    release = read_release(workspace)
    if not (release.staged_index and release.index):
        return
    staged = IndexManifest.read(workspace.indexes / release.staged_index).signature
    live = IndexManifest.read(workspace.indexes / release.index).signature
    if staged.encoder and staged.encoder.tuned_from and staged.encoder != live.encoder:
        with workspace.indexing():
            with held_release(workspace) as release:
                write_release(workspace, release, staged_index=None)
            prune_indexes(workspace)


def reindexed(
    workspace: Folder,
    index: EmbeddedIndex,
    signature: Signature,
    edits: Edits,
    stored: list[EmbeddedIndex],
    ray: str = "",
) -> WrittenVersion:
    """The documents of `index`, under another signature."""
    ids = index.listing[ID]
    chunks = (ids[start : start + CHUNK_ROWS].to_list() for start in range(0, max(len(ids), 1), CHUNK_ROWS))
    parts = ((recast(index.documents(some), signature.columns), pl.Series(some, dtype=pl.String)) for some in chunks)
    source = CatalogOrigin.of(index)
    if source.place and not (signature.encoder and (signature.own_vectors or not signature.is_attached)):
        source = replace(source, place=source.place.model_copy(update={"knn": None}))  # it has no vectors to search
    if source.place:
        signature = signature.model_copy(update={"kind": source.place.kind})
    with scratch_folder(workspace.indexes) as scratch:
        documents, _ = Documents.of_parts(parts, settings_of(signature), scratch)
        return write_version(workspace, VersionContents(documents, edits, signature, source), [*stored, index], ray)


def _intact_live_index(workspace: Folder) -> EmbeddedIndex:
    live = intact_index(workspace, read_release(workspace).index)
    if live is None:
        raise DamagedError("The index is damaged. Run `ltr index` first.")
    return live


def _untuned_signature(workspace: Folder) -> Signature | None:
    """What must serve with no model, if the live index's encoder is kept in one."""
    with suppress(DamagedError):
        signature = IndexManifest.read(workspace.indexes / str(read_release(workspace).index)).signature
        if signature.encoder and signature.encoder.tuned_from:
            return Signature.model_validate(signature.model_dump() | {"encoder": signature.encoder.stock})
    return None


def _needs_another(workspace: Folder, learnt: Signature) -> bool:
    release = read_release(workspace)

    def fits(version: str) -> bool:
        return not IndexManifest.read(workspace.indexes / version).signature.differences_for(learnt)

    try:
        if release.staged_index and fits(release.staged_index):
            return True
        return release.index is not None and not fits(release.index)
    except DamagedError:  # `ltr index` will build what the model needs, and a rollback must not wait for that
        return False


def _caught_up(workspace: Folder, staged: EmbeddedIndex, live: EmbeddedIndex) -> tuple[WrittenVersion, Edits]:
    edits = standing_edits(workspace)
    has_ended_edits = Edits.read(staged.folder / EDITS).by_id.keys() - edits.by_id.keys()
    # The catalogs differ if its build was cut short, or the live one was undone.
    if has_ended_edits or staged.manifest.catalog != live.manifest.catalog:
        return reindexed(workspace, live, staged.signature, edits, [staged]), edits
    documents, edits = edit_index(workspace, staged)
    contents = VersionContents(documents, edits, staged.signature, CatalogOrigin.of(staged))
    return write_version(workspace, contents, [staged, live]), edits
