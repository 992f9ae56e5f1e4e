"""A user's own index, in the many ways that one may be mapped."""

import numpy as np
import pytest

import ltr
from ltr.errors import ClusterError, InputError
from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.features.model.assembly import assemble
from ltr.index.cluster.attached_catalog import guess_attached
from ltr.index.cluster.client import Cluster
from ltr.index.interface import EVERYTHING

TEXT = {"type": "text"}
EDGE_GRAMS = {"tokenizer": "standard", "filter": ["lowercase", "beginnings"]}
BEGINNINGS = {"beginnings": {"type": "edge_ngram", "min_gram": 2, "max_gram": 15}}


@pytest.fixture
def attached(users_index, make_workspace, hosts):
    def make(documents, properties, columns, settings=None, **sections):
        name = users_index(documents, properties, settings)
        cluster = {"hosts": hosts, "index": name, "attach": True, "timeout_ms": 60_000}
        return make_workspace(["unread"], columns=columns, cluster=cluster, **sections)

    return make


def found(workspace, query, **options):
    reply = ltr.load(workspace.root).search(query, **{"ranker": "blend", "limit": 100} | options)
    assert reply["degraded"] == []
    return sorted(hit["id"] for hit in reply["hits"])


def knn_vector(**method):
    return {"type": "knn_vector", "dimension": 384, "method": {"name": "hnsw", "engine": "lucene"} | method}


@pytest.mark.parametrize(
    ("mapping", "unit", "kind"),
    [
        (knn_vector(), False, "attached"),  # by L2, which would find the shortest
        (knn_vector(), True, "attached+knn"),
        (knn_vector(space_type="cosinesimil"), False, "attached+knn"),
    ],
)
def test_its_knn_is_used_only_where_it_orders_by_cosine(attached_vectors, knn_hosts, mapping, unit, kind):
    attach = attached_vectors(knn_hosts, mapping, unit=unit)
    assert attach() == kind


@pytest.mark.parametrize(
    "about",
    [
        (200, {"version": {"distribution": "opensearch", "number": "2.18.0"}}),
        (403, {"error": {"type": "security_exception", "reason": "no permissions for [cluster:monitor/main]"}}),
    ],
)
def test_vectors_are_local_on_a_release_that_may_filter_wrongly(attached_vectors, knn_hosts, proxy, about):
    attach = attached_vectors(knn_hosts, knn_vector(), unit=True)
    with proxy() as before:
        before.meddle = lambda request, forward: about if request.path == "/" else forward(request)
        assert attach(before.hosts) == "attached"
    searches = [each.body for each in before.requests if b"case_insensitive" in each.body]
    assert searches and not any(b'"terms"' in each for each in searches)  # it would have been empty


def test_text_with_no_positions_is_searched(attached):
    documents = {"1": {"title": "Kettle", "body": "for an RTX-4090 card"}, "2": {"title": "Red card", "body": "rtx"}}
    mapping = {"title": TEXT, "body": TEXT | {"index_options": "freqs"}}
    workspace = attached(documents, mapping, {"title": "title", "body": "text"})
    assert [found(workspace, query) for query in ('"rtx-4090"', '"red card"', "rtx-4090")] == [["1"], ["2"], ["1", "2"]]


@pytest.mark.parametrize(
    ("kind", "role", "value"), [("keyword", "keyword", "a"), ("float", "number", 1), ("date", "date", "2020-01-01")]
)
def test_a_field_with_no_doc_values_is_not_guessed_and_is_refused_by_name(
    attached, users_index, hosts, kind, role, value
):
    documents = {"1": {"title": "Kettle", "bare": value}}
    mapping = {"title": TEXT, "bare": {"type": kind, "doc_values": False}}
    assert "bare" not in guess_attached(f"{hosts[0]}/{users_index(documents, mapping)}")[1].columns
    with pytest.raises(InputError, match="bare has no doc values"):
        attached(documents, mapping, {"title": "title", "bare": role})
    assert found(attached(documents, mapping, {"title": "title", "bare": "stored"}), "kettle") == ["1"]


def test_a_long_query_over_many_fields_stays_within_the_limit_on_clauses(attached):
    words = [f"{first}{second}ck" for first in ("bla", "tru", "sni", "plo", "dre") for second in "bdfglmnp"]
    spelt = " ".join(word + ending for word in words for ending in ("", "s", "ing"))
    columns = {f"text{number}": "text" for number in range(24)}
    documents = {"all": dict.fromkeys(columns, spelt), "other": {"text0": "kettle"}}
    workspace = attached(documents, dict.fromkeys(columns, TEXT), columns)
    assert found(workspace, " ".join(words), count=True) == ["all"]
    assert found(workspace, f'"{words[0]}ing {words[1]}" {" ".join(words)}') == ["all"]

    columns = {f"text{number}": "text" for number in range(61)}
    with pytest.raises(InputError, match=r"61 of .* fields would be searched"):
        attached(documents, dict.fromkeys(columns, TEXT), columns)


def test_a_failure_gives_its_root_cause_but_not_to_a_caller(attached, hosts, caplog):
    workspace = attached({"1": {"title": "Kettle", "price": 1}}, {"title": TEXT}, {"title": "title", "price": "number"})
    name = workspace.settings.cluster.index
    cluster = Cluster(hosts)
    cluster.call("DELETE", f"/{name}")
    cluster.call("PUT", f"/{name}/_doc/1", {"title": "Kettle", "price": "one"}, refresh="true")
    with pytest.raises(ClusterError, match="Text fields are not optimised"):
        cluster.call("POST", f"/{name}/_search", {"sort": "price"})
    index = assemble(workspace).retriever.index
    with pytest.raises(ClusterError, match="Text fields are not optimised"):
        index.select(None, EVERYTHING, ["price"], 1)
    with pytest.raises(ClusterError, match=r"failed \(illegal_argument_exception\)\.$"):
        ltr.load(workspace.root).search("", sort="price")
    assert "Text fields are not optimised" in caplog.text


@pytest.mark.parametrize("analyzer", ["grams", "default"])
def test_what_its_own_analyzer_matches_is_found_ranked_and_counted(attached, analyzer):
    titles = {"1": "Black mascara", "2": "Masculine scent", "3": "Lip balm", "4": "Red lipstick", "5": "Face mask"}
    analyzers = {analyzer: EDGE_GRAMS, "default_search": {"type": "standard"}}
    mapping = TEXT | ({"analyzer": "grams", "search_analyzer": "standard"} if analyzer == "grams" else {})
    workspace = attached(
        {key: {"title": title} for key, title in titles.items()},
        {"title": mapping},
        {"title": "title"},
        {"analysis": {"filter": BEGINNINGS, "analyzer": analyzers}},
    )
    reply = ltr.load(workspace.root).search("masc", ranker="blend", count=True)
    assert (sorted(hit["id"] for hit in reply["hits"]), reply["total"], reply["corrected_query"]) == (
        ["1", "2"],
        2,
        None,
    )
    assert ltr.load(workspace.root).search("lipstik red")["corrected_query"] == "lipstick red"
    candidates = assemble(workspace).retriever.gather("red lip")
    assert candidates.has_all_terms.tolist() == [doc_id == "4" for doc_id in candidates.ids]
    assert not np.isinf(compute_features(candidates, History()).values).any()
