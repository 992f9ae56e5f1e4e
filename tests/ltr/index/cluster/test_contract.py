"""What every kind of index must do alike. With LTR_TEST_CLUSTER, `k-NN` uses that one's.

Elasticsearch's other tests are here too, so that only one test process starts it.
"""

from functools import partial

import numpy as np
import pytest

import ltr
from benchmarks.opensearch import ADMIN
from ltr.errors import ClusterError
from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.features.model.assembly import assemble
from ltr.filters import Condition
from ltr.index.build.update import update_index
from ltr.index.cluster.client import Cluster
from ltr.index.interface import Scope, Selection, VectorSearch
from ltr.text.identifiers import Phrase

COLUMNS = {"title": "title", "body": "text", "brand": "keyword", "tags": "keyword", "supplier": "private"}
COLUMNS |= {"price": "number", "rating": "number", "added": "date"}
MAPPING = {
    **{name: {"type": "text"} for name in ("title", "body")},
    **{name: {"type": "text", "fields": {"raw": {"type": "keyword"}}} for name in ("brand", "tags")},
    "supplier": {"type": "keyword"},
    "price": {"type": "double"},
    "rating": {"type": "float"},
    "added": {"type": "date"},
}
GOODS = [
    ("k1", "Red kettle", "Boils water quickly", "Acme", ["kitchen", "red"], "north", 30, 4.5, "2020-03-01"),
    ("k2", "Blue kettle", "A quiet kettle that is boiling fast", "ACME", ["kitchen"], "south", 25, 4, "2021-06-30"),
    ("k3", "Steel kettles", "Whistles when the water boils", "Acme", ["kitchen"], "north", None, 3, "2021-07-01"),
    ("t1", "Red toaster", "Browns bread -ev", "Éclair", ["kitchen", "red"], "south", 40, 5, None),
    ("007", "RTX-4090 card", "Graphics for games", "Vidia", ["pc"], "north", 1500, 4.75, "2022-10-12"),
    ("7", "RTX-4080 card", "Graphics card, slower than a 4090", "Vidia", ["pc"], "north", 900, 2, "2022-11-16"),
    ("s1", "Leather sofa", "Seats three in the living room", "Éclair", [], "south", 700, 1, "2019-01-01"),
    ("c1", "不锈钢保温杯", "保温十二小时", "华光", ["厨房"], "north", 12, 3.5, "2023-02-03"),
    ("c2", "玻璃杯", "不保温", "华光", ["厨房"], "north", 5, 2.5, "2023-02-04"),
    ('q"\\1', 'Café "AND" table (OR) *:*', "Oak", "Oak & Co", ["a:b"], "north", 80, 1.5, "2018-05-05"),
]
FILLER = [
    (
        f"f{n}",
        f"Garden chair {n}",
        "Folds flat" + " outside" * (n % 5),
        "Verde",
        ["garden"],
        "east",
        100 + n,
        None,
        None,
    )
    for n in range(150)
]
ROWS = [dict(zip(["id", *COLUMNS], row, strict=True)) for row in GOODS + FILLER]
SETTINGS = {
    "models": {"cross_encoder": ""},
    "api": {"fields": ["title", "price", "added", "tags"], "snippet": "body"},
    "recall": {"bm25_depth": 20, "vector_depth": 5},
    "funnel": {"browse": ["-rating", "price"]},
}


@pytest.fixture(scope="module")
def embedded(make_workspace):
    return make_workspace(ROWS, columns=COLUMNS, neural=True, **SETTINGS)


SERVERS = {"local vectors": "hosts", "attached": "hosts", "k-NN": "knn_hosts", "elasticsearch": "elasticsearch"}


@pytest.fixture(scope="module", params=["embedded", *SERVERS])
def workspace(request, embedded, copy_of, configure):
    if request.param == "embedded":
        return embedded
    hosts = request.getfixturevalue(SERVERS[request.param])
    cluster = {"hosts": hosts, "index": request.getfixturevalue("new_name")(), "shards": 2, "timeout_ms": 60_000}
    if request.param == "local vectors":
        cluster["vectors"] = "local"
    if request.param == "attached":
        documents = {row["id"]: {name: row[name] for name in COLUMNS} for row in ROWS}
        cluster |= {"index": request.getfixturevalue("users_index")(documents, MAPPING), "attach": True}
    update_index(workspace := configure(copy_of(embedded).root, cluster=cluster))
    has_local_vectors = any(workspace.indexes.glob("*/cluster/*/*.faiss"))
    assert has_local_vectors == (request.param in ("local vectors", "attached"))
    return workspace


@pytest.fixture(scope="module")
def searcher(workspace):
    return ltr.load(workspace.root)


@pytest.fixture(scope="module")
def found(searcher):
    def ids(query, **options):
        reply = searcher.search(query, **{"ranker": "blend"} | options)
        assert reply["degraded"] == []
        return [hit["id"] for hit in reply["hits"]]

    return ids


def test_words_match_through_stems_case_accents_and_chinese(found):
    assert set(found("KETTLES", ranker="bm25")) == {"k1", "k2", "k3"}
    assert set(found("boil", ranker="bm25")) == {"k1", "k2", "k3"}
    assert found("cafe", ranker="bm25") == ['q"\\1']
    assert found("保温杯", ranker="bm25") == ["c1", "c2"]


def test_the_vector_leg_finds_a_meaning(found):
    assert found("couch", ranker="vector")[0] == "s1"


def test_an_identifier_comes_first_however_it_is_spelt(found):
    assert [found(query)[0] for query in ("rtx4090", "RTX 4090", "rtx-4080")] == ["007", "007", "7"]


def test_phrases_and_exclusions(found):
    assert found("bread -ev")[0] == "t1"  # a flag, as the document has it
    assert found('"red kettle"') == ["k1"]
    assert found('"kitchen red"') == []  # two values of one list
    assert set(found("kettle -blue", ranker="bm25")) == {"k1", "k3"}


def test_spelling_is_corrected_with_the_rest_of_the_query(searcher):
    assert searcher.search("red ketle", ranker="blend")["corrected_query"] == "red kettle"
    assert searcher.search("sofa ketle", ranker="blend")["corrected_query"] is None


def test_query_syntax_is_only_text(found):
    assert found('table (OR) *:* {"match_all": {}} \\')[0] == 'q"\\1'
    assert found("", filters={"tags": "a:b"}) == ['q"\\1']
    assert found("", filters={"tags": "*"}) == []


def test_nonsense_finds_nothing_and_the_longest_query_is_answered(found):
    assert found("qzxv wkjh") == []
    assert "t1" in found(" ".join(f"w{n}" for n in range(400)) + " toaster", ranker="bm25", limit=200)
    assert found("".join(map(chr, range(0x4E00, 0x4E00 + 1990))) + "保温杯", ranker="bm25", count=True)[0] == "c1"


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ({"brand": "acme"}, {"k1", "k2", "k3"}),
        ({"brand": ["ÉCLAIR", "none"]}, {"t1", "s1"}),
        ({"brand": []}, set()),
        ({"tags": "red", "price": {"gt": 30}}, {"t1"}),
        ({"price": {"gte": 12, "lt": 30}}, {"k2", "c1"}),
        ({"price": [5, 40]}, {"c2", "t1"}),
        ({"added": 2021}, {"k2", "k3"}),
        ({"added": {"gt": "2021-06-30", "lte": "2022-10-12"}}, {"k3", "007"}),
    ],
)
def test_filters(found, filters, ids):
    assert set(found("", filters=filters, limit=50)) == ids


def test_filters_apply_inside_both_legs(found):
    assert found("garden chair", filters={"price": 249}, ranker="bm25") == ["f149"]
    assert set(found("garden chair", filters={"brand": "vidia"}, ranker="vector")) == {"007", "7"}
    assert found("couch", filters={"price": {"gt": 90}}, ranker="vector")[0] == "s1"


@pytest.mark.parametrize(
    ("scope", "count"),
    [
        (Scope(filter=(Condition("price", ranges=((("gte", 1000),),)),)), 1),  # one shard has none
        (Scope(filter=(Condition("brand", ("verde",), negated=True),)), 10),
        (Scope(filter=(Condition("rating", blank=True, negated=True),)), 10),
        (Scope(filter=(Condition("brand", ()),)), 0),
        (Scope(hidden=(Selection((Condition("supplier", ("east",)),)), Selection(ids=("s1",)))), 9),
        (Scope(required=(Phrase(("graphic", "card")),)), 1),
        (Scope(excluded=(Phrase(("garden", "chair")),)), 10),
    ],
)
def test_the_nearest_under_each_kind_of_scope_are_the_embedded_indexes(workspace, embedded, scope, count):
    ours, theirs = (assemble(each).retriever for each in (workspace, embedded))
    search = {"vector": VectorSearch(theirs.encoder.encode_query("garden seat"), 20)}
    found, expected = (each.index.reader().recall(search, scope)["vector"] for each in (ours, theirs))
    assert (set(found), found[:1], len(found)) == (set(expected), expected[:1], count)


def test_dozens_of_vector_searches_go_together(workspace, embedded):
    ours, theirs = (assemble(each).matcher.unrelated_cosine("kettle") for each in (workspace, embedded))
    assert ours == pytest.approx(theirs, abs=0.005)


def test_counts_and_facets(searcher):
    reply = searcher.search("kettle", facets=["brand", "tags"], ranker="blend")
    facets = {name: [(each["value"], each["count"]) for each in values] for name, values in reply["facets"].items()}
    assert (reply["total"], facets) == (3, {"brand": [("Acme", 3)], "tags": [("kitchen", 3), ("red", 1)]})
    assert [hit["related"] for hit in reply["hits"][:4]] == [False, False, False, True]
    assert searcher.search("red kettle", count=True, ranker="blend")["total"] == 1
    assert searcher.search("", count=True)["total"] == 160


def test_sorting_puts_blanks_last_and_browsing_sums_ranks(found):
    assert found("kettle", sort="price") == ["k2", "k1", "k3"]
    assert found("kettle", sort="-price") == ["k1", "k2", "k3"]
    assert found("", filters={"tags": "kitchen"})[-1] == "k3"
    assert set(found("", limit=5)) == {"t1", "k1", "k2", "c1", "c2"}


def test_paging_past_recall_neither_repeats_nor_skips(found):
    pages = [doc_id for offset in range(0, 160, 40) for doc_id in found("garden chair", offset=offset, limit=40)]
    assert sorted(pages) == sorted(row[0] for row in FILLER)


def test_a_hit_has_its_fields_and_snippet(searcher):
    hit = searcher.search("red kettle water", ranker="blend")["hits"][0]
    assert hit["fields"] == {"title": "Red kettle", "price": 30, "added": "2020-03-01", "tags": ["kitchen", "red"]}
    assert hit["snippet_highlight"]["html"] == "Boils <mark>water</mark> quickly"


def test_reranking_keeps_unknown_ids_in_place_and_obeys_filters(searcher):
    reply = searcher.rerank("kettle", ["s1", "new", "k1", "007"], filters={"price": {"lt": 1000}}, ranker="blend")
    assert [hit["id"] for hit in reply["hits"]] == ["k1", "new", "s1"]


def test_collapsing(found):
    assert len({"k1", "k2", "k3"} & set(found("kettle", collapse="brand"))) == 1


def test_rules(workspace, copy_of, configure):
    rules = [
        {"action": "hide", "where": {"supplier": "south"}},
        {"action": "bury", "where": {"tags": "red"}},
        {"action": "pin", "ids": ["c2", "s1"], "queries": ["steel kettle"]},
    ]
    hits = ltr.load(configure(copy_of(workspace).root, rules=rules).root).search("steel kettle", ranker="blend")["hits"]
    ids = [hit["id"] for hit in hits]
    assert (ids[:2], ids[-1], {"k2", "t1", "s1"} & set(ids)) == (["c2", "k3"], "k1", set())


@pytest.mark.parametrize("query", ["red kettle", "rtx 4090 card", "保温杯", "oak table 2018"])
def test_every_feature_is_as_on_the_embedded_index(workspace, embedded, query):
    ours, theirs = (assemble(each).retriever.gather(query, scope=Scope()) for each in (workspace, embedded))
    assert set(ours.ids) == set(theirs.ids)
    matrices = [compute_features(each, History()).values[np.argsort(each.ids)] for each in (ours, theirs)]
    np.testing.assert_allclose(*matrices, rtol=1e-4, atol=1e-5)


def test_a_sample_has_whole_documents(workspace, embedded):
    ours, theirs = (assemble(each).retriever.index.sample(500, 0).sort("_id") for each in (workspace, embedded))
    assert ours.equals(theirs)


def test_quotes_are_exact_and_a_flag_or_a_half_typed_word_is_understood(found, searcher, workspace):
    assert found("ket")[0] in ("k1", "k2", "k3")
    assert found('"steel kettles"') == ["k3"]
    assert "k1" not in found("kettle not red")
    assert searcher.search("kettle under $28", count=True, ranker="blend")["total"] == 1
    if not workspace.settings.cluster.attach:  # whose own analyzer decides
        assert (found('"steel kettle"'), found('"card slower"'), found('"card, slower"')) == ([], [], ["7"])
        assert found("kettle -kettle", ranker="bm25") == ["k3"]


@pytest.fixture
def sign_in(monkeypatch):
    monkeypatch.setenv("LTR_CLUSTER_PASSWORD", ADMIN[1])
    return partial(monkeypatch.setenv, "LTR_CLUSTER_USER")


def test_elasticsearch_is_attached_by_a_user_who_only_reads(elasticsearch, attached_vectors, sign_in):
    sign_in("admin")
    attach = attached_vectors(elasticsearch, {"type": "dense_vector", "dims": 384}, unit=False, name="theirs")
    sign_in("reader")
    with pytest.raises(ClusterError, match=r"lack the privilege for indices:admin/mappings/get\.$"):
        attach()
    sign_in("attacher")
    assert attach() == "attached+knn"


def test_elasticsearch_is_loaded_and_served_with_the_documented_privileges(elasticsearch, make_workspace, sign_in):
    sign_in("loader")
    workspace = make_workspace(
        ["lamp", "rug"], cluster={"hosts": elasticsearch, "index": "products", "timeout_ms": 60_000}
    )
    update_index(workspace, delete=["1"])
    sign_in("reader")
    assert [hit["id"] for hit in ltr.load(workspace.root).search("lamp rug")["hits"]] == ["0"]


def test_a_request_that_is_too_large_is_split_and_a_document_that_is_is_named(elasticsearch, new_name):
    """This server takes a megabyte."""
    cluster, name = Cluster(elasticsearch), new_name()
    cluster.call("PUT", f"/{name}", {"mappings": {"enabled": False}})
    sizes = {str(number): 300_000 for number in range(7)} | {"huge": 1_100_000, "last": 1}
    actions = [{"_index": name, "_id": key, "_source": {"text": "x" * size}} for key, size in sizes.items()]
    assert cluster.write(actions, attempts=1) == {"huge": "it is larger than the cluster's http.max_content_length"}
    cluster.call("POST", f"/{name}/_refresh")
    assert {hit["_id"] for hit in cluster.scan(name, {"_source": False})} == sizes.keys() - {"huge"}
