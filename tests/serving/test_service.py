"""The real BentoML service, with two workers, started beside a user's own features.py and serving.py."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import ltr
from ltr.features.events.log import EventLog, with_query_keys
from ltr.training.data.steering import ORIGINS, with_sources
from ltr.training.data.traffic import usable_traffic

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def workspace(trained_shop, copy_of):
    workspace = copy_of(trained_shop)
    for name in ("features", "serving", "training"):
        (workspace.root / f"{name}.py").write_text("raise SystemExit('a local module was imported')")
    return workspace


@pytest.fixture(scope="module")
def service(serve, workspace):
    with serve(workspace) as running:
        yield running


@pytest.fixture(scope="module")
def server(service):
    return service.process


@pytest.fixture(scope="module")
def client(service):
    return service.client


def test_the_service_answers_as_the_library_does(client, workspace):
    served = client.post("/search", json={"query": "quiet fan", "log": False}).json()
    local = ltr.load(workspace.root).search("quiet fan")
    assert (served["ranker"], served["model"], served["degraded"]) == ("lambdamart", local["model"], [])
    assert served["hits"] == local["hits"]
    ids = [hit["id"] for hit in served["hits"]]
    assert client.post("/rerank", json={"query": "quiet fan", "ids": ids[::-1]}).json()["hits"] == served["hits"]


def test_what_was_shown_and_clicked_reaches_the_event_log(client, workspace):
    reply = client.post("/search", json={"query": "kettle", "limit": 3, "session_id": "s"}).json()
    click = {"search_id": reply["search_id"], "doc_id": reply["hits"][1]["id"], "action": "click"}
    assert [client.post("/feedback", json=click).status_code for _ in range(3)] == [200] * 3
    rows = EventLog(workspace.events).impressions().filter(search_id=reply["search_id"])
    assert rows.select("doc_id", "position", "clicked", "model").rows() == [
        (hit["id"], position, position == 2, reply["model"]) for position, hit in enumerate(reply["hits"], start=1)
    ]


def test_an_unlogged_search_leaves_no_event_and_takes_no_feedback(client):
    reply = client.post("/search", json={"query": "kettle", "log": False}).json()
    click = {"search_id": reply["search_id"], "doc_id": reply["hits"][0]["id"], "action": "click"}
    refusal = client.post("/feedback", json=click)
    assert (refusal.status_code, refusal.json()["field"]) == (404, "search_id")


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("search", "{}", "query"),
        ("search", '{"query": "a", "limit": 0}', "limit"),
        ("search", '{"query": "a", "ranker": "best"}', "ranker"),
        ("search", '{"query": "a", "ranker": "given"}', "ranker"),
        ("search", '{"query": "a", "limt": 3}', "limt"),
        ("search", '{"query": "a", "filters": {"cost": 1}}', "filters.cost"),
        ("search", '{"query": "\\ud800"}', "query"),
        ("search", '{"query": "%s"}' % ("a" * 100_001), "query"),
        ("search", "{", "body"),
        ("rerank", '{"query": "a"}', "ids"),
        ("feedback", '{"doc_id": "b", "action": "purchase"}', "search_id"),
        ("feedback", '{"search_id": "a", "doc_id": "b", "action": "like"}', "action"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_request_names_its_field(client, route, body, field):
    refusal = client.post(f"/{route}", content=body, headers={"content-type": "application/json"})
    assert (refusal.status_code, refusal.json()["field"]) == (422, field)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://another.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "rebound.example"}, 403),
        ({"x-forwarded-for": "203.0.113.9"}, 403),
        ({"forwarded": "for=203.0.113.9"}, 403),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
    ],
)
def test_another_sites_page_cannot_call_a_service_with_no_keys(client, headers, status):
    reply = client.post("/search", json={"query": "kettle", "log": False}, headers=headers | {"authorization": ""})
    assert reply.status_code == status


def test_the_metrics_add_up_both_workers(client):
    def read():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return Counter(
            {
                (s.name, *(value for _, value in sorted(s.labels.items(), reverse=True))): s.value
                for family in families
                for s in family.samples
            }
        )

    before = read()
    for query in ["a lamp for counting"] * 30 + ["xqzvwk"] * 10:
        client.post("/search", json={"query": query, "log": False})
    now = read()
    added = now - before
    assert added["ltr_searches_total", "lambdamart"] == added["ltr_stage_seconds_count", "total"] == 40
    assert added["ltr_zero_results_total",] == added["ltr_leg_hits_bucket", "bm25", "0.0"] == 10
    assert 36 <= added["ltr_recall_cache_total", "hit"] <= 38
    assert (now["ltr_documents",], now["ltr_model_age_seconds",] > 0) == (400, True)


def test_the_alerts_and_the_dashboard_use_only_metrics_that_exist(client):
    client.post("/search", json={"query": "kettle", "ranker": "cross-encoder", "log": False})
    exposed = set(re.findall(r"ltr_\w+", client.get("/metrics").text + (ROOT / "serving/prometheus.py").read_text()))
    for file in (ROOT / "monitoring").iterdir():
        used = set(re.findall(r"ltr_\w+", file.read_text()))
        assert used
        assert {name for name in used if not {name, name.removesuffix("_total")} & exposed} == set()


def test_a_huge_body_is_refused(client):
    assert client.post("/search", json={"query": "a" * 2_100_000}).status_code == 413


def test_the_routes_are_documented_and_measured(client):
    assert {"/search", "/rerank", "/feedback"} <= set(client.get("/openapi.json").json()["paths"])
    assert [client.get(path, follow_redirects=True).status_code for path in ("/", "/docs", "/metrics")] == [200] * 3


def test_it_listens_on_loopback_and_sends_no_usage_data(client, server):
    processes = [server, *server.children(recursive=True)]
    listening = {c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"}
    assert listening == {"127.0.0.1"}
    for process in processes:
        variables = process.environ()
        assert variables["BENTOML_DO_NOT_TRACK"].lower() == variables["MLFLOW_DISABLE_TELEMETRY"] == "true"


def test_a_caller_says_what_was_seen_and_reports_a_purchase_with_no_search(client, workspace):
    reply = client.post("/search", json={"query": "lamp", "user_id": "ada"}).json()
    search, ids = {"search_id": reply["search_id"]}, [hit["id"] for hit in reply["hits"]]
    for route, body in (
        ("/seen", search | {"doc_ids": [ids[0], ids[2]]}),
        ("/feedback", search | {"doc_id": ids[2], "action": "click"}),
        ("/feedback", {"user_id": "ada", "doc_id": ids[2], "action": "purchase", "value": 30}),
    ):
        client.post(route, json=body).raise_for_status()
    rows = EventLog(workspace.events).impressions().filter(**search)
    assert rows.select("doc_id", "position", "value").rows() == [(ids[0], 1, None), (ids[2], 2, 30)]


def test_a_batch_stores_what_it_can_and_names_the_rest(client, workspace):
    reply = client.post("/search", json={"query": "kettle", "limit": 3}).json()
    first, second, _ = (hit["id"] for hit in reply["hits"])
    events = [
        {"search_id": "unknown", "doc_id": first, "action": "click"},
        {"search_id": reply["search_id"], "doc_ids": [first, second]},
        {"search_id": reply["search_id"], "doc_id": second, "action": "click"},
    ]
    assert [each["index"] for each in client.post("/feedback", json=events).json()["refused"]] == [0]
    rows = EventLog(workspace.events).impressions().filter(search_id=reply["search_id"])
    assert rows.select("doc_id", "clicked").rows() == [(first, False), (second, True)]
    assert client.post("/feedback", json=[events[0] | {"action": "hover"}]).json()["field"] == "0.action"
    assert client.post("/feedback", json=events * 40).status_code == 422


def test_the_examples_in_the_openapi_page_are_accepted(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    routes = {
        "SearchRequest": "/search",
        "RerankRequest": "/rerank",
        "SuggestRequest": "/suggest",
        "Feedback": "/feedback",
    }
    for name, path in routes.items():
        assert client.post(path, json=schemas[name]["examples"][0]).status_code == 200, name


def test_a_similar_list_takes_clicks_and_teaches_no_ranking(client, workspace):
    original = client.post("/search", json={"query": "kettle", "log": False}).json()["hits"][0]["id"]
    reply = client.post("/similar", json={"id": original}).json()
    assert "kettle" in reply["hits"][0]["fields"]["title"].lower()
    click = {"search_id": reply["search_id"], "doc_id": reply["hits"][0]["id"], "action": "click"}
    assert client.post("/feedback", json=click).status_code == 200
    rows = with_query_keys(EventLog(workspace.events).impressions()).filter(search_id=reply["search_id"])
    sourced = with_sources(rows, EventLog(workspace.events).live.searches(columns=ORIGINS))
    traffic = usable_traffic(sourced, ltr.load(workspace.root).cascade.retriever.index, np.zeros(0))
    assert (traffic.shown.height, traffic.left_out["similar_lists"]) == (0, 1)
    assert client.post("/similar", json={"id": "none"}).status_code == client.get("/documents/none").status_code == 404
