"""`ltr index --undo`: back to the index before the live one, and to the edits that it was built with."""

from ltr.catalog.edits import Edits
from ltr.catalog.past import record_changes
from ltr.errors import InputError
from ltr.index.build.catch_up import catch_up
from ltr.index.cluster.managed_sync import synced
from ltr.index.embedded.embedded import sound_index
from ltr.index.manifest import EDITS, IndexManifest
from ltr.releases import read_release, release_index
from ltr.storage.atomic import write_record
from ltr.workspace import Workspace


def undo_index(workspace: Workspace) -> tuple[str, int]:
    """Return the index that is live now, and its size."""
    with workspace.writing(), workspace.indexing():
        release = read_release(workspace)
        if (earlier := sound_index(workspace, release.earlier_index)) is None:
            raise InputError("There is no earlier index to go back to. Mend the catalog and run `ltr index`.")
        undone, undone_catalog = sound_index(workspace, release.index), None
        with synced(workspace, earlier.version, undone):
            if undone is not None:
                record_changes(workspace.past_values, undone.listing, earlier.listing)
                if undone.manifest.catalog != earlier.manifest.catalog:
                    undone_catalog = undone.manifest.catalog  # or the nightly job would build the same index again
            write_record(workspace.edits, Edits.read(workspace.indexes / earlier.version / EDITS))
            release_index(workspace, earlier.version, None, undone_catalog)
        catch_up(workspace)  # what the service has changed since was not the mistake
        version = str(read_release(workspace).index)
        return version, IndexManifest.read(workspace.indexes / version).documents
