"""What an index's folder holds, and whether it is whole. This is cheap to import."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

import polars as pl
from pydantic import BaseModel

from ltr.catalog.documents import ID
from ltr.catalog.edits import Edits
from ltr.catalog.queue import EditQueue
from ltr.errors import DamagedError, DamagedIndexError
from ltr.index.signature import Signature
from ltr.releases import read_release
from ltr.storage.atomic import checksum
from ltr.storage.inventory import is_missing, loss_of
from ltr.text.analyzer import ANALYZER_VERSION
from ltr.workspace import Folder

MANIFEST = "manifest.json"
LISTING = "listing.parquet"
EDITS = "edits.json"
SUMMARY = "cluster"  # a folder, in an index that is searched on one


class Approximation(BaseModel, frozen=True):
    shortlist: int  # how many are compared exactly, to find the nearest 100
    recall: float  # of the nearest 100, as measured when it was built
    margin: float | None = None  # by which a cell that is read may be further than the nearest; None with no cells


class SegmentManifest(BaseModel, frozen=True):
    name: str  # of its folder
    rows: int
    approximation: Approximation | None = None


class IndexManifest(BaseModel, frozen=True):
    format: Literal[1, 2] = 2
    signature: Signature
    documents: int
    segments: tuple[SegmentManifest, ...]  # oldest first; their rows are numbered on from one to the next
    catalog: str  # a digest of the catalog's documents, before any edits
    filled: dict[str, float]  # the share of them that has each column
    edits_applied: int = 0  # the last of the service's edits that it holds
    checksums: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / MANIFEST).read_bytes())
        except (OSError, ValueError):
            raise DamagedError(f"The index in {folder} has no readable {MANIFEST}. Run `ltr index`.") from None


@contextmanager
def opening(folder: Path, manifest: IndexManifest) -> Iterator[None]:
    if manifest.signature.analyzer > ANALYZER_VERSION:
        raise DamagedError(f"The index in {folder} was built by a newer ltr. Upgrade ltr, or run `ltr index`.")
    try:
        yield
    except (OSError, ValueError, EOFError, RuntimeError, pl.exceptions.PolarsError) as error:
        raise DamagedError(f"The index in {folder} cannot be read ({error}). Run `ltr index`.") from None


def is_intact(folder: Path, segments: Iterable[str] | None = None) -> bool:
    """Whether every byte is right: of the whole index, or of its own files and those of these segments."""
    wanted = None if segments is None else {".", *segments}
    try:
        sums = IndexManifest.read(folder).checksums.items()
        return all(
            checksum(folder / name) == want for name, want in sums if not wanted or str(Path(name).parent) in wanted
        )
    except (DamagedError, FileNotFoundError):
        return False


def served_files(folder: Path) -> dict[str, str]:
    """The checksums of what a server reads, by name. Beside a cluster, that is all that a replica has."""
    checksums = IndexManifest.read(folder).checksums
    return {name: each for name, each in checksums.items() if name.startswith(f"{SUMMARY}/")} or checksums


def require_intact(folder: Path, files: Mapping[str, str]) -> None:
    """Compiled loops check no bounds, so a wrong byte would give wrong results or end the process."""
    for name, expected in files.items():
        if not (folder / name).is_file() or checksum(folder / name) != expected:
            raise DamagedIndexError(f"The index in {folder} is damaged: {name} is missing or changed. Run `ltr index`.")


def read_listing(folder: Path) -> pl.DataFrame:
    return pl.read_parquet(folder / LISTING, glob=False)


def indexed_ids(folder: Path) -> pl.Series:
    """Without loading the index; none if it is damaged."""
    try:
        return pl.read_parquet(folder / LISTING, columns=[ID], glob=False)[ID]
    except (OSError, pl.exceptions.PolarsError):
        return pl.Series(ID, dtype=pl.String)


def standing_edits(workspace: Folder) -> Edits:
    """Each index has a copy of those that it holds, which stands in if the workspace's own goes missing."""
    index = read_release(workspace).index
    if workspace.edits.exists():
        return Edits.read(workspace.edits)
    if index and (copy := workspace.indexes / index / EDITS).exists():
        return Edits.read(copy)
    if is_missing(workspace.edits):
        raise DamagedError(f"{loss_of(workspace.edits)}.")
    return Edits()


def edits_waiting(workspace: Folder) -> int:
    if (index := read_release(workspace).index) is None:
        return 0
    return EditQueue(workspace.edit_queue).waiting(IndexManifest.read(workspace.indexes / index).edits_applied)
