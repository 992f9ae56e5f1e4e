import subprocess
import sys

import numpy as np
import pytest

import ltr
from ltr.index.build.update import update_index
from ltr.ranking.fusion import reciprocal_rank_fusion
from ltr.ranking.messages import SearchRequest
from ltr.releases import read_release

PATIENT = {"cross_encoder_budget_ms": 30_000}  # so that a busy machine changes no result


def ids(reply):
    return [hit["id"] for hit in reply["hits"]]


def test_rrf_weighs_each_leg_and_ignores_a_miss():
    ranks = {"bm25": np.array([1, 2, np.inf]), "vector": np.array([3, np.inf, 1])}
    fused = reciprocal_rank_fusion(ranks, {"bm25": 0.75, "vector": 0.25}, k=60)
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
    searcher = ltr.load(configure(copy_of(indexed_shop).root, models=models).root)
    reply = searcher.search("kettle")
    assert (reply["ranker"], ids(reply)) == ("blend", ids(searcher.search("kettle", ranker="blend")))
    assert why in reply["degraded"][1]


@pytest.mark.parametrize("file", ["searches-general.txt", "manifest.json", "searches-clicks.npy"])
def test_a_damaged_model_falls_back(trained_shop, copy_of, configure, file):
    workspace = configure(copy_of(trained_shop).root, models=PATIENT)
    path = workspace.models / read_release(workspace).model / file
    path.write_bytes(path.read_bytes()[:500])
    reply = ltr.load(workspace.root).search("kettle")
    assert (reply["ranker"], reply["model"]) == ("cross-encoder", None)
    assert "damaged" in reply["degraded"][0]


def test_rerank_orders_the_given_ids_and_new_arrivals_keep_their_places(trained_shop):
    searcher = ltr.load(trained_shop.root)
    best = ids(searcher.search("kettle", limit=4))
    given = ["new-1", best[3], best[0], "new-2", best[2], best[0], best[1]]
    assert ids(searcher.rerank("kettle", given)) == ["new-1", best[0], best[1], "new-2", best[2], best[3]]
    assert ids(searcher.rerank("kettle", given, ranker="given")) == list(dict.fromkeys(given))
    assert sorted(ids(searcher.rerank("", given))) == sorted(set(given))
    assert ids(searcher.rerank("", ["new-1"])) == ["new-1"]


def test_contributions_add_up_to_the_score(trained_shop):
    for hit in ltr.load(trained_shop.root).search("kettle", explain=True)["hits"]:
        assert sum(hit["explain"]["contributions"].values()) == pytest.approx(hit["score"])


def test_only_the_title_and_the_price_leave_by_default(trained_shop):
    assert list(ltr.load(trained_shop.root).search("kettle")["hits"][0]["fields"]) == ["title", "price"]


def test_the_cross_encoder_can_be_asked_for_on_top_of_the_trees(trained_shop, copy_of, configure):
    searcher = ltr.load(configure(copy_of(trained_shop).root, models=PATIENT, funnel={"cross_encoder_depth": 8}).root)
    trees, both = (searcher.search("gift for a cook", limit=20, cross_encoder=flag) for flag in (False, True))
    assert (both["ranker"], both["model"]) == ("lambdamart+cross-encoder", trees["model"])
    assert (set(ids(both)[:8]), ids(both)[8:]) == (set(ids(trees)[:8]), ids(trees)[8:])
    assert both["hits"][0]["score"] != trees["hits"][0]["score"]


def test_the_trees_order_only_as_deep_as_they_are_told(trained_shop, copy_of, configure):
    searcher = ltr.load(configure(copy_of(trained_shop).root, funnel={"lambdamart_depth": 5}).root)
    trees, blend = (ids(searcher.search("lamp", limit=30, ranker=ranker)) for ranker in ("auto", "blend"))
    assert (set(trees[:5]), trees[5:]) == (set(blend[:5]), blend[5:])


def test_under_load_the_cross_encoder_is_left_out(indexed_shop):
    reply, trace = ltr.load(indexed_shop.root).answer(SearchRequest(query="kettle", log=False), overloaded=True)
    assert (reply.ranker, trace.fallbacks) == ("blend", ["no_model", "cross_encoder_shed"])


@pytest.mark.parametrize("query", ["xqzvwk", "the qwrtpl of zzkx", "?!", "🙂", "mortgage refinancing"])
def test_a_query_that_matches_nothing_finds_nothing_and_is_not_reranked(indexed_shop, query):
    reply, trace = ltr.load(indexed_shop.root).answer(SearchRequest(query=query, count=True, log=False))
    assert (reply.hits, reply.total, "cross_encoder" in trace.seconds) == ([], 0, False)


def test_a_word_that_the_catalog_lacks_still_finds_what_it_means(indexed_shop, titles):
    assert "Coffee" in titles(indexed_shop, "caffeine", ranker="blend")[0]


def test_diversity_pushes_near_duplicates_down_only_when_asked(make_workspace, titles):
    variants = [f"Trail running shoe, size {size}" for size in range(38, 44)]
    others = ["Running shoe for the road", "Spiked sprint shoe for track running", "Garden hose", "Steel kettle"]
    workspace = make_workspace(variants + others, neural=True)
    plain, diverse = (titles(workspace, "trail running shoe", ranker="blend", diversity=each) for each in (None, 0.5))
    assert set(plain[:6]) == set(variants)
    assert (diverse[0], set(diverse[1:3]), set(diverse)) == (plain[0], set(others[:2]), set(plain))


def test_recall_is_cached_and_never_outlives_its_index_or_settings(make_workspace, configure):
    workspace = make_workspace(["red lamp", "blue lamp", "sofa"], recall={"cached_queries": 2})
    searcher = ltr.load(workspace.root)

    def search(query):
        searcher.refresh()
        reply, trace = searcher.answer(SearchRequest(query=query, log=False))
        return len(reply.hits), trace.cached

    assert list(map(search, ["lamp", "lamp", "red", "blue", "lamp"])) == [(2, 0), (2, 1), (1, 0), (1, 0), (2, 0)]
    update_index(workspace, delete=["0"])
    assert search("lamp") == (1, False)
    configure(workspace.root, queries={"synonyms": [["lamp", "sofa"]]})
    assert search("lamp") == (2, False)


def test_a_search_needs_neither_torch_nor_mlflow_nor_minds_the_users_modules(trained_shop, tmp_path):
    for name in ("features", "serving", "training"):
        (tmp_path / f"{name}.py").write_text("MINE = True")
    (tmp_path / "mine.py").write_text(f"""
import sys, features, ltr
assert ltr.load({str(trained_shop.root)!r}).search("kettle")["ranker"] == "lambdamart" and features.MINE
print(sorted({{"torch", "mlflow"}} & set(sys.modules)))
""")
    assert subprocess.check_output([sys.executable, tmp_path / "mine.py"], text=True) == "[]\n"
