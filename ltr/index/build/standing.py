"""`ltr edits`: the edits and deletions that stand over the catalog."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel

from ltr.catalog.edits import Edit, Edits
from ltr.errors import InputError
from ltr.index.build.catch_up import catch_up, drop_edits
from ltr.index.build.editing import edit_index
from ltr.index.build.versions import intact_index
from ltr.index.manifest import standing_edits
from ltr.releases import read_release
from ltr.workspace import Folder


class StandingEdit(BaseModel, frozen=True):
    id: str
    kind: Literal["added", "changed", "deleted"]
    columns: dict[str, Any]  # those that differ from the catalog's


def list_edits(workspace: Folder, ids: Sequence[str]) -> list[StandingEdit]:
    """With those that the service has yet to index."""
    live = intact_index(workspace, read_release(workspace).index, segments=())
    return _listed(edit_index(workspace, live)[1] if live else standing_edits(workspace), ids)


def revert(workspace: Folder, ids: Sequence[str]) -> list[StandingEdit]:
    if not ids:
        raise InputError("Name the documents whose edits to drop. `ltr edits` lists them.")
    with workspace.indexing():
        catch_up(workspace)
        edits = standing_edits(workspace)
        if unedited := [doc_id for doc_id in ids if doc_id not in edits.by_id]:
            raise InputError(f"{unedited[0]!r} has no standing edit, so nothing was dropped. `ltr edits` lists them.")
        drop_edits(workspace, set(ids))
    return _listed(edits, ids)


def _listed(edits: Edits, ids: Sequence[str]) -> list[StandingEdit]:
    return [_described(doc_id, edits.by_id[doc_id]) for doc_id in sorted(edits.by_id.keys() & (ids or edits.by_id))]


def _described(doc_id: str, edit: Edit) -> StandingEdit:
    if edit.document is None:
        return StandingEdit(id=doc_id, kind="deleted", columns={})
    columns = {name: edit.document[name] for name in edit.columns}  # a blank is one that a PUT left out
    return StandingEdit(id=doc_id, kind="added" if edit.catalog_row is None else "changed", columns=columns)
