"""What every kind of index must do alike. With LTR_TEST_CLUSTER, `cluster` uses that one's k-NN if it has any."""

import json

import numpy as np
import pytest

import ltr
from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.features.model.assembly import assemble
from ltr.index.build.update import update_index
from ltr.index.interface import Scope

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


@pytest.fixture(scope="module", params=["embedded", "cluster", "attached", "opensearch k-NN", "elasticsearch k-NN"])
def workspace(request, embedded, copy_of, configure):
    if request.param == "embedded":
        yield embedded
        return
    cluster = {"hosts": request.getfixturevalue("hosts"), "index": request.getfixturevalue("new_name")(), "shards": 2}
    if request.param == "attached":
        documents = {row["id"]: {name: row[name] for name in COLUMNS} for row in ROWS}
        cluster |= {"index": request.getfixturevalue("users_index")(documents, MAPPING), "attach": True}
    cluster["timeout_ms"] = 60_000
    if "k-NN" not in request.param:
        update_index(workspace := configure(copy_of(embedded).root, cluster=cluster))
        yield workspace
        return
    with request.getfixturevalue("proxy")() as proxy:
        proxy.meddle = KnnStandIn(request.param.split()[0])
        update_index(workspace := configure(copy_of(embedded).root, cluster=cluster | {"hosts": proxy.hosts}))
        assert assemble(workspace).retriever.index.signature.kind == "cluster+knn"
        assert not list(workspace.indexes.glob("*/cluster/*/*.faiss"))
        yield workspace


class KnnStandIn:
    """Reads k-NN requests as each maker's reference writes them, and answers by exact search. It is no real server."""

    def __init__(self, maker):
        self.maker, self.vectors = maker, {}

    def __call__(self, request, forward):
        if request.path == "/":
            return 200, {
                "version": {"number": "8.15.0"} | ({"distribution": self.maker} if self.maker == "opensearch" else {})
            }
        if request.path.startswith("/_cat/plugins"):
            return 200, [{"component": "opensearch-knn"}]
        lines = [self.rewritten(json.loads(line)) for line in request.body.splitlines()]
        request.body = "".join(json.dumps(line) + "\n" for line in lines).encode()
        return forward(request)

    def rewritten(self, body):
        if nested := body.get("mappings", {}).get("properties", {}).pop("passages", None):
            vector = nested["properties"]["vector"]
            if self.maker == "opensearch":
                assert (vector["type"], vector["dimension"], body["settings"].pop("knn")) == ("knn_vector", 384, True)
            else:
                assert (vector["type"], vector["dims"]) == ("dense_vector", 384)
        if "passages" in body:
            self.vectors[body["id"]] = np.array([each["vector"] for each in body.pop("passages")])
        if self.maker == "elasticsearch" and (knn := body.pop("knn", None)):
            assert knn["field"] == "passages.vector" and knn["num_candidates"] >= knn["k"] >= body["size"]
            body["query"] = self.nearest(knn["query_vector"], knn.get("filter", []))
        elif self.maker == "opensearch" and (nested := body.get("query", {}).get("nested")):
            knn = nested["query"]["knn"]["passages.vector"]
            assert nested["path"] == "passages" and knn["k"] >= body["size"]
            body["query"] = self.nearest(knn["vector"], knn.get("filter", []))
        return body

    def nearest(self, query, allowed):
        scores = {doc_id: 1 + float((each @ query).max()) for doc_id, each in self.vectors.items()}
        should = [{"constant_score": {"filter": {"ids": {"values": [key]}}, "boost": v}} for key, v in scores.items()]
        return {"bool": {"filter": allowed, "should": should, "minimum_should_match": 1}}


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
