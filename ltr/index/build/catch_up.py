"""Putting the service's edits into the index. It reads neither the catalog nor new settings: those await `ltr index`.

The service runs this as its own process, so that no search waits on it.
"""

import sys

from ltr.errors import DamagedError, LtrError
from ltr.index.build.editing import edit_index
from ltr.index.build.versions import Source, publish
from ltr.index.embedded.embedded import sound_index
from ltr.index.manifest import edits_waiting
from ltr.releases import read_release
from ltr.workspace import Workspace


def catch_up(workspace: Workspace) -> None:
    with workspace.indexing():
        if not edits_waiting(workspace):
            return
        release = read_release(workspace)
        # Segments are checked only if they are to be rewritten; the others keep the checksums that they had.
        if (live := sound_index(workspace, release.index, segments=())) is None:
            raise DamagedError("The index is damaged, so edits are kept waiting. Run `ltr index`.")
        (documents, edits), source = (
            edit_index(workspace, live, []),
            Source.of(live),
        )
        kept = {"undo_to": release.earlier_index, "undone_catalog": release.undone_catalog}
        publish(workspace, documents, edits, live.signature, source, live, **kept)


if __name__ == "__main__":
    try:
        catch_up(Workspace.open(sys.argv[1]))
    except (LtrError, OSError) as error:
        sys.exit(str(error))
