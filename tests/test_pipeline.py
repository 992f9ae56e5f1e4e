"""The loop from Python, with features of the user's own. The shop is generated, and its visitors are simulated."""

import json
import subprocess
import sys

import pytest
from pydantic_core import to_jsonable_python

import ltr
from ltr.errors import FeatureError, InputError
from ltr.results import NightlyError

MODULE = """
from ltr.features.registry import Column, feature

@feature(version=1)
def bargain(candidates, history):
    if "explode" in candidates.typed:
        raise ValueError("no")
    price, rating = (candidates.measures[:, candidates.signature.measures.index(name)] for name in ("price", "rating"))
    yield Column("rating_for_price", rating / price)
"""


@pytest.fixture(scope="module")
def with_own_feature(plain_shop, copy_of, day_of_clicks):
    workspace = copy_of(plain_shop)
    (workspace.root / "features.py").write_text(MODULE)
    day_of_clicks(workspace, 0, 1500).write_csv(workspace.root / "logs" / "0.csv")
    pipeline = ltr.Pipeline(workspace.root)
    pipeline.configure(training={"feature_modules": ["features.py"]})
    pipeline.promote(pipeline.nightly().model)
    return workspace


@pytest.fixture
def pipeline(with_own_feature, copy_of):
    return ltr.Pipeline(copy_of(with_own_feature).root)


def model_problems(pipeline):
    return [problem for problem in pipeline.status().problems if problem.startswith("model")]


@pytest.mark.slow
def test_a_feature_of_ones_own_serves_and_reaches_no_other_workspace(pipeline, champion_shop):
    def explained(root):
        return ltr.load(root).search("kettle", explain=True)["hits"][0]["explain"]["features"]

    features = explained(pipeline.folder)
    assert features["rating_for_price"] == pytest.approx(features["value.rating"] / features["value.price"])
    assert "rating_for_price" not in explained(champion_shop.root)
    assert "rating_for_price" in pipeline.features().features


@pytest.mark.slow
def test_taking_a_module_out_of_the_settings_does_not_cost_the_model_that_reads_it(pipeline):
    pipeline.configure(training={"feature_modules": []})
    assert (ltr.load(pipeline.folder).search("kettle")["ranker"], model_problems(pipeline)) == ("lambdamart", [])


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (
            MODULE.replace("version=1", "version=2"),
            "version 1 of the feature rating_for_price, which is now at version 2",
        ),
        (MODULE.replace("rating_for_price", "renamed"), "needs the features rating_for_price"),
        ("import nothing_like_it", "ModuleNotFoundError: No module named 'nothing_like_it', at features.py line 1"),
    ],
    ids=["version", "name", "import"],
)
def test_status_fails_while_the_live_model_cannot_be_used(pipeline, run, module, cause):
    (pipeline.folder / "features.py").write_text(module)
    done = run(pipeline.folder, "status", "--check", "--json")
    assert (done.returncode, cause in json.loads(done.stdout)["problems"][0]) == (1, True)
    reply = ltr.load(pipeline.folder).search("kettle")
    assert (reply["ranker"], cause in reply["degraded"][0]) == ("blend", True)


@pytest.mark.slow
def test_the_next_night_learns_a_features_new_version(pipeline):
    (pipeline.folder / "features.py").write_text(MODULE.replace("version=1", "version=2"))
    assert (pipeline.nightly().promoted, model_problems(pipeline)) == (True, [])


@pytest.mark.slow
def test_a_feature_that_fails_costs_one_request_its_trees(pipeline):
    reply = ltr.load(pipeline.folder).search("explode kettle")
    assert (reply["ranker"], bool(reply["hits"])) == ("blend", True)
    assert reply["degraded"][0] == "the feature bargain of features.py failed (ValueError: no, at features.py line 7)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "error", "cause"),
    [
        ("x = 1", FeatureError, "no function marked @feature"),
        (MODULE.replace("rating_for_price", "bm25"), InputError, "Two"),
    ],
    ids=["empty", "taken name"],
)
def test_a_module_that_cannot_be_learnt_from_is_named(pipeline, module, error, cause):
    (pipeline.folder / "features.py").write_text(module)
    with pytest.raises(error, match=cause):
        pipeline.train()


def test_results_have_the_fields_of_each_commands_json(pipeline, run):
    for command in ("index", "status", "nightly", "models"):
        printed = json.loads(run(pipeline.folder, command, "--json").stdout)
        assert to_jsonable_python(getattr(pipeline, command)()) == printed


@pytest.mark.slow
def test_training_leaves_a_notebooks_own_mlflow_run_alone(make_workspace, tmp_path, environment):
    workspace = make_workspace(["oak table", "desk lamp"])
    (workspace.root / "grades.csv").write_text("query,doc_id,grade\nlamp,1,1\n")
    script = """
import ltr, mlflow
import ltr.training.train
mlflow.set_tracking_uri(address := "sqlite:///own.db")
with mlflow.start_run() as own:
    pipeline = ltr.Pipeline(".")
    pipeline.ingest("grades.csv", judgments=True)
    trained = pipeline.train()
    print(mlflow.active_run() is own, mlflow.get_tracking_uri() == address, bool(trained.model))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=workspace.root, env=environment, capture_output=True)
    assert done.stdout.split() == [b"True"] * 3, done.stderr


def test_the_loop_starts_from_an_empty_folder(tmp_path):
    (catalog := tmp_path / "catalog.csv").write_text("id,title\n1,Oak table\n2,Desk lamp\n")
    pipeline = ltr.Pipeline(tmp_path / "new" / "shop")
    assert pipeline.init(str(catalog)).columns == {"title": "title"}
    pipeline.configure(models={"encoder": ""})
    assert (pipeline.index().added, pipeline.index(delete="1").removed, pipeline.status().documents) == (2, 1, 1)
    with pytest.raises(InputError, match="No model has been trained"):
        pipeline.promote()


def test_configuring_keeps_comments_and_refuses_a_mistake(make_workspace):
    pipeline = ltr.Pipeline(make_workspace(["lamp"]).root)
    (path := pipeline.folder / "ltr.toml").write_text("# ours\n" + path.read_text())
    pipeline.configure(bm25={"k1": 2})
    before = path.read_text()
    with pytest.raises(InputError, match=r"bm25\.k2: unknown name"):
        pipeline.configure(bm25={"k2": 2})
    assert (path.read_text(), before.startswith("# ours"), pipeline.workspace.settings.bm25.k1) == (before, True, 2)


def test_a_night_with_a_failed_step_fails_its_task_and_says_what_was_done(make_workspace):
    pipeline = ltr.Pipeline(make_workspace(["lamp"], nightly={"sources": ["nowhere.csv"]}).root)
    with pytest.raises(NightlyError, match=r"nowhere\.csv") as failure:
        pipeline.nightly()
    assert (failure.value.result.index.documents, failure.value.result.trained) == (1, False)
