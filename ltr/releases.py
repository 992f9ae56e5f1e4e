"""The one pointer that says what is live. Every move is one atomic write of it.

The catalog's content moves by itself, as a new index under the same model. A model that needs its documents indexed
another way moves together with such an index.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel

from ltr.errors import InputError
from ltr.storage.atomic import read_record, write_record
from ltr.workspace import Folder

MoveKind = Literal["promote", "rollback", "resume"]


class Move(BaseModel, frozen=True):
    at: datetime
    action: MoveKind
    model: str | None  # the one live afterwards
    reason: str


class Release(BaseModel, frozen=True):
    format: Literal[1, 2] = 2
    index: str | None = None
    staged_index: str | None = None  # built as ltr.toml asks, which the live model cannot use
    standby_index: str | None = None  # what the model before ran on, so that a rollback embeds little
    earlier_index: str | None = None  # what `ltr index --undo` goes back to
    undone_catalog: str | None = None  # the digest of a catalog whose index was undone
    moves: tuple[Move, ...] = ()

    @property
    def model(self) -> str | None:
        return self.moves[-1].model if self.moves else None

    @property
    def indexes(self) -> list[str]:
        """All that must be kept."""
        named = (self.index, self.staged_index, self.standby_index, self.earlier_index)
        return [version for version in named if version]

    @property
    def model_since(self) -> datetime | None:
        return max(move.at for move in self.moves if move.action != "resume") if self.model else None

    @property
    def earlier_model(self) -> str | None:
        """The last promoted before the live one, among those that no rollback has undone."""
        stack: list[str | None] = [None, None]
        for move in self.moves:
            if move.action == "promote":
                stack.append(move.model)
            elif move.action == "rollback":
                stack.pop()
        return stack[-2]

    @property
    def paused(self) -> bool:
        """From a rollback until the user resumes, the gate promotes nothing."""
        return [move.action for move in self.moves if move.action != "promote"][-1:] == ["rollback"]


def read_release(workspace: Folder) -> Release:
    return read_record(workspace.release, Release, "delete it and run `ltr index` and `ltr promote MODEL`")


@contextmanager
def held_release(workspace: Folder) -> Iterator[Release]:
    """Nothing else moves the pointer meanwhile. Not the writer's lock: a rollback must not wait for training."""
    workspace.state.mkdir(exist_ok=True)
    with FileLock(workspace.state / "release.lock"):
        yield read_release(workspace)


def write_release(workspace: Folder, release: Release, **changes: Any) -> None:
    """The caller holds the release."""
    write_record(workspace.release, release.model_copy(update=changes | {"format": 2}))


def promote(workspace: Folder, model: str, reason: str, index: str | None = None) -> None:
    """Here and below, `index` goes live with the model. Without one, the live index stays."""
    with held_release(workspace) as release:
        _require_stored(workspace, model)
        if release.model != model or index:
            _move(workspace, release, "promote", model, reason, index)


def why_held_back(release: Release, rival: str | None) -> str | None:
    """Why the gate may not replace `rival`, if a person has stepped in."""
    if release.paused:
        return "promotion is paused since a rollback; `ltr resume` lifts that"
    if release.model != rival:
        return f"model {release.model} was promoted by hand in the meantime"
    return None


def promote_over(workspace: Folder, model: str, reason: str, rival: str | None, index: str | None = None) -> str | None:
    """The gate's promotion of a model that beat `rival`. Returns why not, if it is held back."""
    with held_release(workspace) as release:
        held_back = why_held_back(release, rival)
        if held_back is None:
            _move(workspace, release, "promote", model, reason, index)
        return held_back


def roll_back(workspace: Folder, index: str | None = None) -> str | None:
    """Undo the latest promotion, and return the model that is live now."""
    with held_release(workspace) as release:
        if release.model is None:
            raise InputError("No model is live, so there is nothing to roll back.")
        if release.earlier_model:
            _require_stored(workspace, release.earlier_model)
        _move(workspace, release, "rollback", release.earlier_model, f"rolled back from {release.model}", index)
        return release.earlier_model


def resume(workspace: Folder) -> bool:
    """Return whether promotion was paused."""
    with held_release(workspace) as release:
        if release.paused:
            move = Move(
                at=datetime.now(UTC), action="resume", model=release.model, reason="automatic promotion resumed"
            )
            write_release(workspace, release, moves=(*release.moves, move))
        return release.paused


def _require_stored(workspace: Folder, model: str) -> None:
    if not (workspace.models / model).is_dir():
        raise InputError(f"Model {model} is no longer stored. Choose one of `ltr models` for `ltr promote`.")


def _move(
    workspace: Folder, release: Release, action: MoveKind, model: str | None, reason: str, index: str | None
) -> None:
    move = Move(at=datetime.now(UTC), action=action, model=model, reason=reason)
    changes: dict[str, Any] = {"moves": (*release.moves, move), "standby_index": None}
    if index:
        changes["index"] = index
    if index and index == release.staged_index:
        changes |= {"staged_index": None, "standby_index": release.index}
    elif index:  # back to an older way of indexing, while ltr.toml still asks for the newer one
        changes |= {"staged_index": release.staged_index or release.index}
    write_release(workspace, release, **changes)
