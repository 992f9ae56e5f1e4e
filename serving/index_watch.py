"""Noticing that the live index's files have changed under a running service."""

import time
from contextlib import suppress
from pathlib import Path

from ltr.errors import DamagedError, DamagedIndexError
from ltr.index.manifest import require_intact, served_files
from ltr.serving.searcher import Searcher, logger

RECHECK_SECONDS = 6 * 3600  # a disk can spoil a file without changing its time


class IndexWatch:
    def __init__(self, searcher: Searcher) -> None:
        self._searcher = searcher
        self._version = ""
        self._files: dict[str, str] = {}
        self._stats: dict[str, tuple[int, int] | None] = {}
        self._recheck_at = time.monotonic() + RECHECK_SECONDS
        self.check()

    def check(self) -> None:
        """It reads only the files whose size or time has changed. One that is gone stays mapped, and does no harm."""
        version = self._searcher.cascade.retriever.index.version
        folder = self._searcher.workspace.indexes / version
        is_new = version != self._version
        if is_new:
            self._take_up(folder)
        stats = {name: _stat(folder / name) for name in self._files}
        is_due = time.monotonic() >= self._recheck_at
        if stats == self._stats and not (is_due or is_new):
            return
        in_doubt = is_due or self._searcher.damage
        changed = [name for name, stat in stats.items() if stat and (in_doubt or stat != self._stats[name])]
        self._stats = stats
        if is_due:
            self._recheck_at = time.monotonic() + RECHECK_SECONDS
        try:
            require_intact(folder, {name: self._files[name] for name in changed})
            if folder.exists():
                self._searcher.damage = None
        except DamagedIndexError as error:
            if folder.exists():  # or the next edit has replaced it meanwhile
                logger.error("%s", error)
                self._searcher.damage = str(error)

    def _take_up(self, folder: Path) -> None:
        """Its new files were checked as it was opened. Those that it shares with the last version are as they were."""
        with suppress(DamagedError):  # the next edit has replaced it already
            files = served_files(folder)
            is_shared = {name: "/" in name and self._files.get(name) == files[name] for name in files}
            self._stats = {name: self._stats[name] if is_shared[name] else _stat(folder / name) for name in files}
            self._files = files
            self._version = folder.name


def _stat(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        stat = path.stat()
        return stat.st_size, stat.st_mtime_ns
    return None
