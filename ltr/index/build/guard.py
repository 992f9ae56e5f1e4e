"""A half-written export must not empty the shop."""

from contextlib import suppress

from ltr.errors import DamagedError, InputError
from ltr.index.build.catalog_source import catalog_source
from ltr.index.build.versions import CatalogOrigin
from ltr.index.manifest import IndexManifest
from ltr.releases import read_release
from ltr.workspace import Workspace

SMALLEST_SHARE = 0.6  # of the live documents
FILLED_SHARE = 0.5  # a column that was filled this often
EMPTIED_SHARE = 0.05  # must not now be filled only this often


def require_plausible(workspace: Workspace, source: CatalogOrigin, documents: int) -> None:
    """`documents` is how many the index would have, with the edits made so far."""
    release = read_release(workspace)
    live = None
    with suppress(DamagedError):
        live = IndexManifest.read(workspace.indexes / release.index) if release.index else None
    emptied = [
        name
        for name, role in workspace.settings.catalog.stored.items()
        if live and live.signature.columns.get(name) == role and live.filled[name] >= FILLED_SHARE
        if source.filled[name] < EMPTIED_SHARE
    ]
    if source.digest == release.undone_catalog:
        fault = "is the catalog whose index was undone"
    elif live and live.documents and documents <= SMALLEST_SHARE * live.documents:
        fault = f"would take the index from {live.documents:,} documents to {documents:,}"
    elif emptied:
        fault = f"has almost nothing left in the column {', '.join(emptied)}"
    else:
        return
    raise InputError(
        f"{catalog_source(workspace).name} {fault}. Mend it or, if it is right, run `ltr index --confirm`."
    )
