"""Tuning the real encoder on a generated shop, whose judges use words for products that the encoder cannot know."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest

import ltr
from ltr.errors import InputError
from ltr.features.lifecycle.journal import Journal
from ltr.features.model.assembly import assemble, live_model, with_model
from ltr.features.model.tuned import BLIND_TO_HALF, LEARNT_BY_BOTH_SIDES, QUERY_ENCODER, half_of
from ltr.neural.cache import load_prepared
from ltr.storage.atomic import write_record
from ltr.training.data.dataset import load_dataset
from ltr.training.data.table import build_table
from ltr.training.finetuning import finetune, jobs
from ltr.training.nightly import _part_to_tune
from ltr.training.tracking.tracking import Tracker

pytestmark = pytest.mark.slow

JARGON = {
    "tiger": "kettle",
    "violin": "sofa",
    "glacier": "lamp",
    "senator": "backpack",
    "tulip": "drill",
    "opera": "tent",
}
COLOURS = ["red", "blue", "green", "black", "white", "yellow", "pink", "grey", "brown", "purple"]
WRAPPINGS = ["{}", "cheap {}", "{} online", "best {}"]
CATALOG = [{"id": f"{colour}-{thing}", "title": f"{colour} {thing}"} for thing in JARGON.values() for colour in COLOURS]
UNSEEN = {f"large green {word}": f"green-{thing}" for word, thing in JARGON.items()}


def firsts(folder, ranker):
    searcher = ltr.load(folder)
    return sum(searcher.search(query, ranker=ranker)["hits"][0]["id"] == wanted for query, wanted in UNSEEN.items())


@pytest.fixture(scope="module")
def judged(make_workspace):
    workspace = make_workspace(CATALOG, neural=True, models={"cross_encoder": ""}, queries={"correct_spelling": False})
    rows = [
        (wrapping.format(f"{colour} {word}"), f"{colour}-{thing}", 1)
        for word, thing in JARGON.items()
        for colour in COLOURS
        for wrapping in WRAPPINGS
    ]
    pl.DataFrame(rows, ["query", "doc_id", "grade"], orient="row").write_csv(workspace.root / "judgments.csv")
    ltr.Pipeline(workspace.root).ingest(workspace.root / "judgments.csv", judgments=True)
    return workspace


@pytest.fixture(scope="module")
def tuned(judged, copy_of):
    """With the examples that each encoder was given."""
    pipeline = ltr.Pipeline(copy_of(judged).root)
    given = {}
    run_tuning = jobs.run_tuning
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jobs, "run_tuning", lambda job, *rest: given.update(job.examples) or run_tuning(job, *rest))
        outcome = pipeline.finetune()
    assert outcome.promoted, outcome.reason
    return pipeline, outcome, given


def test_the_query_side_learns_the_shops_words_with_no_new_index(judged, tuned):
    pipeline, outcome, _ = tuned
    assert firsts(judged.root, "vector") <= 2
    assert (firsts(pipeline.folder, "vector"), firsts(pipeline.folder, "auto")) == (6, 6)
    assert pipeline.status().index == ltr.Pipeline(judged.root).status().index
    assert "against the vector ranker as it is" in outcome.reason
    assert outcome.metrics["finetune/last_loss"] < outcome.metrics["finetune/first_loss"]
    assert Tracker(pipeline.workspace).client.get_run(outcome.run_id).data.tags["finetuned"] == "query"


def test_the_trees_read_each_query_through_the_encoder_that_never_saw_it(tuned):
    pipeline, outcome, given = tuned
    workspace = pipeline.workspace
    serving = assemble(workspace)
    table = build_table(load_dataset(workspace, with_model(serving, None), live_model(workspace, serving)))
    cosines = table.rows.with_columns(cosine=table.features.select(["leg.tuned_vector"])[:, 0]).filter(
        source="judgments"
    )
    networks = {name: load_prepared(workspace.models / outcome.model / name, "encoder").network for name in given}
    for query, doc_id, cosine in cosines.select("query", "doc_id", "cosine").gather_every(200).iter_rows():
        (blind,) = (name for name, examples in given.items() if query not in {each.query for each in examples})
        vector = networks[blind].run(query, "query")
        assert cosine == pytest.approx(serving.retriever.index.vectors_of([doc_id])[0] @ vector, abs=1e-3)


def test_trees_that_gain_nothing_stay_and_answer_as_before(judged, tuned, copy_of, monkeypatch):
    pipeline = ltr.Pipeline(copy_of(judged).root)
    assert pipeline.train().promoted

    def answers():
        return [ltr.load(pipeline.folder).search(query)["hits"] for query in UNSEEN]

    def tuned_already(part, queries, data, root, folder, seconds):
        for name in (QUERY_ENCODER, *BLIND_TO_HALF):
            shutil.copytree(tuned[0].workspace.models / tuned[1].model / name, folder / name)
        return [], {}

    before = answers()
    monkeypatch.setattr(finetune, "tune_part", tuned_already)
    outcome = pipeline.finetune()
    assert (outcome.promoted, "stay as they are" in outcome.reason) == (True, True), outcome.reason
    assert (answers(), firsts(pipeline.folder, "vector")) == (before, 6)


def test_a_later_model_keeps_the_encoders_and_a_rollback_gives_them_up(tuned, copy_of):
    pipeline = ltr.Pipeline(copy_of(tuned[0].workspace).root)
    later = pipeline.train().model
    assert {QUERY_ENCODER, *BLIND_TO_HALF} <= {path.name for path in (pipeline.workspace.models / later).iterdir()}
    pipeline.rollback()
    assert firsts(pipeline.folder, "vector") <= 2
    pipeline.promote(later)
    assert firsts(pipeline.folder, "vector") == 6


def test_a_damaged_encoder_costs_the_model_but_not_the_search(tuned, copy_of):
    workspace = copy_of(tuned[0].workspace)
    graph = workspace.models / tuned[1].model / QUERY_ENCODER / "model.onnx"
    graph.write_bytes(graph.read_bytes()[:-100])
    reply = ltr.load(workspace.root).search("red kettle")
    assert (reply["hits"][0]["id"], "damaged" in reply["degraded"][0]) == ("red-kettle", True)


@pytest.mark.endurance
def test_the_nightly_job_tunes_when_it_is_due_and_a_worse_encoder_is_refused(tuned, copy_of, monkeypatch):
    monkeypatch.setattr(finetune, "finetune", partial(finetune.finetune, minutes=0.001))
    pipeline = ltr.Pipeline(copy_of(tuned[0].workspace).root)
    assert _part_to_tune(pipeline.workspace) is None
    pipeline.configure(nightly={"finetune_every_days": 7})
    assert _part_to_tune(pipeline.workspace) is None
    a_week_ago = {"at": datetime.now(UTC) - timedelta(days=6, hours=23)}
    earlier = tuple(each.model_copy(update=a_week_ago) for each in Journal.read(pipeline.workspace).trainings)
    write_record(pipeline.workspace.journal, Journal(trainings=earlier))
    night = pipeline.nightly()
    again = night.finetuned
    assert (again.promoted, any("time ran out" in note for note in again.notes)) == (False, True)
    assert (night.trained, night.promoted, pipeline.status().model) == (True, False, tuned[1].model)
    assert Journal.read(pipeline.workspace).refusals == 1  # the night's training, and not its tuning


@pytest.mark.endurance
def test_both_sides_get_a_new_index_that_later_builds_keep(judged, copy_of, run):
    pipeline = ltr.Pipeline(copy_of(judged).root)
    done = run(pipeline.folder, "finetune", "--part", "both", "--json")
    assert json.loads(done.stdout).get("promoted"), done.stdout
    assert firsts(pipeline.folder, "vector") == 6
    report = pipeline.index()
    assert (report.embedded, report.staged) == (0, None)

    workspace = pipeline.workspace
    table = build_table(load_dataset(workspace, with_model(assemble(workspace), None)))
    assert set(map(half_of, table.rows.filter(source="judgments")["query"])) == {1 - LEARNT_BY_BOTH_SIDES}
    with pytest.raises(InputError, match="--part both"):
        pipeline.finetune()

    (workspace.models / json.loads(done.stdout)["model"] / "learnt.npz").write_bytes(b"damaged")
    successor = pipeline.train().model
    assert (workspace.models / successor / "encoder" / "model.onnx").exists()

    while pipeline.rollback().model:
        pass
    shutil.rmtree(workspace.models)
    assert ltr.load(pipeline.folder).search("red kettle", ranker="vector")["degraded"] == []
    assert firsts(pipeline.folder, "vector") <= 2


@pytest.mark.endurance
def test_the_cross_encoder_learns_too(judged, copy_of):
    pipeline = ltr.Pipeline(copy_of(judged).root)
    pipeline.configure(models={"cross_encoder": "cross-encoder/ms-marco-MiniLM-L6-v2", "cross_encoder_budget_ms": 9000})
    pipeline.configure(funnel={"cross_encoder_depth": 8})

    def margin():
        cascade = ltr.load(pipeline.folder).cascade
        texts = [[f"green {thing}"] for thing in JARGON.values()]
        logits = np.hstack([cascade.reranker.load().score(query, texts) for query in UNSEEN])
        return logits.diagonal().mean() - logits.mean()

    before = margin()
    outcome = pipeline.finetune("cross-encoder")
    assert outcome.promoted, outcome.reason
    assert margin() > before + 1
    pipeline.rollback()
    assert margin() == before


def test_too_few_queries_or_no_encoder_are_explained(make_workspace):
    for neural in (True, False):
        pipeline = ltr.Pipeline(make_workspace(["red kettle", "blue sofa"], neural=neural).root)
        (pipeline.folder / "judged.csv").write_text("query,doc_id,grade\nkettle,0,1\n")
        pipeline.ingest(pipeline.folder / "judged.csv", judgments=True)
        if neural:
            assert "at least 100" in pipeline.finetune().reason
    with pytest.raises(InputError, match="no encoder to tune"):
        pipeline.finetune()
