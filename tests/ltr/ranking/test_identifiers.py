from dataclasses import replace

import numpy as np
import pytest

import ltr
from ltr.features.model.assembly import assemble
from ltr.ranking.messages import SearchRequest

DOCUMENTS = {
    "4090": "GeForce RTX 4090 graphics card with a very long list of other words that weigh its score down",
    "4090d": "RTX-4090D RTX-4090D card",
    "4070": "RTX-4070 RTX card, nearly a 4090",
    "denied": "Error 0x80070005 means access denied",
    "invalid": "Error 0x80070057 0x80070002 error",
    "protocol": "Chrome shows ERR_SSL_PROTOCOL_ERROR on some sites and nobody knows why it does",
    "cipher": "ERR_SSL_VERSION protocol error",
    "loss": "torch.nn.functional.cross_entropy computes a loss",
    "binary": "torch.nn.functional.binary_cross_entropy",
    "cpp": "Learning C++",
    "c": "Learning C",
    "case15": "iPhone 15 手机壳 透明 防摔 超薄 磁吸",
    "case14": "iPhone 14 手机壳",
    "charger15": "iPhone 15 充电器",
    "SKU-77120": "A plain box",
    "shampoo": "Shampoo 500ml, mild enough for every day and gentle on dry or coloured hair",
}


@pytest.fixture(scope="module")
def workspace(make_workspace):
    return make_workspace([{"id": doc_id, "title": title} for doc_id, title in DOCUMENTS.items()], neural=True)


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("RTX-4090", "4090"),
        ("rtx4090", "4090"),
        ("ＲＴＸ４０９０", "4090"),
        ("0x80070005", "denied"),
        ("80070005", "denied"),
        ("ERR_SSL_PROTOCOL_ERROR", "protocol"),
        ("torch.nn.functional.cross_entropy", "loss"),
        ("binary_cross_entropy", "binary"),
        ("C++", "cpp"),
        ("sku77120", "SKU-77120"),
    ],
)
def test_an_identifier_goes_to_bm25_and_its_exact_match_comes_first(workspace, query, first):
    searcher = ltr.load(workspace.root)
    for reply in (searcher.search(query), searcher.rerank(query, sorted(DOCUMENTS), ranker="cross-encoder")):
        assert (reply["ranker"], reply["hits"][0]["id"]) == ("bm25", first)


def test_an_identifier_matches_by_its_parts(workspace):
    assert ltr.load(workspace.root).search("ssl protocol chrome", ranker="bm25")["hits"][0]["id"] == "protocol"


class Prefers:
    def __init__(self, *ids):
        self.ids = ids

    def score(self, candidates, indices=None):
        ids = candidates.ids if indices is None else [candidates.ids[i] for i in indices]
        return np.array([-self.ids.index(doc_id) if doc_id in self.ids else -99.0 for doc_id in ids])


@pytest.mark.parametrize(
    ("query", "model_order", "served"),
    [
        ("iPhone 15 手机壳", ["case14", "case15", "charger15"], ["case15", "case14", "charger15"]),
        ("iphone15手机壳", ["case14", "case15"], ["case15", "case14"]),
        ("RTX-4090 card", ["4070", "4090d", "4090"], ["4090", "4070", "4090d"]),
        ("denied", ["invalid", "c"], ["denied", "invalid", "c"]),
        ("what is torch.nn.functional.cross_entropy learning", ["c", "loss"], ["loss", "c"]),
        ("500ml box", ["SKU-77120", "shampoo"], ["SKU-77120", "shampoo"]),
        ("rtx 4090", ["4070", "4090"], ["4090", "4070"]),
    ],
)
def test_no_model_lifts_a_near_miss_over_the_exact_match(workspace, query, model_order, served):
    cascade = assemble(workspace)
    cascade = replace(cascade, trained=replace(cascade.trained, scorer=Prefers(*model_order)))
    assert [hit.id for hit in cascade.search(SearchRequest(query=query, limit=len(served))).hits] == served


@pytest.mark.parametrize("query", ["ab-12", "ab 12 cable"])
def test_an_exact_match_is_recalled_when_near_misses_fill_the_leg(make_workspace, titles, query):
    exact = "AB 12 cable " + "and so on " * 20 + "end"
    assert titles(make_workspace([*["12 ab ab cable"] * 20, exact], recall={"bm25_depth": 5}), query)[0] == exact
