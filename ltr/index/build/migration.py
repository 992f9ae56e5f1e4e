"""Analysing again an index that an earlier ltr stored. Its vectors, its edits and the model that ranks on it stay."""

from contextlib import suppress
from pathlib import Path

from ltr.errors import DamagedError, InputError
from ltr.index.build.going_live import going_live, prune_indexes, release_index
from ltr.index.build.switching import stage
from ltr.index.build.versions import analysed_again, intact_index
from ltr.index.manifest import IndexManifest, standing_edits
from ltr.releases import Release, read_release
from ltr.runtime.progress import note
from ltr.text.analyzer import ANALYZER_VERSION
from ltr.workspace import Folder


def analysed_release(workspace: Folder) -> Release:
    """The release, once its live and staged indexes have today's terms. A replica is sent such an index instead."""
    release = read_release(workspace)
    if workspace.is_replica or not any(_outdated(workspace, each) for each in (release.index, release.staged_index)):
        return release
    with workspace.indexing():
        release = read_release(workspace)
        if _outdated(workspace, release.index) and (live := intact_index(workspace, release.index)):
            note("Analysing the index again for this version of ltr. Nothing is embedded.")
            edits = standing_edits(workspace)
            new = analysed_again(workspace, live)
            with going_live(workspace, new, edits, live):
                release_index(workspace, new.version, release.model)
        if _outdated(workspace, release.staged_index) and (staged := intact_index(workspace, release.staged_index)):
            stage(workspace, analysed_again(workspace, staged))
            prune_indexes(workspace)
    return read_release(workspace)


def require_live_index(workspace: Folder) -> str:
    """Its version, once it has today's terms."""
    index = analysed_release(workspace).index
    if index is None:
        raise InputError(f"{workspace.root} has no index yet. Run `ltr index`.")
    return index


def is_outdated(folder: Path) -> bool:
    with suppress(DamagedError):
        return IndexManifest.read(folder).signature.analyzer < ANALYZER_VERSION
    return False


def _outdated(workspace: Folder, version: str | None) -> bool:
    return version is not None and is_outdated(workspace.indexes / version)
