"""Training on the generated shop, with simulated visitors."""

import json

import mlflow
import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_svmlight_file

from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import by_query_key
from ltr.features.model.assembly import assemble
from ltr.releases import read_release, roll_back
from ltr.training.data.export import export_features
from ltr.training.data.judged import judged_queries
from ltr.training.evaluation.runs import run_rankers
from ltr.training.evaluation.summary import summarise
from ltr.training.tracking.publishing import announce
from ltr.training.tracking.tracking import Tracker
from ltr.training.train import train


def gain_over_blend(workspace, judgments):
    outcomes = run_rankers(assemble(workspace), judged_queries(by_query_key(judgments)), ["blend", "lambdamart"], {}, 0)
    return summarise(outcomes).rankers["lambdamart"].gain


def add_judgments(workspace, judgments, queries, **options):
    chosen = judgments.filter(pl.col("query").is_in(judgments["query"].unique(maintain_order=True)[:queries].implode()))
    chosen.write_csv(workspace.root / "judgments.csv")
    ingest(workspace, [workspace.root / "judgments.csv"], judgments=True, **options)


def client_of(workspace):
    return mlflow.MlflowClient(Tracker(workspace).uri)


def test_clicks_make_search_better_on_unseen_queries_and_on_logged_ones(training_run, shop_judgments):
    workspace, trained = training_run
    assert (trained.promoted, trained.kind) == (True, "lambdamart")
    assert "against the cross-encoder" in trained.reason  # which is what served
    logged, unseen = (gain_over_blend(workspace, judgments) for judgments in shop_judgments)
    assert unseen.clearly_positive
    assert logged.clearly_positive


def test_the_run_has_settings_metrics_plots_and_a_champion(training_run):
    workspace, trained = training_run
    client = client_of(workspace)
    run = client.get_run(trained.run_id).data
    assert (run.params["bm25.k1"], len(run.params["data.fingerprint"]) > 12) == ("1.2", True)
    assert run.metrics["click_ndcg/lambdamart"] > max(run.metrics["click_ndcg/blend"], run.metrics["click_ndcg/bm25"])
    assert {"report.html", "gate.json"} <= {file.path for file in client.list_artifacts(trained.run_id)}
    plots = {file.path for file in client.list_artifacts(trained.run_id, "plots")}
    assert plots == {f"plots/{name}.png" for name in ("position_curve", "feature_importance", "learning_curve")}

    cascade = assemble(workspace)
    name = workspace.settings.training.registered_model
    champion = mlflow.lightgbm.load_model(client.get_model_version_by_alias(name, "champion").source)
    candidates, scorer = cascade.retriever.gather("kettle"), cascade.trained.scorer
    ((_, inputs),) = scorer.inputs(candidates)
    assert champion.predict(inputs) == pytest.approx(scorer.score(candidates))


@pytest.mark.endurance
def test_the_same_data_gives_the_same_model_and_no_second_promotion(training_run, copy_of, run):
    original, first = training_run
    workspace = copy_of(original)
    second = json.loads(run(workspace.root, "train", "--json").stdout)
    trees = [
        (workspace.models / model / "searches-general.txt").read_text() for model in (first.model, second["model"])
    ]
    assert trees[0] == trees[1]
    assert (second["promoted"], read_release(workspace).model) == (False, first.model)
    assert client_of(workspace).get_run(second["run_id"]).info.artifact_uri.startswith(workspace.root.as_uri())


def test_the_champion_alias_follows_a_rollback(trained_shop, copy_of):
    workspace = copy_of(trained_shop)
    roll_back(workspace)
    assert announce(workspace) is None
    assert client_of(workspace).get_registered_model(workspace.settings.training.registered_model).aliases == {}


@pytest.mark.parametrize("searches", [30, 1])
def test_a_handful_of_searches_is_refused(shop_with_clicks, configure, searches):
    # With no click at all, a cross-encoder would teach the trees instead.
    workspace = configure(shop_with_clicks("position", searches).root, models={"cross_encoder": ""})
    assert f"at least {100 - searches} more are needed" in train(workspace).reason
    assert read_release(workspace).model is None


@pytest.mark.endurance
def test_clicks_and_judgments_train_together_and_tuning_nests_its_runs(shop_with_clicks, shop_judgments, configure):
    workspace = configure(shop_with_clicks(searches=1500).root, models={"cross_encoder": ""})
    add_judgments(workspace, shop_judgments[0], 60)
    add_judgments(workspace, shop_judgments[1], 40, golden=True)
    trained = train(workspace, tuning_trials=2)
    assert trained.promoted
    assert {"query_document_click_rate", "document_judged_rate"} <= set(
        assemble(workspace).trained.scorer.general.features
    )
    assert trained.metrics["data/judged_queries"] == 60

    client = client_of(workspace)
    parent = client.get_run(trained.run_id)
    assert len(client.search_runs([parent.info.experiment_id], f"tags.mlflow.parentRunId = '{trained.run_id}'")) == 2
    assert parent.data.params["data.judgments_version"] != parent.data.params["data.golden_version"] != "None"


def test_training_changes_nothing_while_mlflow_is_down(shop_with_clicks, run, free_port):
    workspace = shop_with_clicks(searches=100)
    address = f"http://user:secret@127.0.0.1:{free_port()}"
    done = run(workspace.root, "train", MLFLOW_TRACKING_URI=address, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0")
    assert (done.returncode, "MLflow failed" in done.stderr, "secret" in done.stderr) == (1, True, False)
    assert not workspace.models.exists()


def test_the_table_exports_alike_as_parquet_and_letor(shop_with_clicks, tmp_path):
    workspace = shop_with_clicks(searches=100)
    _, names = export_features(workspace, tmp_path / "table.parquet")
    export_features(workspace, tmp_path / "table.txt")
    table = pl.read_parquet(tmp_path / "table.parquet")
    values, labels, groups = load_svmlight_file(tmp_path / "table.txt", query_id=True)
    assert (labels.tolist(), (groups - 1).tolist()) == (table["label"].to_list(), table["group"].to_list())
    np.testing.assert_allclose(values.toarray(), table.select(names).fill_nan(0).to_numpy(), rtol=1e-6)
