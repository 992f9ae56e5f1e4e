"""A real cluster: the one at LTR_TEST_CLUSTER, or else an OpenSearch that is started here."""

import json
import os
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from benchmarks.opensearch import opensearch
from ltr.index.cluster.client import Cluster

RUN = f"ltr-test-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def hosts(request):
    if address := os.environ.get("LTR_TEST_CLUSTER"):
        yield [address]
        for index in Cluster([address]).call("GET", f"/{RUN}-*"):
            Cluster([address]).call("DELETE", f"/{index}")
        return
    with opensearch(request.getfixturevalue("opensearch_home")) as nodes:
        yield nodes.hosts


@pytest.fixture(scope="session")
def new_name():
    return lambda: f"{RUN}-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def users_index(hosts, new_name):
    """users_index(documents by id, mapping) makes an index as a user would have, and returns its name."""

    def make(documents, properties):
        cluster, name = Cluster(hosts), new_name()
        cluster.call("PUT", f"/{name}", {"mappings": {"properties": properties}})
        assert not cluster.write([{"_index": name, "_id": key, "_source": each} for key, each in documents.items()])
        cluster.call("POST", f"/{name}/_refresh")
        return name

    return make


@pytest.fixture(scope="session")
def proxy(hosts):
    """Stands before the cluster. It records each request, and its `meddle(request, forward)` may change the answer."""
    if os.environ.get("LTR_TEST_CLUSTER"):
        pytest.skip("faults are only staged before a cluster of the tests' own")

    @contextmanager
    def running(tls=None):
        def forward(request):
            headers = {"content-type": request.headers.get("content-type", "application/json")}
            reply = client.request(request.method, request.path, content=request.body, headers=headers)
            return reply.status_code, reply.json()

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                request = SimpleNamespace(method=self.command, path=self.path, body=body, headers=self.headers)
                state.requests.append(request)
                status, reply = state.meddle(request, forward)
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_GET = do_PUT = do_POST = do_DELETE = answer

            def log_message(self, *_):
                pass

        with (
            ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
            httpx.Client(base_url=hosts[0], trust_env=False, timeout=60) as client,
        ):
            server.handle_error = lambda *_: None  # a client that gave up waiting
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            address = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
            state = SimpleNamespace(hosts=[address], requests=[], meddle=lambda request, forward: forward(request))
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            yield state
            server.shutdown()

    return running
