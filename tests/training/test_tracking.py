"""What MLflow is told, and what it gives back. The clicks are simulated."""

import json
import os
import shutil
import sys

import mlflow
import pandas as pd
import polars as pl
import pytest
from mlflow.entities.model_registry.model_version_search import ModelVersionSearch
from mlflow.store.entities import PagedList

import ltr
from ltr.catalog.setup import create_workspace
from ltr.errors import DamagedError, InputError, LtrError
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import EventLog
from ltr.features.lifecycle.published import mlflow_errors
from ltr.features.lifecycle.verdicts import explain
from ltr.features.model.assembly import assemble
from ltr.releases import promote, read_release, roll_back
from ltr.training.pruning import prune_models
from ltr.training.tracking import tracking
from ltr.training.tracking.publishing import announce
from ltr.training.tracking.tracking import Tracker
from ltr.training.train import train
from ltr.workspace import Workspace

QUERIES = ["kettle", "desk lamp"]
pytestmark = pytest.mark.usefixtures("point_mlflow_at")  # which undoes what `load` sets


@pytest.fixture(scope="module")
def two_models(champion_shop, copy_of):
    """The live model, and a second that the gate refused for having no new clicks."""
    workspace = copy_of(champion_shop)
    second = train(workspace)
    assert second.model and not second.promoted
    return workspace, read_release(workspace).model, second.model


@pytest.fixture
def shared_store(champion_shop, tmp_path, monkeypatch):
    """As if MLFLOW_TRACKING_URI named it."""
    uri = f"sqlite:///{shutil.copy(champion_shop.runs, tmp_path)}"
    monkeypatch.setattr(tracking, "_CONFIGURED_URI", uri)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)  # or MLflow would make a store in the working folder
    monkeypatch.chdir(tmp_path)  # where it puts the artifacts of an experiment that names no place
    return mlflow.MlflowClient(uri)


def load(workspace, which="@champion", /, **config):
    mlflow.set_tracking_uri(Tracker(workspace).uri)
    return mlflow.pyfunc.load_model(f"models:/{Tracker(workspace).name}{which}", model_config=config)


def served(workspace, query, **options):
    hits = ltr.load(workspace.root).search(query, **options)["hits"]
    return [(query, rank, hit["id"], hit["score"]) for rank, hit in enumerate(hits, start=1)]


def rows(table):
    assert list(table.columns) == ["query", "rank", "doc_id", "score"]
    return list(table.itertuples(index=False, name=None))


def runs_by_model(workspace):
    tracker = Tracker(workspace)
    return {run.info.run_name.split(": ")[1]: run for run in tracker.runs(tracker.experiment_id, "")}


def states(workspace):
    return [run.info.run_name.split(": ")[0] for _, run in sorted(runs_by_model(workspace).items())]


def test_a_workspaces_own_store_is_not_passed_on_to_child_processes(tmp_path):
    (tmp_path / "catalog.csv").write_text("id,title\n1,Oak table\n2,Desk lamp\n")
    assert str(tmp_path) in Tracker(create_workspace(tmp_path, tmp_path / "catalog.csv")).uri
    assert "MLFLOW_TRACKING_URI" not in os.environ


def test_a_damaged_store_is_named_and_its_remedy_works(champion_shop, copy_of):
    workspace = copy_of(champion_shop)
    with workspace.runs.open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * 8192)
    with pytest.raises(DamagedError, match=r"mlflow\.db cannot be read.*move it away"):
        Tracker(workspace)
    workspace.runs.unlink()
    shutil.move(workspace.root, moved := workspace.root.with_name("mended"))  # MLflow keeps a connection to each path
    assert Tracker(Workspace.open(moved)).experiment_id


def test_the_champion_ranks_as_the_service_does_and_logs_nothing(champion_shop):
    stamp = EventLog(champion_shop.events).stamp()
    ranked = rows(load(champion_shop, workspace=str(champion_shop.root)).predict(QUERIES))
    assert len(ranked) == 20
    assert ranked == [row for query in QUERIES for row in served(champion_shop, query)]
    assert EventLog(champion_shop.events).stamp() == stamp


def test_a_table_brings_filters_as_mappings_or_json(champion_shop, copy_of, configure):
    workspace = configure(copy_of(champion_shop).root, api={"filters": ["price"]})
    model = load(workspace, workspace=str(workspace.root))
    cheap = {"price": {"lte": 30}}
    expected = served(workspace, "kettle", filters=cheap, limit=3) + served(workspace, "kettle", limit=3)
    assert expected[:3] != expected[3:]
    for table in (pd.DataFrame, pl.DataFrame):
        for filters in (cheap, json.dumps(cheap)):
            queries = table({"query": ["kettle", "kettle"], "filters": [filters, None]})
            assert rows(model.predict(queries, params={"limit": 3})) == expected
    assert rows(model.predict([])) == []
    with pytest.raises(InputError, match="Row 1 has no `query`"):
        model.predict(pd.DataFrame({"text": QUERIES}))
    with pytest.raises(InputError, match="Row 2: query"):
        model.predict(["kettle", None])


def test_the_workspace_may_come_from_params_or_the_environment(champion_shop, plain_shop, monkeypatch):
    expected = served(champion_shop, "kettle")
    with pytest.raises(InputError, match=r"model_config.*LTR_WORKSPACE.*params"):
        load(champion_shop).predict(["kettle"])
    assert rows(load(champion_shop).predict(["kettle"], params={"workspace": str(champion_shop.root)})) == expected
    monkeypatch.setenv("LTR_WORKSPACE", str(champion_shop.root))
    assert rows(load(champion_shop).predict(["kettle"])) == expected
    with pytest.raises(InputError, match="another workspace"):
        load(champion_shop).predict(["kettle"], params={"workspace": str(plain_shop.root)})


def test_a_version_ranks_with_its_own_files_which_are_stored_once(champion_shop, copy_of):
    workspace = copy_of(champion_shop)
    expected = served(workspace, "kettle")
    roll_back(workspace)
    shutil.rmtree(workspace.models)
    assert served(workspace, "kettle") != expected
    assert rows(load(workspace, "/1", workspace=str(workspace.root)).predict(["kettle"])) == expected
    assert len([path for path in workspace.mlflow.rglob("*.*") if path.read_bytes().startswith(b"tree\n")]) == 1


def test_a_tuned_blend_loads_too(make_workspace):
    things = [f"{a} {b}" for a in ("oak", "steel", "glass", "wool", "clay") for b in ("lamp", "desk", "rug", "vase")]
    products = [{"id": thing, "title": thing, "body": "Sold by the pallet."} for thing in things]
    guides = [{"id": f"on {thing}", "title": "Guide", "body": f"{thing}, {thing}"} for thing in things]
    workspace = make_workspace(products + guides)
    pl.DataFrame({"query": things, "doc_id": things, "grade": 1}).write_csv(workspace.root / "judgments.csv")
    ingest(workspace, [workspace.root / "judgments.csv"], judgments=True)
    assert served(workspace, "oak lamp")[0][2] == "on oak lamp"
    assert train(workspace).kind == "blend"
    best = load(workspace, workspace=str(workspace.root)).predict(things, params={"limit": 1})
    assert best["doc_id"].tolist() == things


def test_a_model_that_the_store_lacks_is_registered_when_it_is_announced(champion_shop, copy_of):
    workspace = copy_of(champion_shop)
    shutil.rmtree(workspace.mlflow)
    assert announce(workspace) is None
    assert rows(load(workspace, workspace=str(workspace.root)).predict(["kettle"])) == served(workspace, "kettle")


def test_the_trees_load_as_lightgbm_even_after_pruning(two_models, copy_of, configure):
    workspace, _, second = two_models
    cascade = assemble(workspace)
    candidates = cascade.retriever.gather("kettle")
    ((_, inputs),) = cascade.trained.scorer.inputs(candidates)
    workspace = configure(copy_of(workspace).root, nightly={"keep_models": 1})
    roll_back(workspace)
    promote(workspace, second, "promoted by hand")
    assert len(prune_models(workspace)) == 1
    mlflow.set_tracking_uri(Tracker(workspace).uri)
    booster = mlflow.lightgbm.load_model(f"models:/{Tracker(workspace).name}/1")
    assert booster.predict(inputs) == pytest.approx(cascade.trained.scorer.score(candidates))
    with pytest.raises(InputError, match="was pruned"):
        load(workspace, "/1")


def test_runs_say_what_became_of_their_models(two_models, copy_of):
    workspace, first, second = two_models
    workspace = copy_of(workspace)
    assert states(workspace) == ["live", "refused"]
    reason = runs_by_model(workspace)[second].data.tags["reason"]

    promote(workspace, second, "promoted by hand")
    announce(workspace)
    assert states(workspace) == ["replaced", "live by hand"]
    tags = runs_by_model(workspace)[second].data.tags
    assert (tags["gate"], tags["promoted"], tags["reason"]) == ("refused", "True", reason)
    assert "promoted by hand" in tags["mlflow.note.content"]
    assert f"The gate refused this model. {explain(reason).summary}" in tags["mlflow.note.content"]
    assert f"replaced by {second}" in runs_by_model(workspace)[first].data.tags["mlflow.note.content"]

    roll_back(workspace)
    announce(workspace)
    assert states(workspace) == ["live", "rolled back"]


def test_runs_catch_up_with_moves_that_mlflow_missed(two_models, copy_of):
    workspace, _, second = two_models
    workspace = copy_of(workspace)
    promote(workspace, second, "promoted by hand")
    roll_back(workspace)
    roll_back(workspace)
    announce(workspace)
    assert states(workspace) == ["rolled back", "rolled back"]


def test_a_run_that_fails_takes_back_its_verdict_and_keeps_the_error(champion_shop, copy_of):
    tracker = Tracker(copy_of(champion_shop))
    with pytest.raises(ZeroDivisionError), tracker.run("doomed") as run_id:
        tracker.log_verdict(run_id, promoted=True, reason="it won")
        raise ZeroDivisionError
    run = tracker.client.get_run(run_id)
    assert (run.info.run_name, run.info.status, run.data.tags["promoted"]) == ("failed: doomed", "FAILED", "False")


def test_a_missing_package_is_named_before_any_fit(champion_shop, copy_of, configure, shared_store, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    shared_store.create_experiment("in-s3", "s3://bucket/runs")
    workspace = configure(copy_of(champion_shop).root, training={"registered_model": "in-s3"})
    with pytest.raises(LtrError, match=r"store an artifact.*pip install boto3"):
        train(workspace)
    assert shared_store.search_runs([Tracker(workspace).experiment_id]) == []


def test_a_store_that_cannot_be_written_is_found_before_any_fit(plain_shop, copy_of, configure, shared_store, tmp_path):
    (tmp_path / "file").touch()
    shared_store.create_experiment("blocked", str(tmp_path / "file" / "runs"))
    workspace = configure(copy_of(plain_shop).root, training={"registered_model": "blocked"})
    with pytest.raises(LtrError, match=r"store an artifact \(Not a directory\)"):
        Tracker(workspace).prepare()


def test_no_stores_error_is_repeated_with_its_password():
    with pytest.raises(LtrError, match=r"MLflow failed \(RuntimeError\)") as caught, mlflow_errors():
        raise RuntimeError("cannot reach sftp://me:secret@store")
    assert "secret" not in str(caught.value)


def test_databricks_is_told_what_it_needs(plain_shop, copy_of, configure, run, free_port):
    made_up = {
        "MLFLOW_TRACKING_URI": "databricks",
        "DATABRICKS_HOST": f"http://127.0.0.1:{free_port()}",
        "DATABRICKS_TOKEN": "made-up",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    workspace = copy_of(plain_shop)
    assert "CATALOG.SCHEMA.MODEL" in run(workspace.root, "ui", **made_up).stderr
    configure(workspace.root, training={"registered_model": "main.search.shop"})
    assert "MLFLOW_EXPERIMENT_NAME" in run(workspace.root, "ui", **made_up).stderr


def test_a_model_is_registered_as_unity_catalog_demands(champion_shop, copy_of, configure, monkeypatch):
    """A local registry stands in, with searches that answer as Unity Catalog's do. The signature's check is its own."""
    from mlflow.store._unity_catalog.registry.rest_store import UcModelRegistryStore

    search = mlflow.MlflowClient.search_model_versions

    def without_tags(client, condition):
        assert condition == "name = 'main.search.shop'"
        return PagedList([ModelVersionSearch(each.name, each.version, 0) for each in search(client, condition)], None)

    workspace = configure(copy_of(champion_shop).root, training={"registered_model": "main.search.shop"})
    monkeypatch.chdir(workspace.root)
    uri = Tracker(workspace).uri
    local_client = mlflow.MlflowClient(uri, uri)
    with monkeypatch.context() as patched:
        patched.setattr(mlflow.MlflowClient, "search_model_versions", without_tags)
        patched.setattr(mlflow, "MlflowClient", lambda *uris: local_client)
        patched.setattr(tracking, "_CONFIGURED_URI", uri)
        patched.setattr(mlflow, "get_registry_uri", lambda: "databricks-uc")
        assert [announce(workspace), announce(workspace)] == [None, None]
    (version,) = Tracker(workspace).versions("main.search.shop")
    assert not [key for key in version.tags if "." in key]
    UcModelRegistryStore._validate_model_signature(None, mlflow.artifacts.download_artifacts(version.source))
    model = load(workspace, workspace=str(workspace.root))
    assert model.metadata.get_input_schema().required_input_names() == ["query"]
    assert rows(model.predict(pd.DataFrame({"query": ["kettle"]}))) == served(workspace, "kettle")


def test_a_version_that_is_a_bare_booster_gives_way_to_a_pyfunc(champion_shop, copy_of):
    """Earlier versions of ltr registered those, with the same tags but one."""
    workspace = copy_of(champion_shop)
    tracker = Tracker(workspace)
    tracker.client.delete_model_version_tag(tracker.name, "1", "flavour")
    assert [announce(workspace), announce(workspace)] == [None, None]
    assert int(tracker.client.get_model_version_by_alias(tracker.name, "champion").version) == 2
    assert rows(load(workspace, workspace=str(workspace.root)).predict(["kettle"])) == served(workspace, "kettle")
