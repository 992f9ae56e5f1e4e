"""A cluster gives the passages and the confidence that the embedded index does."""

import pytest

import ltr
from ltr.index.build.update import update_index
from tests.ltr.ranking.test_passage_search import COLUMNS, ROWS


def test_passages_are_those_of_the_embedded_index(make_workspace, copy_of, configure, hosts, new_name):
    embedded = make_workspace(ROWS, columns=COLUMNS, neural=True, catalog={"passages": "body"}, api={"snippet": "body"})
    on_cluster = configure(copy_of(embedded).root, cluster={"hosts": hosts, "index": new_name(), "timeout_ms": 60_000})
    update_index(on_cluster)
    searchers = [ltr.load(each.root) for each in (embedded, on_cluster)]
    for query in ("GW-4117", "renew an expired certificate", "calls per second"):
        expected, reply = (searcher.search(query, budget=1000, ranker="blend") for searcher in searchers)
        assert [hit["passage"] for hit in reply["hits"]] == [hit["passage"] for hit in expected["hits"]] != []
        assert reply["confidence"] == pytest.approx(expected["confidence"], abs=0.01)
