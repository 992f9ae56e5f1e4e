"""Where the documents come from: the user's files, or their own index on a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from ltr.catalog.documents import read_in_parts
from ltr.catalog.edits import Edits
from ltr.catalog.listing import Documents
from ltr.catalog.queue import Change
from ltr.index.build.editing import edit_catalog
from ltr.index.cluster.attached_catalog import read_attached
from ltr.settings import CatalogSettings
from ltr.workspace import Workspace


@dataclass(frozen=True)
class CatalogFiles:
    workspace: Workspace

    @property
    def name(self) -> str:
        return str(self.workspace.catalog)

    def parts(self, roles: CatalogSettings) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        """Each part's documents, and where each is from."""
        return read_in_parts(self.workspace.catalog, roles, self.workspace.settings.files)

    def edited(
        self, documents: Documents, roles: CatalogSettings, edits: Edits, changes: Sequence[Change] = ()
    ) -> tuple[Documents, Edits]:
        return edit_catalog(self.workspace, documents, roles, edits, changes)


@dataclass(frozen=True)
class AttachedCatalog:
    workspace: Workspace

    @property
    def name(self) -> str:
        return self.workspace.settings.cluster.index

    def parts(self, roles: CatalogSettings) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        return read_attached(self.workspace.settings.model_copy(update={"catalog": roles}))

    def edited(
        self, documents: Documents, roles: CatalogSettings, edits: Edits, changes: Sequence[Change] = ()
    ) -> tuple[Documents, Edits]:
        """ltr never writes to it, so any edits are from before it was attached."""
        return documents, Edits(applied=edits.applied)


def catalog_source(workspace: Workspace) -> CatalogFiles | AttachedCatalog:
    return AttachedCatalog(workspace) if workspace.settings.cluster.attach else CatalogFiles(workspace)
