"""Which irreplaceable files a workspace has had, so that one which goes missing is not taken for an empty one."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

STATE_FOLDER = "ltr-state"
INVENTORY = "inventory"
# Each file has an empty marker, whose name is its path. It is `_REPLACED` too if a new one was begun in its place.
_EXPECTED = ".expected"
_REPLACED = ".replaced"


def expect(path: Path) -> None:
    _mark(path, _EXPECTED)


def stop_expecting(path: Path) -> None:
    if marker := _marker(path, _EXPECTED):
        marker.unlink(missing_ok=True)


def is_missing(path: Path) -> bool:
    marker = _marker(path, _EXPECTED)
    return bool(marker and marker.exists() and not path.exists())


def begin_afresh(path: Path) -> None:
    """The caller is about to create this file."""
    if is_missing(path):
        _mark(path, _REPLACED)


def lost_files(state: Path) -> list[Path]:
    markers = sorted((state / INVENTORY).glob("*"))
    named = [(state / unquote(marker.stem), marker.suffix) for marker in markers]
    return list(dict.fromkeys(path for path, kind in named if kind == _REPLACED or not path.exists()))


def accept_loss(state: Path) -> list[Path]:
    lost = lost_files(state)
    for path in lost:
        if marker := _marker(path, _REPLACED):
            marker.unlink(missing_ok=True)
        if not path.exists():
            stop_expecting(path)
    return lost


def loss_of(path: Path) -> str:
    if path.exists():
        return f"{path} went missing and was begun afresh; put the old one back if you can, then run `ltr accept-loss`"
    return f"{path} has gone missing; restore it from a backup, or run `ltr accept-loss` to go on without it"


def _mark(path: Path, kind: str) -> None:
    marker = _marker(path, kind)
    if marker and not marker.exists():
        with suppress(OSError):  # a full or read-only disk must not stop a reader
            marker.parent.mkdir(exist_ok=True)
            marker.touch()


def _marker(path: Path, kind: str) -> Path | None:
    """None outside a workspace."""
    state = next((folder for folder in path.parents if folder.name == STATE_FOLDER), None)
    return state / INVENTORY / (quote(path.relative_to(state).as_posix(), safe="") + kind) if state else None
