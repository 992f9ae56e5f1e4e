"""Two OpenSearch nodes, an MLflow server and two replicas, all real, through one week of a shop's life.

The tests run in order, each on what the last one left. The visitors are simulated.
"""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from benchmarks.opensearch import opensearch
from ltr.features.events.log import EventLog
from ltr.features.events.shipping.collecting import collect, expire_on_cluster
from ltr.features.events.shipping.indexes import KINDS, EventIndexes
from ltr.features.events.shipping.sending import send
from ltr.features.events.shipping.spool import Spool
from ltr.features.events.shipping.visits import ClusterVisits
from ltr.features.events.shown import Shown
from ltr.ranking.messages import SearchRequest
from ltr.releases import read_release
from ltr.workspace import Workspace

BIN = Path(sys.executable).parent
PASSWORD = "open-sesame"


@pytest.fixture(scope="module")
def site(opensearch_home, plain_shop, copy_of, configure, run, environment, free_port, eventually, tmp_path_factory):
    folder, mlflow_port = tmp_path_factory.mktemp("site"), free_port()
    variables = {
        "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{mlflow_port}",
        "LTR_CLUSTER_USER": "a",
        "LTR_CLUSTER_PASSWORD": PASSWORD,
        "LTR_ADMIN_KEY": "for-the-team",
    }

    @contextmanager
    def server(port, ready, *command, **more):
        options = {"cwd": folder, "env": environment | variables | more, "start_new_session": True}
        with (
            subprocess.Popen([*map(str, command), "--host", "127.0.0.1", "--port", str(port)], **options) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
        ):
            try:
                assert eventually(lambda: process.poll() is not None or client.get(ready).is_success)
                assert process.poll() is None
                client.headers["authorization"] = f"Bearer {variables['LTR_ADMIN_KEY']}"
                yield client
            finally:
                family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
                process.terminate()
                for each in psutil.wait_procs(family, timeout=30)[1]:
                    each.kill()

    def command(*arguments):
        done = run(workspace.root, *arguments, "--json", **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def mlflow_server():
        store = [
            "--backend-store-uri",
            f"sqlite:///{folder}/mlflow.db",
            "--artifacts-destination",
            folder / "artifacts",
        ]
        return server(
            mlflow_port,
            "/health",
            BIN / "mlflow",
            "server",
            "--workers",
            1,
            *store,
            MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        )

    def replica(name):
        return server(free_port(), "/readyz", BIN / "ltr", "-C", folder / name, "serve", "--follow", "shop")

    with opensearch(opensearch_home, 2) as nodes, ExitStack() as mlflow, ExitStack() as running:
        mlflow.enter_context(mlflow_server())
        cluster = {"hosts": nodes.hosts, "index": "shop", "shards": 2, "publish": True, "timeout_ms": 20_000}
        workspace = configure(copy_of(plain_shop).root, cluster=cluster, training={"registered_model": "shop"})
        command("index")
        with ThreadPoolExecutor() as pool:
            replicas = list(pool.map(running.enter_context, map(replica, "ab")))
        yield SimpleNamespace(**locals())


@pytest.fixture(scope="module")
def queries(shop_judgments):
    return shop_judgments[0]["query"].unique(maintain_order=True).to_list()


def search(client, query, **options):
    return client.post("/search", json={"query": query} | options).raise_for_status().json()


def click(client, reply, **options):
    event = {"search_id": reply["search_id"], "doc_id": reply["hits"][0]["id"], "action": "click"}
    client.post("/feedback", json=event | options).raise_for_status()


def models(site):
    return {search(client, "lamp", log=False)["model"] for client in site.replicas}


def all_sent(site):
    return not any(Spool(Workspace.open(site.folder / name).spool).after(0, 1) for name in "ab")


@contextmanager
def load(site, queries):
    replies, stop = [], threading.Event()

    def ask(client):
        while not stop.is_set():
            replies.append(client.post("/search", json={"query": queries[len(replies) % len(queries)], "log": False}))

    with ThreadPoolExecutor() as pool:
        asking = [pool.submit(ask, client) for client in site.replicas]
        try:
            yield replies
        finally:
            stop.set()
    assert [each.result() for each in asking] == [None, None]


def test_replicas_take_up_a_promotion_and_a_rollback_under_load(site, day_of_clicks, queries, eventually):
    assert models(site) == {None}
    day_of_clicks(site.workspace, 0).write_csv(site.workspace.root / "logs" / "0.csv")
    model = site.command("nightly")["model"]
    assert eventually(lambda: models(site) == {model})
    with load(site, queries) as replies:
        site.command("rollback")
        assert eventually(lambda: models(site) == {None})
        site.command("promote", model)
        assert eventually(lambda: models(site) == {model})
    assert {reply.status_code for reply in replies} == {200}
    assert {reply.json()["ranker"] for reply in replies} >= {"lambdamart", "blend"}


def test_no_replica_has_the_catalogs_text_or_takes_edits_and_no_file_has_the_password(site, shop):
    text = max(shop.catalog.row(0), key=lambda cell: len(str(cell))).encode()
    files = {path: path.read_bytes() for path in site.folder.rglob("*") if path.is_file()}
    assert len(text) > 40 and not [
        path for path, content in files.items() if text in content or PASSWORD.encode() in content
    ]
    assert "where ltr trains" in site.replicas[0].delete("/documents/1").json()["error"]
    assert "only serves" in site.run(site.folder / "a", "rollback", **site.variables).stderr


def test_settings_and_experiments_reach_replicas(site, configure, eventually):
    first = search(site.replicas[0], "lamp", log=False)["hits"][0]["id"]
    configure(site.workspace.root, rules=[{"action": "hide", "ids": [first]}])
    site.command("experiment", "start", "bm25", read_release(site.workspace).model)
    for client in site.replicas:
        assert eventually(lambda client=client: "experiment" in search(client, "lamp", user_id="tester"))
        assert search(client, "lamp", log=False)["hits"][0]["id"] != first
    assert eventually(lambda: all_sent(site))
    assert sum(site.command("experiment", "stop")["visitors"].values()) == 1


def test_a_visitors_past_spans_replicas_and_can_be_forgotten(site, eventually):
    reply = search(site.replicas[0], "lamp", user_id="ann", session_id="hers")
    click(site.replicas[1], reply, action="purchase", value=5)
    visits, bought = ClusterVisits(site.workspace.settings.cluster), reply["hits"][0]["id"]
    assert eventually(lambda: all_sent(site))
    site.nodes.start()  # which waits for the new index of events
    assert eventually(lambda: any(each.bought for each in visits.before(datetime.now(UTC), "ann", None).values()))
    collect(site.workspace)
    now = datetime.now(UTC)
    past = visits.before(now, "ann", "hers")
    assert repr(past) == repr(EventLog(site.workspace.events).visitors.before(now, "ann", "hers"))
    assert (len(past), past[bought].clicks, visits.before(now, "bob", "hers")) == (10, 1, {})
    assert site.command("forget", "ann") == {"searches": 1}
    indexes = EventIndexes(site.workspace.settings.cluster)
    assert "hers" not in json.dumps([list(indexes.scan(kind, {"match_all": {}})) for kind in KINDS])


def test_killing_a_node_under_load_fails_no_search(site, queries, eventually):
    site.nodes.start()
    with load(site, queries) as replies:
        assert eventually(lambda: len(replies) > 30)
        site.nodes.kill(0)  # the cluster's manager
        count = len(replies)
        assert eventually(lambda: len(replies) > count + 150)
    assert {reply.status_code for reply in replies} == {200}
    assert not [reply for reply in replies if reply.json()["degraded"]]


def test_with_both_nodes_down_feedback_is_kept_and_the_next_night_has_each_event_once(site, queries, eventually):
    log = EventLog(site.workspace.events)
    before = len(log.search_times()), log.totals().clicks
    pages = [search(site.replicas[number % 2], query) for number, query in enumerate(queries[:40])]
    pages = [page for page in pages if page["hits"]]
    site.nodes.kill()
    for client in site.replicas:
        refused = client.post("/search", json={"query": "a query that no cache has"})
        assert (refused.status_code, "cluster" in refused.json()["error"]) == (503, True)
        for page in pages:
            click(client, page)
        client.post(
            "/feedback", json={"user_id": "cat", "doc_id": "1", "action": "purchase", "event_id": "o1"}
        ).raise_for_status()
    site.nodes.start()
    assert eventually(
        lambda: all(client.post("/search", json={"query": "lamp", "log": False}).is_success for client in site.replicas)
    )
    assert eventually(lambda: all_sent(site))
    night = site.command("nightly")
    assert (night["collected_searches"], night["trained"]) == (40, True)
    assert (len(log.search_times()), log.totals().clicks) == (before[0] + 40, before[1] + len(pages))
    stamp = log.stamp()
    assert (collect(site.workspace), log.stamp()) == (0, stamp)


def test_the_first_report_under_an_id_stands(site, tmp_path):
    spool, indexes = Spool(tmp_path / "spool.sqlite"), EventIndexes(site.workspace.settings.cluster)
    for user in ("first", "second"):
        spool.record_search(Shown("twice", datetime.now(UTC), SearchRequest(query="lamp", user_id=user), ["1"]))
        send(spool, indexes)
    (hit,) = indexes.scan("queries", {"term": {"query_id": "twice"}})
    assert (hit["_source"]["user_id"], spool.after(0, 1)) == ("first", [])


def test_retention_deletes_from_the_cluster_too(site):
    indexes = EventIndexes(site.workspace.settings.cluster)
    old = {"timestamp": "2020-01-05T00:00:00+00:00", "query_id": "old", "draw": 1}
    indexes.cluster.write([{"_index": indexes.index_for("queries", old), "_id": "old", "_source": old}])
    expire_on_cluster(site.workspace, datetime(2020, 2, 1, tzinfo=UTC))
    kept = [hit["_id"] for hit in indexes.scan("queries", {"match_all": {}})]
    assert len(kept) >= 40 and "old" not in kept


def test_a_damaged_download_and_a_lost_mlflow_leave_the_last_good_model(site, eventually):
    live = read_release(site.workspace).model
    assert eventually(lambda: models(site) == {live})
    other = "20990101-000000-0000"
    shutil.copytree(site.workspace.models / live, site.workspace.models / other)
    followers = [
        each for each in psutil.Process().children(recursive=True) if "serving.replica" in " ".join(each.cmdline())
    ]
    for each in followers:
        each.suspend()
    site.command("promote", other)
    for path in site.folder.glob("artifacts/**/ltr-model/*/searches-general.txt"):
        path.write_bytes(path.read_bytes()[:-100])
    for each in followers:
        each.resume()
    assert len(followers) == 2
    assert eventually(lambda: all("ltr_replica_behind 1" in client.get("/metrics").text for client in site.replicas))
    assert models(site) == {live}
    site.command("publish")
    assert eventually(lambda: models(site) == {other})

    site.mlflow.close()
    assert "replicas were not told" in site.run(site.workspace.root, "rollback", **site.variables).stderr
    site.running.close()
    with site.replica("a") as restarted:
        assert search(restarted, "lamp")["model"] == other


def test_a_workspace_is_never_made_a_replica(plain_shop, run):
    done = run(plain_shop.root, "serve", "--follow", "shop", MLFLOW_TRACKING_URI="http://127.0.0.1:1")
    assert (done.returncode, "folder of its own" in done.stderr) == (2, True)
