"""What the workspace that trains and its replicas agree on: three registered models in MLflow, each with a champion."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from ltr.errors import LtrError
from ltr.storage.atomic import checksum

# MLflow reads these as it is imported. By default it waits minutes for a server that is down.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

__all__ = ["ModelVersion", "mlflow"]  # import them from here, so that the settings above hold

ReleasePart = Literal["model", "index", "settings"]
CHAMPION, DIGEST = "champion", "ltr_digest"


def registered_name(name: str, part: ReleasePart) -> str:
    return name if part == "model" else f"{name}.{part}"


def version_tag(part: ReleasePart) -> str:
    return f"ltr_{part}"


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
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def champion_of(client: mlflow.MlflowClient, name: str) -> ModelVersion | None:
    number = (aliases_of(client, name) or {}).get(CHAMPION)
    return client.get_model_version(name, number) if number else None


def find_version(client: mlflow.MlflowClient, name: str, part: ReleasePart, version: str | None) -> ModelVersion | None:
    found = client.search_model_versions(f"tags.{version_tag(part)} = '{version}'") if version else []
    ours = (each for each in found if each.name == registered_name(name, part))
    return max(ours, key=lambda each: int(each.version), default=None)


@contextmanager
def mlflow_errors() -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError) as error:
        # Not its own text, which repeats the address and any password in it.
        cause = getattr(error, "error_code", type(error).__name__)
        raise LtrError(f"MLflow failed ({cause}). Check MLFLOW_TRACKING_URI, its server and the disk.") from None
