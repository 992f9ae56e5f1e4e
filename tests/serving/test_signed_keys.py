"""Keys that the admin key signs for one visitor or tenant, against the real service."""

import base64
import hmac
import json
import time
from datetime import UTC, datetime

import pytest

import ltr
from ltr.errors import InputError
from ltr.features.events.log import EventLog
from ltr.ranking.caller import Caller
from ltr.ranking.messages import SearchRequest

ADMIN = "a-long-random-admin-key-for-these-tests"
ROWS = [
    {"title": f"{colour} lamp", "tenant": tenant, "brand": colour}
    for colour, tenant in zip(["red", "blue", "green"], "aab", strict=True)
]


@pytest.fixture(scope="module")
def workspace(make_workspace):
    return make_workspace(ROWS, columns={"title": "title", "tenant": "private", "brand": "keyword"})


@pytest.fixture(scope="module")
def post(serve, workspace):
    variables = {"LTR_PUBLIC_KEY": "public", "LTR_ADMIN_KEY": ADMIN, "FORWARDED_ALLOW_IPS": "127.0.0.1"}
    with serve(workspace, **variables) as service:

        def send(key, route, body, address="192.0.2.1"):
            headers = {"authorization": f"Bearer {key}", "x-forwarded-for": address}
            return service.client.post(route, json=body, headers=headers)

        yield send


def by_hand(claims, secret=ADMIN, algorithm="HS256"):
    """As RFC 7519 has it, with no library."""

    def encoded(raw):
        return base64.urlsafe_b64encode(raw).rstrip(b"=")

    signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": algorithm, "typ": "JWT"}, claims))
    return (signed + b"." + encoded(hmac.digest(secret.encode(), signed, "sha256"))).decode()


def test_a_keys_filter_cannot_be_lifted(post, run, workspace):
    made = run(workspace.root, "key", "--filter", '{"tenant": "a"}', "--expires", "10m", "--json", LTR_ADMIN_KEY=ADMIN)
    key = json.loads(made.stdout)["key"]
    body = {"query": "lamp", "facets": ["brand"], "multi_select": True, "filters": {"brand": ["green", "red"]}}
    reply = post(key, "/search", body).json()
    assert ([hit["id"] for hit in reply["hits"]], reply["total"]) == (["0"], 1)
    assert [each["value"] for each in reply["facets"]["brand"]] == ["blue", "red"]
    assert post(key, "/search", {"query": "lamp", "filters": {"tenant": "b"}}).status_code == 422
    assert post(key, "/search", {"query": "lamp", "explain": True}).status_code == 403
    assert [hit["id"] for hit in post(key, "/rerank", {"ids": ["2", "1", "7"]}).json()["hits"]] == ["1"]


def test_only_a_sound_and_current_key_is_taken(post):
    soon = {"exp": time.time() + 600}
    keys = {
        by_hand(soon | {"sub": 42}): 200,
        by_hand({"exp": time.time() - 5}): 401,
        by_hand({"sub": "ann"}): 401,
        by_hand(soon, secret="public"): 401,
        by_hand(soon, algorithm="none"): 401,
        by_hand(soon | {"filters": {"tenant": "a"}}): 401,
        by_hand(soon | {"filter": {"gone": "a"}}): 422,
    }
    assert [post(key, "/search", {"query": "lamp"}).status_code for key in keys] == list(keys.values())


def test_only_the_admin_key_or_a_users_own_writes_to_their_past(post, workspace):
    own = by_hand({"exp": time.time() + 600, "sub": "ann"})
    for key, doc_id, named in (("public", "0", "ann"), (own, "1", None), (ADMIN, "2", "ann")):
        search_id = post(key, "/search", {"query": "lamp", "user_id": named}).json()["search_id"]
        click = {"search_id": search_id, "doc_id": doc_id, "action": "click", "user_id": "ann"}
        assert post("public", "/feedback", click).status_code == 200
    past = EventLog(workspace.events).visitors.before(datetime.now(UTC), "ann", None)
    assert {doc_id: (each.shown, each.clicks) for doc_id, each in past.items()} == {
        "0": (2, 0),
        "1": (2, 1),
        "2": (2, 1),
    }
    assert post(own, "/search", {"query": "lamp", "user_id": "bob"}).status_code == 403
    assert ltr.Pipeline(workspace.root).forget("ann") == 3


def test_the_public_key_does_not_read_a_users_past(make_workspace):
    searcher = ltr.load(make_workspace(["lamp"]).root)
    searcher.feedback(searcher.search("lamp", user_id="ann", log=True)["search_id"], "0")
    asked = SearchRequest(query="lamp", user_id="ann")
    callers = [Caller("public"), Caller("signed", user_id="ann"), Caller("admin")]
    pasts = [searcher.cascade.gather(asked.sent_by(caller)).context.visitor for caller in callers]
    assert [past and past.ids for past in pasts] == [None, ["0"], ["0"]]


def test_addresses_are_told_apart_and_never_stored(post, workspace):
    addresses = ["8.8.8.8", "::ffff:8.8.8.8", "2600:1::1", "2600:1::2", "10.0.0.1"]  # only named in a header
    ids = [post("public", "/search", {"query": "lamp"}, address).json()["search_id"] for address in addresses]
    hashes = dict(EventLog(workspace.events).live.searches(ids=ids).select("search_id", "address").rows())
    stored = [hashes[search_id] for search_id in ids]
    assert [stored.index(each) for each in stored] == [0, 0, 2, 2, 4]
    assert [each.startswith("local") for each in stored] == [False] * 4 + [True]
    assert not any(b"8.8.8.8" in path.read_bytes() for path in workspace.events.glob("live*"))


@pytest.mark.parametrize(
    ("options", "message"), [({"filter": {"tenent": "a"}}, "cannot be filtered"), ({"expires": "soon"}, "is no time")]
)
def test_a_slip_makes_no_key(workspace, options, message):
    with pytest.raises(InputError, match=message):
        ltr.Pipeline(workspace.root).key(**options)
