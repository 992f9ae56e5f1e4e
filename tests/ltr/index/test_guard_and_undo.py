import polars as pl
import pytest

from ltr.errors import InputError
from ltr.features.lifecycle.status import read_status
from ltr.index.build.undo import undo_index
from ltr.index.build.update import update_index
from ltr.releases import read_release
from ltr.storage.atomic import versions_in


@pytest.fixture
def workspace(make_workspace):
    return make_workspace([{"title": f"lamp {n}", "body": "Bright."} for n in range(11)])


def edit_catalog(workspace, change):
    change(pl.read_ndjson(workspace.catalog)).write_ndjson(workspace.catalog)


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda rows: rows.head(6), "from 11 documents to 6"), (lambda rows: rows.with_columns(body=pl.lit("")), "body")],
)
def test_a_catalog_that_collapsed_is_refused_until_confirmed(workspace, change, message):
    before = read_release(workspace).index
    edit_catalog(workspace, change)
    with pytest.raises(InputError, match=message):
        update_index(workspace)
    assert read_release(workspace).index == before
    assert update_index(workspace, confirmed=True).index != before


def test_deletions_by_name_need_no_confirmation(workspace):
    assert update_index(workspace, delete=list("0123456789")).documents == 1


def test_an_undone_catalog_is_not_built_again_until_it_changes(workspace, titles):
    edit_catalog(workspace, lambda rows: rows.with_columns(title=pl.lit("#REF!")))
    update_index(workspace)
    undo_index(workspace)
    edit_catalog(workspace, lambda rows: rows.reverse())  # exported again, as bad as before
    with pytest.raises(InputError, match="was undone"):
        update_index(workspace)
    assert titles(workspace, "lamp 3")[0] == "lamp 3"
    edit_catalog(workspace, lambda rows: rows.with_columns(title=pl.format("desk {}", "id")))
    assert update_index(workspace).updated == 11


def test_undoing_takes_back_the_last_edit_alone(workspace):
    for doc_id in "012":
        update_index(workspace, delete=[doc_id])
    assert len(versions_in(workspace.indexes)) == 2
    assert (undo_index(workspace)[1], update_index(workspace).documents) == (9, 9)
    with pytest.raises(InputError, match="no earlier index"):
        undo_index(workspace)


def test_a_product_can_be_deleted_while_the_catalog_is_refused_and_stays_deleted(workspace):
    whole = workspace.catalog.read_text()
    update_index(workspace, delete=["9"])
    edit_catalog(workspace, lambda rows: rows.head(2))
    report = update_index(workspace, delete=["10"])
    assert (report.documents, "only your edits" in report.note) == (9, True)
    workspace.catalog.write_text(whole)
    assert update_index(workspace).documents == 9


def test_a_damaged_index_is_reported_and_still_guards_its_size(workspace):
    next((workspace.indexes / read_release(workspace).index).glob("*/documents.arrow")).write_bytes(b"")
    assert "the index is damaged" in read_status(workspace).problems[0]
    edit_catalog(workspace, lambda rows: rows.head(2))
    with pytest.raises(InputError, match="from 11 documents to 2"):
        update_index(workspace)
