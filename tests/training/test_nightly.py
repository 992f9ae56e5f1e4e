"""Nights in the generated shop, with simulated visitors and no judgments."""

import shutil
import subprocess
import sys
from statistics import fmean

import mlflow
import polars as pl
import pytest

from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import EventLog, by_query_key
from ltr.features.lifecycle.experiments import start_experiment
from ltr.features.lifecycle.models import list_models
from ltr.features.lifecycle.status import read_status
from ltr.features.model.assembly import assemble, live_model, with_model
from ltr.features.model.model import Model
from ltr.releases import promote, read_release, resume, roll_back
from ltr.training.data.dataset import load_dataset
from ltr.training.data.judged import judged_queries
from ltr.training.gate.contest import Incumbent
from ltr.training.gate.gate import Verdict
from ltr.training.gate.held_out import Lineup
from ltr.training.learners import contenders
from ltr.training.learners.lambdamart import fit_trees
from ltr.training.nightly import run_nightly
from ltr.training.shortcuts import choices_to_keep, is_worth_refitting
from ltr.training.tracking.tracking import Tracker

pytestmark = pytest.mark.slow


def night_of(workspace, log, name="1"):
    log.write_csv(workspace.root / "logs" / f"{name}.csv")
    night = run_nightly(workspace)
    assert night.failures == []
    return night.trained


@pytest.fixture(scope="module")
def true_ndcg(shop):
    queries = judged_queries(by_query_key(shop.judgments))

    def measure(workspace):
        lineup = Lineup({"live": assemble(workspace)})
        return fmean(lineup.score(query).ndcgs["live"] for query in queries)

    return measure


@pytest.fixture(params=["plain_shop", "champion_shop"])
def any_shop(request, copy_of):
    return copy_of(request.getfixturevalue(request.param))


def test_a_good_night_makes_search_better(plain_shop, champion_shop, true_ndcg):
    assert true_ndcg(champion_shop) > true_ndcg(plain_shop) + 0.02


@pytest.mark.parametrize("kind", ["blind", "bot", "nameless bot"])
def test_misleading_clicks_are_refused_or_harmless(any_shop, day_of_clicks, true_ndcg, kind):
    log = day_of_clicks(any_shop, 1, **({"blind": True} if kind == "blind" else {"bots": 0.5, "bot_users": 1}))
    before = true_ndcg(any_shop)
    trained = night_of(any_shop, log.drop("user_id", "session_id") if kind == "nameless bot" else log)
    assert true_ndcg(any_shop) >= before - 0.005, trained.reason
    assert any("bots made" in note for note in trained.notes) == (kind == "bot")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda log: log.filter(pl.col("search_id").is_in(log["search_id"].unique()[:50].implode())), "50 more"),
        (lambda log: log.with_columns(clicked=False), "check the click tracking"),
        (lambda log: log.with_columns(pl.col("doc_id") + "-new"), "catalog's ids"),
    ],
    ids=["50 searches", "no clicks", "other ids"],
)
def test_unfit_data_is_refused_before_any_model_is_fitted(any_shop, day_of_clicks, spoil, reason):
    before = read_release(any_shop).model
    trained = night_of(any_shop, spoil(day_of_clicks(any_shop, 1)))
    assert (trained.promoted, trained.model, read_release(any_shop).model) == (False, None, before)
    assert reason in trained.reason
    assert mlflow.MlflowClient(Tracker(any_shop).uri).get_run(trained.run_id).data.tags["reason"] == trained.reason


def test_garbled_queries_are_refused(trained_shop, copy_of, configure, day_of_clicks):
    workspace = configure(copy_of(trained_shop).root, nightly={"sources": ["*.csv.gz", "1.csv"]})
    log = day_of_clicks(workspace, 40, 600).with_columns(pl.col("query").str.encode("base64"))
    log.write_csv(workspace.root / "1.csv")
    assert "further from their best match" in run_nightly(workspace).trained.reason


def test_prices_that_changed_their_unit_are_pointed_out(champion_shop, copy_of, day_of_clicks):
    workspace = copy_of(champion_shop)
    pl.read_csv(workspace.catalog).with_columns(pl.col("price") * 100).write_csv(workspace.catalog)
    night_of(workspace, day_of_clicks(workspace, 1, 400))
    assert "drifted, most of all value.price" in read_status(workspace).warnings[0]


def test_a_small_night_keeps_the_choices_and_stores_the_judged_trees_with_all_the_clicks(
    champion_shop, copy_of, day_of_clicks, monkeypatch
):
    workspace = copy_of(champion_shop)
    live = Model.read(workspace.models / read_release(workspace).model)
    fitted = []
    monkeypatch.setattr(contenders, "fit_trees", lambda *given: fitted.append(fit_trees(*given)) or fitted[-1])
    monkeypatch.setattr(contenders, "TreeSearch", None)
    monkeypatch.setattr(contenders, "MAX_QUERIES_FOR_BLEND", 0)
    log = day_of_clicks(workspace, 1, 130)
    stored = Model.read(workspace.models / night_of(workspace, log).model)
    assert [booster.model_to_string() for booster, _ in fitted] == [stored.trees.general.text]
    assert stored.manifest.choices == live.manifest.choices is not None
    assert stored.trees.history.until > EventLog(workspace.events).search_times().max()


def test_choices_are_made_again_and_passed_trees_refitted_once_much_is_new(champion_shop, copy_of, day_of_clicks):
    workspace = copy_of(champion_shop)
    day_of_clicks(workspace, 1, 1000).write_csv(workspace.root / "logs" / "1.csv")
    ingest(workspace, [workspace.root / "logs" / "1.csv"])
    serving = assemble(workspace)
    live = live_model(workspace, serving)
    data = load_dataset(workspace, with_model(serving, None), live)
    assert choices_to_keep(data, Incumbent(serving, live)) is None
    assert [is_worth_refitting(data, Verdict(passed=each, reason="")) for each in (True, False)] == [True, False]


def test_with_nothing_new_it_does_nothing_and_loads_no_mlflow(champion_shop, copy_of):
    workspace = copy_of(champion_shop)
    script = (
        "import sys; from ltr.training.nightly import run_nightly; from ltr.workspace import Workspace;"
        "night = run_nightly(Workspace.open('.')); print(night.trained, night.ingested, 'mlflow' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=workspace.root, capture_output=True, text=True)
    assert (done.stdout, read_release(workspace)) == ("None {} False\n", read_release(champion_shop))


def test_after_a_rollback_nothing_goes_live_until_the_user_resumes(champion_shop, copy_of, day_of_clicks):
    workspace = copy_of(champion_shop)
    roll_back(workspace)
    held = night_of(workspace, day_of_clicks(workspace, 1))
    assert (held.promoted, read_release(workspace).model, "ltr resume" in held.reason) == (False, None, True)
    assert run_nightly(workspace).trained is None
    resume(workspace)
    assert run_nightly(workspace).trained.promoted


def test_a_collapsed_catalog_is_refused_and_the_events_are_still_taken_in(champion_shop, copy_of, day_of_clicks):
    workspace = copy_of(champion_shop)
    day_of_clicks(workspace, 1, 50).write_csv(workspace.root / "logs" / "1.csv")
    workspace.catalog.write_text("")
    night, status = run_nightly(workspace), read_status(workspace)
    assert ("empty" in str(night.failures[0]), night.ingested["logs/1.csv"].searches > 40) == (True, True)
    assert (status.documents, "nightly` failed" in status.problems[-1]) == (400, True)


def test_pruning_spares_the_live_model_the_one_before_and_an_experiments(champion_shop, copy_of, configure):
    workspace = configure(copy_of(champion_shop).root, nightly={"keep_models": 1})
    oldest = read_release(workspace).model
    for name in ("3-before", "4-live", "5-arm", "6-refused", "7-newest"):
        shutil.copytree(workspace.models / oldest, workspace.models / name)
    for name in ("3-before", "4-live"):
        promote(workspace, name, "")
    start_experiment(workspace, "auto", "5-arm", "split", 0.5, "clicks")
    assert run_nightly(workspace).pruned_models == [oldest, "6-refused"]
    assert (list_models(workspace)[0].kind, list_models(workspace)[0].passed) == ("pruned", True)
    assert not list(workspace.mlflow.rglob("searches-clicks.parquet"))


def test_no_event_is_deleted_unless_a_retention_is_set(champion_shop, copy_of, configure):
    workspace = copy_of(champion_shop)
    run_nightly(workspace)
    searches = len(EventLog(workspace.events).search_times())
    assert searches > 2400
    assert run_nightly(configure(workspace.root, nightly={"retention_days": 30})).expired_searches == searches


def test_a_night_that_leaves_the_live_model_damaged_fails(champion_shop, copy_of):
    model = read_release(workspace := copy_of(champion_shop)).model
    roll_back(workspace)  # so that no new model can take its place
    promote(workspace, model, "by hand")
    (workspace.models / model / "searches-general.txt").write_text("")
    assert ["damaged" in str(each) for each in run_nightly(workspace).failures] == [True]


def test_an_unforeseen_fault_holds_up_no_other_step_and_raises_the_alarm(make_workspace, monkeypatch):
    monkeypatch.setattr("ltr.training.nightly.ingest_sources", lambda workspace: 1 / 0)
    run_nightly(workspace := make_workspace(["lamp"]))
    assert "the last `ltr nightly` failed: division by zero" in read_status(workspace).problems
