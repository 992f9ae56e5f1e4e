"""A cluster gives the passages and the confidence that the embedded index does."""

import pytest

import ltr
from ltr.index.build.update import update_index
from tests.ltr.ranking.test_passage_search import COLUMNS, ROWS


@pytest.fixture(scope="module")
def embedded(make_workspace):
    return make_workspace(ROWS, columns=COLUMNS, neural=True, catalog={"passages": "body"}, api={"snippet": "body"})


@pytest.mark.parametrize(("vectors", "server"), [("local", "hosts"), ("auto", "knn_hosts")])
def test_passages_are_those_of_the_embedded_index(embedded, copy_of, configure, new_name, request, vectors, server):
    cluster = {"hosts": request.getfixturevalue(server), "index": new_name(), "vectors": vectors, "timeout_ms": 60_000}
    on_cluster = configure(copy_of(embedded).root, cluster=cluster)
    update_index(on_cluster)
    searchers = [ltr.load(each.root) for each in (embedded, on_cluster)]
    for query in ("GW-4117", "renew an expired certificate", "calls per second"):
        expected, reply = (searcher.search(query, budget=1000, ranker="blend") for searcher in searchers)
        assert [hit["passage"] for hit in reply["hits"]] == [hit["passage"] for hit in expected["hits"]] != []
        assert reply["confidence"] == pytest.approx(expected["confidence"], abs=0.01)
