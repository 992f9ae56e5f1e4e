"""An edit stands until the catalog changes that very column, and a deletion until the id leaves the catalog."""

import json
import random
import sqlite3

import pytest

import ltr
from ltr.catalog.edits import Edit
from ltr.errors import InputError, LtrError
from ltr.index.build.catch_up import catch_up
from ltr.neural.encoder import Encoder

COLUMNS = {"title": "title", "price": "number", "stock": "number"}


def export(workspace, rows):
    workspace.catalog.write_text("\n".join(json.dumps({"id": doc_id} | row) for doc_id, row in rows.items()))
    return ltr.Pipeline(workspace.root).index(confirm=True)


def served(workspace):
    return {hit["id"]: hit["fields"] for hit in ltr.load(workspace.root).search("", limit=100)["hits"]}


@pytest.fixture
def rows():
    return {str(number): {"title": f"lamp {number}", "price": 10, "stock": 5} for number in range(4)}


@pytest.fixture
def workspace(make_workspace, rows):
    return make_workspace(list(rows.values()), columns=COLUMNS, api={"fields": list(COLUMNS)})


def test_a_change_of_stock_undoes_neither_a_price_nor_a_deletion(workspace, rows):
    ltr.load(workspace.root).edit(patch={"0": {"price": 7}}, delete=["1"])
    catch_up(workspace)
    rows = {doc_id: row | {"stock": 4} for doc_id, row in rows.items()}
    assert export(workspace, rows).overtaken == []
    assert served(workspace) == {"0": rows["0"] | {"price": 7}, "2": rows["2"], "3": rows["3"]}

    rows["0"]["price"] = rows["1"]["price"] = 12
    assert export(workspace, rows).overtaken == ["0"]
    assert served(workspace) == {doc_id: rows[doc_id] for doc_id in "023"}
    export(workspace, {doc_id: rows[doc_id] for doc_id in "023"})
    export(workspace, rows)
    assert served(workspace) == rows


def test_edits_are_listed_and_dropped(workspace, rows):
    pipeline = ltr.Pipeline(workspace.root)
    ltr.load(workspace.root).edit(put={"9": {"title": "torch"}}, patch={"0": {"price": 7}}, delete=["1"])
    listed = [("0", "changed", {"price": 7}), ("1", "deleted", {}), ("9", "added", {"title": "torch"})]
    assert [(each.id, each.kind, each.columns) for each in pipeline.edits()] == listed
    with pytest.raises(InputError, match="'2' has no standing edit"):
        pipeline.drop_edits(["0", "2"])
    pipeline.drop_edits(["1", "9"])
    assert served(workspace) == rows | {"0": rows["0"] | {"price": 7}}
    pipeline.drop_edits(["0"])
    assert (served(workspace), pipeline.edits()) == (rows, [])
    assert pipeline.index().updated == 0


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_edits_and_exports_ends_as_the_rule_says(workspace, rows, seed):
    draw = random.Random(seed)
    patched, deleted = {}, set()
    for value in range(100, 112):
        doc_id, column = draw.choice("012"), draw.choice(["price", "stock"])
        action = draw.choice(["patch", "patch", "export", "export", "delete"])
        if action == "export":
            rows[doc_id][column] = value
            patched.pop((doc_id, column), None)
            export(workspace, rows)
        elif action == "delete":
            deleted.add(doc_id)
            ltr.load(workspace.root).edit(delete=[doc_id])
        elif doc_id not in deleted:
            patched[doc_id, column] = value
            ltr.load(workspace.root).edit(patch={doc_id: {column: value}})
        catch_up(workspace)
    expected = {
        doc_id: {name: patched.get((doc_id, name), value) for name, value in row.items()}
        for doc_id, row in rows.items()
        if doc_id not in deleted
    }
    assert served(workspace) == expected


def test_a_deletion_holds_at_once_whatever_is_wrong_with_the_settings(workspace):
    searcher, other = ltr.load(workspace.root), ltr.load(workspace.root)
    (workspace.root / "ltr.toml").write_text("[catalog")
    searcher.edit(delete=["1"])
    for each in (searcher, other):
        assert [hit["id"] for hit in each.search("lamp")["hits"]] == ["0", "2", "3"]


@pytest.mark.slow
def test_text_that_cannot_be_embedded_holds_back_no_deletion_or_price(make_workspace, rows, monkeypatch):
    workspace = make_workspace(list(rows.values()) * 3, columns=COLUMNS, neural=True, api={"fields": list(COLUMNS)})
    pipeline = ltr.Pipeline(workspace.root)
    ltr.load(workspace.root).edit(put={"new": {"title": "torch"}}, patch={"0": {"price": 7}}, delete=["1"])

    def gone(*_):
        raise LtrError("the encoder has gone")

    with monkeypatch.context() as broken:
        broken.setattr(Encoder, "of", gone)
        with pytest.raises(LtrError, match="has gone"):
            catch_up(workspace)
        status = pipeline.status()
        assert (status.documents, served(workspace)["0"]["price"]) == (11, 7)
        assert "vector search is off: the encoder has gone" in status.problems
        assert "edits cannot be indexed: the encoder has gone" in status.problems
    catch_up(workspace)
    assert set(served(workspace)) == {"new", "0", *map(str, range(2, 12))}
    assert not any("encoder" in problem for problem in pipeline.status().problems)


def test_the_queue_is_emptied_while_the_catalog_stays_and_an_undo_still_keeps_its_changes(workspace, rows):
    pipeline = ltr.Pipeline(workspace.root)
    export(workspace, rows | {"3": rows["3"] | {"title": "a mistake"}})
    ltr.load(workspace.root).edit(patch={"0": {"price": 7}}, delete=["1"])
    catch_up(workspace)
    pipeline.index()
    assert sqlite3.connect(workspace.edit_queue).execute("SELECT count(*) FROM changes").fetchone() == (0,)
    pipeline.undo_index()
    assert served(workspace) == {"0": rows["0"] | {"price": 7}, "2": rows["2"], "3": rows["3"]}


def test_an_edit_may_be_nested_as_the_catalog_is(make_workspace):
    columns = {"title": "title", "offer.price": "number"}
    workspace = make_workspace(
        [{"title": "lamp", "offer": {"price": 5}}], columns=columns, api={"fields": list(columns)}
    )
    ltr.load(workspace.root).edit(patch={"0": {"offer": {"price": 7}}})
    catch_up(workspace)
    assert served(workspace)["0"]["offer.price"] == 7


def test_an_edit_outlasts_the_line_breaks_that_html_used_to_lose():
    roles = {"body": "text"}
    edit = Edit(document={"body": "Mine"}, catalog_row={"body": "Write `` here. Done"}, roles=roles)
    assert edit.beside({"body": "Write `<br>` here.\nDone"}, roles).document == {"body": "Mine"}
    assert edit.beside({"body": "Write `<br>` there.\nDone"}, roles) is None
