"""What the workspace that trains and its replicas agree on: one alias in MLflow, on a release that names every part."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from ltr.errors import DamagedError, LtrError
from ltr.index.signature import Signature
from ltr.storage.atomic import checksum

# MLflow reads these as it is imported. By default it waits minutes for a server that is down.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

__all__ = ["ModelVersion", "mlflow"]  # import them from here, so that the settings above hold

ReleasePart = Literal["model", "index", "popular", "release"]
CHAMPION = "champion"
DIGEST = "ltr_digest"  # a tag; Unity Catalog allows no dot in its key
RELEASE_FILE = "release.json"

# The modules that MLflow imports only when a store needs them, and the packages that have them.
_STORE_PACKAGES = {
    "boto3": "boto3",
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "azure": "azure-storage-blob azure-identity",
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
}


class Upload(BaseModel, frozen=True):
    """The folder of a model, an index or what is popular, among the artifacts of a run."""

    part: ReleasePart
    version: str = Field(pattern=r"^\w[\w-]*$")  # it becomes a folder's name
    run_id: str
    digest: str

    @property
    def path(self) -> str:
        return f"{artifact_folder(self.part)}/{self.version}"


class PublishedRelease(BaseModel, frozen=True):
    format: Literal[1] = 1
    index: Upload
    signature: Signature  # the index's, which tells what other models could serve on it
    model: Upload | None
    settings: str  # the text of ltr.toml
    experiments: str  # and of experiments.json
    arms: tuple[Upload, ...]  # the models in the running experiment
    popular: Upload | None = None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


def releases_name(name: str) -> str:
    """The registered model whose versions are the releases. No dot, which would add a level in Unity Catalog."""
    return f"{name}_release"


def artifact_folder(part: ReleasePart) -> str:
    return f"ltr-{part}"


def digest_of(folder: Path) -> str:
    files = sorted((path.relative_to(folder).as_posix(), path) for path in folder.rglob("*") if path.is_file())
    return hashlib.sha256(repr([(name, checksum(path)) for name, path in files]).encode()).hexdigest()


def aliases_of(client: mlflow.MlflowClient, name: str) -> dict[str, str] | None:
    """None if nothing is registered under the name."""
    try:
        return dict(client.get_registered_model(name).aliases)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
            raise
        return None


def champion_of(client: mlflow.MlflowClient, name: str) -> ModelVersion | None:
    with mlflow_errors():
        number = (aliases_of(client, name) or {}).get(CHAMPION)
        return client.get_model_version(name, number) if number else None


def download_release(client: mlflow.MlflowClient, registered: ModelVersion) -> PublishedRelease:
    with mlflow_errors(), tempfile.TemporaryDirectory() as scratch:
        path = client.download_artifacts(
            str(registered.run_id), f"{artifact_folder('release')}/{RELEASE_FILE}", scratch
        )
        content = Path(path).read_bytes()
    name = f"Version {registered.version} of {registered.name}"
    if hashlib.sha256(content).hexdigest() != registered.tags.get(DIGEST):
        raise DamagedError(f"{name} in MLflow is not as it was sent. Run `ltr publish` again.")
    try:
        return PublishedRelease.model_validate_json(content)
    except ValidationError:
        raise DamagedError(f"{name} was published by another version of ltr. Use the same one on both.") from None


@contextmanager
def mlflow_errors(doing: str = "", check: str = "MLFLOW_TRACKING_URI, its server and the disk") -> Iterator[None]:
    """For blocks that only call MLflow. Every artifact store has exceptions of its own, so this takes them all."""
    try:
        yield
    except LtrError:
        raise
    except Exception as error:
        failed = f"MLflow failed to {doing}" if doing else "MLflow failed"
        chain = _chain_of(error)
        for each in chain:
            if isinstance(each, ImportError) and each.name:
                module = each.name.partition(".")[0]
                package = _STORE_PACKAGES.get(module, module)
                raise LtrError(f"{failed}: its store needs {each.name}. Run `pip install {package}`.") from None
        raise LtrError(f"{failed} ({_cause_in(chain)}). Check {check}.") from None


def _chain_of(error: BaseException) -> list[BaseException]:
    """The error, then what led to it."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    return chain


def _cause_in(chain: list[BaseException]) -> str:
    """Codes and names only: an error's own text repeats the address, and any password in it."""
    for error in reversed(chain):
        response = getattr(error, "response", None)
        if isinstance(response, dict) and "Error" in response:  # from S3
            return str(response["Error"].get("Code"))
        if status := getattr(response, "status_code", None):
            return f"HTTP status {status}"
        if isinstance(error, OSError) and error.errno and error.strerror:
            return error.strerror
    return str(getattr(chain[0], "error_code", type(chain[0]).__name__))
