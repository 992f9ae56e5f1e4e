"""MLflow: a run for each training, and each model in the registry."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from ltr.features.lifecycle.published import (
    DIGEST,
    aliases_of,
    artifact_folder,
    digest_of,
    mlflow,
    mlflow_errors,
    version_tag,
)
from ltr.features.model.model import Model
from ltr.storage.atomic import staged_file, sweep
from ltr.workspace import Workspace

# Read once: MLflow itself writes the address in use back to this variable.
_CONFIGURED_URI = os.environ.get("MLFLOW_TRACKING_URI")
_ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


class Tracker:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._name = workspace, workspace.settings.training.registered_model
        self.uri = _CONFIGURED_URI or f"sqlite:///{workspace.runs}"
        if not _CONFIGURED_URI:
            _create_store(workspace.runs)
            workspace.require_sound_runs()
        with mlflow_errors():
            mlflow.set_tracking_uri(self.uri)
            if not _CONFIGURED_URI:  # MLflow exports it, and a child process would take it for the user's setting
                os.environ.pop("MLFLOW_TRACKING_URI", None)
            self.client = mlflow.MlflowClient()
        self.experiment_id = self.experiment_named(self._name)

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

    @contextmanager
    def run(self, name: str, *, nested: bool = False) -> Iterator[str]:
        with mlflow_errors(), mlflow.start_run(experiment_id=self.experiment_id, run_name=name, nested=nested) as run:
            yield run.info.run_id

    def log(
        self, params: Mapping[str, Any] = {}, metrics: Mapping[str, float] = {}, tags: Mapping[str, Any] = {}
    ) -> None:
        """To the open run. Nested parameters get dotted names."""
        mlflow.log_params(dict(_flattened(params)))
        mlflow.log_metrics(dict(metrics))
        mlflow.set_tags(dict(tags))

    def log_verdict(self, run_id: str, *, promoted: bool, reason: str) -> None:
        note = f"{'Promoted' if promoted else 'Not promoted'}, {reason}."
        with mlflow_errors():
            for name, value in {"promoted": promoted, "reason": reason, "mlflow.note.content": note}.items():
                self.client.set_tag(run_id, name, value)

    def prepare(self) -> None:
        """Close a killed process's runs. The caller holds the writer's lock, which on a shared server proves nothing."""
        if not _CONFIGURED_URI:
            with mlflow_errors():
                for run in self.client.search_runs([self.experiment_id], "attributes.status = 'RUNNING'"):
                    self.client.set_terminated(run.info.run_id, "KILLED")

    def attach(self, run_id: str, files: Mapping[str, bytes]) -> None:
        with mlflow_errors(), tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                (path := Path(folder) / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            self.client.log_artifacts(run_id, folder)

    def register(self, run_id: str, model: Model, folder: Path) -> None:
        """`folder` is the model as ltr stores it; the general trees are also logged in MLflow's LightGBM flavour."""
        self.client.log_artifacts(run_id, str(folder), artifact_folder("model"))
        source, model_id = f"{mlflow.get_artifact_uri()}/{artifact_folder('model')}", None
        if trees := model.trees or model.lists:
            requirements = [f"lightgbm=={version('lightgbm')}"]  # otherwise MLflow imports everything to guess them
            logged = mlflow.lightgbm.log_model(trees.general.booster, name="lambdamart", pip_requirements=requirements)
            source, model_id = logged.model_uri, logged.model_id
        if aliases_of(self.client, self._name) is None:
            self.client.create_registered_model(self._name, description="Ranking models trained by ltr.")
        tags = {version_tag("model"): model.version, DIGEST: digest_of(folder), "kind": model.kind}
        self.client.create_model_version(
            self._name, source, run_id, tags, description=model.manifest.reason, model_id=model_id
        )

    def _follow_move(self, old: str, new: str) -> None:
        """MLflow stores absolute paths, so a copied workspace would write into the original."""
        with closing(sqlite3.connect(self._workspace.runs)) as database, database:
            for table, column in _ARTIFACT_COLUMNS.items():
                database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


def _create_store(database: Path) -> None:
    """Whole or not at all: MLflow cannot finish a migration that was cut short."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    (folder := database.parent).mkdir(parents=True, exist_ok=True)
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
            yield prefix + name, str(value)[:5000]
