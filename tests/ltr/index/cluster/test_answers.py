"""How many round trips a search takes, what it says when they go wrong, and what they carry."""

import base64
import hashlib
import hmac
import json
import logging
import ssl
import subprocess
import time
from types import SimpleNamespace
from urllib.parse import quote

import pytest

import ltr
from ltr.errors import ClusterError, InputError
from ltr.features.model.assembly import assemble
from ltr.index.build.update import update_index
from ltr.index.cluster.client import Cluster

ROWS = [
    {"title": f"{colour} lamp RTX-40{n}0", "colour": colour, "price": n}
    for n, colour in enumerate(["red", "blue"] * 20)
]
RULES = [{"action": "bury", "where": {"colour": "blue"}}, {"action": "hide", "ids": ["2"]}]


@pytest.fixture(scope="module")
def served(make_workspace, proxy, new_name):
    with proxy() as before:
        before.workspace = make_workspace(
            ROWS,
            columns={"title": "title", "colour": "keyword", "price": "number"},
            neural=True,
            models={"cross_encoder": ""},
            cluster={"hosts": before.hosts, "index": new_name(), "timeout_ms": 60_000},
        )
        yield before


@pytest.fixture
def cluster(served):
    working = served.meddle
    served.requests.clear()
    yield served
    served.meddle = working


def search(workspace, query="red lamp", **options):
    return ltr.load(workspace.root).search(query, ranker="blend", **options)


def warmed(cluster, workspace):
    """A process's first search also learns how near unrelated queries get."""
    searcher = ltr.load(workspace.root)
    searcher.search("blue", ranker="blend")
    cluster.requests.clear()
    return searcher


def first_leg_is(change):
    def meddle(request, forward):
        status, reply = forward(request)
        if b'"term":{"terms"' in request.body:
            reply["responses"][0] = change(reply["responses"][0])
        return status, reply

    return meddle


@pytest.mark.parametrize(("query", "trips"), [("red lamp", 2), ('"red lamp" -green', 2), ("rtx-4040 lamp", 3)])
@pytest.mark.slow
def test_a_search_with_filters_rules_and_snippets_takes_two_round_trips(cluster, copy_of, configure, query, trips):
    """A word so rare that it may be the hidden document's alone costs a third."""
    searcher = warmed(cluster, configure(copy_of(cluster.workspace).root, rules=RULES))
    reply = searcher.search(query, ranker="blend", filters={"colour": ["red", "blue"]})
    assert (len(reply["hits"]), len(cluster.requests)) == (10, trips)


def test_a_sorted_page_is_fetched_together(cluster):
    assert len(search(cluster.workspace, "", sort="price", limit=40)["hits"]) == 40
    assert len(cluster.requests) == 2


def test_a_hidden_document_on_a_lost_shard_is_not_taken_for_a_new_arrival(cluster, copy_of, configure):
    def lose_it(request, forward):
        status, reply = forward(request)
        for each in reply["responses"]:
            each["_shards"]["successful"] -= 1
            each["hits"]["hits"] = [hit for hit in each["hits"]["hits"] if hit["fields"]["id"] != ["2"]]
        return status, reply

    searcher, cluster.meddle = ltr.load(configure(copy_of(cluster.workspace).root, rules=RULES).root), lose_it
    assert [hit["id"] for hit in searcher.rerank("lamp", ["2", "0", "new"], ranker="blend")["hits"]] == ["0", "new"]


def test_a_rerank_takes_two_as_well(cluster):
    assert len(warmed(cluster, cluster.workspace).rerank("lamp", ["1", "2", "new"], ranker="blend")["hits"]) == 3
    assert len(cluster.requests) == 2


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda leg: {"error": {"type": "rejected"}, "status": 429}, "bm25 leg failed"),
        (lambda leg: leg | {"timed_out": True}, "bm25 leg ran out of time"),
        (lambda leg: leg | {"_shards": {"total": 4, "successful": 3}}, "bm25 leg lacks 1 of 4 shards"),
    ],
)
@pytest.mark.parametrize("filters", [None, {"colour": "red"}])
def test_a_lost_slow_or_partial_leg_degrades_the_reply_and_is_not_cached(cluster, change, said, filters):
    searcher, working = ltr.load(cluster.workspace.root), cluster.meddle
    cluster.meddle = first_leg_is(change)
    reply = searcher.search("red lamp", ranker="blend", filters=filters)
    assert len(reply["hits"]) == 10 and said in reply["degraded"][0]
    with pytest.raises(ClusterError, match=said):  # training must not learn from it
        assemble(cluster.workspace).retriever.gather("red lamp")
    cluster.meddle = working
    assert searcher.search("red lamp", ranker="blend", filters=filters)["degraded"] == []


def test_a_cluster_that_hangs_is_soon_left_alone_and_then_tried_again(cluster, copy_of, configure, monkeypatch):
    searcher = ltr.load(configure(copy_of(cluster.workspace).root, cluster={"timeout_ms": 50}).root)
    clock, messages = SimpleNamespace(monotonic=lambda: 10), []
    monkeypatch.setattr("ltr.index.cluster.client.time", clock)
    cluster.meddle = lambda request, forward: time.sleep(2)
    for now in (10, 10, 10, 10, 10.5, 12):
        clock.monotonic = lambda now=now: now
        with pytest.raises(ClusterError) as error:
            searcher.search("red lamp", ranker="blend", filters={"colour": "red"})
        messages.append("in time" in str(error.value))
    assert messages == [True, True, True, False, False, True]


def test_tls_is_verified_and_credentials_go_only_into_the_header(
    proxy, make_workspace, new_name, tmp_path, monkeypatch, caplog
):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    monkeypatch.setenv("LTR_CLUSTER_USER", "searcher")
    monkeypatch.setenv("LTR_CLUSTER_PASSWORD", "open-sesame")
    token = base64.b64encode(b"searcher:open-sesame").decode()
    with proxy(tls) as before, caplog.at_level(logging.DEBUG):
        with pytest.raises(ClusterError, match="not trusted"):
            Cluster(before.hosts).call("GET", "/")
        assert before.requests == []
        monkeypatch.setenv("LTR_CLUSTER_CA_FILE", str(certificate))
        workspace = make_workspace(["lamp"], cluster={"hosts": before.hosts, "index": new_name()})
        assert {each.headers["authorization"] for each in before.requests} == {f"Basic {token}"}
        before.meddle = lambda request, forward: (401, {"error": {"reason": "no user searcher:open-sesame"}})
        with pytest.raises(ClusterError, match="LTR_CLUSTER_USER") as refused:
            update_index(workspace)
    written = [path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()]
    for text in (caplog.text.encode(), str(refused.value).encode(), *written):
        assert b"open-sesame" not in text and token.encode() not in text


def test_credentials_are_refused_in_an_address_and_over_plain_http(run, tmp_path, monkeypatch):
    done = run(tmp_path, "init", "https://searcher:open-sesame@127.0.0.1:1/products", "--json")
    assert "LTR_CLUSTER_USER" in json.loads(done.stdout)["error"] and "sesame" not in done.stdout + done.stderr
    monkeypatch.setenv("LTR_CLUSTER_API_KEY", "secret")
    with pytest.raises(InputError, match="unencrypted"):
        Cluster(["http://search.invalid:9200"])


def test_requests_to_aws_are_signed(proxy, make_workspace, new_name, tmp_path, monkeypatch):
    """The credentials are made up, and each signature is worked out again here."""
    variables = {
        "LTR_CLUSTER_AWS_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": "MADEUP",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with proxy() as before:
        workspace = make_workspace(["lämp"], cluster={"hosts": before.hosts, "index": new_name(), "timeout_ms": 60_000})
        assert len(search(workspace, "lämp")["hits"]) == 1
    assert {each.method for each in before.requests} == {"GET", "PUT", "POST"}
    for request in before.requests:
        parts = dict(each.split("=") for each in request.headers["authorization"].split(" ", 1)[1].split(", "))
        key_id, scope = parts["Credential"].split("/", 1)
        assert key_id == "MADEUP" and scope.endswith("/eu-west-1/es/aws4_request")
        path, _, query = request.path.partition("?")
        headers = "".join(f"{name}:{request.headers[name]}\n" for name in parts["SignedHeaders"].split(";"))
        canonical = [request.method, quote(path), "&".join(sorted(query.split("&"))), headers, parts["SignedHeaders"]]
        digest = hashlib.sha256("\n".join([*canonical, hashlib.sha256(request.body).hexdigest()]).encode()).hexdigest()
        signature = b"AWS4made-up-secret"
        for text in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"):
            signature = hmac.digest(signature, text.encode(), "sha256")
        assert parts["Signature"] == signature.hex()
