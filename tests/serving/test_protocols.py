"""Cohere's, Jina's, TEI's and Metarank's routes on the real service."""

import json
import math

import cohere
import httpx
import pytest

from ltr.catalog.queue import EditQueue
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.erasure import forget
from ltr.features.events.scores import restored_scores
from ltr.serving.protocols.metarank_events import RANK_REQUEST

KEY = "admin-key"
TEXTS = [
    "Bananas are rich in potassium.",
    "Canberra is the capital of Australia.",
    "Sydney is a city in Australia.",
    "",
]
QUESTION = "what is the capital of australia"
AT = 1_700_000_000_000


@pytest.fixture(scope="module")
def workspace(make_workspace):
    return make_workspace(
        ["red lamp", "blue lamp", "oak table"],
        neural=True,
        models={"cross_encoder_budget_ms": 2000},
        context={"attributes": ["device"]},
    )


@pytest.fixture(scope="module")
def address(workspace, serve):
    with serve(workspace, LTR_ADMIN_KEY=KEY, LTR_PUBLIC_KEY="public") as service:
        yield str(service.client.base_url).rstrip("/")


@pytest.fixture(scope="module")
def metarank(address):
    """A client that knows only a base URL."""
    with httpx.Client(base_url=f"{address.replace('//', f'//ltr:{KEY}@')}/metarank", trust_env=False) as client:
        yield client


def client_of(kind, address, key=KEY):
    return kind(api_key=key, base_url=address, httpx_client=httpx.Client(trust_env=False, timeout=60))


def test_coheres_clients_rerank_with_the_cross_encoder(address):
    reply = client_of(cohere.ClientV2, address).rerank(model="rerank-v3.5", query=QUESTION, documents=TEXTS, top_n=2)
    assert ([each.index for each in reply.results], reply.meta.warnings) == ([1, 2], [])
    assert 1 >= reply.results[0].relevance_score > 0.9 > reply.results[1].relevance_score >= 0
    documents = [{"text": text} for text in TEXTS]
    reply = client_of(cohere.Client, address).rerank(query=QUESTION, documents=documents, return_documents=True)
    assert (len(reply.results), reply.results[0].document.text) == (4, TEXTS[1])


def test_a_long_text_is_judged_by_where_it_answers(address):
    texts = [TEXTS[2], "Bananas grow in bunches. " * 200 + TEXTS[1]]
    client = client_of(cohere.ClientV2, address)
    assert client.rerank(model="", query=QUESTION, documents=texts).results[0].index == 1
    assert client.rerank(model="", query=QUESTION, documents=texts, max_tokens_per_doc=50).results[0].index == 0


def test_past_the_budget_words_and_vectors_rank(address):
    texts = ["The seat of government down under.", *TEXTS[1:3], *["Bananas grow in bunches on tall plants. " * 8] * 900]
    reply = client_of(cohere.ClientV2, address).rerank(model="", query="capital Australia", documents=texts)
    scores = [each.relevance_score for each in reply.results]
    assert [each.index for each in reply.results[:3]] == [1, 2, 0]
    assert (len(scores), sorted(scores, reverse=True), scores[0] <= 1, scores[-1] >= 0) == (
        len(texts),
        scores,
        True,
        True,
    )
    assert "BM25 and vectors" in reply.meta.warnings[0]


def post(address, path, key=KEY, **body):
    return httpx.post(
        address + path, json=body, headers={"authorization": f"Bearer {key}"}, trust_env=False, timeout=60
    )


@pytest.mark.parametrize(
    ("options", "document"),
    [
        ({"model": "jina-reranker-v2-base-multilingual"}, {"text": TEXTS[1]}),
        ({"model": "jina-reranker-v2-base-multilingual", "return_documents": False}, None),
        ({"model": "rerank-v3.5"}, None),
    ],
)
def test_documents_come_back_by_default_for_jina_alone(address, options, document):
    documents = [TEXTS[0], {"text": TEXTS[1]}]
    reply = post(address, "/v1/rerank", query=QUESTION, documents=documents, top_n=1, **options).json()
    assert (reply["model"], reply["object"]) == ("cross-encoder", "list")
    assert [(each["index"], each.get("document")) for each in reply["results"]] == [(1, document)]


@pytest.mark.parametrize(
    ("options", "tokens"),
    [
        ({"documents": ["A loud drill", "A silent desk fan"], "top_n": 1}, 2 + 3 + 4),
        ({"documents": ["A fan, unplugged.", ""]}, 2 + len(["a", "fan", ",", "un", "##pl", "##ug", "##ged", "."])),
        ({"documents": ["fan " * 100], "max_tokens_per_doc": 10}, 2 + 10),
        ({"documents": ["fan " * 100] * 500}, 2 + 100 * 500),  # too many for the cross-encoder
        ({"documents": []}, 0),
    ],
)
def test_usage_counts_the_tokens_of_the_query_and_the_texts(address, options, tokens):
    assert post(address, "/v2/rerank", query="quiet fan", **options).json()["usage"] == {"total_tokens": tokens}


def test_teis_request_gets_a_bare_list_with_coheres_scores(address):
    wanted = post(address, "/v2/rerank", query=QUESTION, documents=TEXTS).json()
    reply = post(address, "/rerank", query=QUESTION, texts=TEXTS, truncate=True, model="any")
    assert reply.json() == [{"index": each["index"], "score": each["relevance_score"]} for each in wanted["results"]]
    assert reply.headers["ltr-ranker"] == "cross-encoder"
    assert int(reply.headers["x-compute-tokens"]) == wanted["usage"]["total_tokens"]
    raw = post(address, "/rerank", query=QUESTION, texts=TEXTS, raw_scores=True, return_text=True).json()
    assert raw[0]["text"] == TEXTS[1]
    assert [1 / (1 + math.exp(-each["score"])) for each in raw] == pytest.approx(
        [each["score"] for each in reply.json()]
    )


def test_the_blends_raw_scores_are_finite(address):
    reply = post(address, "/rerank", query="fan", texts=["fan", *["drill " * 100] * 500], raw_scores=True)
    assert reply.headers["ltr-ranker"] == "blend"
    assert all(math.isfinite(each["score"]) for each in reply.json())


@pytest.mark.parametrize(("direction", "first"), [("Right", 0), ("Left", 1), ("left", 1)])
def test_teis_truncation_direction_says_which_end_is_lost(address, direction, first):
    filler = " Bananas grow in bunches. " * 700
    texts = [TEXTS[1] + filler, filler + TEXTS[1]]
    reply = post(address, "/rerank", query=QUESTION, texts=texts, truncation_direction=direction, return_text=True)
    assert (reply.json()[0]["index"], reply.json()[0]["text"]) == (first, texts[first])


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"texts": ["a"]}, "query"),
        ({"query": "a", "texts": "a"}, "texts"),
        ({"query": "a", "texts": ["a"], "truncation_direction": "up"}, "truncation_direction"),
        ({"query": "a", "texts": ["a"], "ids": ["0"]}, "texts"),
        ({"query": "a"}, "ids"),
    ],
)
def test_a_bad_rerank_names_its_field(address, body, field):
    reply = post(address, "/rerank", **body)
    assert (reply.status_code, reply.json()["field"]) == (422, field)


def test_the_public_key_reranks_ids_but_not_texts(address):
    assert post(address, "/rerank", "public", query="oak", ids=["0", "2"]).json()["hits"][0]["id"] == "2"
    refused = post(address, "/rerank", "public", query="oak", texts=["oak"])
    assert (refused.status_code, refused.json()["field"]) == (403, "texts")


def test_with_no_keys_and_no_models_texts_are_ranked_and_words_are_counted(make_workspace, serve):
    with serve(make_workspace(["lamp"]), as_admin=False, workers=1) as service:
        reply = service.client.post("/rerank", json={"query": "fan", "texts": ["A drill", "A fan, unplugged."]})
    assert reply.json() == [{"index": 1, "score": 1}, {"index": 0, "score": 0}]
    assert int(reply.headers["x-compute-tokens"]) == 1 + 2 + 3


def test_the_public_key_opens_neither(address):
    with pytest.raises(cohere.ForbiddenError):
        client_of(cohere.ClientV2, address, "public").rerank(model="", query="a", documents=["a"])
    assert httpx.post(f"{address}/metarank/feedback", auth=("", "public"), trust_env=False).status_code == 403
    assert httpx.get(f"{address}/info", auth=("", KEY), trust_env=False).status_code == 401


def ranking(name, *ids, **more):
    return {
        "event": "ranking",
        "id": name,
        "timestamp": AT,
        "items": [{"id": each, "relevancy": 1} for each in ids],
        **more,
    }


def test_rank_keeps_an_unknown_item_in_its_place_and_records_nothing(metarank, workspace):
    event = ranking("unrecorded", 2, "new", "0", fields=[{"name": "query", "value": "red lamp"}])
    items = metarank.post("/rank/xgboost", json=event).raise_for_status().json()["items"]
    assert [(each["item"], list(each)) for each in items] == [(name, ["item", "score"]) for name in ("0", "new", "2")]
    assert items[0]["score"] >= items[1]["score"] >= items[2]["score"]
    assert EventLog(workspace.events).live.searches(ids=["unrecorded"]).is_empty()


def test_relevancy_is_a_score_of_the_callers(metarank, workspace):
    items = [
        {"id": "0", "relevancy": 2.5, "fields": [{"name": "bm25", "value": 7}]},
        {"id": "1", "relevancy": 9, "fields": [{"name": "relevancy", "value": 0}]},
        {"id": "2", "relevancy": None},
    ]
    event = ranking("scored") | {"items": items}
    wanted = {"relevancy": {"0": 2.5, "1": 0}, "bm25": {"0": 7}}
    assert RANK_REQUEST.validate_python(event).as_rerank(workspace.settings).engine_scores.by_name == wanted
    metarank.post("/feedback", json=event).raise_for_status()
    page = EventLog(workspace.events).impressions().filter(search_id="scored")
    assert restored_scores(page["doc_id", "scores"].rows()).by_name == wanted
    refused = metarank.post("/rank/default", json=event | {"items": [{"id": "0", "relevancy": "high"}]})
    assert (refused.status_code, refused.json()["field"]) == (422, "items.0.relevancy")


def test_metaranks_health_route_needs_no_key(address):
    reply = httpx.get(f"{address}/metarank/health", trust_env=False)
    assert (reply.status_code, reply.content) == (200, b"")


def test_a_rankings_declared_fields_are_logged_and_others_are_ignored(metarank, workspace):
    named = {"device": "Phone", "source": "home", "filters.brand": ["acme"]}
    event = ranking("asked", "0", "1", fields=[{"name": name, "value": value} for name, value in named.items()])
    assert len(metarank.post("/rank/default", json=event).raise_for_status().json()["items"]) == 2
    metarank.post("/feedback", json=event).raise_for_status()
    assert EventLog(workspace.events).live.searches(ids=["asked"]).select("request", "sender").rows() == [
        ('{"context":{"device":"phone"},"filters":{"brand":"acme"},"rerank":true}', "admin")
    ]
    refused = metarank.post("/feedback", json=ranking("x", "0", fields=[{"name": "filters", "value": "brand:acme"}]))
    assert (refused.status_code, refused.json()["field"]) == (422, "filters")


@pytest.mark.parametrize(("key", "sender"), [("public", "public"), (KEY, "admin")])
def test_a_search_is_logged_with_the_role_of_its_key(address, workspace, key, sender):
    search = {"json": {"query": "lamp", "context": {"device": "tv"}}, "headers": {"authorization": f"Bearer {key}"}}
    search_id = httpx.post(f"{address}/search", **search, trust_env=False).json()["search_id"]
    logged = EventLog(workspace.events).live.searches(ids=[search_id])
    assert logged.select("request", "sender").rows() == [('{"context":{"device":"tv"}}', sender)]


def test_feedback_takes_a_stream_in_any_order_and_twice_changes_nothing(metarank, workspace):
    click = {
        "event": "interaction",
        "id": "c",
        "ranking": "r",
        "item": "1",
        "type": "click",
        "timestamp": str(AT + 5000),
    }
    elsewhere = click | {"id": "d", "ranking": None, "item": "2", "user": "ann"}
    unused = [
        {"event": "user", "id": "e", "user": "ann", "timestamp": "2023-11-14T22:13:20Z"},
        click | {"type": "dislike"},
    ]
    events = [click, ranking("r", "0", "1", user="ann"), elsewhere, *unused]
    for body in ("\n".join(map(json.dumps, events)), json.dumps(events)):
        reply = metarank.post("/feedback", content=body).json()
        assert (reply["accepted"], reply["updated"], reply["status"]) == (5, 3, "ok")
    log = EventLog(workspace.events)
    shown = log.impressions().filter(search_id="r")
    assert (shown["doc_id", "clicked"].rows(), shown["timestamp"].dt.epoch("ms")[0]) == (
        [("0", False), ("1", True)],
        AT,
    )
    met = log.visitors.before(shown["acted_at"].max().replace(second=59), "ann", None)
    assert {doc: each.clicks for doc, each in met.items()} == {"0": 0, "1": 1, "2": 1}


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        ({"event": "ranking", "id": "x", "timestamp": AT}, "1.ranking.items"),
        (ranking("x", timestamp=9e12), "1.timestamp"),
    ],
)
def test_one_bad_event_is_named_and_stores_none(metarank, workspace, bad, field):
    reply = metarank.post("/feedback", json=[ranking("good", "0"), bad])
    assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert EventLog(workspace.events).live.searches(ids=["good"]).is_empty()


def test_a_click_stamped_by_a_slow_clock_is_not_in_its_own_pages_past(metarank, workspace):
    click = {"event": "interaction", "id": "c", "ranking": "slow", "item": "1", "type": "click", "user": "bo"}
    metarank.post("/feedback", json=click | {"timestamp": AT - 25_000}).raise_for_status()
    metarank.post("/feedback", json=ranking("slow", "0", "1", user="bo")).raise_for_status()
    log = EventLog(workspace.events)
    assert log.visitors.before(log.live.searches(ids=["slow"])["timestamp"][0], "bo", None) == {}
    item = {"event": "item", "id": "e", "timestamp": AT, "item": "0", "fields": [{"name": "title", "value": "rug"}]}
    queued = EditQueue(workspace.edit_queue).after(0).last
    assert metarank.post("/feedback", json=[item, ranking("slow", "0", user="cy")]).status_code == 422
    assert EditQueue(workspace.edit_queue).after(queued).changes == []


def test_a_forgotten_persons_events_cannot_be_played_again(metarank, workspace):
    forget(EventLog(workspace.events), "di")
    events = [ranking("again", "0", user="di"), ranking("other", "0", user="ed")]
    assert metarank.post("/feedback", json=events).json()["updated"] == 1
    assert EventLog(workspace.events).live.searches(ids=["again", "other"])["user_id"].to_list() == ["ed"]


@pytest.mark.parametrize(("kind", "name"), [("item", "kettle"), ("metadata", "toaster")])
def test_an_item_event_adds_to_the_index(metarank, address, eventually, kind, name):
    fields = [{"name": "title", "value": f"green {name}"}, {"name": "not in the catalog", "value": 1}]
    metarank.post("/feedback", json={"event": kind, "id": "e", "timestamp": AT, "item": name, "fields": fields})

    def found():
        search = {"json": {"query": name, "log": False}, "headers": {"authorization": "Bearer public"}}
        return [hit["id"] for hit in httpx.post(f"{address}/search", **search, trust_env=False).json()["hits"]][:1] == [
            name
        ]

    assert eventually(found)


def test_a_pasted_stack_trace_is_cut_and_not_refused(address):
    trace = "".join(f"\tat com.atlas.Map.find{number}(Map.java:{number})\n" for number in range(200))
    query = f"LookupException: no capital of Australia\n{trace}"
    assert client_of(cohere.ClientV2, address).rerank(model="any", query=query, documents=TEXTS).results[0].index == 1
