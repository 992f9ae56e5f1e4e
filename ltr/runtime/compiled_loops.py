"""Carrying numba's compiled loops into a Bento, so that a new container need not compile them again.

numba uses one only for the same source, Python and kind of processor. Elsewhere it compiles as usual.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

COMPILED = Path(__file__).with_name("packed_loops")  # only a Bento has this folder
_dispatchers: list[Any] = []


def register(dispatcher: Any) -> None:
    """In a Bento, this fills numba's cache, which must be writable and so may be anywhere."""
    _dispatchers.append(dispatcher)
    if COMPILED.is_dir():
        cache = Path(dispatcher.stats.cache_path)
        if not _files_of(dispatcher, cache):
            with suppress(OSError):  # it then compiles
                _copy(_files_of(dispatcher, COMPILED / dispatcher.py_func.__module__), cache)


def copy_compiled(target: Path) -> None:
    """What this machine has compiled of the loops that this process has imported."""
    for dispatcher in _dispatchers:
        _copy(_files_of(dispatcher, Path(dispatcher.stats.cache_path)), target / dispatcher.py_func.__module__)


def _files_of(dispatcher: Any, folder: Path) -> list[Path]:
    """The code for each signature, and last numba's index of them."""
    code = dispatcher.py_func.__code__
    return sorted(folder.glob(f"{Path(code.co_filename).stem}.{code.co_name}-{code.co_firstlineno}.*.nb[ci]"))


def _copy(files: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        staging = folder / f".{file.name}.{os.getpid()}"  # another worker may be reading
        shutil.copyfile(file, staging)
        staging.replace(folder / file.name)
