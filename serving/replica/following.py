"""Copying the published release into a replica's folder. Nothing is pointed at until all of it has passed its check."""

from datetime import UTC, datetime
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path

from cachetools import TTLCache

from ltr.errors import DamagedError, InputError, LtrError
from ltr.features.lifecycle.experiments import Experiments
from ltr.features.lifecycle.models import model_problem
from ltr.features.lifecycle.published import (
    PublishedRelease,
    Upload,
    champion_of,
    digest_of,
    download_release,
    mlflow,
    mlflow_errors,
    releases_name,
)
from ltr.features.model.assembly import untrained_on
from ltr.neural.packed import NotPackedError, is_bento
from ltr.releases import Move, Release, read_release
from ltr.serving.bento.needs import require_packed_cross_encoder, require_packed_encoders
from ltr.serving.replica.folder import Following
from ltr.settings import SETTINGS_FILE, Settings, read_settings
from ltr.storage.atomic import remove_folder, scratch_folder, staged_file, sweep, versions_in, write_record
from ltr.workspace import Folder, Workspace

DAMAGED_SECONDS = 300  # before a download that failed its check is tried again
REFUSED_SECONDS = 15  # before a model that cannot serve here is loaded again, to see if that has been mended


class Follower:
    def __init__(self, root: Path) -> None:
        self._folder = Folder(root)
        self._name = Following.read(root).name
        self._switching = self._folder.state / "switching.json"
        self._published: tuple[str, PublishedRelease] | None = None  # with its run's id
        self._serving: PublishedRelease | None = None
        self._checked: set[Upload] = set()
        self._damaged: TTLCache[Upload, bool] = TTLCache(100, DAMAGED_SECONDS)
        self._refused: TTLCache[tuple[str, str], str] = TTLCache(100, REFUSED_SECONDS)
        self._downloader = ThreadPool(1)  # its thread, unlike an executor's, does not hold up the process's exit
        self._download: AsyncResult[None] | None = None
        with mlflow_errors():
            self._client = mlflow.MlflowClient()

    def follow(self, wait_seconds: float | None = None) -> None:
        """An index that takes over `wait_seconds` goes on downloading, so that the next call can see a rollback."""
        if self._switching.exists():  # it was cut short, and finishing needs no MLflow
            self._switch(PublishedRelease.model_validate_json(self._switching.read_bytes()))
        release = self._latest()
        if release != self._serving:
            self._follow_ranking(release, wait_seconds)
        self._follow_popular(release.popular)  # last, since it must not hold back a rollback

    def _follow_ranking(self, release: PublishedRelease, wait_seconds: float | None) -> None:
        for model in filter(None, [release.model, *release.arms]):
            self._copy(model)
        if is_bento():
            self._require_packed_models(release)
        if not self._has(release.index):
            self._take_model_early(release)
            if not self._fetch_index(release.index, wait_seconds):
                return
        before = read_release(self._folder)
        if problem := self._release_problem(release, before):
            self._prune(release, before)  # or each night's download would pile up
            raise LtrError(f"The published release cannot serve on this host: {problem}.")
        write_record(self._switching, release)
        self._switch(release)

    def _require_packed_models(self, release: PublishedRelease) -> None:
        """Before its index is downloaded for nothing. A rollback does not wait for a new Bento."""
        try:
            require_packed_encoders(release.signature)
            require_packed_cross_encoder(self._settings_of(release).models)
        except NotPackedError:
            before = read_release(self._folder)
            self._take_model_early(release)
            self._prune(release, before)
            raise

    def _follow_popular(self, popular: Upload | None) -> None:
        if popular:
            self._copy(popular)
        for folder in versions_in(self._folder.popular):
            if popular is None or folder.name != popular.version:
                remove_folder(folder)

    def _latest(self) -> PublishedRelease:
        champion = champion_of(self._client, releases_name(self._name))
        if champion is None:
            raise InputError(
                f"MLflow has no release of {self._name}. Give the name in training.registered_model, and where ltr "
                "trains, set cluster.publish and run `ltr publish`."
            )
        if self._published is None or self._published[0] != champion.run_id:
            self._published = str(champion.run_id), download_release(self._client, champion)
        return self._published[1]

    def _take_model_early(self, release: PublishedRelease) -> None:
        """On the index that is here, if it fits: a rollback must not wait for another, which may be large."""
        live = read_release(self._folder)
        _, model = _pair_of(release)
        if live.index is None or model == live.model:
            return
        try:
            if self._problem(Workspace.open(self._folder.root), live.index, release.model):
                return
        except LtrError:  # what is here is damaged, and the download will replace it
            return
        _write_if_changed(self._folder.experiments, release.experiments)  # a rollback stops one that served its model
        self._point(live.index, model)
        self._serving = None

    def _fetch_index(self, index: Upload, wait_seconds: float | None) -> bool:
        if self._download is None:
            self._download = self._downloader.apply_async(self._copy, [index])
        download = self._download
        download.wait(wait_seconds)
        if download.ready():
            self._download = None
            download.get()  # raises what the download did
        return self._has(index)

    def _release_problem(self, release: PublishedRelease, live: Release) -> str | None:
        root = self._folder.root
        if _pair_of(release) == (live.index, live.model) and _holds(root / SETTINGS_FILE, release.settings):
            return None  # it is being served
        return self._problem(Workspace(root, self._settings_of(release)), release.index.version, release.model)

    def _settings_of(self, release: PublishedRelease) -> Settings:
        sweep(self._folder.state, "settings")
        with scratch_folder(self._folder.state, "settings") as scratch:
            (scratch / SETTINGS_FILE).write_text(release.settings, encoding="utf-8")
            return read_settings(scratch / SETTINGS_FILE)

    def _problem(self, workspace: Workspace, index: str, model: Upload | None) -> str | None:
        if model is None:
            untrained_on(workspace, index)  # one from a newer ltr may be whole, and still not open
            return None
        pair = index, model.version
        if known := self._refused.get(pair):
            return str(known)
        if problem := model_problem(workspace, model.version, index):
            problem = problem.removesuffix("; run `ltr train`")  # which a replica cannot
            self._refused[pair] = problem
        return problem

    def _switch(self, release: PublishedRelease) -> None:
        """The index and model move in one write. The settings go just before, so a closed column is never late."""
        before = read_release(self._folder)
        index, model = _pair_of(release)
        _write_if_changed(self._folder.root / SETTINGS_FILE, release.settings)
        _write_if_changed(self._folder.experiments, release.experiments)
        moved = (index, model) != (before.index, before.model)
        if moved:
            self._point(index, model)
        self._switching.unlink()
        self._serving = release
        if moved:
            self._prune(release, before)

    def _point(self, index: str, model: str | None) -> None:
        move = Move(at=datetime.now(UTC), action="promote", model=model, reason="the champion in MLflow")
        write_record(self._folder.release, Release(index=index, moves=(move,)))

    def _folder_of(self, upload: Upload) -> Path:
        parents = {"model": self._folder.models, "index": self._folder.indexes, "popular": self._folder.popular}
        return parents[upload.part] / upload.version

    def _has(self, upload: Upload) -> bool:
        return upload in self._checked and self._folder_of(upload).is_dir()

    def _copy(self, upload: Upload) -> None:
        if self._has(upload):
            return
        folder = self._folder_of(upload)
        if not folder.is_dir() or digest_of(folder) != upload.digest:
            damaged = DamagedError(
                f"The {upload.part} {upload.version} in MLflow is not as it was sent. Run `ltr publish` again."
            )
            if upload in self._damaged:
                raise damaged
            sweep(folder.parent)
            with scratch_folder(folder.parent) as scratch:
                with mlflow_errors(f"download the {upload.part} {upload.version}"):
                    copy = Path(self._client.download_artifacts(upload.run_id, upload.path, str(scratch)))
                if digest_of(copy) != upload.digest:
                    self._damaged[upload] = True
                    raise damaged
                if folder.is_dir():
                    remove_folder(folder)
                copy.rename(folder)
        self._checked.add(upload)

    def _prune(self, release: PublishedRelease, before: Release) -> None:
        """What was live stays too: a worker may be loading it, and a rollback then needs no download."""
        kept = {*_pair_of(release), *(arm.version for arm in release.arms), before.index, before.model}
        if running := Experiments.read(self._folder).running:
            kept |= {running.a, running.b}
        for folder in [*versions_in(self._folder.models), *versions_in(self._folder.indexes)]:
            if folder.name not in kept:
                remove_folder(folder)


def _pair_of(release: PublishedRelease) -> tuple[str, str | None]:
    return release.index.version, release.model.version if release.model else None


def _holds(path: Path, text: str) -> bool:
    return path.exists() and path.read_bytes() == text.encode()


def _write_if_changed(path: Path, text: str) -> None:
    """Every worker loads the release again when one of these files is replaced."""
    if not _holds(path, text):
        with staged_file(path) as staging:
            staging.write_bytes(text.encode())
