"""Late interaction and learnt sparse recall, with tiny random models, in the process and on a cluster."""

import json

import numpy as np
import pytest

import ltr
from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.features.model.assembly import assemble
from ltr.neural.document_encoders import DocumentEncoder
from tests.ltr.neural.tiny_models import DOCUMENTS, QUERIES

ROWS = [{"title": text, "colour": "red"} for text in DOCUMENTS]
ROWS += [{"title": f"steel {thing} {n}", "colour": "blue"} for n, thing in enumerate(["kettle", "pan", "lamp"] * 25)]


@pytest.fixture(scope="module", params=["embedded", "cluster"])
def with_stages(request, make_workspace, tiny_models):
    models = {"late_interaction": str(tiny_models / "colbert"), "sparse": str(tiny_models / "splade")}
    settings = {"columns": {"title": "title", "colour": "private"}, "models": models}
    if request.param == "cluster":
        hosts, name = request.getfixturevalue("hosts"), request.getfixturevalue("new_name")()
        settings["cluster"] = {"hosts": hosts, "index": name, "timeout_ms": 60_000}
    return make_workspace(ROWS, queries={"correct_spelling": False}, **settings)


@pytest.mark.parametrize(("leg", "model"), [("late_interaction", "colbert"), ("sparse", "splade")])
def test_the_feature_is_the_librarys_score(with_stages, tiny_models, leg, model):
    expected = np.array(json.loads((tiny_models / f"{model}.json").read_text())["scores"])
    retriever = assemble(with_stages).retriever
    for query, scores in zip(QUERIES, expected, strict=True):
        candidates = retriever.gather(query, ["0", "1", "2"])
        values = compute_features(candidates, History()).select([f"leg.{leg}"])[:, 0]
        assert values[[candidates.indices[each] for each in "012"]] == pytest.approx(scores, abs=0.03 * expected.max())


def test_sparse_recall_finds_the_best_of_all_documents(with_stages):
    candidates = assemble(with_stages).retriever.gather("steel pan", list(map(str, range(len(ROWS)))))
    scores = candidates.leg_scores("sparse")
    found = [candidates.indices[doc_id] for doc_id in candidates.leg_ids["sparse"]]
    assert len(found) == min(50, np.count_nonzero(scores)) > 10
    assert scores[found] == pytest.approx(np.sort(scores)[::-1][: len(found)], rel=0.01)


def test_sparse_recall_obeys_the_rules(with_stages, copy_of, configure):
    workspace = configure(copy_of(with_stages).root, rules=[{"action": "hide", "where": {"colour": "blue"}}])
    reply = ltr.load(workspace.root).search("red kettle", ranker="sparse")
    assert reply["ranker"] == "sparse" and reply["hits"]
    assert {hit["id"] for hit in reply["hits"]} <= {"0", "1", "2"}


def test_late_interaction_refines_the_blend_when_nothing_better_can(with_stages):
    searcher = ltr.load(with_stages.root)
    replies = {
        ranker: searcher.search("steel kettle", ranker=ranker) for ranker in ("blend", "late-interaction", "auto")
    }
    assert [reply["ranker"] for reply in replies.values()] == ["blend", "late-interaction", "late-interaction"]
    assert replies["blend"]["hits"] != replies["late-interaction"]["hits"] == replies["auto"]["hits"]


def test_an_edit_encodes_only_its_own_document(with_stages, monkeypatch):
    encoded = []
    encode = DocumentEncoder.encode_documents
    monkeypatch.setattr(
        DocumentEncoder, "encode_documents", lambda it, texts: encoded.extend(texts) or encode(it, texts)
    )
    (with_stages.root / "new.jsonl").write_text(json.dumps({"id": "new", "title": DOCUMENTS[0] + "!", "colour": "red"}))
    ltr.Pipeline(with_stages.root).index(with_stages.root / "new.jsonl", delete=["3"])
    assert encoded == [DOCUMENTS[0] + "!"] * 2
    candidates = assemble(with_stages).retriever.gather("red kettle", ["new"])
    assert "3" not in candidates.ids and candidates.leg_scores("late_interaction")[candidates.indices["new"]] > 0


def test_a_stage_that_is_off_says_so(make_workspace):
    reply = ltr.load(make_workspace(["red kettle"]).root).search("kettle", ranker="late-interaction")
    assert (reply["ranker"], "no late-interaction model" in reply["degraded"][0]) == ("blend", True)


def test_turning_a_stage_on_waits_for_a_model_and_rolls_back(make_workspace, tiny_models):
    pipeline = ltr.Pipeline(make_workspace(ROWS).root)
    (pipeline.folder / "judged.csv").write_text("query,doc_id,grade\nsteel pan,4,1\nkettle,0,1\n")
    pipeline.ingest(pipeline.folder / "judged.csv", judgments=True)
    pipeline.promote(pipeline.train().model)
    pipeline.configure(models={"late_interaction": str(tiny_models / "colbert")})

    def ranker():
        return ltr.load(pipeline.folder).search("lamp")["ranker"]

    assert (pipeline.index().staged_changes, ranker()) == (["late interaction or sparse model"], "blend")
    pipeline.promote(pipeline.train().model)
    assert ranker() == "late-interaction"
    pipeline.rollback()
    assert ranker() == "blend"
