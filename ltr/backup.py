"""`ltr backup`: a copy that is itself a workspace, taken while the service runs."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from ltr.errors import InputError
from ltr.settings import SETTINGS_FILE
from ltr.storage.atomic import STAGING_PREFIX, staged_folder
from ltr.storage.batches import batch_lock
from ltr.workspace import Workspace

_DATABASES = (".sqlite", ".db")
_TRANSIENT = shutil.ignore_patterns(f"{STAGING_PREFIX}*", "*.lock", "*-wal", "*-shm", "*-journal", "*.cache", "bentoml")


def back_up(workspace: Workspace, target: Path) -> list[str]:
    """Return the files that ltr.toml names but that were left out, being outside the workspace or logs."""
    target = target.expanduser().resolve()
    if target.is_relative_to(workspace.state):
        raise InputError(f"{target} is inside the state that it would hold. Name a folder elsewhere.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} already exists. Name a new folder, so that no earlier backup is lost.")
    names = [workspace.name_of(path) for path in _named_paths(workspace) if path.exists()]

    # With these locks, only the pointer, which is one atomic file, and the databases can change.
    with workspace.writing(), workspace.indexing(), batch_lock(workspace.events), staged_folder(target) as copy:
        shutil.copytree(workspace.state, copy / workspace.state.name, ignore=_TRANSIENT, copy_function=_copy)
        for name in (SETTINGS_FILE, *(name for name in names if not Path(name).is_absolute())):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            if (workspace.root / name).is_dir():
                shutil.copytree(workspace.root / name, copy / name, dirs_exist_ok=True)
            else:
                shutil.copy2(workspace.root / name, copy / name)
    return [name for name in names if Path(name).is_absolute()] + workspace.settings.nightly.sources


def _named_paths(workspace: Workspace) -> list[Path]:
    """Some do not exist, since a model may be named as on the hub, and a module as it is installed."""
    settings = workspace.settings
    models = settings.models
    names = [name for name in (models.encoder, models.cross_encoder, models.late_interaction, models.sparse) if name]
    for module in settings.training.feature_modules:
        names += [module, f"{module}.py"]
    paths = [workspace.root / name for name in names]
    return paths if settings.cluster.attach else [workspace.catalog, *paths]


def _copy(source: str, target: str) -> None:
    if not source.endswith(_DATABASES):
        shutil.copy2(source, target)
        return
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)
