"""Writes that a crash cannot leave half done: a reader sees the old state or the new one."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

STAGING_PREFIX = ".staging-"


def new_version() -> str:
    """A name that sorts by time."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def versions_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


@contextmanager
def staged_file(target: Path) -> Iterator[Path]:
    """Yield a path to write; it replaces `target` once the block ends and the bytes are on disk."""
    staging = _staging_path(target)
    try:
        yield staging
        _flush(staging)
        staging.replace(target)
        _flush(target.parent)
    finally:
        staging.unlink(missing_ok=True)


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yield a folder to fill; it appears as `target`, whole, once the block ends."""
    staging = _staging_path(target)
    staging.mkdir()
    try:
        yield staging
        for path in [*staging.rglob("*"), staging]:
            _flush(path)
        staging.rename(target)
        _flush(target.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _staging_path(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f"{STAGING_PREFIX}{secrets.token_hex(4)}-{target.name}")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
