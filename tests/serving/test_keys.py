"""The real service with keys set, and its OpenAPI document held to what it does."""

import subprocess
import sys
from pathlib import Path

import pytest

KEYS = {"LTR_PUBLIC_KEY": "for-the-storefront", "LTR_ADMIN_KEY": "for-the-team"}
QUERY = {"query": "kettle", "log": False}


@pytest.fixture(scope="module")
def client(serve, champion_shop, copy_of):
    with serve(copy_of(champion_shop), **KEYS) as service:
        yield service.client


def bearer(key):
    return {"authorization": f"Bearer {key}"} if key else {}


@pytest.mark.parametrize(
    ("verb", "path", "body", "public"),
    [
        ("POST", "/search", QUERY, 200),
        ("POST", "/rerank", QUERY | {"ids": ["1"]}, 200),
        ("GET", "/info", None, 200),
        ("POST", "/search", QUERY | {"explain": True}, 403),
        ("POST", "/search", QUERY | {"ranker": "bm25"}, 403),
        ("POST", "/rerank", QUERY | {"ids": ["1"], "cross_encoder": True}, 403),
        ("POST", "/feedback", {"user_id": "u", "doc_id": "1", "action": "purchase"}, 403),
        ("PUT", "/documents/new", {"title": "Lamp"}, 403),
        ("DELETE", "/documents/new", None, 403),
        ("POST", "/documents", {}, 403),
        ("GET", "/metrics", None, 403),
    ],
)
def test_each_key_opens_what_it_should(client, verb, path, body, public):
    keys = [None, "wrong", *KEYS.values()]
    assert [client.request(verb, path, json=body, headers=bearer(key)).status_code for key in keys] == [
        401,
        401,
        public,
        200,
    ]


def test_a_storefront_on_any_site_searches_and_clicks_with_the_public_key(client):
    origin = {"origin": "https://shop.example", "host": "search.example"}
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization,content-type"}
    assert client.options("/search", headers=origin | asking).headers["access-control-allow-origin"] == "*"
    headers = origin | bearer(KEYS["LTR_PUBLIC_KEY"])
    reply = client.post("/search", json={"query": "kettle"}, headers=headers).json()
    click = {"search_id": reply["search_id"], "doc_id": reply["hits"][0]["id"], "action": "click"}
    assert client.post("/feedback", json=click, headers=headers).status_code == 200
    assert client.get("/info", headers=headers).json()["model"] is None


@pytest.mark.parametrize(
    ("variables", "message"), [({}, "Set LTR_PUBLIC_KEY"), (dict.fromkeys(KEYS, "same"), "are the same")]
)
def test_an_open_address_needs_keys(run, make_workspace, variables, message):
    done = run(make_workspace(["lamp"]).root, "serve", "--host", "0.0.0.0", **variables)
    assert (done.returncode, message in done.stderr) == (2, True)


@pytest.mark.endurance
def test_generated_requests_get_no_server_error_and_no_reply_off_the_schema(client, environment, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", str(client.base_url.join("/openapi.json"))]
    command += ["--checks", checks, "--max-examples", "40", "--seed", "1", "--phases", "coverage,fuzzing"]
    command += ["--header", f"Authorization: Bearer {KEYS['LTR_ADMIN_KEY']}"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
