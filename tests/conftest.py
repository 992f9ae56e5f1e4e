"""Workspaces for the tests: tiny ones made to order, and one generated shop that is indexed and trained once."""

import json
import os
import shutil
import socket
import subprocess
import sys
from datetime import timedelta
from itertools import count
from pathlib import Path

import polars as pl
import pytest
from filelock import FileLock
from hypothesis import settings as hypothesis_settings
from pydantic import TypeAdapter

os.environ.pop("MLFLOW_TRACKING_URI", None)  # tests must never write to someone's real server
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # two test processes share the cores

from ltr.catalog.setup import create_workspace, write_settings
from ltr.demo.shop import generate_shop
from ltr.demo.visitors import BEHAVIOURS, START, Visitors, simulate
from ltr.features.events.ingest.ingest import ingest
from ltr.features.model.assembly import assemble
from ltr.index.build.update import update_index
from ltr.pipeline import Pipeline
from ltr.ranking.messages import SearchRequest
from ltr.settings import Settings
from ltr.workspace import Workspace

hypothesis_settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis_settings.load_profile("quick")
CLEAN_ENVIRONMENT = dict(os.environ)


# A test that needs one of these or a cluster, or that is marked slow, is left out of `make quick`.
SLOW_FIXTURES = {
    "training_run",
    "champion_shop",
    "shop_with_clicks",
    "serve",
    "run",
    "opensearch_home",
    "public_data",
    "tiny_models",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames) or item.path.parent.name == "cluster":
            item.add_marker("slow")
    # The longest files first, so that neither process is left to run one alone at the end.
    longest = ("test_crashes.py", "test_replicas.py", "test_nightly.py")
    items.sort(key=lambda item: item.path.name not in longest)


@pytest.fixture
def point_mlflow_at():
    """As a user's own program would, at a workspace's store."""
    import mlflow

    yield mlflow.set_tracking_uri
    mlflow.set_tracking_uri(None)
    os.environ.pop("MLFLOW_TRACKING_URI", None)


def _configure(folder, **sections):
    settings = Workspace.open(folder).settings.model_dump()
    for name, values in sections.items():
        settings[name] = values if name == "rules" else settings[name] | values
    write_settings(folder, Settings.model_validate(settings))
    return Workspace.open(folder)


@pytest.fixture(autouse=True)
def seeded_experiments(monkeypatch):
    """An experiment's name seeds its draws."""
    monkeypatch.setattr("ltr.features.lifecycle.experiments.new_version", map("experiment-{}".format, count()).__next__)


@pytest.fixture(scope="session")
def configure():
    """configure(folder, bm25={"k1": 2}) edits ltr.toml."""
    return _configure


@pytest.fixture(scope="session")
def make_workspace(tmp_path_factory):
    """An indexed workspace of these documents. It has no neural models unless `neural`."""

    def make(documents, *, columns=None, neural=False, **sections):
        folder = tmp_path_factory.mktemp("workspace")
        rows = [{"title": each} if isinstance(each, str) else each for each in documents]
        rows = [{"id": str(number)} | row for number, row in enumerate(rows)]
        (folder / "catalog.jsonl").write_text("\n".join(map(json.dumps, rows)))
        columns = columns or {name: "title" if name == "title" else "text" for name in rows[0] if name != "id"}
        base = {
            "catalog": {"path": "catalog.jsonl", "id": "id", "columns": columns},
            "models": {} if neural else {"encoder": "", "cross_encoder": ""},
            "api": {
                "fields": [name for name in columns if name == "title"],
                "filters": [name for name, role in columns.items() if role in ("keyword", "number", "date")],
            },
        }
        write_settings(folder, Settings.model_validate(base))
        workspace = _configure(folder, **sections)
        update_index(workspace)
        return workspace

    return make


@pytest.fixture(scope="session")
def titles():
    """titles(workspace, query, **options) lists the titles that a search finds."""
    import ltr

    return lambda workspace, query, **options: [
        hit["fields"]["title"] for hit in ltr.load(workspace.root).search(query, **options)["hits"]
    ]


@pytest.fixture(scope="session")
def shop():
    return generate_shop("en", products=400, queries=330)


@pytest.fixture(scope="session")
def shop_judgments(shop):
    """Those of the queries that visitors type, and those of 80 that no log has."""
    unseen = pl.col("query").is_in(shop.judgments["query"].unique(maintain_order=True).head(80).implode())
    return shop.judgments.filter(~unseen), shop.judgments.filter(unseen)


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, copy_of, worker_id):
    """built_once(name, build) runs `build` in the first process that asks. Each gets its own copy of the workspace."""
    shared = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent

    def once(name, build):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name).exists():
                shutil.copytree(build().root, shared / name)
        return copy_of(Workspace.open(shared / name))

    return once


@pytest.fixture(scope="session")
def indexed_shop(shop, tmp_path_factory, built_once):
    def build():
        folder = tmp_path_factory.mktemp("shop")
        shop.catalog.write_csv(folder / "catalog.csv")
        workspace = create_workspace(folder, folder / "catalog.csv")
        update_index(workspace)
        return workspace

    return built_once("indexed_shop", build)


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory, worker_id):
    """A folder of models with random weights, one of each kind."""
    shared = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent
    folder = shared / "tiny-models"
    with FileLock(shared / "tiny-models.lock"):
        if not folder.exists():
            script = Path(__file__).parent / "ltr" / "neural" / "tiny_models.py"
            subprocess.run([sys.executable, script, folder], check=True)
    return folder


@pytest.fixture(scope="session")
def copy_of(tmp_path_factory):
    numbers = count()

    def copy(workspace):
        return Workspace.open(shutil.copytree(workspace.root, tmp_path_factory.getbasetemp() / f"copy{next(numbers)}"))

    return copy


@pytest.fixture(scope="session")
def shop_with_clicks(indexed_shop, shop_judgments, copy_of):
    """A copy of the shop with simulated searches on BM25's pages."""
    cascade = assemble(indexed_shop)

    def bm25(query):
        return [hit.id for hit in cascade.search(SearchRequest(query=query, ranker="bm25")).hits]

    def make(behaviour="shoppers", searches=6000):
        workspace = copy_of(indexed_shop)
        simulate([bm25], shop_judgments[0], searches, BEHAVIOURS[behaviour]).write_csv(workspace.root / "clicks.csv")
        ingest(workspace, [workspace.root / "clicks.csv"])
        return workspace

    return make


@pytest.fixture(scope="session")
def training_run(shop_with_clicks, built_once):
    from ltr.training.train import train
    from ltr.training.trained import Trained

    def build():
        workspace = shop_with_clicks()
        (workspace.root / "trained.json").write_bytes(TypeAdapter(Trained).dump_json(train(workspace)))
        return workspace

    workspace = built_once("trained_shop", build)
    return workspace, TypeAdapter(Trained).validate_json((workspace.root / "trained.json").read_bytes())


@pytest.fixture(scope="session")
def plain_shop(shop, tmp_path_factory):
    """The shop with no neural models and no personalisation, which trains in seconds. Its nightly job reads `logs/`."""
    folder = tmp_path_factory.mktemp("plain")
    (folder / "logs").mkdir()
    shop.catalog.write_csv(folder / "catalog.csv")
    create_workspace(folder, folder / "catalog.csv")
    workspace = _configure(
        folder,
        models={"encoder": "", "cross_encoder": ""},
        training={"personalise": False},
        nightly={"sources": ["logs"]},
    )
    update_index(workspace)
    return workspace


@pytest.fixture(scope="session")
def day_of_clicks(shop_judgments):
    """Simulated searches on the pages that a workspace serves."""

    def simulate_day(workspace, day, searches=2500, **behaviour):
        cascade = assemble(workspace)

        def page(query):
            return [hit.id for hit in cascade.search(SearchRequest(query=query)).hits]

        start = START + timedelta(days=day)
        return simulate([page], shop_judgments[0], searches, Visitors(**behaviour), day, start, days=1)

    return simulate_day


@pytest.fixture(scope="session")
def champion_shop(plain_shop, copy_of, day_of_clicks, built_once):
    """After one good night."""
    from ltr.training.nightly import run_nightly

    def build():
        workspace = copy_of(plain_shop)
        day_of_clicks(workspace, 0).write_csv(workspace.root / "logs" / "0.csv")
        assert run_nightly(workspace).trained.promoted
        return workspace

    return built_once("champion_shop", build)


@pytest.fixture(scope="session")
def trained_shop(training_run):
    return training_run[0]


@pytest.fixture(scope="session")
def ltr_command():
    return str(Path(sys.executable).with_name("ltr"))


@pytest.fixture(scope="session")
def environment():
    """As it was before MLflow wrote its own settings into this process's."""
    return CLEAN_ENVIRONMENT


@pytest.fixture(scope="session")
def run(ltr_command):
    def run_ltr(folder, *arguments, **variables):
        command = [ltr_command, *map(str, arguments)]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, env=CLEAN_ENVIRONMENT | variables)

    return run_ltr


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as server:
            return server.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def opensearch_home():
    if not (folder := os.environ.get("LTR_TEST_OPENSEARCH")):
        pytest.skip("LTR_TEST_OPENSEARCH does not name an OpenSearch to start")
    return Path(folder)


@pytest.fixture(scope="session")
def public_data():
    if not (folder := os.environ.get("LTR_DATA")):
        pytest.skip("LTR_DATA does not name the public data")
    return Path(folder)


@pytest.fixture(scope="session")
def ingest_searches():
    """ingest_searches(workspace, (visitor, query, ids shown, id clicked), ...), a minute apart from `day` on."""
    numbers = count()

    def ingest_them(workspace, *searches, day=0):
        pages, clicks = [], []
        for minute, (visitor, query, shown, clicked) in enumerate(searches):
            at = START + timedelta(days=day, minutes=minute)
            search = {"search_id": f"s{next(numbers)}", "timestamp": at.isoformat(), "user_id": visitor}
            pages.append(search | {"action": "search", "query": query, "doc_ids": list(shown)})
            clicks += [search | {"action": "click", "doc_id": clicked}] if clicked else []
        path = workspace.root / "searches.jsonl"
        path.write_text("\n".join(map(json.dumps, pages + clicks)))
        return Pipeline(workspace.root).ingest(path)

    return ingest_them
