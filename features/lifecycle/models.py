"""The models that a workspace has trained."""

from pathlib import Path

from pydantic import BaseModel

from ltr.errors import DamagedError, InputError
from ltr.features.lifecycle.journal import Journal
from ltr.features.model.assembly import open_model, untrained_on, with_model
from ltr.features.model.model import ModelManifest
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
    release = read_release(workspace)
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
    verdicts: dict[str, tuple[str, bool, str, str | None]] = {
        each.model: ("pruned", each.passed, each.reason, each.run_id)
        for each in Journal.read(workspace).trainings
        if each.model
    }
    for folder in versions_in(workspace.models):
        try:
            manifest = ModelManifest.read(folder)
            verdicts[folder.name] = manifest.kind, manifest.passed, manifest.reason, manifest.run_id
        except DamagedError as error:
            verdicts[folder.name] = "damaged", False, str(error), None
    return [
        ListedModel(model=name, live=name == live, kind=kind, passed=passed, reason=reason, run_id=run_id)
        for name, (kind, passed, reason, run_id) in sorted(verdicts.items())
    ]
