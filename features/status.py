"""What a workspace holds and serves, without loading the neural models."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from ltr.errors import DamagedError, InputError
from ltr.features.events.log import EventLog
from ltr.features.model import Model, ModelManifest
from ltr.index.embedded import IndexManifest
from ltr.releases import read_release
from ltr.storage import versions_in
from ltr.workspace import Workspace


class Status(BaseModel, frozen=True):
    documents: int
    index: str | None
    model: str | None
    model_since: datetime | None
    searches: int
    clicks: int
    last_event: datetime | None
    judgments: int
    golden_judgments: int
    problems: list[str]


class StoredModel(BaseModel, frozen=True):
    model: str
    live: bool
    kind: str
    passed: bool
    reason: str
    run_id: str | None


def read_status(workspace: Workspace) -> Status:
    release, events = read_release(workspace), EventLog(workspace.events)
    index = IndexManifest.read(workspace.indexes / release.index) if release.index else None
    shown = events.impressions()
    return Status(
        documents=index.documents if index else 0,
        index=release.index,
        model=release.model,
        model_since=release.moves[-1].at if release.model else None,
        searches=shown["search"].n_unique() + events.live.searches_without_results(),
        clicks=int(shown["clicked"].sum()),
        last_event=shown["timestamp"][-1] if shown.height else None,
        judgments=events.judgments().height,
        golden_judgments=events.judgments(golden=True).height,
        problems=list(filter(None, [index_problem(workspace), model_problem(workspace)])),
    )


def index_problem(workspace: Workspace) -> str | None:
    if (version := read_release(workspace).index) is None:
        return "there is no index yet; run `ltr index`"
    built, settings = IndexManifest.read(workspace.indexes / version).signature, workspace.settings
    encoder = built.encoder.name if built.encoder else ""
    if (built.columns, built.bm25, encoder) != (settings.catalog.stored, settings.bm25, settings.models.encoder):
        return "ltr.toml has changed since the index was built; run `ltr index`, then `ltr train`"
    return None


def model_problem(workspace: Workspace, version: str | None = None) -> str | None:
    """Why a model (by default the live one) cannot serve, if it cannot."""
    release = read_release(workspace)
    if (version := version or release.model) is None or release.index is None:
        return None
    try:
        Model.read(workspace.models / version).require(IndexManifest.read(workspace.indexes / release.index).signature)
    except DamagedError as error:
        return f"{error}; run `ltr train`"
    return None


def model_folder(workspace: Workspace, version: str) -> Path:
    for folder in versions_in(workspace.models):
        if folder.name == version:
            return folder
    raise InputError(f"There is no model {version!r}. `ltr models` lists them.")


def stored_models(workspace: Workspace) -> list[StoredModel]:
    live = read_release(workspace).model

    def described(folder: Path) -> StoredModel:
        try:
            manifest = ModelManifest.read(folder)
        except DamagedError as error:
            return StoredModel(
                model=folder.name,
                live=folder.name == live,
                kind="damaged",
                passed=False,
                reason=str(error),
                run_id=None,
            )
        return StoredModel(
            model=folder.name,
            live=folder.name == live,
            kind=manifest.kind,
            passed=manifest.passed,
            reason=manifest.reason,
            run_id=manifest.run_id,
        )

    return [described(folder) for folder in versions_in(workspace.models)]
