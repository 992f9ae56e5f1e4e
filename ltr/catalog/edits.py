"""Documents added, replaced or deleted by hand.

An edit stands until the catalog changes that very column, and a deletion until the id leaves the catalog.
"""

import json
import re
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, Self

import polars as pl
from pydantic import BaseModel

from ltr.catalog.cells import comma_list, database_list
from ltr.catalog.documents import ID, document_schema, read_documents
from ltr.settings import CatalogSettings, Role
from ltr.storage.atomic import read_record

Row = dict[str, Any]


class Edit(BaseModel, frozen=True):
    document: Row | None  # None deletes
    catalog_row: Row | None  # as it stood at the edit; None if the catalog had no such id
    roles: dict[str, Role]  # under which both were read
    listed: bool = True  # the catalog still has that row

    @property
    def columns(self) -> list[str]:
        """Those in which the document differs from its catalog row."""
        before = self.catalog_row or {}
        return [name for name, value in (self.document or {}).items() if not _is_same(value, before.get(name))]

    def beside(self, row: Row | None, roles: dict[str, Role]) -> "Edit | None":
        """What stands of the edit beside today's catalog row, or None if nothing does."""
        if self.document is None:
            has_left = row is None and self.catalog_row is not None and self.listed
            return None if has_left else Edit(document=None, catalog_row=row, roles=roles)
        if row is None:  # kept, or one short export would undo it
            return self.model_copy(update={"listed": False})
        before = self.catalog_row or {}

        def has_changed(name: str) -> bool:
            # A column whose role changed is read differently, but is no change to the row.
            return self.roles[name] == roles.get(name) and not _is_unchanged(before.get(name), row[name], roles[name])

        standing = [name for name in self.columns if not has_changed(name)]
        if not standing:
            return None
        fresh = {name: row[name] for name in roles if name not in standing}
        return Edit(
            document=self.document | fresh,
            catalog_row=dict.fromkeys(self.document) | before | fresh,
            roles=self.roles | {name: roles[name] for name in fresh},
        )


class Edits(BaseModel, frozen=True):
    format: Literal[1] = 1
    by_id: dict[str, Edit] = {}
    applied: int = 0  # the last change taken from the service's queue

    @classmethod
    def read(cls, path: Path) -> Self:
        return read_record(path, cls, "delete it, and the live index's copy is used")

    def updated(self, catalog: pl.DataFrame, settings: CatalogSettings, changes: dict[str, Row | None]) -> "Edits":
        """Without the edits that the catalog has overtaken, and with the new ones. None deletes."""
        now = by_id(catalog.filter(pl.col(ID).is_in([*self.by_id, *changes])))
        standing = {doc_id: edit.beside(now.get(doc_id), settings.stored) for doc_id, edit in self.by_id.items()}
        kept = {doc_id: edit for doc_id, edit in standing.items() if edit}
        for doc_id, document in changes.items():
            kept[doc_id] = Edit(document=document, catalog_row=now.get(doc_id), roles=settings.stored)
            if document is not None and doc_id in now and not kept[doc_id].columns:
                del kept[doc_id]
        return Edits(by_id=kept, applied=self.applied)

    def without(self, ids: Collection[str]) -> "Edits":
        kept = {doc_id: edit for doc_id, edit in self.by_id.items() if doc_id not in ids}
        return Edits(by_id=kept, applied=self.applied)

    def overtaken(self, after: "Edits") -> list[str]:
        """The ids of which some edited column has since given way."""
        standing = {doc_id: edit.columns for doc_id, edit in after.by_id.items()}
        return [doc_id for doc_id, edit in self.by_id.items() if set(edit.columns) - set(standing.get(doc_id, ()))]

    def taken_from(self, documents: pl.DataFrame, settings: CatalogSettings) -> pl.DataFrame:
        """The catalog that these edits turned into `documents`."""
        rows = {
            doc_id: Edit(document=edit.catalog_row if edit.listed else None, catalog_row=None, roles=edit.roles)
            for doc_id, edit in self.by_id.items()
        }
        return Edits(by_id=rows).applied_to(documents, settings)

    def applied_to(self, catalog: pl.DataFrame, settings: CatalogSettings) -> pl.DataFrame:
        rows: dict[str, Row] = {}
        recast: dict[str, Row] = {}
        for doc_id, edit in self.by_id.items():
            if edit.document is not None and (edit.catalog_row is None or edit.listed):
                rows[doc_id] = {name: edit.document[name] for name, _ in edit.roles.items() & settings.stored.items()}
                if len(rows[doc_id]) < len(settings.stored):
                    recast[doc_id] = edit.document
        for doc_id, row in read_again(recast, settings).items():
            rows[doc_id] = row | rows[doc_id]

        dates = settings.named("date")
        schema = {**document_schema(settings), **dict.fromkeys(dates, pl.String())}
        edited = pl.DataFrame([row | {ID: doc_id} for doc_id, row in rows.items()], schema)
        edited = edited.with_columns(edited[name].str.to_datetime("%+", time_unit="us") for name in dates)
        return pl.concat([catalog.filter(~pl.col(ID).is_in(list(self.by_id))), edited])


def _is_same(first: Any, second: Any) -> bool:
    """A blank keyword column is an empty list, or null."""
    return bool(first == second or (first in (None, []) and second in (None, [])))


def _is_unchanged(stored: Any, now: Any, role: Role) -> bool:
    """Earlier versions stored some lists as one keyword, a time that falls on midnight UTC as a day, and a text that
    had HTML on one line and with no tag in its code.
    """
    if _is_same(stored, now) or not stored:
        return _is_same(stored, now)
    if role in ("title", "text"):
        return bool(now) and "\n" not in stored and _letters(stored) == _letters(now)
    if role == "date":
        return bool(now and stored == now.replace(".000001+", "+"))
    return (
        role in ("keyword", "private") and len(stored) == 1 and now in (database_list(stored[0]), comma_list(stored[0]))
    )


def _letters(text: str) -> str:
    return re.sub(r"<[^<>]*>|\s", "", text)


def rows_of(documents: pl.DataFrame) -> list[Row]:
    return list(json.loads(documents.write_json()))


def by_id(documents: pl.DataFrame) -> dict[str, Row]:
    return {row.pop(ID): row for row in rows_of(documents)}


def read_again(rows: dict[str, Row], settings: CatalogSettings) -> dict[str, Row]:
    """Under today's roles, as a catalog file would be."""
    if not rows:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "edited-documents.jsonl"
        path.write_text("\n".join(json.dumps(row | {settings.id: doc_id}) for doc_id, row in rows.items()))
        return by_id(read_documents(path, settings, partial=True))
