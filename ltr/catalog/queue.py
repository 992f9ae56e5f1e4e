"""Edits that the service has acknowledged, in order, until an index holds them."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from ltr.catalog.cells import read_configured
from ltr.catalog.documents import ID
from ltr.catalog.edits import Edits, Row, by_id, rows_of
from ltr.errors import InputError, RequestError
from ltr.files.records import flattened
from ltr.files.tables import Table
from ltr.settings import CatalogSettings, Role
from ltr.storage.sqlite import SqliteFile, transaction

_SCHEMA = """
CREATE TABLE IF NOT EXISTS changes (number INTEGER PRIMARY KEY AUTOINCREMENT, doc_id, action, body);
CREATE INDEX IF NOT EXISTS changes_by_document ON changes (doc_id);
"""
_REMEDY = "move it away and run `ltr accept-loss`, which loses the changes that no index holds yet"
Cell = str | int | float | bool | list[str | int | float] | None


class Change(BaseModel, frozen=True):
    doc_id: str
    action: Literal["put", "patch", "merge", "delete"]  # a merge patches the document, or else adds it
    fields: Row = {}
    roles: dict[str, Role] = {}  # under which the fields were read


class UnknownDocumentError(RequestError):
    pass


@dataclass(frozen=True)
class Queued:
    changes: list[Change]
    last: int

    @property
    def ids(self) -> list[str]:
        return [change.doc_id for change in self.changes]

    def made(self, edits: Edits, catalog: pl.DataFrame, settings: CatalogSettings) -> Edits:
        """`edits`, with these changes too. `catalog` need hold only the rows that either touches."""
        if not self.changes:
            return edits
        after = outcomes_of(self.changes, edits, catalog, settings)
        return edits.updated(catalog, settings, after).model_copy(update={"applied": self.last})


def outcomes_of(
    changes: Sequence[Change], edits: Edits, catalog: pl.DataFrame, settings: CatalogSettings
) -> dict[str, Row | None]:
    """Each changed document as it ends up, or None where it is deleted."""
    if not changes:
        return {}
    touched = pl.col(ID).is_in([change.doc_id for change in changes])
    before = by_id(edits.updated(catalog, settings, {}).applied_to(catalog, settings).filter(touched))
    blank: Row = {name: [] if role in ("keyword", "private") else None for name, role in settings.stored.items()}
    after: dict[str, Row | None] = {}
    for change in changes:
        fields = {name: change.fields[name] for name, _ in change.roles.items() & settings.stored.items()}
        base = after.get(change.doc_id, before.get(change.doc_id))
        if change.action == "put" or (change.action == "merge" and base is None):
            base = blank
        if base is not None:
            after[change.doc_id] = None if change.action == "delete" else base | fields
    return after


class EditQueue:
    def __init__(self, path: Path) -> None:
        # With no write-ahead log, the queue can be read on a read-only disk.
        self._file = SqliteFile(path, _SCHEMA, write_ahead_log=False, irreplaceable=True)

    def add(self, changes: Sequence[Change], is_indexed: Callable[[str], bool], applied: int) -> None:
        """All or none, and on disk when this returns. `is_indexed` speaks of the time of change `applied`."""
        with self._file.opened(_REMEDY) as connection, transaction(connection):
            for change in changes:
                latest = "SELECT action FROM changes WHERE doc_id = ? AND number > ? ORDER BY number DESC LIMIT 1"
                queued = connection.execute(latest, (change.doc_id, applied)).fetchone()
                if change.action == "patch":
                    exists = queued[0] != "delete" if queued else is_indexed(change.doc_id)
                    if not exists:
                        raise UnknownDocumentError("id", f"no document has the id {change.doc_id!r}; PUT adds one")
                # Past `applied` even in a queue that was made anew, or the change would be taken for done.
                number = "1 + max(?, coalesce((SELECT seq FROM sqlite_sequence), 0))"
                row = applied, change.doc_id, change.action, change.model_dump_json()
                connection.execute(f"INSERT INTO changes VALUES ({number}, ?, ?, ?)", row)

    def after(self, applied: int) -> Queued:
        rows = self._read("SELECT number, body FROM changes WHERE number > ? ORDER BY number", applied)
        return Queued([Change.model_validate_json(body) for _, body in rows], rows[-1][0] if rows else applied)

    def deleted(self, applied: int) -> list[str]:
        """The ids whose latest change after `applied` is a deletion."""
        latest = self._read("SELECT doc_id, action, max(number) FROM changes WHERE number > ? GROUP BY doc_id", applied)
        return [doc_id for doc_id, action, _ in latest if action == "delete"]

    def waiting(self, applied: int) -> int:
        return sum(count for (count,) in self._read("SELECT count(*) FROM changes WHERE number > ?", applied))

    def drop_until(self, applied: int) -> None:
        self._read("DELETE FROM changes WHERE number <= ?", applied)

    def _read(self, statement: str, number: int) -> list[Any]:
        if not self._file.path.exists():
            return []
        with self._file.opened(_REMEDY) as connection:
            return connection.execute(statement, [number]).fetchall()


def read_changes(
    action: Literal["put", "patch", "merge"], documents: Mapping[str, Mapping[str, Any]], settings: CatalogSettings
) -> Iterator[Change]:
    for doc_id, written in documents.items():
        fields = _read_fields(doc_id, written, settings)
        yield Change(
            doc_id=doc_id, action=action, fields=fields, roles={name: settings.columns[name] for name in fields}
        )


def _read_fields(doc_id: str, written: Mapping[str, Any], settings: CatalogSettings) -> Row:
    """As the same cells would be read from the catalog."""
    try:
        lists = {name: written[name] for name in settings.named("stored") if isinstance(written.get(name), list)}
        written = flattened({**written, **{name: json.dumps(each, ensure_ascii=False) for name, each in lists.items()}})
    except RecursionError:
        raise RequestError("body", f"is nested too deeply, in {doc_id!r}") from None
    cells = []
    for name, value in written.items():
        if name == settings.id and str(value) != doc_id:
            raise RequestError(name, f"is {value!r}, but the document's id is {doc_id!r}")
        if name == settings.id or settings.columns.get(name) == "ignored":
            continue
        if name not in settings.columns:
            raise RequestError(name, f"is no column of the catalog, which has {', '.join(settings.stored)}")
        role = settings.columns[name]
        texts = list(map(_text, value)) if isinstance(value, list) else _text(value)
        try:
            column = pl.Series(name, [texts], pl.List(pl.String) if isinstance(value, list) else pl.String)
            cells.append(read_configured(Table(Path(), column.to_frame(), pl.Series([1])), name, settings))
        except (InputError, UnicodeError):
            raise RequestError(
                name, f"{repr(value)[:80]} cannot be read as a {role} column's value, in {doc_id!r}"
            ) from None
    return rows_of(pl.DataFrame(cells))[0] if cells else {}


def _text(value: Cell) -> str | None:
    if value is None:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).strip() or None
