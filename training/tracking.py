"""MLflow: a run for each training, and a registry whose `champion` alias mirrors the release pointer."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from ltr.errors import LtrError
from ltr.features.model import Model
from ltr.releases import read_release
from ltr.storage import staged_file, sweep
from ltr.workspace import Workspace

# MLflow reads these as it is imported. By default it waits minutes for a server that is down.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy.exc import SQLAlchemyError

CHAMPION = "champion"
# Read once: MLflow itself writes the address in use back to this variable.
_CONFIGURED_URI = os.environ.get("MLFLOW_TRACKING_URI")
_ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


@contextmanager
def mlflow_errors() -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError) as error:
        # Not its own text, which repeats the address and any password in it.
        cause = getattr(error, "error_code", type(error).__name__)
        raise LtrError(f"MLflow failed ({cause}). Check MLFLOW_TRACKING_URI, its server and the disk.") from None


class Tracker:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._name = workspace, workspace.settings.training.registered_model
        artifacts = None
        self.uri = _CONFIGURED_URI or f"sqlite:///{workspace.mlflow / 'mlflow.db'}"
        if not _CONFIGURED_URI:
            _create_store(workspace.mlflow)
            artifacts = (workspace.mlflow / "artifacts").as_uri()
        with mlflow_errors():
            mlflow.set_tracking_uri(self.uri)
            if not _CONFIGURED_URI:  # MLflow exports it, and a child process would take it for the user's setting
                os.environ.pop("MLFLOW_TRACKING_URI", None)
            self._client = mlflow.MlflowClient()
            if (experiment := self._client.get_experiment_by_name(self._name)) is None:
                tags = {"mlflow.experimentKind": "custom_model_development"}  # the UI opens on runs, not traces
                self.experiment_id: str = self._client.create_experiment(self._name, artifacts, tags)
                return
            self.experiment_id = experiment.experiment_id
            if experiment.lifecycle_stage == "deleted":
                self._client.restore_experiment(self.experiment_id)
        if artifacts and experiment.artifact_location != artifacts:
            self._follow_move(experiment.artifact_location, artifacts)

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
                self._client.set_tag(run_id, name, value)

    def close_abandoned_runs(self) -> None:
        """Those of a killed process. The caller holds the writer's lock; on a shared server that proves nothing."""
        if not _CONFIGURED_URI:
            with mlflow_errors():
                for run in self._client.search_runs([self.experiment_id], "attributes.status = 'RUNNING'"):
                    self._client.set_terminated(run.info.run_id, "KILLED")

    def attach(self, run_id: str, files: Mapping[str, bytes]) -> None:
        with mlflow_errors(), tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                (path := Path(folder) / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            self._client.log_artifacts(run_id, folder)

    def register(self, run_id: str, model: Model, folder: Path) -> None:
        """`folder` is the model as ltr stores it; the general trees are also logged in MLflow's LightGBM flavour."""
        self._client.log_artifacts(run_id, str(folder), "ltr-model")
        source, model_id = f"{mlflow.get_artifact_uri()}/ltr-model", None
        if trees := model.trees or model.lists:
            requirements = [f"lightgbm=={version('lightgbm')}"]  # otherwise MLflow imports everything to guess them
            logged = mlflow.lightgbm.log_model(trees.general.booster, name="lambdamart", pip_requirements=requirements)
            source, model_id = logged.model_uri, logged.model_id
        if not self._is_registered():
            self._client.create_registered_model(self._name, description="Ranking models trained by ltr.")
        tags = {"ltr_model": model.version, "kind": model.kind}
        self._client.create_model_version(
            self._name, source, run_id, tags, description=model.manifest.reason, model_id=model_id
        )

    def mirror_champion(self) -> None:
        live = read_release(self._workspace).model
        with mlflow_errors():
            if not self._is_registered():
                return
            found = self._client.search_model_versions(f"tags.ltr_model = '{live}'")
            if numbers := [each.version for each in found if each.name == self._name]:
                self._client.set_registered_model_alias(self._name, CHAMPION, numbers[0])
            elif CHAMPION in self._client.get_registered_model(self._name).aliases:
                self._client.delete_registered_model_alias(self._name, CHAMPION)

    def _is_registered(self) -> bool:
        try:
            self._client.get_registered_model(self._name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return False
        return True

    def _follow_move(self, old: str, new: str) -> None:
        """MLflow stores absolute paths, so a copied workspace would write into the original."""
        with closing(sqlite3.connect(self._workspace.mlflow / "mlflow.db")) as database, database:
            for table, column in _ARTIFACT_COLUMNS.items():
                database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


def _create_store(folder: Path) -> None:
    """Whole or not at all: MLflow cannot finish a migration that was cut short."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "create.lock"):
        if not (folder / "mlflow.db").exists():
            sweep(folder)
            with mlflow_errors(), staged_file(folder / "mlflow.db") as staging:
                artifacts = (folder / "artifacts").as_uri()
                SqlAlchemyStore(f"sqlite:///{staging}", artifacts).engine.dispose()  # type: ignore[no-untyped-call]


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Two levels only: below that the keys are the user's column names, which MLflow may refuse."""
    for name, value in values.items():
        if isinstance(value, Mapping) and not prefix:
            yield from _flattened(value, f"{name}.")
        else:
            yield prefix + name, str(value)[:5000]
