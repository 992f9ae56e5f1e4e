import subprocess
import sys

import numpy as np
import pytest

import ltr
from ltr.index.build import update_index
from ltr.ranking.fusion import reciprocal_rank_fusion
from ltr.ranking.snippets import snippet
from ltr.releases import read_release

PATIENT = {"cross_encoder_budget_ms": 30_000}  # so that a busy machine changes no result


def ids(reply):
    return [hit["id"] for hit in reply["hits"]]


def test_rrf_weighs_each_leg_and_ignores_a_miss():
    fused = reciprocal_rank_fusion(np.array([1, 2, np.inf]), np.array([3, np.inf, 1]), vector_weight=0.25, k=60)
    assert fused == pytest.approx([0.75 / 61 + 0.25 / 63, 0.75 / 62, 0.25 / 61])


def test_the_blend_counts_both_legs_for_every_candidate(indexed_shop):
    hits = ltr.load(indexed_shop.root).search("quiet fan", ranker="blend", explain=True, limit=200)["hits"]
    bm25, cosine = (np.array([hit["explain"][leg] for hit in hits]) for leg in ("bm25", "cosine"))
    assert [hit["score"] for hit in hits] == pytest.approx((bm25 / bm25.max() + cosine / cosine.max()) / 2, abs=1e-6)


@pytest.mark.parametrize("ranker", ["rrf", "blend", "auto"])
def test_either_leg_may_be_empty(make_workspace, titles, ranker):
    documents = ["Electric kettle", "Garden hose"]
    assert titles(make_workspace(documents, neural=True), "boiling tea", ranker=ranker)[0] == "Electric kettle"
    assert titles(make_workspace(documents), "kettle", ranker=ranker) == ["Electric kettle"]
    assert titles(make_workspace(documents), "zzz", ranker=ranker) == []


def test_with_no_model_the_cross_encoder_answers_and_says_why(indexed_shop, copy_of, configure):
    workspace = configure(copy_of(indexed_shop).root, models=PATIENT)
    reply = ltr.load(workspace.root).search("kettle for the office")
    assert (reply["ranker"], reply["model"]) == ("cross-encoder", None)
    assert reply["degraded"] == ["no model has been trained yet"]


@pytest.mark.parametrize(
    ("models", "why"), [({"cross_encoder_budget_ms": 1}, "ran out"), ({"cross_encoder": ""}, "turned off")]
)
def test_failing_that_the_blend_answers(indexed_shop, copy_of, configure, models, why):
    engine = ltr.load(configure(copy_of(indexed_shop).root, models=models).root)
    reply = engine.search("kettle")
    assert (reply["ranker"], ids(reply)) == ("blend", ids(engine.search("kettle", ranker="blend")))
    assert why in reply["degraded"][1]


@pytest.mark.parametrize("file", ["trees.txt", "manifest.json", "clicks.npy"])
def test_a_damaged_model_falls_back(trained_shop, copy_of, configure, file):
    workspace = configure(copy_of(trained_shop).root, models=PATIENT)
    path = workspace.models / read_release(workspace).model / file
    path.write_bytes(path.read_bytes()[:500])
    reply = ltr.load(workspace.root).search("kettle")
    assert (reply["ranker"], reply["model"]) == ("cross-encoder", None)
    assert "damaged" in reply["degraded"][0]


def test_a_model_is_set_aside_while_its_index_settings_differ(trained_shop, copy_of, configure):
    workspace = copy_of(trained_shop)
    engine = ltr.load(workspace.root)
    update_index(configure(workspace.root, bm25={"k1": 2.0}))
    assert "does not match the index" in engine.search("kettle")["degraded"][0]
    update_index(configure(workspace.root, bm25={"k1": 1.2}))
    assert engine.search("kettle")["ranker"] == "lambdamart"


def test_rerank_orders_the_given_ids_and_new_arrivals_keep_their_places(trained_shop):
    engine = ltr.load(trained_shop.root)
    best = ids(engine.search("kettle", limit=4))
    given = ["new-1", best[3], best[0], "new-2", best[2], best[0], best[1]]
    assert ids(engine.rerank("kettle", given)) == ["new-1", best[0], best[1], "new-2", best[2], best[3]]
    assert ids(engine.rerank("kettle", given, ranker="given")) == list(dict.fromkeys(given))
    assert sorted(ids(engine.rerank("", given))) == sorted(set(given))
    assert ids(engine.rerank("", ["new-1"])) == ["new-1"]


def test_pages_follow_each_other(trained_shop):
    engine = ltr.load(trained_shop.root)
    pages = [doc_id for offset in (0, 10, 20) for doc_id in ids(engine.search("lamp", offset=offset))]
    assert pages == ids(engine.search("lamp", limit=30))


def test_contributions_add_up_to_the_score(trained_shop):
    for hit in ltr.load(trained_shop.root).search("kettle", explain=True)["hits"]:
        assert sum(hit["explain"]["contributions"].values()) == pytest.approx(hit["score"])


def test_only_the_title_leaves_by_default(trained_shop):
    assert list(ltr.load(trained_shop.root).search("kettle")["hits"][0]["fields"]) == ["title"]


def test_a_snippet_starts_at_the_sentence_that_matches():
    text = "Nothing to see here. " * 30 + "The kettle boils fast. " + "More filler follows. " * 30
    assert snippet(text, {"kettl": 1.0}).startswith("…The kettle boils fast.")


def test_a_search_needs_neither_torch_nor_mlflow_nor_minds_the_users_modules(trained_shop, tmp_path):
    for name in ("features", "serving", "training"):
        (tmp_path / f"{name}.py").write_text("MINE = True")
    (tmp_path / "mine.py").write_text(f"""
import sys, features, ltr
assert ltr.load({str(trained_shop.root)!r}).search("kettle")["ranker"] == "lambdamart" and features.MINE
print(sorted({{"torch", "mlflow"}} & set(sys.modules)))
""")
    assert subprocess.check_output([sys.executable, tmp_path / "mine.py"], text=True) == "[]\n"
