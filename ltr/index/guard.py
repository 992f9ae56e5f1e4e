"""A half-written export must not empty the shop."""

from contextlib import suppress

import polars as pl

from ltr.batches import digest
from ltr.catalog.documents import ID, read_documents
from ltr.catalog.edits import Edits
from ltr.errors import DamagedError, InputError
from ltr.index.embedded import EmbeddedIndex, IndexManifest
from ltr.releases import read_release
from ltr.workspace import Workspace

SMALLEST_SHARE = 0.6  # of the live documents
FILLED_SHARE, EMPTIED_SHARE = 0.5, 0.05  # a column that was filled this often, and now only this often


def accepted_catalog(
    workspace: Workspace, live: EmbeddedIndex | None, edits: Edits, *, confirmed: bool
) -> tuple[pl.DataFrame, str]:
    """The catalog's documents and their digest. `live` is None if there is no index, or it is damaged."""
    settings, release = workspace.settings.catalog, read_release(workspace)
    catalog = read_documents(workspace.catalog, settings, workspace.settings.files)
    source = digest(catalog.sort(ID))
    if confirmed or release.index is None:
        return catalog, source
    size = 0
    with suppress(DamagedError):
        size = IndexManifest.read(workspace.indexes / release.index).documents
    after = edits.updated(catalog, settings, {}).applied_to(catalog, settings)
    if source == release.undone_catalog:
        fault = "is the catalog whose index was undone"
    elif size and after.height <= SMALLEST_SHARE * size:
        fault = f"would take the index from {size:,} documents to {after.height:,}"
    elif live and (emptied := _emptied_columns(live.table, after)):
        fault = f"has almost nothing left in the column {', '.join(emptied)}"
    else:
        return catalog, source
    raise InputError(f"{workspace.catalog} {fault}. Mend it or, if it is right, run `ltr index --confirm`.")


def _emptied_columns(before: pl.DataFrame, after: pl.DataFrame) -> list[str]:
    shared = [name for name, kind in after.schema.items() if before.schema.get(name) == kind]
    return [name for name in shared if _filled(before[name]) >= FILLED_SHARE and _filled(after[name]) < EMPTIED_SHARE]


def _filled(column: pl.Series) -> float:
    filled = column.list.len() > 0 if column.dtype == pl.List else column.is_not_null()
    return float(filled.sum()) / len(column) if len(column) else 1.0
