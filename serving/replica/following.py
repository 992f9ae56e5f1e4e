"""Copying MLflow's champions into a replica's folder. Nothing is pointed at until all of it has passed its check."""

import re
from datetime import UTC, datetime
from pathlib import Path

from cachetools import TTLCache

from ltr.errors import DamagedError, InputError, LtrError
from ltr.features.lifecycle.experiments import RANKERS, Experiments
from ltr.features.lifecycle.models import model_problem
from ltr.features.lifecycle.published import (
    DIGEST,
    ModelVersion,
    ReleasePart,
    artifact_folder,
    champion_of,
    digest_of,
    find_version,
    mlflow,
    mlflow_errors,
    registered_name,
    version_tag,
)
from ltr.features.model.assembly import open_index
from ltr.features.model.model import Model
from ltr.releases import Move, Release, read_release
from ltr.serving.replica.folder import Following
from ltr.settings import SETTINGS_FILE, STATE_FOLDER, read_settings
from ltr.storage.atomic import remove_folder, scratch_folder, staged_file, sweep, versions_in, write_record
from ltr.workspace import Workspace

DAMAGED_SECONDS = 300  # before a download that failed its check is tried again
_FOLDERS: dict[ReleasePart, str] = {"model": "models", "index": "indexes", "settings": "settings"}


class Follower:
    def __init__(self, root: Path) -> None:
        self._root, self._name, self._checked = root, Following.read(root).name, set[Path]()
        self._damaged: TTLCache[tuple[str, str], bool] = TTLCache(100, DAMAGED_SECONDS)
        with mlflow_errors():
            self._client = mlflow.MlflowClient()

    def follow(self) -> None:
        with mlflow_errors():
            champions = {part: champion_of(self._client, registered_name(self._name, part)) for part in _FOLDERS}
        if not (champions["settings"] and champions["index"]):
            raise InputError(
                f"MLflow has no release of {self._name}. Give the name in training.registered_model, and where ltr "
                "trains, set cluster.publish and run `ltr publish`."
            )
        settings = self._copy("settings", champions["settings"])
        workspace = Workspace(self._root, read_settings(settings / SETTINGS_FILE))
        model = self._copy("model", champions["model"]).name if champions["model"] else None
        before = read_release(workspace)
        if before.index and model != before.model and not (model and model_problem(workspace, model)):
            _point(workspace, before.index, model)  # a rollback must not wait for an index, which may be large
        index, arms = (
            self._copy("index", champions["index"]).name,
            self._copy_arms(settings / workspace.experiments.name),
        )

        if Following.read(self._root).settings != settings.name:
            for target in (self._root / SETTINGS_FILE, workspace.experiments):
                if (source := settings / target.name).exists():
                    with staged_file(target) as staging:
                        staging.write_bytes(source.read_bytes())
            Following(name=self._name, settings=settings.name).write(self._root)
        if (index, model) != (before.index, before.model):
            _point(workspace, index, model)
            # What was live stays too: a worker may be loading it, and a rollback then needs no download.
            self._prune({settings.name, index, model, before.index, before.model, *arms})

    def _copy_arms(self, experiments: Path) -> list[str]:
        running = Experiments.model_validate_json(experiments.read_bytes()).running if experiments.exists() else None
        arms = [arm for arm in ((running.a, running.b) if running else ()) if arm not in RANKERS]
        for arm in arms:
            with mlflow_errors():
                if found := find_version(self._client, self._name, "model", arm):
                    self._copy("model", found)
        return arms

    def _copy(self, part: ReleasePart, found: ModelVersion) -> Path:
        if not re.fullmatch(r"\w[\w-]*", version := found.tags.get(version_tag(part), "")):
            raise LtrError(f"Version {found.version} of {found.name} was not made by ltr.")
        folder = self._root / STATE_FOLDER / _FOLDERS[part] / version
        if folder not in self._checked and folder.is_dir() and digest_of(folder) != found.tags.get(DIGEST):
            remove_folder(folder)
        if not folder.is_dir():
            damaged = DamagedError(f"The {part} {version} in MLflow is not as it was sent. Run `ltr publish` again.")
            if (found.name, found.version) in self._damaged:
                raise damaged
            sweep(folder.parent)
            with mlflow_errors(), scratch_folder(folder.parent) as scratch:
                copy = Path(self._client.download_artifacts(str(found.run_id), artifact_folder(part), str(scratch)))
                if digest_of(copy) != found.tags.get(DIGEST):
                    self._damaged[found.name, found.version] = True
                    raise damaged
                if part != "settings":  # one from a newer ltr may be whole, and still not open
                    Model.read(copy) if part == "model" else open_index(copy)
                copy.rename(folder)
        self._checked.add(folder)
        return folder

    def _prune(self, kept: set[str | None]) -> None:
        for name in _FOLDERS.values():
            for folder in versions_in(self._root / STATE_FOLDER / name):
                if folder.name not in kept:
                    remove_folder(folder)


def _point(workspace: Workspace, index: str, model: str | None) -> None:
    move = Move(at=datetime.now(UTC), action="promote", model=model, reason="the champion in MLflow")
    write_record(workspace.release, Release(index=index, moves=(move,)))
