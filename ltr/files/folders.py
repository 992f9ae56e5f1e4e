"""Which of a folder's files hold data."""

from collections.abc import Iterable
from pathlib import Path

from ltr.errors import InputError
from ltr.settings import SETTINGS_FILE
from ltr.storage.inventory import STATE_FOLDER

_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".filepart", ".crc")
_NOT_DATA = ("readme", "license", "licence", "thumbs.db", "desktop.ini", SETTINGS_FILE)


def data_files(paths: Iterable[Path]) -> list[Path]:
    """Those that are finished and not empty, in the order of their names."""
    named = (path for path in paths if not path.name.lower().startswith((".", "_", "~", *_NOT_DATA)))
    return sorted(path for path in named if path.suffix not in _UNFINISHED and path.is_file() and path.stat().st_size)


def files_in(folder: Path) -> list[Path]:
    def is_hidden(path: Path) -> bool:
        return any(part.startswith((".", "_")) or part == STATE_FOLDER for part in path.relative_to(folder).parts)

    return data_files(path for path in folder.rglob("*") if not is_hidden(path))


def files_named(path: Path) -> list[Path]:
    """The file itself, or those in the folder."""
    files = files_in(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} is a folder with no data files in it.")
    return files
