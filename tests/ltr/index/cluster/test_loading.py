import json
import shutil

import pytest

import ltr
from ltr.errors import ClusterError, InputError, RequestError
from ltr.features.model.assembly import assemble
from ltr.index.build import planning
from ltr.index.build.catch_up import catch_up
from ltr.index.build.undo import undo_index
from ltr.index.build.update import update_index
from ltr.index.cluster import client
from ltr.index.cluster.client import Cluster
from ltr.index.cluster.managed_owner import disown
from ltr.index.cluster.place import find_place
from ltr.ranking.messages import SearchRequest
from ltr.workspace import Workspace

LAMPS = [{"id": str(number), "title": f"lamp {number}", "price": number} for number in range(20)]
COLUMNS = {"title": "title", "price": "number"}


@pytest.fixture
def on_cluster(make_workspace, hosts, new_name, monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(client, "REST_SECONDS", 0)

    def make(rows=LAMPS, hosts=hosts, columns=COLUMNS, **options):
        cluster = {"hosts": hosts, "index": new_name(), "timeout_ms": 60_000}
        return make_workspace(rows, columns=columns, cluster=cluster, **options)

    return make


def held(hosts, workspace):
    """What another program would see behind the alias."""
    hits = list(Cluster(hosts).scan(workspace.settings.cluster.index, {}))
    return {hit["_id"]: hit["_source"]["document"]["price"] for hit in hits}


def indexes_of(hosts, workspace):
    names = Cluster(hosts).call("GET", f"/{workspace.settings.cluster.index}-*")
    return sorted(name for name in names if not name.endswith("notes"))


def export(workspace, rows):
    workspace.catalog.write_text("\n".join(map(json.dumps, rows)))


def prices(rows):
    return {row["id"]: row["price"] for row in rows}


def is_bulk(request):
    return request.path.startswith("/_bulk")


def test_only_the_difference_is_sent_and_undo_takes_it_back(on_cluster, hosts, proxy):
    with proxy() as before:
        workspace = on_cluster(hosts=before.hosts)
        first = indexes_of(hosts, workspace)
        export(workspace, changed := [*LAMPS[2:], {"id": "0", "title": "lamp 0", "price": 99}])
        before.requests.clear()
        update_index(workspace)
        assert held(hosts, workspace) == prices(changed)
        assert sum(each.body.count(b'"_id"') for each in filter(is_bulk, before.requests)) == 2
        undo_index(workspace)
        assert (held(hosts, workspace), indexes_of(hosts, workspace)) == (prices(LAMPS), first)


def test_new_roles_load_a_new_index_while_the_old_one_serves(on_cluster, hosts, configure):
    workspace = on_cluster()
    lagging, first = assemble(workspace), indexes_of(hosts, workspace)
    update_index(configure(workspace.root, bm25={"k1": 2}))
    update_index(Workspace.open(workspace.root), delete=["3"])
    assert (len(lagging.retriever.gather("lamp")), len(held(hosts, workspace))) == (20, 19)
    update_index(configure(workspace.root, bm25={"k1": 3}))
    assert len(now := indexes_of(hosts, workspace)) == 2 and first[0] not in now


def test_a_busy_cluster_is_tried_again_item_by_item(on_cluster, hosts, proxy):
    def every_other_item_is_refused(request, forward):
        if not is_bulk(request):
            return forward(request)
        lines = request.body.splitlines(keepends=True)
        if len(sizes) == 1:
            return sizes.append(None) or (429, {"error": {"type": "rejected_execution_exception"}})
        sizes.append(count := len(lines) // 2)
        request.body = b"".join(lines[: 2 * max(count // 2, min(count, 5))])
        status, reply = forward(request)
        reply["items"] += [{"index": {"status": 429, "error": {}}}] * (count - len(reply["items"]))
        return status, reply

    sizes = []
    with proxy() as before:
        before.meddle = every_other_item_is_refused
        assert held(hosts, on_cluster(hosts=before.hosts)) == prices(LAMPS)
    assert sizes == [20, None, 10, 5]


def test_a_refused_document_is_named_and_the_rest_are_loaded(on_cluster, hosts):
    workspace = on_cluster([row | {"code": "x"} for row in LAMPS], columns=COLUMNS | {"code": "keyword"})
    bad = [{"id": "0", "title": "a", "code": "x" * 40_000}, {"id": "y" * 600, "title": "b"}]
    export(workspace, [row | {"code": "x"} for row in LAMPS[1:]] + bad)
    refused = update_index(workspace).refused
    assert "40000" in refused["0"] and "512 bytes" in refused["y" * 600]
    assert held(hosts, workspace) == prices(LAMPS[1:])
    assert update_index(workspace).refused == refused


@pytest.mark.parametrize("new_roles", [False, True])
@pytest.mark.slow
def test_a_load_that_fails_at_any_request_leaves_search_working_and_is_mended(
    on_cluster, hosts, proxy, configure, new_roles
):
    def down_after(count):
        def meddle(request, forward):
            reply = forward(request) if len(before.requests) <= count else None  # the last is done, but not answered
            return reply if len(before.requests) < count else (503, {"error": {"type": "down"}})

        return meddle

    with proxy() as before:
        workspace, working, failures = on_cluster(hosts=before.hosts), before.meddle, 0
        for count in range(2, 16, 2 if new_roles else 1):
            export(workspace, [*LAMPS[1:], {"id": "stray", "title": "lamp", "price": count}])
            before.meddle = down_after(count)
            before.requests.clear()
            try:
                update_index(configure(workspace.root, bm25={"k1": count}) if new_roles else workspace)
            except ClusterError:
                failures += 1
            before.meddle = working
            assert len(assemble(workspace).retriever.gather("lamp")) >= 19
            export(workspace, LAMPS)  # so that only the note can tell what was sent
            update_index(workspace)
            assert held(hosts, workspace) == prices(LAMPS)
    assert failures >= 5


def test_a_restored_workspace_and_an_emptied_cluster_are_loaded_again(on_cluster, hosts, copy_of):
    backup = copy_of(workspace := on_cluster())
    export(workspace, LAMPS[3:])
    update_index(workspace)
    shutil.rmtree(workspace.root)
    update_index(backup)
    assert held(hosts, backup) == prices(LAMPS)
    Cluster(hosts).call("DELETE", f"/{indexes_of(hosts, backup)[0]}")
    update_index(backup)
    assert held(hosts, backup) == prices(LAMPS)


@pytest.mark.parametrize("is_a_copy", [False, True])
def test_a_second_workspace_replaces_no_documents_until_it_takes_over(
    on_cluster, hosts, copy_of, make_workspace, configure, is_a_copy
):
    first = on_cluster()
    second = copy_of(first if is_a_copy else make_workspace(LAMPS, columns=COLUMNS))
    export(second := configure(second.root, cluster=first.settings.cluster.model_dump()), LAMPS[3:])
    with pytest.raises(InputError, match=f"loaded by another workspace, at {first.root}"):
        update_index(second)
    assert held(hosts, first) == prices(LAMPS)
    disown(second)
    update_index(second)
    assert held(hosts, first) == prices(LAMPS[3:])
    with pytest.raises(InputError, match="loaded by another workspace"):
        update_index(first)


def test_a_server_on_older_statistics_finds_new_documents_and_drops_deleted_ones(on_cluster):
    workspace = on_cluster(neural=True, models={"cross_encoder": ""})
    lagging = assemble(workspace, serving=True)
    ltr.load(workspace.root).edit(put={"new": {"title": "zebra rug 18", "price": 50}}, delete=["3"])
    catch_up(workspace)
    found = lagging.retriever.gather("zebra rug 18")
    assert found.ids[0] == "new" and "3" not in found.ids
    assert found.bm25[0] > 0 and found.cosine[0] > 0.9
    # The new version numbers its terms otherwise, since `3` is gone.
    counts = lagging.retriever.index.evidence(["new", "19", "3"], ["zebra", "19", "18", "lamp"]).counts
    assert counts[:, 0].tolist() == [[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 0, 0]]
    assert lagging.search(SearchRequest(query="", sort="-price")).hits[0].score is not None
    assert [hit.id for hit in lagging.search(SearchRequest(query="", sort="-price", limit=2)).hits] == ["new", "19"]


def test_an_index_with_no_stored_tokens_serves_and_takes_edits_until_it_is_loaded_again(on_cluster, hosts, monkeypatch):
    """As ltr 0.2 loaded them."""
    with monkeypatch.context() as patch:
        patch.setattr(planning, "find_place", lambda *given: find_place(*given).model_copy(update={"is_packed": False}))
        workspace = on_cluster(neural=True, models={"cross_encoder": ""})
    ltr.load(workspace.root).edit(put={"new": {"title": "zebra lamp", "price": 50}})
    catch_up(workspace)
    old = assemble(workspace, serving=True).retriever
    assert len(indexes_of(hosts, workspace)) == 1
    update_index(workspace)
    new = assemble(workspace, serving=True).retriever
    assert (old.index.place.is_packed, new.index.place.is_packed, len(indexes_of(hosts, workspace))) == (False, True, 2)
    before, after = (each.gather("zebra lamp") for each in (old, new))
    assert before.ids[0] == after.ids[0] == "new"
    assert (before.bm25[0], before.cosine[0], before.measures[0]) == (after.bm25[0], after.cosine[0], [50])


def test_a_users_index_is_never_written_to(make_workspace, users_index, hosts):
    name = users_index({"1": {"title": "theirs"}}, {"title": {"type": "text"}})
    with pytest.raises(InputError, match="not loaded by ltr"):
        make_workspace(["ours"], cluster={"hosts": hosts, "index": name})
    workspace = make_workspace(["ours"], cluster={"hosts": hosts, "index": name, "attach": True})
    for edit in (lambda: update_index(workspace, delete=["1"]), lambda: ltr.load(workspace.root).edit(delete=["1"])):
        with pytest.raises(RequestError, match="never writes"):
            edit()
    assert [hit["_source"] for hit in Cluster(hosts).scan(f"{name}*", {})] == [{"title": "theirs"}]


def test_init_attaches_an_index_by_its_address(users_index, hosts, run, tmp_path):
    mapping = {
        "name": {"type": "text", "analyzer": "english"},
        "about": {"properties": {"maker": {"type": "keyword"}, "cost": {"type": "float"}}},
        "in_stock": {"type": "boolean"},
        "released": {"type": "date", "format": "dd/MM/yyyy"},
        "price": {"type": "float", "ignore_malformed": True},
        "place": {"type": "geo_point"},
    }
    documents = {
        f"0{n}": {
            "name": f"Running shoes {n}",
            "about": {"maker": "Fleet", "cost": 3},
            "in_stock": n % 2 == 0,
            "price": n if n > 2 else "n/a",
            "released": f"0{n}/02/2020",
        }
        for n in range(1, 9)
    }
    name = users_index(documents, mapping)
    roles = json.loads(run(tmp_path, "init", f"{hosts[0]}/{name}", "--json").stdout)["columns"]
    assert roles == {
        "name": "title",
        "about.maker": "keyword",
        "about.cost": "ignored",
        "in_stock": "keyword",
        "released": "date",
        "price": "number",
    }
    assert [run(tmp_path, *command).returncode for command in (["index"], ["backup", tmp_path / "copy"])] == [0, 0]
    filters = {"in_stock": True, "released": {"lte": "2020-02-04"}, "about.maker": "fleet"}
    reply = ltr.load(tmp_path).search("run shoe", filters=filters, facets=["in_stock"], ranker="bm25")
    assert sorted(hit["id"] for hit in reply["hits"]) == ["02", "04"]
    assert reply["facets"] == {"in_stock": [{"value": "true", "count": 2}]}


def test_days_are_the_same_everywhere_and_times_are_on_the_shops_clock(on_cluster, titles):
    rows = [{"title": "day", "at": "2021-03-02"}, {"title": "evening", "at": "2021-03-03T02:00:00Z"}]
    workspace = on_cluster(rows, columns={"title": "title", "at": "date"}, catalog={"timezone": "America/New_York"})
    assert sorted(titles(workspace, "", filters={"at": "2021-03-02"})) == ["day", "evening"]
    assert titles(workspace, "", filters={"at": ["2021-03-01", "2021-03-03"]}) == []


def test_a_model_moves_to_a_cluster_and_a_staged_index_is_loaded_beside_the_live_one(
    champion_shop, copy_of, hosts, new_name
):
    pipeline = ltr.Pipeline(copy_of(champion_shop).root)
    model = pipeline.status().model
    pipeline.configure(cluster={"hosts": hosts, "index": (name := new_name())})
    assert pipeline.index().staged is None

    def state():
        reply = ltr.load(pipeline.folder).search("kettle")
        ((_, index),) = Cluster(hosts).call("GET", f"/{name}/_settings").items()
        k1 = float(index["settings"]["index"]["similarity"]["default"]["k1"])
        return reply["model"], reply["degraded"], k1, [hit["id"] for hit in reply["hits"]]

    before = state()
    pipeline.configure(bm25={"k1": 1.4})
    assert (bool(pipeline.index().staged), state(), before[:3]) == (True, before, (model, [], 1.2))
    pipeline.index(delete=before[3][:1])
    trained = pipeline.train()
    assert state()[:3] == (trained.model, [], 1.4), trained.reason
    pipeline.index(delete=before[3][1:2])
    pipeline.rollback()
    assert state()[:3] == before[:3]
    assert set(before[3][:2]).isdisjoint(state()[3])
