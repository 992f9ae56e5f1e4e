import json
import random

import pytest

import ltr
from ltr.errors import DamagedError, InputError
from ltr.index.build.update import update_index
from ltr.releases import read_release


def rewrite(path, documents):
    path.write_text("\n".join(map(json.dumps, documents)))
    return path


def test_only_what_changed_is_embedded(make_workspace):
    rows = [{"id": name, "title": f"{name} lamp", "price": 5} for name in ("red", "blue", "green")]
    workspace = make_workspace(rows, columns={"title": "title", "price": "number"}, neural=True)
    first = read_release(workspace).index
    assert update_index(workspace).index == first

    rewrite(workspace.catalog, [rows[0] | {"price": 6}, rows[1] | {"title": "navy lamp"}, rows[2] | {"id": "new"}])
    report = update_index(workspace)
    assert (report.added, report.updated, report.removed, report.embedded) == (1, 2, 1, 1)
    assert ltr.load(workspace.root).search("navy", ranker="vector")["hits"][0]["id"] == "blue"


def test_edits_outlast_an_unchanged_row_and_yield_to_a_changed_one(make_workspace, titles):
    workspace = make_workspace(["red lamp", "blue lamp", "green lamp"])
    edits = rewrite(workspace.root / "edits.jsonl", [{"id": "0", "title": "pink lamp"}, {"id": "007", "title": "lamp"}])
    update_index(workspace, edits, delete=["1"])
    update_index(workspace)
    assert sorted(titles(workspace, "lamp")) == ["green lamp", "lamp", "pink lamp"]

    rewrite(workspace.catalog, [{"id": "0", "title": "ruby lamp"}, {"id": "1", "title": "blue lamp"}])
    assert update_index(workspace, confirmed=True).overtaken == ["0"]
    assert sorted(titles(workspace, "lamp")) == ["lamp", "ruby lamp"]

    rewrite(workspace.catalog, [{"id": "007", "title": "lamp"}, {"id": "1", "title": "navy lamp"}])
    assert update_index(workspace, confirmed=True).overtaken == []
    assert titles(workspace, "lamp") == ["lamp"]


def test_a_deletion_outlasts_a_change_of_roles(make_workspace, configure, titles):
    facts = {"size": 1.25, "tags": ["a", "b"], "sold": "2020-03-04T05:06:07Z", "note": "1 &lt; 2 &amp;amp; <b>x</b>"}
    rows = [{"title": f"{colour} lamp", "extra": "x", **facts} for colour in ("red", "blue")]
    columns = {"title": "title", "size": "number", "tags": "keyword", "sold": "date", "note": "text"}
    workspace = make_workspace(rows, columns=columns)
    update_index(
        workspace, rewrite(workspace.root / "more.jsonl", [{"id": "2", **rows[0], "title": "new lamp"}]), ["0"]
    )
    for changes in ({}, {"extra": "keyword"}, {"size": "ignored", "tags": "text"}, {"sold": "keyword"}):
        workspace = configure(workspace.root, catalog={"columns": columns | changes})
        update_index(workspace)
        assert sorted(titles(workspace, "lamp")) == ["blue lamp", "new lamp"], changes
        stored = (
            ltr.load(workspace.root)
            .cascade.retriever.index.documents(["1", "2"])
            .drop("_id", "title", "extra", "sold", strict=False)
        )
        assert stored.row(0) == stored.row(1)


@pytest.mark.parametrize(("ids", "message"), [(["nope"], "No document has the id 'nope'"), (["0"], "no documents")])
def test_a_refused_deletion_changes_nothing(make_workspace, titles, ids, message):
    workspace = make_workspace(["red lamp"])
    with pytest.raises(InputError, match=message):
        update_index(workspace, delete=ids)
    update_index(workspace)
    assert titles(workspace, "lamp") == ["red lamp"]


@pytest.mark.parametrize("neural", [False, True])
def test_an_index_may_be_emptied_once_that_is_confirmed(make_workspace, neural):
    workspace = make_workspace(["red lamp"], neural=neural)
    update_index(workspace, delete=["0"], confirmed=True)
    assert [ltr.load(workspace.root).search(query, count=True)["total"] for query in ("lamp", "")] == [0, 0]


def test_indexing_again_mends_a_damaged_index(make_workspace, titles):
    workspace = make_workspace(["red lamp"])
    next(workspace.indexes.glob("*/*/posting_rows.npy")).write_bytes(b"")
    with pytest.raises(DamagedError, match="ltr index"):
        ltr.load(workspace.root)
    update_index(workspace)
    assert titles(workspace, "lamp") == ["red lamp"]


@pytest.mark.slow
def test_an_index_that_was_updated_answers_as_one_built_from_nothing(make_workspace):
    draw, words = random.Random(0), ["red", "lamp", "kettle", "RTX-4090", "水壶", "steel", "quokka"]
    columns = {"title": "title", "tags": "keyword", "body": "text"}

    def catalog():
        return [
            {
                "id": f"A-{n}",
                "title": draw.choice(words),
                "tags": draw.sample(words, n % 2),
                "body": None if n % 3 else "red " * 150 * n,
            }
            for n in draw.sample(range(7), 6)
        ]

    updated = make_workspace(catalog(), columns=columns, neural=True)
    for _ in range(5):
        rewrite(updated.catalog, rows := catalog())
        update_index(updated)
        ours, fresh = (ltr.load(each.root) for each in (updated, make_workspace(rows, columns=columns, neural=True)))
        for query in [*words, "quoka", "A-3", "red lamp"]:
            assert (
                ours.search(query, ranker="blend", explain=True)["hits"]
                == fresh.search(query, ranker="blend", explain=True)["hits"]
            )


def test_a_stored_edit_outlasts_cells_that_are_now_read_differently(make_workspace, titles):
    cells = {"tags": "{a,b}", "sold": "2024-01-31 08:00"}
    columns = {"title": "title", "tags": "keyword", "sold": "date"}
    workspace = make_workspace([{"title": "lamp"} | cells], columns=columns, catalog={"timezone": "Asia/Shanghai"})
    as_read = {"title": "lamp", "tags": ["{a,b}"], "sold": "2024-01-31T00:00:00+00:00"}
    edit = {"document": as_read | {"tags": ["c"], "sold": None}, "catalog_row": as_read, "roles": columns}
    workspace.edits.write_text(json.dumps({"format": 1, "by_id": {"0": edit}}))
    for _ in range(2):
        assert update_index(workspace).overtaken == []
        assert titles(workspace, "", filters={"tags": "c"}) == ["lamp"]
    workspace.catalog.write_text(workspace.catalog.read_text().replace("2024", "2025"))
    assert update_index(workspace).overtaken == ["0"]
    assert titles(workspace, "", filters={"tags": "c", "sold": 2025}) == ["lamp"]
