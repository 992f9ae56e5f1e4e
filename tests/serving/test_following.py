"""How a release gets from the publisher to a replica, step by step. The clicks are simulated.

The workspace's own MLflow store stands in for a server, and an embedded index for a cluster's summary. test_replicas.py
has the real ones.
"""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import mlflow
import pytest

import ltr
from ltr.errors import DamagedError, LtrError
from ltr.features.lifecycle.experiments import start_experiment
from ltr.index.manifest import MANIFEST
from ltr.neural import packed
from ltr.releases import promote, read_release, roll_back
from ltr.serving.replica import following
from ltr.serving.replica.folder import claim
from ltr.serving.replica.following import Follower
from ltr.storage.atomic import new_version, write_record
from ltr.training.tracking import publishing
from ltr.training.tracking.publishing import KEPT_RELEASES, publish
from ltr.training.tracking.tracking import Tracker
from ltr.workspace import Folder, Workspace


@pytest.fixture
def site(champion_shop, copy_of, tmp_path, monkeypatch, point_mlflow_at):
    def copy_live_index(workspace, folder):
        version = read_release(workspace).index
        shutil.copytree(workspace.indexes / version, folder, dirs_exist_ok=True)
        return version

    monkeypatch.setattr(publishing, "_SERVERS", ("sqlite",))
    monkeypatch.setattr(publishing, "_link_live_index", copy_live_index)
    monkeypatch.setattr(publishing.EventIndexes, "prepare", lambda _: None)
    workspace = copy_of(champion_shop)
    publish(workspace)
    point_mlflow_at(Tracker(workspace).uri)
    claim(tmp_path, workspace.settings.training.registered_model)
    follower = Follower(tmp_path)
    follower.follow()
    return SimpleNamespace(workspace=workspace, replica=Folder(tmp_path), follower=follower)


def live(folder):
    release = read_release(folder)
    return release.index, release.model


def edited_copy(folder, edit):
    copy = shutil.copytree(folder, folder.with_name(new_version()))
    manifest = json.loads((copy / MANIFEST).read_text())
    edit(manifest)
    (copy / MANIFEST).write_text(json.dumps(manifest))
    return copy.name


def other_bm25(manifest):
    manifest["signature"]["bm25"]["k1"] = 2


def next_index(workspace, edit=lambda _: None):
    index = edited_copy(workspace.indexes / live(workspace)[0], edit)
    write_record(workspace.release, read_release(workspace).model_copy(update={"index": index}))
    return index


def next_model(workspace, edit=lambda _: None):
    model = edited_copy(workspace.models / live(workspace)[1], edit)
    promote(workspace, model, "promoted by hand")
    return model


@contextmanager
def slow_index(method):
    """Until the block ends, the client's method hangs on an index. Yields an event that is set once it does."""
    real = getattr(mlflow.MlflowClient, method)
    started = threading.Event()
    finish = threading.Event()

    def hanging(client, *arguments):
        if any(str(each).startswith("ltr-index") for each in arguments):
            started.set()
            assert finish.wait(120)
        return real(client, *arguments)

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(mlflow.MlflowClient, method, hanging)
        try:
            yield started
        finally:
            finish.set()


def test_a_replica_serves_what_was_published(site, configure):
    first = ltr.load(site.replica.root).search("kettle")["hits"][0]["id"]
    workspace = configure(site.workspace.root, rules=[{"action": "hide", "ids": [first]}])
    arm = edited_copy(workspace.models / live(workspace)[1], lambda _: None)
    start_experiment(workspace, "auto", arm, "split", 0.5, "clicks")
    publish(workspace)
    site.follower.follow()
    here, there = (ltr.load(each.root).search("kettle") for each in (workspace, site.replica))
    assert (there["ranker"], there["hits"]) == ("lambdamart", here["hits"])
    assert there["hits"][0]["id"] != first
    assert (site.replica.models / arm).is_dir()


def test_a_model_and_settings_wait_for_the_index_that_they_need(site, configure):
    before = live(site.replica)
    workspace = configure(site.workspace.root, bm25={"k1": 2})
    after = next_index(workspace, other_bm25), next_model(workspace, other_bm25)

    def replica_state():
        return live(site.replica), Workspace.open(site.replica.root).settings.bm25.k1

    with ThreadPoolExecutor() as pool, slow_index("log_artifacts") as started:
        publishing_now = pool.submit(publish, workspace)
        assert started.wait(120)
        site.follower.follow()
        assert replica_state() == (before, 1.2)
    publishing_now.result()
    with slow_index("download_artifacts"):
        site.follower.follow(wait_seconds=0)
        assert replica_state() == (before, 1.2)
    site.follower.follow()
    assert replica_state() == (after, 2)


def test_a_rollback_overtakes_an_upload_which_does_not_then_undo_it(site, eventually):
    old_index, old_model = live(site.workspace)
    next_model(site.workspace)
    publish(site.workspace)
    site.follower.follow()
    index = next_index(site.workspace)

    def rolled_back():
        site.follower.follow()
        return live(site.replica) == (old_index, old_model)

    with ThreadPoolExecutor() as pool, slow_index("log_artifacts") as started:
        nightly = pool.submit(publish, site.workspace)
        assert started.wait(120)
        roll_back(site.workspace)
        rollback = pool.submit(publish, site.workspace)
        assert eventually(rolled_back)
    assert [nightly.result(), rollback.result()] == [None, None]
    site.follower.follow()
    assert live(site.replica) == (index, old_model)


def test_a_rollback_overtakes_a_download(site):
    old_index, _ = live(site.workspace)
    index = next_index(site.workspace)
    publish(site.workspace)
    with slow_index("download_artifacts") as started:
        site.follower.follow(wait_seconds=0)
        assert started.wait(120)
        roll_back(site.workspace)
        publish(site.workspace)
        site.follower.follow(wait_seconds=0)
        assert live(site.replica) == (old_index, None)
    site.follower.follow()
    assert live(site.replica) == (index, None)


def test_an_unchanged_model_moves_once_and_what_is_old_is_pruned(site):
    _, model = live(site.workspace)
    copied = (site.replica.models / model).stat().st_ino
    for _ in range(KEPT_RELEASES + 1):
        index = next_index(site.workspace)
        publish(site.workspace)
        site.follower.follow()
    publish(site.workspace)
    assert (live(site.replica), (site.replica.models / model).stat().st_ino) == ((index, model), copied)
    stored = {
        part: len(list(site.workspace.mlflow.glob(f"artifacts/*/artifacts/ltr-{part}")))
        for part in ("model", "index", "release")
    }
    assert stored == {"model": 1, "index": KEPT_RELEASES, "release": KEPT_RELEASES}
    tracker = Tracker(site.workspace)
    assert [int(each.version) for each in tracker.versions(f"{tracker.name}_release")] == [5, 4, 3]
    assert len(list(site.replica.indexes.iterdir())) == 2


def test_a_missing_feature_module_keeps_the_last_good_release_until_it_is_there(site, monkeypatch):
    monkeypatch.setattr(following, "REFUSED_SECONDS", 0)
    follower = Follower(site.replica.root)
    before = live(site.replica)
    next_model(site.workspace, lambda manifest: manifest["parts"]["searches"].update(feature_modules=["mine.py"]))
    next_index(site.workspace)
    publish(site.workspace)
    with pytest.raises(LtrError, match=r"cannot serve on this host.*mine\.py"):
        follower.follow()
    assert live(site.replica) == before
    (site.replica.root / "mine.py").write_text(
        "from ltr.features.registry import Column, feature\n"
        "@feature\n"
        "def one(candidates, history):\n"
        "    yield Column('one', 1.0)\n"
    )
    follower.follow()
    assert live(site.replica) == live(site.workspace)


@pytest.mark.parametrize("damaged", ["ltr-release/release.json", "ltr-index/*/manifest.json", "ltr-model/*/*.txt"])
def test_a_damaged_part_is_refused_until_it_is_published_afresh(site, damaged):
    before = live(site.replica)
    next_index(site.workspace, other_bm25)
    next_model(site.workspace, other_bm25)
    publish(site.workspace)
    for path in site.workspace.mlflow.glob(f"artifacts/*/artifacts/{damaged}"):
        path.write_bytes(path.read_bytes() + b" ")
    with pytest.raises(DamagedError, match="not as it was sent"):
        site.follower.follow()
    assert live(site.replica) == before
    publish(site.workspace, afresh=True)
    site.follower.follow()
    assert live(site.replica) == live(site.workspace)


def test_a_switch_that_was_cut_short_is_finished_without_mlflow(site, configure, monkeypatch):
    workspace = configure(site.workspace.root, bm25={"k1": 2})
    after = next_index(workspace, other_bm25), next_model(workspace, other_bm25)
    publish(workspace)

    def fail(*_):
        raise OSError

    with monkeypatch.context() as patched, pytest.raises(OSError):
        patched.setattr(Follower, "_point", fail)
        site.follower.follow()
    monkeypatch.setattr(mlflow.MlflowClient, "get_registered_model", fail)
    with pytest.raises(LtrError, match="MLflow failed"):
        Follower(site.replica.root).follow()
    assert live(site.replica) == after


def test_a_folder_from_before_the_one_alias_serves_and_follows(site):
    name = site.workspace.settings.training.registered_model
    (site.replica.state / "replica.json").write_text(
        json.dumps({"format": 1, "name": name, "settings": "0123456789abcdef", "problem": None})
    )
    site.replica.experiments.unlink()
    claim(site.replica.root, name)
    assert ltr.load(site.replica.root).search("kettle")["model"] == live(site.workspace)[1]
    next_model(site.workspace)
    publish(site.workspace)
    Follower(site.replica.root).follow()
    assert live(site.replica) == live(site.workspace)


@pytest.mark.parametrize("setting", ["encoder", "cross_encoder"])
def test_a_bento_keeps_its_release_when_the_next_needs_a_model_that_it_lacks(site, configure, monkeypatch, setting):
    def with_encoder(manifest):
        identity = {"name": "another", "weights": "0", "query_prefix": "", "document_prefix": ""}
        manifest["signature"]["encoder"] = identity

    index, _ = live(site.replica)
    workspace = configure(site.workspace.root, models={setting: "another"})
    if setting == "encoder":
        next_index(workspace, with_encoder)
    model = next_model(workspace)  # which fits the index that the replica has, as after a rollback
    publish(workspace)
    monkeypatch.setattr(packed, "PACKED", site.replica.root)
    with pytest.raises(LtrError, match=r"This Bento lacks the \S*encoder another.*Run `ltr bento`"):
        site.follower.follow()
    assert live(site.replica) == (index, model)
    assert getattr(Workspace.open(site.replica.root).settings.models, setting) == ""
