"""Putting the service's edits into the live index. It reads neither the catalog nor ltr.toml.

The service runs this as its own process, so that no search waits on it.
"""

import sys
from collections.abc import Collection
from contextlib import suppress

from ltr.catalog.edits import Edits
from ltr.catalog.listing import Documents
from ltr.catalog.queue import Change, EditQueue
from ltr.errors import DamagedError, LtrError
from ltr.index.build.editing import edit_index
from ltr.index.build.going_live import going_live, prune_indexes, release_index
from ltr.index.build.versions import CatalogOrigin, VersionContents, intact_index, write_version
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.manifest import EDITS, edits_waiting, standing_edits
from ltr.releases import held_release, read_release, write_release
from ltr.workspace import Folder


def catch_up(workspace: Folder) -> None:
    """If some text cannot be embedded, the changes that need none are still made. All stay queued."""
    with workspace.indexing():
        if not edits_waiting(workspace):
            return
        try:
            live = _live(workspace)
            _make_live(workspace, live, *edit_index(workspace, live))
        except (LtrError, OSError) as error:
            with suppress(LtrError, OSError):
                workspace.edit_failure.write_text(str(error), encoding="utf-8")
                live = _live(workspace)
                changes = _needing_no_embedding(workspace, live)
                _make_live(workspace, live, *edit_index(workspace, live, changes, with_queue=False))
            raise


def drop_edits(workspace: Folder, ids: Collection[str]) -> None:
    """Each document goes back to its catalog row. The caller holds the index lock."""
    live = _live(workspace)
    _make_live(workspace, live, *edit_index(workspace, live, dropped=ids, with_queue=False), earlier_index=live.version)


def empty_queue(workspace: Folder) -> None:
    """Changes stay queued until the index that `--undo` would go back to has them too. The caller holds the lock."""
    release = read_release(workspace)
    live = intact_index(workspace, release.index, segments=())
    earlier = intact_index(workspace, release.earlier_index, segments=())
    if live and earlier and earlier.edits_applied < live.edits_applied:
        with suppress(LtrError):  # it may need an encoder that has gone; the changes then wait
            documents, edits = edit_index(workspace, earlier, edits=Edits.read(earlier.folder / EDITS))
            contents = VersionContents(documents, edits, earlier.signature, CatalogOrigin.of(earlier))
            new = write_version(workspace, contents, [earlier, live])
            with held_release(workspace) as held:
                write_release(workspace, held, earlier_index=new.version)
        prune_indexes(workspace)


def _live(workspace: Folder) -> EmbeddedIndex:
    # Segments are checked only if they are to be rewritten; the others keep the checksums that they had.
    live = intact_index(workspace, read_release(workspace).index, segments=())
    if live is None:
        raise DamagedError("The index is damaged, so edits are kept waiting. Run `ltr index`.")
    return live


def _make_live(workspace: Folder, live: EmbeddedIndex, documents: Documents, edits: Edits, **pointers: str) -> None:
    model = read_release(workspace).model
    new = write_version(workspace, VersionContents(documents, edits, live.signature, CatalogOrigin.of(live)), [live])
    with going_live(workspace, new, edits, live):
        release_index(workspace, new.version, model, **pointers)


def _needing_no_embedding(workspace: Folder, live: EmbeddedIndex) -> list[Change]:
    """Deletions and new numbers. Making them again in their turn gives the same documents."""
    queue = EditQueue(workspace.edit_queue)
    applied = standing_edits(workspace).applied
    patches = [
        change
        for change in queue.after(applied).changes
        if change.action == "patch" and set(change.roles.values()) == {"number"}
    ]
    return patches + [Change(doc_id=doc_id, action="delete") for doc_id in queue.deleted(applied) if doc_id in live]


if __name__ == "__main__":
    try:
        catch_up(Folder.find(sys.argv[1]))
    except (LtrError, OSError) as error:
        sys.exit(str(error))
