"""Edits as the service takes them."""

import pytest

import ltr
from ltr.errors import DamagedError, InputError, RequestError
from ltr.index.build.catch_up import catch_up
from ltr.index.build.undo import undo_index
from ltr.index.build.update import update_index
from ltr.index.manifest import edits_waiting


@pytest.fixture
def workspace(make_workspace):
    rows = [{"title": f"{colour} lamp", "price": 5, "tags": ["old"], "cost": 1} for colour in ("red", "blue", "pink")]
    columns = {"title": "title", "price": "number", "tags": "keyword", "cost": "ignored"}
    return make_workspace(rows, columns=columns, api={"fields": ["title", "price", "tags"]})


def documents(workspace):
    return {hit["id"]: list(hit["fields"].values()) for hit in ltr.load(workspace.root).search("")["hits"]}


def test_edits_are_made_in_order_and_outlast_the_catalog(workspace):
    searcher = ltr.load(workspace.root)
    searcher.edit(put={"007": {"title": "<p>Tall lamp</p>", "price": "$1,200", "cost": 3}}, delete=["1", "never was"])
    searcher.edit(patch={"007": {"tags": "new|tall"}, "0": {"price": None}})
    expected = {
        "0": ["red lamp", None, ["old"]],
        "007": ["Tall lamp", 1200, ["new", "tall"]],
        "2": ["pink lamp", 5, ["old"]],
    }
    for step in (catch_up, update_index):
        step(workspace)
        assert (documents(workspace), edits_waiting(workspace)) == (expected, 0)


def test_a_damaged_queue_is_named_and_a_new_one_loses_no_edit(workspace):
    (searcher := ltr.load(workspace.root)).edit(delete=["0"])
    catch_up(workspace)
    workspace.edit_queue.write_bytes(b"damaged" * 100)
    with pytest.raises(DamagedError, match=r"edit-queue\.sqlite"):
        edits_waiting(workspace)
    workspace.edit_queue.unlink()
    searcher.refresh()
    searcher.edit(delete=["1"])
    catch_up(workspace)
    assert list(documents(workspace)) == ["2"]


def test_a_file_changes_only_the_columns_that_it_has(workspace, tmp_path):
    (file := tmp_path / "prices.csv").write_text("ID,Price\n0,7\n1,面议\n", encoding="utf-8")
    update_index(workspace, file)
    assert list(documents(workspace).values())[:2] == [["red lamp", 7, ["old"]], ["blue lamp", None, ["old"]]]
    ltr.load(workspace.root).edit(patch={"0": {"tags": "queued"}})
    file.write_text("id,title\n0,Renamed\n")
    update_index(workspace, file)
    assert documents(workspace)["0"] == ["Renamed", 7, ["queued"]]
    file.write_text("id,price\n9,7\n")
    with pytest.raises(InputError, match="cannot add '9'"):
        update_index(workspace, file)


@pytest.mark.parametrize(
    ("patch", "field"),
    [
        ({"0": {"price": "cheap"}}, "price"),
        ({"0": {"prise": 1}}, "prise"),
        ({"9": {"price": 1}}, "id"),
        ({"0": {"id": "1"}}, "id"),
    ],
)
def test_one_bad_change_makes_none(workspace, patch, field):
    with pytest.raises(RequestError) as error:
        ltr.load(workspace.root).edit(put={"new": {"title": "lamp"}}, patch=patch)
    assert (error.value.field, edits_waiting(workspace)) == (field, 0)


def test_an_edit_publishes_neither_a_new_catalog_nor_new_settings(workspace, configure):
    workspace.catalog.write_text("half an export")
    changed = configure(workspace.root, catalog={"columns": workspace.settings.catalog.columns | {"cost": "number"}})
    ltr.load(workspace.root).edit(patch={"0": {"price": 6, "cost": 2}})
    catch_up(changed)
    assert [price for _, price, _ in documents(workspace).values()] == [6, 5, 5]


def test_undoing_a_bad_catalog_keeps_the_edits_made_since(workspace):
    workspace.catalog.write_text(workspace.catalog.read_text().replace("lamp", "#REF!"))
    update_index(workspace)
    for change in ({"delete": ["1"]}, {"patch": {"0": {"price": 6}}}):
        ltr.load(workspace.root).edit(**change)
        catch_up(workspace)
    undo_index(workspace)
    assert documents(workspace) == {"0": ["red lamp", 6, ["old"]], "2": ["pink lamp", 5, ["old"]]}


def test_a_patched_document_gets_a_column_that_is_turned_on_later(workspace, configure):
    ltr.load(workspace.root).edit(patch={"0": {"price": 6}})
    catch_up(workspace)
    columns = workspace.settings.catalog.columns | {"cost": "number"}
    update_index(
        workspace := configure(workspace.root, catalog={"columns": columns}, api={"fields": ["price", "cost"]})
    )
    assert documents(workspace)["0"] == [6, 1]


def test_a_document_put_back_after_the_catalog_dropped_it_stays(workspace):
    update_index(workspace, delete=["2"])
    workspace.catalog.write_text("\n".join(workspace.catalog.read_text().splitlines()[:2]))
    update_index(workspace)
    ltr.load(workspace.root).edit(put={"2": {"title": "new lamp"}})
    for step in (catch_up, update_index):
        step(workspace)
        assert documents(workspace)["2"][0] == "new lamp"


def test_a_worker_that_is_a_moment_behind_still_takes_a_patch(workspace):
    searcher = ltr.load(workspace.root)
    searcher.edit(put={"new": {"title": "lamp"}})
    catch_up(workspace)
    searcher.edit(patch={"new": {"price": 3}})
    catch_up(workspace)
    assert documents(workspace)["new"][1] == 3
