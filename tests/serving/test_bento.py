"""`ltr bento`, and what it builds. The shop is generated, and its visitors are simulated."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

import ltr
from ltr.errors import InputError
from ltr.index.build.catch_up import catch_up
from ltr.index.build.update import update_index
from ltr.neural import bulk, packed
from ltr.neural.cache import prepare
from ltr.neural.network import MANIFEST, NetworkManifest
from ltr.releases import read_release
from ltr.serving.bento import packing
from ltr.serving.bento.build import IMAGE_VARIABLES
from ltr.serving.bento.packing import models_to_pack
from ltr.serving.bento.requirements import SERVING, with_dependencies
from ltr.settings import DEFAULT_MODELS
from ltr.training.tracking import publishing, tracking

ENCODER, CROSS_ENCODER = DEFAULT_MODELS["en"]


@pytest.fixture
def as_bento(tmp_path, monkeypatch):
    """Inside the block, this process has only the models that were packed when `as_bento(workspace)` was called."""

    def pack(workspace):
        (tmp_path / "packed").mkdir()
        for model in models_to_pack(workspace, read_release(workspace))[0]:
            (tmp_path / "packed" / model.packed_name).symlink_to(model.source)

        @contextmanager
        def inside():
            with monkeypatch.context() as patched:
                patched.setattr(packed, "PACKED", tmp_path / "packed")
                yield

        return inside

    return pack


def environment_of_requirements(folder):
    """Links to the installed packages that a Bento requires, and no others. Returns its Python."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for each in with_dependencies(SERVING).values():
        for name in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(each.locate_file(name))
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def server(environment, free_port, eventually):
    @contextmanager
    def running(command, ready, folder, **variables):
        port = free_port()
        command = [*command, "--host", "127.0.0.1", "--port", str(port)]
        with (
            subprocess.Popen(command, cwd=folder, env=environment | variables, start_new_session=True) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
        ):
            try:
                assert eventually(lambda: process.poll() is not None or client.get(ready).is_success, seconds=300)
                yield client
            finally:
                family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
                process.terminate()
                for each in psutil.wait_procs(family, timeout=30)[1]:
                    each.kill()

    return running


@pytest.fixture(scope="module")
def bento(trained_shop, copy_of, run, server, tmp_path_factory):
    """`bento.serve(**variables)` runs it with only its requirements, no model hub and no home folder."""
    folder = tmp_path_factory.mktemp("bento")
    done = run(copy_of(trained_shop).root, "bento", "--json", BENTOML_HOME=str(folder / "store"))
    assert done.returncode == 0, done.stderr
    built = json.loads(done.stdout)
    python = environment_of_requirements(folder / "venv")
    assert subprocess.run([python, "-c", "import torch"], capture_output=True).returncode == 1
    home = folder / "home"
    image = {
        **dict.fromkeys(["HOME", "XDG_CACHE_HOME", "HF_HOME", "LTR_CACHE"], str(home)),
        "BENTOML_HOME": str(folder / "shm"),
        "NUMBA_CACHE_DIR": str(folder / "numba"),
        "PYTHONPATH": "",
        "HF_HUB_OFFLINE": "1",
        "LTR_ADMIN_KEY": "for-the-team",
    }

    def files():
        return {path for path in Path(built["path"]).rglob("*") if "__pycache__" not in path.parts}

    @contextmanager
    def serve(**variables):
        before = files()
        command = [python, "-m", "bentoml", "serve", built["path"]]
        with server(command, "/readyz", folder, **IMAGE_VARIABLES, **image, **variables) as client:
            assert client.get("/livez").is_success
            client.headers["authorization"] = "Bearer for-the-team"
            yield client
        assert (home.exists(), files()) == (False, before)  # so a container's root can be read-only

    return SimpleNamespace(**built, serve=serve, numba_cache=folder / "numba")


def search(client, query, **options):
    return client.post("/search", json={"query": query, "log": False} | options).raise_for_status().json()


def test_a_bento_has_the_models_and_the_pins(bento):
    env = Path(bento.path) / "env"
    assert bento.models == [ENCODER, CROSS_ENCODER]
    assert set((env / "python" / "requirements.txt").read_text().split()) == set(bento.requirements)
    assert "BENTOML_DO_NOT_TRACK=true" in (env / "docker" / "Dockerfile").read_text()


def test_a_bento_serves_a_mounted_workspace(bento, trained_shop, copy_of, eventually):
    workspace = copy_of(trained_shop)
    with bento.serve(LTR_WORKSPACE=str(workspace.root)) as client:
        shipped = {path.name: path.read_bytes() for path in Path(bento.path).rglob("packed_loops/*/*.nbi")}
        cached = {path.name: path.read_bytes() for path in bento.numba_cache.rglob("*.nbi")}
        assert cached and cached.items() <= shipped.items()  # it compiled nothing

        for ranker in ("lambdamart", "vector"):
            expected = ltr.load(workspace.root).search("desk lamp", ranker=ranker, explain=True)["hits"]
            hits = search(client, "desk lamp", ranker=ranker, explain=True)["hits"]
            assert hits[0]["id"] == expected[0]["id"]
            assert hits[0]["explain"]["contributions"].keys() == expected[0]["explain"]["contributions"].keys()
        info = client.get("/info").json()
        assert {"lambdamart", "cross-encoder", "vector"} <= set(info["rankers"])
        assert client.get("/insights").json()["top"]
        assert "<html" in client.get("/").text

        client.put("/documents/new", json={info["title"]: "防水耳机"}).raise_for_status()
        assert eventually(lambda: client.get("/info").json()["documents"] > info["documents"], seconds=300)
        assert search(client, "防水耳机", ranker="vector")["hits"][0]["id"] == "new"
        suggestions = client.post("/suggest", json={"query": "fangshui"}).json()["suggestions"]
        assert "防水耳机" in [each["text"] for each in suggestions]


@pytest.mark.endurance
def test_a_bento_follows_an_mlflow_server(
    bento, trained_shop, copy_of, configure, server, eventually, point_mlflow_at, tmp_path, monkeypatch
):
    """An embedded index stands in for a cluster's summary. test_replicas.py has the real one."""

    def copy_live_index(workspace, folder):
        version = read_release(workspace).index
        shutil.copytree(workspace.indexes / version, folder, dirs_exist_ok=True)
        return version

    monkeypatch.setattr(publishing, "_link_live_index", copy_live_index)
    monkeypatch.setattr(publishing.EventIndexes, "prepare", lambda _: None)
    workspace = copy_of(trained_shop)
    store = ["--backend-store-uri", f"sqlite:///{tmp_path}/mlflow.db", "--artifacts-destination", tmp_path / "files"]
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", *store]
    with server(command, "/health", tmp_path, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as mlflow:
        address = str(mlflow.base_url)
        monkeypatch.setattr(tracking, "_CONFIGURED_URI", address)
        point_mlflow_at(address)
        publishing.publish(workspace)
        following = {"LTR_FOLLOW": workspace.settings.training.registered_model, "MLFLOW_TRACKING_URI": address}
        with bento.serve(LTR_WORKSPACE=str(tmp_path / "replica"), **following) as client:
            reply = search(client, "desk lamp")
            assert (reply["ranker"], reply["model"]) == ("lambdamart", read_release(workspace).model)
            first = reply["hits"][0]["id"]
            publishing.publish(configure(workspace.root, rules=[{"action": "hide", "ids": [first]}]))
            assert eventually(lambda: search(client, "desk lamp")["hits"][0]["id"] != first)


def test_it_packs_what_the_settings_name_and_what_going_back_needs(make_workspace, configure):
    def packed_names(workspace):
        return [model.name for model in models_to_pack(workspace, read_release(workspace))[0]]

    workspace = make_workspace(["red kettle", "blue sofa"])
    assert packed_names(workspace) == []
    workspace = configure(workspace.root, models={"encoder": ENCODER})
    assert packed_names(workspace) == [ENCODER]
    update_index(workspace)
    workspace = configure(workspace.root, models={"encoder": "", "cross_encoder": CROSS_ENCODER})
    assert packed_names(workspace) == [ENCODER, CROSS_ENCODER]
    update_index(workspace)
    assert packed_names(workspace) == [CROSS_ENCODER, ENCODER]  # for `ltr index --undo`


def test_a_model_that_runs_only_on_torch_is_refused(make_workspace, configure, tmp_path, monkeypatch):
    manifest = NetworkManifest.read(prepare(CROSS_ENCODER, "cross-encoder", tmp_path))
    failed = manifest.model_copy(update={"precision": "original", "fault": "its graph disagrees"})
    (tmp_path / MANIFEST).write_text(failed.model_dump_json())
    monkeypatch.setattr(packing, "prepare", lambda *_: tmp_path)
    workspace = configure(make_workspace(["red kettle"]).root, models={"cross_encoder": "odd"})
    with pytest.raises(InputError, match=r"cross-encoder odd runs only on torch.*its graph disagrees"):
        ltr.Pipeline(workspace.root).bento()


def test_a_bento_tries_no_gpu(make_workspace, as_bento, monkeypatch):
    monkeypatch.setenv("LTR_DEVICE", "cuda")
    with as_bento(make_workspace(["red kettle"]))():
        assert bulk.accelerator() == ""


def test_a_release_that_needs_another_encoder_is_held_back_but_for_its_deletions(make_workspace, configure, as_bento):
    workspace = make_workspace([f"kettle number {number}" for number in range(30)])
    inside = as_bento(workspace)
    with inside():
        searcher = ltr.load(workspace.root)
    before = searcher.cascade.retriever.index.version
    update_index(configure(workspace.root, models={"encoder": ENCODER}))
    with inside():
        for doc_id in "012":  # by the last, the queue has let go of the first
            searcher.edit(delete=[doc_id])
            catch_up(workspace)
        reply = searcher.search("kettle", limit=50)
        assert searcher.cascade.retriever.index.version == before
        assert {hit["id"] for hit in reply["hits"]} == set(map(str, range(3, 30)))
        (reason,) = [each for each in reply["degraded"] if "earlier release" in each]
        assert f"lacks the encoder {ENCODER}" in reason and "Run `ltr bento`" in reason

        started_late = ltr.load(workspace.root).search("kettle")
        assert started_late["hits"] and "Run `ltr bento`" in " ".join(started_late["degraded"])

    update_index(configure(workspace.root, models={"encoder": ""}))
    with inside():
        assert "Bento" not in " ".join(searcher.search("kettle")["degraded"])
    assert searcher.cascade.retriever.index.version == read_release(workspace).index


def test_settings_that_name_another_cross_encoder_are_held_back(make_workspace, configure, as_bento, caplog):
    workspace = make_workspace(["red kettle", "blue kettle"], models={"cross_encoder": CROSS_ENCODER})
    with as_bento(workspace)():
        searcher = ltr.load(workspace.root)
        configure(workspace.root, models={"cross_encoder": "another"})
        searcher.refresh()
        assert searcher.cascade.settings.models.cross_encoder == CROSS_ENCODER
        assert searcher.cascade.reranker.load()
    assert "lacks the cross-encoder another. Run `ltr bento`" in caplog.text
