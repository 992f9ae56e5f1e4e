"""Putting the service's edits into the live index. It reads neither the catalog nor ltr.toml.

The service runs this as its own process, so that no search waits on it.
"""

import sys

from ltr.errors import DamagedError, LtrError
from ltr.index.build.editing import edit_index
from ltr.index.build.going_live import going_live, release_index
from ltr.index.build.versions import Contents, Source, sound_index, write_version
from ltr.index.manifest import edits_waiting
from ltr.releases import read_release
from ltr.workspace import Folder


def catch_up(workspace: Folder) -> None:
    with workspace.indexing():
        if not edits_waiting(workspace):
            return
        release = read_release(workspace)
        # Segments are checked only if they are to be rewritten; the others keep the checksums that they had.
        live = sound_index(workspace, release.index, segments=())
        if live is None:
            raise DamagedError("The index is damaged, so edits are kept waiting. Run `ltr index`.")
        documents, edits = edit_index(workspace, live)
        new = write_version(workspace, Contents(documents, edits, live.signature, Source.of(live)), [live])
        with going_live(workspace, new, edits, live):
            release_index(workspace, new.version, release.model)


if __name__ == "__main__":
    try:
        catch_up(Folder.find(sys.argv[1]))
    except (LtrError, OSError) as error:
        sys.exit(str(error))
