"""Telling MLflow what is live. With `cluster.publish`, that is all that replicas need in order to serve it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from ltr.errors import InputError, LtrError
from ltr.features.events.shipping.indexes import EventIndexes
from ltr.features.lifecycle.published import (
    CHAMPION,
    DIGEST,
    ReleasePart,
    aliases_of,
    artifact_folder,
    digest_of,
    find_version,
    mlflow_errors,
    registered_name,
    version_tag,
)
from ltr.index.manifest import MANIFEST, SUMMARY
from ltr.releases import read_release
from ltr.settings import SETTINGS_FILE, read_settings
from ltr.storage.atomic import scratch_folder, sweep
from ltr.training.tracking.tracking import Tracker
from ltr.workspace import Workspace

KEPT_INDEXES = 3  # each holds any local vectors


def announce(workspace: Workspace) -> str | None:
    """After any change to what is live. Returns a note, if an alias that nothing follows was not moved."""
    try:
        publish(workspace) if workspace.settings.cluster.publish else _move_model(Tracker(workspace), workspace)
    except LtrError as error:
        if workspace.settings.cluster.publish:
            raise type(error)(
                f"That is done here, but replicas were not told. {error} Then run `ltr publish`."
            ) from None
        return f"the champion alias was not moved: {error}"
    return None


def publish(workspace: Workspace, *, afresh: bool = False) -> None:
    """`afresh` uploads even what MLflow has, which mends a copy that was damaged there."""
    if not (tracker := Tracker(workspace)).uri.startswith(("http://", "https://", "databricks")):
        raise InputError("Replicas follow an MLflow server: set MLFLOW_TRACKING_URI to its address.")
    with FileLock(workspace.state / "publish-model.lock"):  # apart, since a rollback must not wait for an index
        _move_model(tracker, workspace, afresh=afresh)
        sweep(workspace.state, "settings")
        with scratch_folder(workspace.state, "settings") as folder:
            for path in (workspace.root / SETTINGS_FILE, workspace.experiments):
                with suppress(FileNotFoundError):
                    shutil.copy(path, folder)
            read_settings(folder / SETTINGS_FILE)
            _upload(tracker, workspace, "settings", digest_of(folder)[:16], folder, afresh=afresh)
    with FileLock(workspace.state / "publish-index.lock"):
        sweep(workspace.state, "index")
        with scratch_folder(workspace.state, "index") as folder:
            _upload(tracker, workspace, "index", _link_live_index(workspace, folder), folder, afresh=afresh)
        _prune(tracker, registered_name(workspace.settings.training.registered_model, "index"))
    EventIndexes(workspace.settings.cluster).prepare()


def _move_model(tracker: Tracker, workspace: Workspace, *, afresh: bool = False) -> None:
    name, client, live = workspace.settings.training.registered_model, tracker.client, read_release(workspace).model
    if live and workspace.settings.cluster.publish:  # it may have been trained before there was this server
        return _upload(tracker, workspace, "model", live, workspace.models / live, afresh=afresh)
    with mlflow_errors():
        if found := find_version(client, name, "model", live):
            client.set_registered_model_alias(name, CHAMPION, found.version)
        elif CHAMPION in (aliases_of(client, name) or ()):
            client.delete_registered_model_alias(name, CHAMPION)


def _link_live_index(workspace: Workspace, folder: Path) -> str:
    with workspace.indexing():  # or the service's next edit might prune it
        if not (version := read_release(workspace).index) or not (workspace.indexes / version / SUMMARY).is_dir():
            raise InputError("The live index is not on a cluster. Run `ltr index`.")
        shutil.copytree(workspace.indexes / version / SUMMARY, folder / SUMMARY, copy_function=os.link)
        shutil.copy(workspace.indexes / version / MANIFEST, folder)
    return version


def _upload(
    tracker: Tracker, workspace: Workspace, part: ReleasePart, version: str, folder: Path, *, afresh: bool
) -> None:
    base, client = workspace.settings.training.registered_model, tracker.client
    name = registered_name(base, part)
    with mlflow_errors():
        if afresh or (found := find_version(client, base, part, version)) is None:
            if aliases_of(client, name) is None:
                client.create_registered_model(name, description=f"The {part} that ltr's replicas serve.")
            run = client.create_run(tracker.experiment_named(f"{base}.releases"), run_name=f"{part} {version}").info
            client.log_artifacts(run.run_id, str(folder), artifact_folder(part))
            client.set_terminated(run.run_id)
            tags = {version_tag(part): version, DIGEST: digest_of(folder)}
            found = client.create_model_version(name, f"{run.artifact_uri}/{artifact_folder(part)}", run.run_id, tags)
        client.set_registered_model_alias(name, CHAMPION, found.version)


def _prune(tracker: Tracker, name: str) -> None:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    with mlflow_errors():
        versions = tracker.client.search_model_versions(f"name = {name!r}", order_by=["version_number DESC"])
        champion = (aliases_of(tracker.client, name) or {}).get(CHAMPION)
        for old in (each for each in versions[KEPT_INDEXES:] if str(each.version) != str(champion)):
            get_artifact_repository(str(old.source)).delete_artifacts()  # type: ignore[no-untyped-call]
            tracker.client.delete_model_version(name, old.version)
