"""The real service behind a real proxy, on a really full disk, and when it is killed or kept waiting."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

import ltr
from ltr.features.events.log import EventLog
from ltr.runtime.ports import require_free_port
from ltr.workspace import Workspace

NGINX = """
daemon off; pid {folder}/pid; error_log {folder}/errors; events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder};
    fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {service}; proxy_http_version 1.1; }} }}
}}
"""


@pytest.fixture(scope="module")
def workspace(make_workspace):
    return make_workspace([f"lamp {number}" for number in range(1200)])


@pytest.fixture(scope="module")
def service(serve, workspace):
    with serve(workspace, as_admin=False) as running:
        yield running


@pytest.fixture(scope="module")
def stalled(service):
    """Opened first, so that they are kept waiting while the other tests run."""
    beginnings = [b"", b"POST /search HTTP/1.1\r\nHo", b"POST /search HTTP/1.1\r\nHost: localhost\r\n"]
    beginnings[2] += b"Content-Type: application/json\r\nContent-Length: 50\r\n\r\n{"
    connections = [socket.create_connection(("127.0.0.1", service.client.base_url.port), 90) for _ in beginnings]
    for connection, beginning in zip(connections, beginnings, strict=True):
        connection.sendall(beginning)
    return connections


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_behind_nginx_a_caller_with_no_key_only_searches_and_clicks(
    service, stalled, workspace, tmp_path, free_port, eventually
):
    port = free_port()
    (tmp_path / "conf").write_text(NGINX.format(folder=tmp_path, port=port, service=str(service.client.base_url)))
    with (
        subprocess.Popen(["nginx", "-e", tmp_path / "errors", "-c", tmp_path / "conf"]) as nginx,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        try:
            assert eventually(lambda: client.get("/readyz").is_success, 20)
            reply = client.post("/search", json={"query": "lamp", "ranker": "bm25"}).json()
            click = {"search_id": reply["search_id"], "doc_id": reply["hits"][0]["id"], "action": "click"}
            assert client.post("/feedback", json=click).status_code == 200
            event = {"id": "e", "timestamp": "2025-01-01T00:00:00Z", "item": "1", "user": "u"}
            requests = [
                ("DELETE", "/documents/1199", None),
                ("GET", "/metrics", None),
                ("POST", "/search", {"query": "lamp", "explain": True}),
                ("POST", "/feedback", click | {"action": "purchase"}),
                ("POST", "/metarank/rank/any?explain=true", event | {"items": [{"id": "1"}]}),
                ("POST", "/metarank/feedback", event | {"event": "item", "fields": [{"name": "title", "value": "x"}]}),
                ("POST", "/metarank/feedback", event | {"event": "interaction", "type": "purchase"}),
            ]
            for status, key in ((403, "a guess"), (200, workspace.admin_key.read_text())):
                headers = {"authorization": f"Bearer {key}"}
                replies = [client.request(verb, path, json=body, headers=headers) for verb, path, body in requests]
                assert [reply.status_code for reply in replies] == [status] * len(requests)
        finally:
            nginx.terminate()
    assert workspace.admin_key.stat().st_mode & 0o777 == 0o600


def test_what_a_browsers_request_stores_is_in_proportion_to_its_size(service, workspace):
    def stored():
        return sum(path.stat().st_size for path in workspace.events.glob("live.sqlite*"))

    ids = [str(number) for number in range(1200)]
    scores = {f"{number:x<500}": [1] * len(ids) for number in range(20)}
    before = stored()
    reranked = service.client.post("/rerank", json={"query": "lamp", "ids": ids, "scores": scores})
    assert reranked.status_code == 200
    assert stored() - before < 2 * len(reranked.request.content)

    reply = service.client.post("/search", json={"query": "lamp", "limit": 2000}).json()
    click = {"search_id": reply["search_id"], "doc_id": reply["hits"][1000]["id"], "action": "click"}
    assert service.client.post("/feedback", json=click).status_code == 200
    logged = EventLog(workspace.events).live.searches(ids=[reply["search_id"]])
    assert logged["doc_ids"].list.len().item() == 200


def test_a_stalled_connection_is_closed(stalled):
    for connection in stalled:
        with connection, suppress(ConnectionResetError):
            assert connection.recv(100) == b""


def test_damage_to_the_index_ends_readiness_and_a_killed_supervisor_frees_the_port(service, workspace, eventually):
    client = service.client
    assert eventually(lambda: not ltr.Pipeline(workspace.root).status().edits_waiting)
    documents = ltr.Pipeline(workspace.root).status().documents
    assert eventually(lambda: {client.get("/info").json()["documents"] for _ in range(10)} == {documents})
    for path in workspace.indexes.glob("*/*/terms.parquet"):
        path.write_bytes(b"x")
    assert eventually(lambda: {client.get("/readyz").status_code for _ in range(10)} == {503})
    assert eventually(lambda: client.get("/metarank/health").status_code == 503)
    assert client.post("/search", json={"query": "lamp"}).status_code == 503

    workers = service.process.children()
    service.process.kill()
    assert eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in workers), 20)
    require_free_port("127.0.0.1", client.base_url.port)


@pytest.fixture
def small_disk(tmp_path):
    mounting = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "small", tmp_path], capture_output=True)
    if mounting.returncode:
        pytest.skip("this machine allows no mount")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_on_a_full_disk_search_goes_on_and_feedback_is_refused(serve, make_workspace, small_disk):
    workspace = Workspace.open(shutil.copytree(make_workspace(["lamp"]).root, small_disk / "shop"))
    with serve(workspace) as service:
        client = service.client
        first = client.post("/search", json={"query": "lamp"}).json()
        workers = service.process.children()
        with suppress(OSError):
            (small_disk / "filler").write_bytes(bytes(5_000_000))
        assert shutil.disk_usage(small_disk).free == 0
        cart = {"search_id": first["search_id"], "doc_id": "0", "action": "add_to_cart"}
        for _ in range(10):
            assert client.post("/feedback", json=cart).status_code == 503
            assert client.post("/search", json={"query": "lamp"}).json()["hits"] == first["hits"]
        assert service.process.children() == workers
        (small_disk / "filler").unlink()
        assert client.post("/feedback", json=cart).status_code == 200


@pytest.mark.slow
def test_the_number_of_cores_keeps_to_a_containers_quota():
    quota = "mount -t tmpfs quota /sys/fs/cgroup && echo '100000 100000' > /sys/fs/cgroup/cpu.max"
    if len(os.sched_getaffinity(0)) < 2 or subprocess.run(["unshare", "--mount", "sh", "-c", quota]).returncode:
        pytest.skip("this machine has one core, or allows no mount")
    count = f"{sys.executable} -c 'from ltr.runtime.cores import CORES; print(CORES)'"
    assert subprocess.check_output(["unshare", "--mount", "sh", "-c", f"{quota} && {count}"]) == b"1\n"
