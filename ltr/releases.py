"""The one pointer that says which index and model are live. The two move separately."""

from datetime import UTC, datetime
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from ltr.errors import DamagedError, InputError
from ltr.settings import describe
from ltr.storage import staged_file
from ltr.workspace import Workspace


class Move(BaseModel, frozen=True):
    at: datetime
    action: Literal["promote", "rollback"]
    model: str | None  # the one live afterwards
    reason: str


class Release(BaseModel, frozen=True):
    format: Literal[1] = 1
    index: str | None = None
    moves: tuple[Move, ...] = ()

    @property
    def model(self) -> str | None:
        return self.moves[-1].model if self.moves else None

    @property
    def lineage(self) -> list[str | None]:
        """The promoted models that no rollback has undone, oldest first."""
        stack: list[str | None] = []
        for move in self.moves:
            if move.action == "promote":
                stack.append(move.model)
            else:
                stack.pop()
        return stack


def read_release(workspace: Workspace) -> Release:
    try:
        return Release.model_validate_json(workspace.release.read_bytes())
    except FileNotFoundError:
        return Release()
    except ValidationError as error:
        raise DamagedError(
            f"{workspace.release} is damaged or from a newer ltr ({describe(error)}). "
            "Restore it, or delete it and run `ltr index` and `ltr promote MODEL`."
        ) from None


def release_index(workspace: Workspace, index: str) -> None:
    with _pointer_lock(workspace):
        _write(workspace, Release(index=index, moves=read_release(workspace).moves))


def promote(workspace: Workspace, model: str, reason: str) -> None:
    with _pointer_lock(workspace):
        release = read_release(workspace)
        if release.model != model:
            _move(workspace, release, Move(at=datetime.now(UTC), action="promote", model=model, reason=reason))


def roll_back(workspace: Workspace) -> str | None:
    """Undo the latest promotion, and return the model that is live now."""
    with _pointer_lock(workspace):
        release = read_release(workspace)
        if release.model is None:
            raise InputError("No model is live, so there is nothing to roll back.")
        earlier = [None, *release.lineage][-2]
        reason = f"rolled back from {release.model}"
        _move(workspace, release, Move(at=datetime.now(UTC), action="rollback", model=earlier, reason=reason))
        return earlier


def _pointer_lock(workspace: Workspace) -> FileLock:
    # Not the writer's lock: a rollback must not wait for a night's training.
    return FileLock(workspace.state / "release.lock")


def _move(workspace: Workspace, release: Release, move: Move) -> None:
    _write(workspace, Release(index=release.index, moves=(*release.moves, move)))


def _write(workspace: Workspace, release: Release) -> None:
    with staged_file(workspace.release) as path:
        path.write_text(release.model_dump_json(indent=1), encoding="utf-8")
