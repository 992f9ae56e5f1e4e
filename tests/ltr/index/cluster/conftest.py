"""A real cluster: the one at LTR_TEST_CLUSTER, or else an OpenSearch that is started here. Also an Elasticsearch."""

import json
import os
import threading
import uuid
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import yaml

import ltr
from benchmarks.opensearch import ADMIN, opensearch
from ltr.features.model.assembly import assemble
from ltr.index.cluster.client import Cluster

RUN = f"ltr-test-{uuid.uuid4().hex[:8]}"
# Elasticsearch's users, with the privileges that the docs list. Each also has those of `anonymous`.
ROLES = {
    "anonymous": {"indices": [{"names": [f"{RUN}-*"], "privileges": ["read", "write", "manage"]}]},
    "reader": {"indices": [{"names": ["theirs", "products-*"], "privileges": ["read"]}]},
    "attacher": {"indices": [{"names": ["theirs"], "privileges": ["read", "view_index_metadata"]}]},
    "loader": {"indices": [{"names": ["products", "products-*"], "privileges": ["read", "write", "manage"]}]},
}


@pytest.fixture(scope="session")
def hosts(request):
    if address := os.environ.get("LTR_TEST_CLUSTER"):
        yield [address]
        for index in Cluster([address]).call("GET", f"/{RUN}-*"):
            Cluster([address]).call("DELETE", f"/{index}")
        return
    plugin = os.environ.get("LTR_TEST_OPENSEARCH_KNN")
    with opensearch(request.getfixturevalue("opensearch_home"), plugin=plugin and Path(plugin)) as nodes:
        yield nodes.hosts


@pytest.fixture(scope="session")
def knn_hosts(hosts):
    if not (os.environ.get("LTR_TEST_OPENSEARCH_KNN") or os.environ.get("LTR_TEST_CLUSTER")):
        pytest.skip("LTR_TEST_OPENSEARCH_KNN does not name the k-NN plugin")
    return hosts


@pytest.fixture(scope="session")
def elasticsearch():
    """Its hosts. Security is on, with the users of `ROLES`.

    This distribution lacks the module that answers `GET /`, so the release's number is read from the node instead.
    """
    if not (folder := os.environ.get("LTR_TEST_ELASTICSEARCH")):
        pytest.skip("LTR_TEST_ELASTICSEARCH does not name an Elasticsearch to start")
    call = Cluster.call

    def with_root(cluster, method, path, *body, **options):
        if path != "/" or cluster.hosts != nodes.hosts:
            return call(cluster, method, path, *body, **options)
        (node,) = httpx.get(f"{nodes.hosts[0]}/_nodes/os", auth=ADMIN, trust_env=False).json()["nodes"].values()
        return {"version": {"number": node["version"]}}

    users = {"admin": "superuser", "reader": "reader", "attacher": "attacher", "loader": "loader"}
    config = {
        "roles.yml": yaml.safe_dump(ROLES),
        "users": "".join(f"{user}:{ADMIN[1]}\n" for user in users),
        "users_roles": "".join(f"{role}:{user}\n" for user, role in users.items()),
    }
    with opensearch(Path(folder), config=config) as nodes, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cluster, "call", with_root)
        yield nodes.hosts


@pytest.fixture(scope="session")
def new_name():
    return lambda: f"{RUN}-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def users_index(hosts, new_name):
    """users_index(documents by id, mapping) makes an index as a user would have, and returns its name."""

    def make(documents, properties, settings=None, hosts=hosts, name=None):
        cluster, name = Cluster(hosts), name or new_name()
        cluster.call("PUT", f"/{name}", {"mappings": {"properties": properties}, "settings": settings or {}})
        assert not cluster.write([{"_index": name, "_id": key, "_source": each} for key, each in documents.items()])
        cluster.call("POST", f"/{name}/_refresh")
        return name

    return make


@pytest.fixture(scope="session")
def attached_vectors(users_index, make_workspace):
    """attached_vectors(hosts, mapping, unit=...) makes a user's index with the encoder's vectors, or multiples of them.

    It returns attach(), which checks the nearest against exact cosines and returns the kind of index.
    """
    things = ["sofa", "kettle", "lamp", "bicycle", "novel", "hammer", "violin", "tent", "bench", "stool"]
    titles = [f"{colour} {thing}" for colour in ("red", "blue", "green") for thing in things]

    @cache
    def encoder():
        return assemble(make_workspace(["lamp"], neural=True, models={"cross_encoder": ""})).retriever.encoder

    def make(hosts, mapping, *, unit, name=None):
        vectors = np.array([encoder().encode_passage(title) for title in titles])
        lengths = np.ones(len(titles)) if unit else np.random.default_rng(0).uniform(0.2, 5, len(titles))
        documents = {
            str(row): {"title": title, "colour": title.split()[0], "vector": (vectors[row] * lengths[row]).tolist()}
            for row, title in enumerate(titles)
        }
        properties = {"title": {"type": "text"}, "colour": {"type": "keyword"}, "vector": mapping}
        settings = {"knn": True} if mapping["type"] == "knn_vector" else {}
        name = users_index(documents, properties, settings, hosts, name)

        def attach(through=hosts):
            workspace = make_workspace(
                ["unread"],
                columns={"title": "title", "colour": "keyword", "vector": "vector"},
                neural=True,
                models={"cross_encoder": ""},
                recall={"vector_depth": 3},
                cluster={"hosts": through, "index": name, "attach": True, "timeout_ms": 60_000},
            )
            searcher = ltr.load(workspace.root)
            best = np.argsort(-vectors @ encoder().encode_query("couch").values).tolist()
            for filters, rows in ((None, best), ({"colour": "blue"}, [row for row in best if "blue" in titles[row]])):
                hits = searcher.search("couch", ranker="vector", filters=filters)["hits"]
                assert [hit["id"] for hit in hits] == list(map(str, rows[:3]))
            return searcher.cascade.retriever.index.signature.kind

        return attach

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
