"""The real BentoML service, with two workers, started beside a user's own features.py and serving.py."""

import subprocess
import time
from contextlib import suppress

import httpx
import psutil
import pytest

import ltr
from ltr.features.events.log import EventLog
from ltr.releases import promote, read_release, roll_back


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return True
        time.sleep(0.2)
    return False


@pytest.fixture(scope="module")
def workspace(trained_shop, copy_of):
    workspace = copy_of(trained_shop)
    for name in ("features", "serving", "training"):
        (workspace.root / f"{name}.py").write_text("raise SystemExit('the user's module was imported')")
    return workspace


@pytest.fixture(scope="module")
def port(free_port):
    return free_port()


@pytest.fixture(scope="module")
def server(workspace, ltr_command, environment, port):
    command = [ltr_command, "serve", "--port", str(port), "--workers", "2"]
    with subprocess.Popen(command, cwd=workspace.root, env=environment, start_new_session=True) as process:
        yield psutil.Process(process.pid)
        process.terminate()


@pytest.fixture(scope="module")
def client(server, port):
    # A connection for each request, so that both workers get some.
    headers = {"connection": "close"}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=60) as client:
        assert eventually(lambda: client.get("/readyz").status_code == 200)
        yield client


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
        ("search", '{"query": "%s"}' % ("a" * 2001), "query"),
        ("search", "{", "body"),
        ("rerank", '{"query": "a"}', "ids"),
        ("feedback", '{"search_id": "a", "doc_id": "b", "action": "like"}', "action"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_request_names_its_field(client, route, body, field):
    refusal = client.post(f"/{route}", content=body, headers={"content-type": "application/json"})
    assert (refusal.status_code, refusal.json()["field"]) == (422, field)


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
        assert process.environ()["BENTOML_DO_NOT_TRACK"] == process.environ()["MLFLOW_DISABLE_TELEMETRY"] == "true"


def test_workers_take_up_a_rollback_and_a_promotion(client, workspace):
    def models():
        return {client.post("/search", json={"query": "fan", "ranker": "blend"}).json()["model"] for _ in range(20)}

    model = read_release(workspace).model
    roll_back(workspace)
    assert eventually(lambda: models() == {None})
    promote(workspace, model, "")
    assert eventually(lambda: models() == {model})
