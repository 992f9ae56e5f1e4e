"""Telling MLflow what is live. With `cluster.publish`, that is all that replicas need in order to serve it.

An alias moves only under `publish-model.lock`, to what the workspace holds once the lock is taken. So whichever
publisher comes last leaves the newest state. An index is uploaded outside that lock: a rollback must not wait for it.
"""

import os
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ltr.errors import InputError, LtrError
from ltr.features.events.shipping.indexes import EventIndexes
from ltr.features.lifecycle.experiments import RANKERS, Experiments
from ltr.features.lifecycle.published import (
    CHAMPION,
    DIGEST,
    RELEASE_FILE,
    ModelVersion,
    PublishedRelease,
    ReleasePart,
    Upload,
    aliases_of,
    artifact_folder,
    champion_of,
    digest_of,
    download_release,
    mlflow_errors,
    releases_name,
)
from ltr.features.model.model import Model, ModelManifest
from ltr.features.popular import latest_popular
from ltr.index.manifest import MANIFEST, SUMMARY, IndexManifest
from ltr.index.signature import Signature
from ltr.releases import read_release
from ltr.settings import SETTINGS_FILE, read_settings
from ltr.storage.atomic import scratch_folder, sweep
from ltr.training.tracking.mlmodel import MLMODEL, release_mlmodel
from ltr.training.tracking.run_states import run_states
from ltr.training.tracking.tracking import Tracker
from ltr.workspace import Workspace

if TYPE_CHECKING:
    from mlflow.entities import Run

KEPT_RELEASES = 3  # and as many indexes, each of which holds any local vectors
_SERVERS = ("http://", "https://", "databricks")
_PART_TAG = "ltr_part"
_VERSION_TAG = "ltr_version"


def announce(workspace: Workspace) -> str | None:
    """After any change to what is live. Returns a note, if something that no replica follows was left behind."""
    if workspace.settings.cluster.publish:
        try:
            publisher = Publisher(workspace)
            publisher.publish()
        except LtrError as error:
            raise type(error)(
                f"That is done here, but replicas were not told. {error} Then run `ltr publish`."
            ) from None
    else:
        try:
            publisher = Publisher(workspace)
            publisher.move_champion()
        except LtrError as error:
            return f"the champion alias was not moved: {error}"
    try:
        publisher.tidy(prune=workspace.settings.cluster.publish)
    except LtrError as error:
        return f"MLflow knows what is live, but its older runs were not brought up to date: {error}"
    return None


def publish(workspace: Workspace, *, afresh: bool = False) -> None:
    """`afresh` uploads even what MLflow has, which mends a copy that was damaged there."""
    publisher = Publisher(workspace)
    publisher.publish(afresh=afresh)
    publisher.tidy(prune=True)


class Publisher:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._tracker = Tracker(workspace)
        self._client = self._tracker.client
        self._releases = releases_name(self._tracker.name)
        self._moving = FileLock(workspace.state / "publish-model.lock")

    def move_champion(self) -> None:
        with self._moving:
            self._make_champion(read_release(self._workspace).model)

    def tidy(self, *, prune: bool) -> None:
        """What no replica waits for: the runs' states, and deleting old uploads."""
        with self._moving:
            self._tracker.log_states(run_states(self._workspace))
            if prune:
                self._prune()

    def publish(self, *, afresh: bool = False) -> None:
        if not self._tracker.uri.startswith(_SERVERS):
            raise InputError("Replicas follow an MLflow server: set MLFLOW_TRACKING_URI to its address.")
        if afresh or not self._release():
            with FileLock(self._workspace.state / "publish-index.lock"):
                self._release(self._upload_index(afresh=afresh), afresh=afresh)
        EventIndexes(self._workspace.settings.cluster).prepare()

    def _release(self, just_sent: tuple[Upload, Signature] | None = None, *, afresh: bool = False) -> bool:
        """Move the alias as far as it can go with the indexes that MLflow has. Returns whether that is all the way."""
        workspace = self._workspace
        with self._moving:
            live = read_release(workspace)
            model = self._make_champion(live.model, afresh=afresh)
            experiments = Experiments.read(workspace)
            running = experiments.running
            names = [running.a, running.b] if running else []
            arms = [
                model if name == live.model else _upload_of(name, self._registered(name, afresh=afresh))
                for name in names
                if name not in RANKERS
            ]
            ranking: dict[str, object] = {
                "model": model,
                "experiments": experiments.model_dump_json(indent=1),
                "arms": tuple(arms),
                "popular": self._upload_popular(afresh=afresh),
            }
            champion = champion_of(self._client, self._releases)

            index = self._find("index", live.index)
            if index and (signature := self._signature_of(index)):
                self._send(self._with_settings(index, signature, ranking), champion, afresh=afresh)
                return True
            if just_sent:  # an edit or a promotion has replaced it already
                release = self._with_settings(*just_sent, ranking)
            else:
                # Only another model goes ahead of its index. The settings stay, as they may name the new one's columns.
                published = self._published(champion)
                if published is None or published.model == model:
                    return False
                release = published.model_copy(update=ranking)
            if self._fits(live.model, release.signature):
                self._send(release, champion, afresh=afresh)
            return False

    def _with_settings(self, index: Upload, signature: Signature, ranking: dict[str, object]) -> PublishedRelease:
        path = self._workspace.root / SETTINGS_FILE
        read_settings(path)  # a slip is told here, and not on every replica
        settings = path.read_text(encoding="utf-8-sig")
        return PublishedRelease.model_validate({"index": index, "signature": signature, "settings": settings} | ranking)

    def _published(self, champion: ModelVersion | None) -> PublishedRelease | None:
        with suppress(LtrError):  # a damaged release must not stop the next
            return download_release(self._client, champion) if champion else None
        return None

    def _fits(self, model: str | None, signature: Signature) -> bool:
        if model is None:
            return True
        return not signature.differences_for(ModelManifest.read(self._workspace.models / model).signature)

    def _send(self, release: PublishedRelease, champion: ModelVersion | None, *, afresh: bool) -> None:
        if champion and champion.tags.get(DIGEST) == release.digest and not afresh:
            return
        model = f"model {release.model.version}" if release.model else "no model"
        contents = f"{model} on index {release.index.version}"
        path = artifact_folder("release")
        files = {f"{path}/{RELEASE_FILE}": release.model_dump_json().encode(), f"{path}/{MLMODEL}": release_mlmodel()}
        run_id = self._start_run("release", f"of {contents}")
        self._tracker.attach(run_id, files)
        self._finish_run(run_id, release.digest)
        self._tracker.require_registered(self._releases, "What ltr's replicas serve: a model, an index and settings.")
        registered = self._tracker.add_version(self._releases, run_id, path, {DIGEST: release.digest}, contents)
        with mlflow_errors():
            self._client.set_registered_model_alias(self._releases, CHAMPION, registered.version)

    def _make_champion(self, model: str | None, *, afresh: bool = False) -> Upload | None:
        """The models' own alias is for people, and for `mlflow.pyfunc`."""
        name = self._tracker.name
        with mlflow_errors():
            if model is None:
                if CHAMPION in (aliases_of(self._client, name) or ()):
                    self._client.delete_registered_model_alias(name, CHAMPION)
                return None
        registered = self._registered(model, afresh=afresh)
        with mlflow_errors():
            self._client.set_registered_model_alias(name, CHAMPION, registered.version)
        return _upload_of(model, registered)

    def _registered(self, version: str, *, afresh: bool) -> ModelVersion:
        """A model may have been trained before there was this server."""
        if not afresh and (found := self._tracker.find_model(version)):
            return found
        folder = self._workspace.models / version
        model = Model.read(folder)
        run_id = self._start_run("model", version)
        registered = self._tracker.register(run_id, model, folder)
        self._finish_run(run_id, registered.tags[DIGEST])
        return registered

    def _find(self, part: ReleasePart, version: str | None) -> Upload | None:
        for run in self._runs_of(part):
            tags = run.data.tags
            if tags[_VERSION_TAG] == version and DIGEST in tags:
                return Upload(part=part, version=tags[_VERSION_TAG], run_id=run.info.run_id, digest=tags[DIGEST])
        return None

    def _signature_of(self, index: Upload) -> Signature | None:
        """None if the service's edits have pruned the index since it was live."""
        with suppress(LtrError):
            return IndexManifest.read(self._workspace.indexes / index.version).signature
        return None

    def _upload_index(self, *, afresh: bool) -> tuple[Upload, Signature]:
        sweep(self._workspace.state, "index")
        with scratch_folder(self._workspace.state, "index") as folder:
            version = _link_live_index(self._workspace, folder)
            return self._upload("index", version, folder, afresh=afresh), IndexManifest.read(folder).signature

    def _upload_popular(self, *, afresh: bool) -> Upload | None:
        with self._workspace.counting():
            folder = latest_popular(self._workspace)
            return self._upload("popular", folder.name, folder, afresh=afresh) if folder else None

    def _upload(self, part: ReleasePart, version: str, folder: Path, *, afresh: bool) -> Upload:
        if not afresh and (found := self._find(part, version)):
            return found
        run_id = self._start_run(part, version)
        upload = Upload(part=part, version=version, run_id=run_id, digest=digest_of(folder))
        self._tracker.upload(run_id, folder, upload.path)
        self._finish_run(run_id, upload.digest)
        return upload

    def _prune(self) -> None:
        """An index that is being uploaded is the newest, and so is safe."""
        champion = champion_of(self._client, self._releases)
        if champion is None:
            return
        # A rollback may go back to an old index.
        published = download_release(self._client, champion)
        needed = {champion.run_id, published.index.run_id, published.popular and published.popular.run_id}
        if live := self._find("index", read_release(self._workspace).index):
            needed.add(live.run_id)
        for old in self._tracker.versions(self._releases)[KEPT_RELEASES:]:
            if old.run_id not in needed:
                with mlflow_errors():
                    self._client.delete_model_version(self._releases, old.version)
        older = [*self._runs_of("release")[KEPT_RELEASES:], *self._runs_of("index")[KEPT_RELEASES:]]
        for run in older + self._runs_of("popular")[1:]:
            if run.info.run_id in needed:
                continue
            if DIGEST in run.data.tags:
                with mlflow_errors():  # first, so that no release can name what a crash left half deleted
                    self._client.delete_tag(run.info.run_id, DIGEST)
            self._tracker.discard(run)

    def _runs_of(self, part: ReleasePart) -> list["Run"]:
        return self._tracker.runs(self._experiment_id, f"tags.{_PART_TAG} = '{part}'")

    def _start_run(self, part: ReleasePart, version: str) -> str:
        tags = {_PART_TAG: part, _VERSION_TAG: version}
        with mlflow_errors():
            run = self._client.create_run(self._experiment_id, tags=tags, run_name=f"{part} {version}")
        return str(run.info.run_id)

    def _finish_run(self, run_id: str, digest: str) -> None:
        """The digest marks an upload as whole."""
        with mlflow_errors():
            self._client.set_tag(run_id, DIGEST, digest)
            self._client.set_terminated(run_id)

    @cached_property
    def _experiment_id(self) -> str:
        """Apart from the training runs, whose list uploads would crowd."""
        return self._tracker.experiment_named(f"{self._tracker.experiment_name}.releases")


def _upload_of(model: str, registered: ModelVersion) -> Upload:
    return Upload(part="model", version=model, run_id=str(registered.run_id), digest=registered.tags[DIGEST])


def _link_live_index(workspace: Workspace, folder: Path) -> str:
    with workspace.indexing():  # or the service's next edit might prune it
        version = read_release(workspace).index
        if not version or not (workspace.indexes / version / SUMMARY).is_dir():
            raise InputError("The live index is not on a cluster. Run `ltr index`.")
        shutil.copytree(workspace.indexes / version / SUMMARY, folder / SUMMARY, copy_function=os.link)
        shutil.copy(workspace.indexes / version / MANIFEST, folder)
    return version
