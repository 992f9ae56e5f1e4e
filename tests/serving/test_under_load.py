"""Releases, a backup and a kill, while visitors keep searching and clicking."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import httpx
import pytest

import ltr
from ltr.backup import back_up
from ltr.features.events.log import EventLog
from ltr.features.lifecycle.experiments import start_experiment, stop_experiment
from ltr.index.build.undo import undo_index
from ltr.index.build.update import update_index
from ltr.releases import promote, read_release, roll_back
from ltr.workspace import Workspace


@contextmanager
def visitors(client):
    """Yields the clicks acknowledged so far. Any failed request is raised at the end."""
    acknowledged, done = [], Event()

    def visit():
        while not done.is_set():
            reply = client.post("/search", json={"query": "kettle"}).raise_for_status().json()
            click = {"search_id": reply["search_id"], "doc_id": reply["hits"][1]["id"]}
            client.post("/feedback", json=click | {"action": "click"}).raise_for_status()
            acknowledged.append(tuple(click.values()))

    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(visit) for _ in range(4)]
        try:
            yield acknowledged
        finally:
            done.set()
        for visitor in running:
            visitor.result()


def clicks_in(workspace):
    return EventLog(workspace.events).impressions().filter("clicked").select("search_id", "doc_id").rows()


@pytest.mark.endurance
def test_every_worker_takes_up_each_release_and_no_request_fails(serve, champion_shop, copy_of, eventually, tmp_path):
    workspace = copy_of(champion_shop)
    model, best = read_release(workspace).model, ltr.load(workspace.root).search("kettle")["hits"][0]["id"]
    with serve(workspace) as service, visitors(service.client) as acknowledged:

        def everywhere(holds, **options):
            def replies():
                return (service.client.post("/search", json={"query": "kettle"} | options).json() for _ in range(30))

            return eventually(lambda: all(map(holds, replies())))

        update_index(workspace, delete=[best])
        assert everywhere(lambda reply: reply["hits"][0]["id"] != best)
        roll_back(workspace)
        assert everywhere(lambda reply: reply["model"] is None and best not in [hit["id"] for hit in reply["hits"]])
        promote(workspace, model, "")
        undo_index(workspace)
        assert everywhere(lambda reply: (reply["model"], reply["hits"][0]["id"]) == (model, best))
        start_experiment(workspace, "bm25", "auto", "interleave", 0.5, "clicks")
        assert everywhere(lambda reply: reply["ranker"] == "interleaved")
        stop_experiment(workspace)
        assert everywhere(lambda reply: reply["ranker"] == "lambdamart")

        service.client.put("/documents/new/1", json={"title": "Zorblax kettle", "price": "$5"}).raise_for_status()
        service.client.patch("/documents/new/1", json={"price": 0.25}).raise_for_status()
        with workspace.writing():  # as during a night's training
            service.client.delete(f"/documents/{best}").raise_for_status()
            assert everywhere(lambda reply: reply["hits"][0]["id"] != best)
        assert everywhere(lambda reply: [hit["id"] for hit in reply["hits"]] == ["new/1"], filters={"price": 0.25})

        before_backup = set(acknowledged)
        back_up(workspace, tmp_path / "copy")
    assert before_backup <= set(clicks_in(Workspace.open(tmp_path / "copy")))
    assert ltr.load(tmp_path / "copy").search("kettle")["model"] == model


def test_killing_the_service_loses_no_acknowledged_feedback(serve, plain_shop, copy_of, eventually):
    workspace = copy_of(plain_shop)
    with serve(workspace) as service, pytest.raises(httpx.TransportError), visitors(service.client) as acknowledged:
        assert eventually(lambda: len(acknowledged) > 200)
        service.client.put("/documents/last", json={"title": "Zorblax"}).raise_for_status()
        for process in [service.process, *service.process.children(recursive=True)]:
            process.kill()
    stored = clicks_in(workspace)
    assert set(acknowledged) <= set(stored)
    assert len(stored) == len(set(stored))
    assert update_index(workspace).documents == 401


def test_a_burst_on_a_workspace_with_no_model_is_answered_or_refused_cleanly(
    serve, indexed_shop, copy_of, configure, eventually
):
    workspace = configure(copy_of(indexed_shop).root, api={"queue_ms": 100})
    with serve(workspace) as service, ThreadPoolExecutor(64) as pool:

        def search(number):
            return service.client.post("/search", json={"query": f"quiet fan for room {number}"})

        replies = list(pool.map(search, range(256)))
        answers = [reply.json() for reply in replies if reply.status_code == 200]
        assert {(reply.status_code, reply.headers.get("retry-after")) for reply in replies} <= {(200, None), (503, "1")}
        assert all(answer["hits"] for answer in answers)
        assert any("under load" in answer["degraded"][-1] for answer in answers)
        assert eventually(lambda: search(0).json().get("ranker") == "cross-encoder")
