"""Writes that a crash cannot leave half done: a reader sees the old state or the new one."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ltr.errors import DamagedError

STAGING_PREFIX = ".staging-"
_SUCCESSOR_PREFIX = ".successor-"

Record = TypeVar("Record", bound=BaseModel)


def new_version() -> str:
    """A name that sorts by time, within a second too."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 16:04x}"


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


@contextmanager
def replaced_folder(target: Path) -> Iterator[Path]:
    """As `staged_folder`, in place of one that exists. If a crash comes between the two renames, `sweep` finishes."""
    successor = target.with_name(f"{_SUCCESSOR_PREFIX}{target.name}")
    with staged_folder(successor) as staging:
        yield staging
    _succeed(successor)


def _succeed(successor: Path) -> None:
    target = successor.with_name(successor.name.removeprefix(_SUCCESSOR_PREFIX))
    old = target.rename(_staging_path(target)) if target.exists() else None
    successor.rename(target)
    if old:
        shutil.rmtree(old)


@contextmanager
def scratch_folder(parent: Path, name: str = "scratch") -> Iterator[Path]:
    """On the workspace's own disk, since the system's temporary folder is often in memory. `sweep` removes it too."""
    folder = _staging_path(parent / name)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_folder(folder: Path) -> None:
    """Hidden first, so that a crash leaves no half of it in view."""
    shutil.rmtree(folder.rename(_staging_path(folder)))


def sweep(folder: Path, name: str = "") -> None:
    """Remove what a killed writer left. The caller holds the lock of whoever writes there."""
    for successor in folder.glob(f"{_SUCCESSOR_PREFIX}*{name}"):
        _succeed(successor)
    for path in folder.glob(f"{STAGING_PREFIX}*{name}"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def read_record(path: Path, kind: type[Record], remedy: str) -> Record:
    """A JSON file, or the defaults if there is none."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return kind()
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise DamagedError(f"{path} is damaged or from a newer ltr ({cause}). Restore it, or {remedy}.") from None


def write_record(path: Path, record: BaseModel) -> None:
    """The caller holds the lock that guards this file."""
    sweep(path.parent, path.name)
    with staged_file(path) as staging:
        staging.write_text(record.model_dump_json(indent=1), encoding="utf-8")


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
