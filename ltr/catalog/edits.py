"""Documents added, replaced or deleted by hand. An edit stands until its catalog row changes."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import polars as pl
from pydantic import BaseModel, ValidationError

from ltr.catalog.documents import ID, document_schema, read_documents
from ltr.errors import DamagedError, InputError
from ltr.settings import CatalogSettings, describe
from ltr.storage import staged_file

Row = dict[str, Any]


class Edit(BaseModel, frozen=True):
    document: Row | None  # None deletes
    catalog_row: Row | None  # as it stood at the edit; None if the catalog had no such id


class Edits(BaseModel, frozen=True):
    format: Literal[1] = 1
    by_id: dict[str, Edit] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError as error:
            raise DamagedError(
                f"{path} is damaged ({describe(error)}). Restore it, or delete it to drop the edits made by hand."
            ) from None

    def write(self, path: Path) -> None:
        with staged_file(path) as staging:
            staging.write_text(self.model_dump_json(), encoding="utf-8")

    def still_standing(self, catalog: pl.DataFrame, settings: CatalogSettings) -> "Edits":
        stored = {doc_id: edit.catalog_row for doc_id, edit in self.by_id.items() if edit.catalog_row is not None}
        then, now = _rows(_typed(stored, settings)), _rows(catalog, list(self.by_id))

        def unchanged(doc_id: str) -> bool:
            if doc_id not in then or doc_id not in now:
                return doc_id not in then and doc_id not in now
            # A column that gained or lost a role since is no change to the row.
            return all(then[doc_id].get(column) == now[doc_id].get(column) for column in stored[doc_id])

        return Edits(by_id={doc_id: edit for doc_id, edit in self.by_id.items() if unchanged(doc_id)})

    def replacing(self, documents: pl.DataFrame, catalog: pl.DataFrame) -> "Edits":
        now = _rows(catalog, documents[ID].to_list())
        new = {doc_id: Edit(document=row, catalog_row=now.get(doc_id)) for doc_id, row in _rows(documents).items()}
        return Edits(by_id=self.by_id | new)

    def deleting(self, ids: Sequence[str], catalog: pl.DataFrame) -> "Edits":
        now = _rows(catalog, ids)
        if unknown := [doc_id for doc_id in ids if doc_id not in now and doc_id not in self.by_id]:
            raise InputError(f"No document has the id {', '.join(map(repr, unknown[:10]))}, so nothing was changed.")
        return Edits(by_id=self.by_id | {doc_id: Edit(document=None, catalog_row=now.get(doc_id)) for doc_id in ids})

    def applied_to(self, catalog: pl.DataFrame, settings: CatalogSettings) -> pl.DataFrame:
        documents = {doc_id: edit.document for doc_id, edit in self.by_id.items() if edit.document is not None}
        return pl.concat([catalog.filter(~pl.col(ID).is_in(list(self.by_id))), _typed(documents, settings)])


def _rows(documents: pl.DataFrame, ids: Sequence[str] | None = None) -> dict[str, Row]:
    chosen = documents if ids is None else documents.filter(pl.col(ID).is_in(list(ids)))
    return {row.pop(ID): row for row in json.loads(chosen.write_json())}


def _typed(rows: dict[str, Row], settings: CatalogSettings) -> pl.DataFrame:
    """Read stored rows as a catalog file is read, since their columns' roles may have changed."""
    if not rows:
        return pl.DataFrame(schema=document_schema(settings))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "edited-documents.jsonl"
        path.write_text("\n".join(json.dumps(row | {settings.id: doc_id}) for doc_id, row in rows.items()))
        return read_documents(path, settings, partial=True)
