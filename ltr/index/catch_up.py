"""Putting the service's edits into the index. It reads neither the catalog nor new settings: those await `ltr index`.

The service runs this as its own process, so that no search waits on it.
"""

import sys

from ltr.catalog.documents import ID
from ltr.catalog.edits import Edits
from ltr.catalog.queue import EditQueue
from ltr.errors import DamagedError, LtrError
from ltr.index.embedded import IndexManifest, sound_index
from ltr.index.publish import publish
from ltr.releases import read_release
from ltr.workspace import Workspace


def edits_waiting(workspace: Workspace) -> int:
    if (index := read_release(workspace).index) is None:
        return 0
    return EditQueue(workspace.edit_queue).waiting(IndexManifest.read(workspace.indexes / index).edits_applied)


def catch_up(workspace: Workspace) -> None:
    with workspace.indexing():
        if not edits_waiting(workspace):
            return
        release, edits = read_release(workspace), Edits.read(workspace.edits)
        if (live := sound_index(workspace, release.index)) is None:
            raise DamagedError("The index is damaged, so edits are kept waiting. Run `ltr index`.")
        settings = workspace.settings.catalog.model_copy(update={"columns": live.signature.columns})
        catalog = edits.taken_from(live.table, settings)
        edits = EditQueue(workspace.edit_queue).made(edits, catalog, settings)
        documents = edits.applied_to(catalog, settings).sort(ID)
        kept = {"undo_to": release.earlier_index, "undone_catalog": release.undone_catalog}
        publish(workspace, documents, edits, live.signature, live.manifest.catalog, live, **kept)


if __name__ == "__main__":
    try:
        catch_up(Workspace.open(sys.argv[1]))
    except (LtrError, OSError) as error:
        sys.exit(str(error))
