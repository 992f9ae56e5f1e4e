"""`ltr index --undo`: back to the index before the live one, and to the edits that it was built with."""

from ltr.catalog.edits import Edits
from ltr.errors import InputError
from ltr.index.build.catch_up import catch_up
from ltr.index.build.going_live import going_live, model_signature, release_index
from ltr.index.build.switching import reindexed
from ltr.index.build.versions import WrittenVersion, intact_index
from ltr.index.manifest import EDITS, IndexManifest
from ltr.releases import read_release
from ltr.workspace import Folder


def undo_index(workspace: Folder) -> tuple[str, int]:
    """Return the index that is live now, and its size. The live model stays."""
    with workspace.writing(), workspace.indexing():
        release = read_release(workspace)
        earlier = intact_index(workspace, release.earlier_index)
        if earlier is None:
            raise InputError("There is no earlier index to go back to. Mend the catalog and run `ltr index`.")
        undone = intact_index(workspace, release.index)
        edits = Edits.read(earlier.folder / EDITS)
        learnt = model_signature(workspace, release.model)
        if learnt and earlier.signature.differences_for(learnt):
            new = reindexed(workspace, earlier, earlier.signature.as_read_by(learnt), edits, [undone] if undone else [])
        else:
            new = WrittenVersion(earlier.version, 0, base=undone)
        undone_catalog = None
        if undone and undone.manifest.catalog != earlier.manifest.catalog:
            undone_catalog = undone.manifest.catalog  # or the nightly job would build the same index again
        with going_live(workspace, new, edits, undone):
            release_index(
                workspace,
                new.version,
                release.model,
                earlier_index=None,
                staged_index=None,
                undone_catalog=undone_catalog,
            )
        catch_up(workspace)  # what the service has changed since was not the mistake
        version = str(read_release(workspace).index)
        return version, IndexManifest.read(workspace.indexes / version).documents
