"""Pointing the release at an index version: the cluster first, then the edits that it holds, then the pointer."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from ltr.catalog.edits import Edits
from ltr.catalog.past import record_changes
from ltr.catalog.queue import EditQueue
from ltr.errors import DamagedError, LtrError
from ltr.index.build.versions import WrittenVersion
from ltr.index.cluster.managed_sync import synced
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.manifest import IndexManifest, read_listing
from ltr.index.signature import Signature
from ltr.releases import held_release, read_release, write_release
from ltr.storage.atomic import remove_folder, versions_in, write_record
from ltr.storage.inventory import expect
from ltr.workspace import Folder


class _Signed(BaseModel):
    signature: Signature


def model_signature(workspace: Folder, model: str | None) -> Signature | None:
    """That of the index on which a model learnt. None where there is no model, or it is damaged."""
    with suppress(OSError, ValidationError):
        if model:
            return _Signed.model_validate_json((workspace.models / model / "manifest.json").read_bytes()).signature
    return None


@contextmanager
def going_live(
    workspace: Folder, new: WrittenVersion, edits: Edits, live: EmbeddedIndex | None
) -> Iterator[dict[str, str]]:
    """The caller moves the pointer inside. Yields why a cluster refused each document that it did."""
    try:
        with synced(workspace, new.version, new.base) as refused:
            if live and live.version != new.version:
                record_changes(workspace.past_values, live.listing, read_listing(workspace.indexes / new.version))
            write_record(workspace.edits, edits)
            expect(workspace.edits)
            yield refused
        if not EditQueue(workspace.edit_queue).waiting(edits.applied):
            workspace.edit_failure.unlink(missing_ok=True)
    finally:
        prune_indexes(workspace)


def release_index(workspace: Folder, version: str, model: str | None, **changes: Any) -> None:
    """`model` is the one that was live when the build began. A promotion does not wait for a build."""
    with held_release(workspace) as release:
        learnt = model_signature(workspace, release.model) if release.model != model else None
        if learnt and IndexManifest.read(workspace.indexes / version).signature.differences_for(learnt):
            raise LtrError(f"Model {release.model} went live meanwhile, and cannot use this index. Run it again.")
        changes["index"] = version
        if any(getattr(release, name) != value for name, value in changes.items()):
            write_release(workspace, release, **changes)


def prune_indexes(workspace: Folder) -> None:
    """The caller holds the index lock."""
    release = read_release(workspace)
    for folder in versions_in(workspace.indexes):
        if folder.name not in release.indexes:
            remove_folder(folder)
    # Later edits stay queued, to be made again if the index is undone.
    with suppress(DamagedError):
        oldest = IndexManifest.read(workspace.indexes / str(release.earlier_index or release.index))
        EditQueue(workspace.edit_queue).drop_until(oldest.edits_applied)
