"""MLflow: a run for each training, and each model in the registry.

It makes only the calls that an MLflow 2 server and Unity Catalog have too, and all through a client of its own: a
notebook's tracking address and open run stay as they are.
"""

import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from ltr.errors import InputError, LtrError
from ltr.features.lifecycle.published import (
    DIGEST,
    ModelVersion,
    aliases_of,
    artifact_folder,
    digest_of,
    mlflow,
    mlflow_errors,
)
from ltr.features.lifecycle.verdicts import explain
from ltr.features.model.model import Model
from ltr.storage.atomic import staged_file, sweep
from ltr.training.tracking.mlmodel import MLMODEL, model_mlmodel
from ltr.training.tracking.run_states import RunState
from ltr.workspace import Workspace

if TYPE_CHECKING:
    from mlflow.entities import Run

# Read once: `mlflow.set_tracking_uri`, as when a model is loaded from some workspace, writes to this variable.
_CONFIGURED_URI = os.environ.get("MLFLOW_TRACKING_URI")
_ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
_MAX_PARAMETER_CHARACTERS = 5000  # MLflow's limit is 6,000
_MODEL_TAG = "ltr_model"
_STORE_ADVICE = "the address and credentials of MLflow's artifact store, and that its bucket or folder exists"


class Tracker:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.name = workspace.settings.training.registered_model
        self.uri = _CONFIGURED_URI or f"sqlite:///{workspace.runs}"
        if not _CONFIGURED_URI:
            _create_store(workspace.runs)
            workspace.require_sound_runs()
        with mlflow_errors():
            registry = mlflow.get_registry_uri() if _CONFIGURED_URI else self.uri
            self.client = mlflow.MlflowClient(self.uri, registry)
        self._unity_catalog = registry.startswith("databricks-uc")
        self._open_runs: list[str] = []  # the innermost last
        levels = self.name.split(".")
        if self._unity_catalog and (len(levels) != 3 or not all(levels)):
            raise InputError(
                f"Unity Catalog names a model CATALOG.SCHEMA.MODEL, not {self.name}. Set training.registered_model."
            )
        self._databricks = self.uri.startswith("databricks")
        self.experiment_name = _databricks_experiment() if self._databricks else self.name
        self.experiment_id = self.experiment_named(self.experiment_name)

    def experiment_named(self, name: str) -> str:
        artifacts = None if _CONFIGURED_URI else (self._workspace.mlflow / "artifacts").as_uri()
        with mlflow_errors():
            if (experiment := self.client.get_experiment_by_name(name)) is None:
                tags = {"mlflow.experimentKind": "custom_model_development"}  # the UI opens on runs, not traces
                return self.client.create_experiment(name, artifacts, tags)
            if experiment.lifecycle_stage == "deleted":
                self.client.restore_experiment(experiment.experiment_id)
        if artifacts and experiment.artifact_location != artifacts:
            self._follow_move(experiment.artifact_location, artifacts)
        return str(experiment.experiment_id)

    def prepare(self) -> None:
        """Fail now if the model could not be kept after the fit. The caller holds the writer's lock."""
        self.require_registered(self.name, "Ranking models trained by ltr.")
        if _CONFIGURED_URI:
            self._try_artifact_store()
            return
        # On a shared server the lock proves nothing, but here a run that is still open was killed.
        for run in self.runs(self.experiment_id, "attributes.status = 'RUNNING'"):
            self._label(run, "killed", "Training was killed before it finished.")
            with mlflow_errors():
                self.client.set_terminated(run.info.run_id, "KILLED")

    @contextmanager
    def run(self, name: str) -> Iterator[str]:
        """Inside another run, it is nested."""
        tags = {"mlflow.parentRunId": self._open_runs[-1]} if self._open_runs else {}
        with mlflow_errors():
            run = self.client.create_run(self.experiment_id, tags=tags, run_name=name)
        run_id = run.info.run_id
        self._open_runs.append(run_id)
        try:
            yield run_id
        except BaseException:
            with suppress(LtrError):  # the first fault is the one to tell of
                self._label(run, "failed", "Training failed, and no model was kept.", {"promoted": "False"})
            with suppress(LtrError), mlflow_errors():
                self.client.set_terminated(run_id, "FAILED")
            raise
        finally:
            self._open_runs.pop()
        with mlflow_errors():
            self.client.set_terminated(run_id)

    def log(
        self, params: Mapping[str, Any] = {}, metrics: Mapping[str, float] = {}, tags: Mapping[str, Any] = {}
    ) -> None:
        """To the open run. Nested parameters get dotted names."""
        entities: Any = mlflow.entities
        now = round(time.time() * 1000)
        with mlflow_errors():
            self.client.log_batch(
                self._open_runs[-1],
                metrics=[entities.Metric(name, value, now, 0) for name, value in metrics.items()],
                params=[entities.Param(name, value) for name, value in _flattened(params)],
                tags=[entities.RunTag(name, str(value)) for name, value in tags.items()],
            )

    def log_verdict(self, run_id: str, *, promoted: bool, reason: str) -> None:
        """What training knows. `log_states` later says what became of the model."""
        state = "promoted" if promoted else "not promoted"
        with mlflow_errors():
            run = self.client.get_run(run_id)
        description = f"{state.capitalize()}. {explain(reason)}"
        self._label(run, state, description, {"promoted": str(promoted), "reason": reason})

    def log_states(self, states: Mapping[str, RunState]) -> None:
        """Only the runs that say something else are written to."""
        for run in self.runs(self.experiment_id, "tags.reason != ''"):
            now = states.get(run.info.run_id)
            if now and not now.tags.items() <= run.data.tags.items():
                self._label(run, now.state, now.description, now.tags)

    def attach(self, run_id: str, files: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                path = Path(folder) / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            self.upload(run_id, Path(folder))

    def upload(self, run_id: str, folder: Path, path: str | None = None) -> None:
        with mlflow_errors("store an artifact", _STORE_ADVICE):
            self.client.log_artifacts(run_id, str(folder), path)

    def register(self, run_id: str, model: Model, folder: Path) -> ModelVersion:
        """`folder` is the model as ltr stores it. Replicas and every MLflow flavour read this one copy."""
        path = artifact_folder("model")
        self.upload(run_id, folder, _path_of(model.version))
        self.attach(run_id, {f"{path}/{MLMODEL}": model_mlmodel(model, unity_catalog=self._unity_catalog)})
        self.require_registered(self.name, "Ranking models trained by ltr.")
        tags = {_MODEL_TAG: model.version, DIGEST: digest_of(folder), "kind": model.kind, "flavour": "pyfunc"}
        return self.add_version(self.name, run_id, path, tags, explain(model.manifest.reason).summary)

    def download_model(self, registered: ModelVersion, folder: Path) -> Path | None:
        """As ltr stores it. None for a version that ltr did not register, or whose run is gone."""
        version = self._with_tags(registered).tags.get(_MODEL_TAG)
        with mlflow_errors("read a registered model"):
            if not (version and registered.run_id and self.client.list_artifacts(registered.run_id, _path_of(version))):
                return None
            return Path(self.client.download_artifacts(registered.run_id, _path_of(version), str(folder)))

    def replace_model(self, registered: ModelVersion, folder: Path) -> None:
        with mlflow_errors():  # first, since nothing would come back to a copy that has been changed already
            self.client.set_model_version_tag(self.name, registered.version, DIGEST, digest_of(folder))
        self.upload(str(registered.run_id), folder, _path_of(folder.name))

    def _with_tags(self, registered: ModelVersion) -> ModelVersion:
        if not self._unity_catalog:  # whose searches neither filter by tags nor return them
            return registered
        with mlflow_errors():
            return self.client.get_model_version(self.name, registered.version)

    def find_model(self, version: str) -> ModelVersion | None:
        """The newest registered version of one of the workspace's models, if one loads as a pyfunc."""
        for each in map(self._with_tags, self.versions(self.name)):
            if each.tags.get(_MODEL_TAG) == version and each.tags.get("flavour") == "pyfunc":
                return each
        return None

    def require_registered(self, name: str, description: str) -> None:
        advice = "training.registered_model, that the server has a model registry, and your rights in it"
        with mlflow_errors(f"register {name}", advice):
            if aliases_of(self.client, name) is None:
                self.client.create_registered_model(name, description=description)

    def add_version(self, name: str, run_id: str, path: str, tags: dict[str, str], description: str) -> ModelVersion:
        with mlflow_errors(f"register {name}"):
            source = f"{self.client.get_run(run_id).info.artifact_uri}/{path}"
            return self.client.create_model_version(name, source, run_id, tags, description=description)

    def versions(self, name: str) -> list[ModelVersion]:
        """Newest first."""
        found = _all_pages(partial(self.client.search_model_versions, f"name = {name!r}"))
        return sorted(found, key=lambda each: int(each.version), reverse=True)

    def runs(self, experiment_id: str, condition: str) -> list["Run"]:
        """Newest first."""
        return _all_pages(partial(self.client.search_runs, [experiment_id], condition))

    def discard(self, run: "Run") -> None:
        """With its artifacts, which MLflow would keep. Its client cannot delete those on Databricks."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        with mlflow_errors("delete an artifact", _STORE_ADVICE):
            if not self._databricks:
                get_artifact_repository(run.info.artifact_uri).delete_artifacts()  # type: ignore[no-untyped-call]
            self.client.delete_run(run.info.run_id)

    def _try_artifact_store(self) -> None:
        """In a run, since only a run is sure to be given a place to write."""
        with mlflow_errors():
            run = self.client.create_run(self.experiment_id, run_name="a check of the artifact store")
        try:
            self.attach(run.info.run_id, {"check.txt": b"ltr can write here."})
            with suppress(LtrError):  # training needs no right to delete
                self.discard(run)
        finally:
            with suppress(LtrError), mlflow_errors():
                self.client.delete_run(run.info.run_id)

    def _label(self, run: "Run", state: str, description: str, tags: Mapping[str, str] = {}) -> None:
        """The state leads the name, which is the one column that every list of runs shows."""
        from mlflow.entities import RunTag

        name = str(run.info.run_name).rpartition(": ")[2]
        labels = {**tags, "state": state, "mlflow.runName": f"{state}: {name}", "mlflow.note.content": description}
        with mlflow_errors():
            self.client.log_batch(run.info.run_id, tags=[RunTag(key, value) for key, value in labels.items()])

    def _follow_move(self, old: str, new: str) -> None:
        """MLflow stores absolute paths, so a copied workspace would write into the original."""
        with closing(sqlite3.connect(self._workspace.runs)) as database, database:
            for table, column in _ARTIFACT_COLUMNS.items():
                database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


def _databricks_experiment() -> str:
    """No default: the one folder that is sure to exist is /Shared, and reports quote visitors' queries."""
    if not (path := os.environ.get("MLFLOW_EXPERIMENT_NAME", "")).startswith("/"):
        raise InputError(
            "On Databricks an experiment's name is a path. Set MLFLOW_EXPERIMENT_NAME to one such as "
            "/Users/you@example.com/ltr."
        )
    return path


def _all_pages(search: Callable[..., Any]) -> list[Any]:
    with mlflow_errors():
        page = search()
        found = list(page)
        while page.token:
            page = search(page_token=page.token)
            found += page
    return found


def _create_store(database: Path) -> None:
    """Whole or not at all: MLflow cannot finish a migration that was cut short."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    folder = database.parent
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "create.lock"):
        if not database.exists():
            sweep(folder)
            with mlflow_errors(), staged_file(database) as staging:
                artifacts = (folder / "artifacts").as_uri()
                SqlAlchemyStore(f"sqlite:///{staging}", artifacts).engine.dispose()  # type: ignore[no-untyped-call]


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Two levels only: below that the keys are the user's column names, which MLflow may refuse."""
    for name, value in values.items():
        if isinstance(value, Mapping) and not prefix:
            yield from _flattened(value, f"{name}.")
        else:
            yield prefix + name, str(value)[:_MAX_PARAMETER_CHARACTERS]


def _path_of(model: str) -> str:
    return f"{artifact_folder('model')}/{model}"
