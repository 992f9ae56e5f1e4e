"""The models that a workspace has trained."""

from pathlib import Path

from pydantic import BaseModel

from ltr.errors import DamagedError, InputError
from ltr.features.lifecycle.journal import Journal, Training
from ltr.features.model.assembly import open_model, untrained_on, with_model
from ltr.features.model.model import ModelManifest
from ltr.index.build.migration import analysed_release
from ltr.releases import read_release
from ltr.storage.atomic import versions_in
from ltr.workspace import Workspace


class ListedModel(BaseModel, frozen=True):
    model: str
    live: bool
    kind: str  # lambdamart, blend, damaged or pruned
    passed: bool
    reason: str
    run_id: str | None


def model_problem(workspace: Workspace, version: str | None = None, index: str | None = None) -> str | None:
    """Why a model cannot serve on an index, if it cannot. By default both are the live ones."""
    release = analysed_release(workspace)
    version = version or release.model
    index = index or release.index
    if version is None or index is None:
        return None
    try:
        with_model(untrained_on(workspace, index), open_model(workspace, version))
    except DamagedError as error:
        return f"{str(error).removesuffix('.')}; run `ltr train`"
    return None


def model_folder(workspace: Workspace, version: str) -> Path:
    for folder in versions_in(workspace.models):
        if folder.name == version:
            return folder
    raise InputError(f"There is no model {version!r}. `ltr models` lists them.")


def list_models(workspace: Workspace) -> list[ListedModel]:
    live = read_release(workspace).model
    listed: dict[str, ListedModel] = {}

    def add(name: str, kind: str, about: Training | ModelManifest) -> None:
        listed[name] = ListedModel(
            model=name, live=name == live, kind=kind, passed=about.passed, reason=about.reason, run_id=about.run_id
        )

    for training in Journal.read(workspace).trainings:
        if training.model:
            add(training.model, "pruned", training)
    for folder in versions_in(workspace.models):
        name = folder.name
        try:
            manifest = ModelManifest.read(folder)
            add(name, manifest.kind, manifest)
        except DamagedError as error:
            listed[name] = ListedModel(
                model=name, live=name == live, kind="damaged", passed=False, reason=str(error), run_id=None
            )
    return [listed[name] for name in sorted(listed)]
