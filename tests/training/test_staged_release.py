"""No change of settings costs the live model. The shop is generated, and its visitors are simulated."""

import shutil
from pathlib import Path

import polars as pl
import pytest

import ltr
from ltr.errors import InputError
from ltr.features.model.model import ModelManifest
from ltr.index.build.catch_up import catch_up
from ltr.index.manifest import IndexManifest
from ltr.neural.encoder import Encoder
from ltr.releases import read_release, write_release
from ltr.storage.atomic import versions_in, write_record

QUERIES = ("kettle", "quiet fan", "red backpack")


@pytest.fixture
def pipeline(champion_shop, copy_of):
    return ltr.Pipeline(copy_of(champion_shop).root)


def served(pipeline):
    replies = [ltr.load(pipeline.folder).search(query) for query in QUERIES]
    return [(each["ranker"], each["model"], [(hit["id"], hit["score"]) for hit in each["hits"]]) for each in replies]


def live_signature(pipeline):
    workspace = pipeline.workspace
    return IndexManifest.read(workspace.indexes / read_release(workspace).index).signature


def found(pipeline, query, **options):
    return [hit["id"] for hit in ltr.load(pipeline.folder).search(query, **options)["hits"]]


def change_catalog(pipeline, change):
    path = pipeline.workspace.catalog
    change(pl.read_csv(path, infer_schema=False)).write_csv(path)


def model_for_the_staged_index(pipeline):
    """The live model's trees under the staged signature, where a test is about the index alone."""
    workspace = pipeline.workspace
    release = read_release(workspace)
    folder = shutil.copytree(workspace.models / release.model, workspace.models / "relabelled")
    signature = IndexManifest.read(workspace.indexes / release.staged_index).signature
    write_record(folder / "manifest.json", ModelManifest.read(folder).model_copy(update={"signature": signature}))
    return folder.name


def release_problems(pipeline):
    return [problem for problem in pipeline.status().problems if "the log has no" not in problem]


def test_a_new_number_goes_live_under_the_live_model(pipeline):
    before = served(pipeline)
    pipeline.configure(catalog={"columns": {"cost": "number"}})
    assert (pipeline.index().staged, served(pipeline), release_problems(pipeline)) == (None, before, [])
    assert before[0][0] == "lambdamart"
    pipeline.configure(rules=[{"action": "hide", "where": {"cost": {"gt": 0}}}])
    assert found(pipeline, "kettle") == []


def test_new_bm25_settings_are_staged_then_promoted_and_rolled_back_with_their_model(pipeline):
    before = served(pipeline)
    pipeline.configure(bm25={"k1": 1.4})
    report = pipeline.index()
    assert (report.staged_changes, pipeline.status().staged_index) == (["BM25 settings"], report.staged)
    assert (served(pipeline), release_problems(pipeline)) == (before, [])
    assert pipeline.index().staged == report.staged

    # The old release takes edits meanwhile, and none is lost or undone by either move.
    first, second, third, fourth = found(pipeline, "kettle")[:4]
    ltr.load(pipeline.folder).edit(delete=[first], patch={second: {"price": 12345}})
    catch_up(pipeline.workspace)
    assert first not in found(pipeline, "kettle")
    ltr.load(pipeline.folder).edit(delete=[third])  # still waiting as the model is promoted

    trained = pipeline.train()
    assert (trained.promoted, live_signature(pipeline).bm25.k1) == (True, 1.4), trained.reason
    assert "gate/first_page_value_over_live_index" in trained.metrics
    assert (served(pipeline)[0][:2], pipeline.status().staged_index) == (("lambdamart", trained.model), None)
    assert {first, third}.isdisjoint(found(pipeline, "kettle"))

    change_catalog(pipeline, lambda rows: rows.filter(pl.col(rows.columns[0]) != fourth))
    pipeline.index()
    (settings := pipeline.folder / "ltr.toml").write_text("[slip" + (text := settings.read_text()))
    with pytest.raises(InputError, match="Rolled back"):
        pipeline.rollback()
    settings.write_text(text)
    assert (served(pipeline)[0][:2], live_signature(pipeline).bm25.k1) == (before[0][:2], 1.2)
    assert {first, third, fourth}.isdisjoint(found(pipeline, "kettle"))
    assert found(pipeline, "", filters={"price": 12345}) == [second]
    assert (release_problems(pipeline), len(versions_in(pipeline.workspace.indexes))) == ([], 3)

    pipeline.promote(trained.model)
    assert (served(pipeline)[0][:2], live_signature(pipeline).bm25.k1) == (("lambdamart", trained.model), 1.4)


def test_a_staged_index_that_ranks_worse_stays_staged(pipeline):
    """With its words mostly drowned, recall finds the wrong products, whatever trees follow it."""
    change_catalog(pipeline, lambda rows: rows.with_columns(junk=pl.col("title").shuffle(0)))
    pipeline.configure(catalog={"columns": {"junk": "text"}}, bm25={"boosts": {"junk": 50}}, recall={"bm25_depth": 15})
    before = served(pipeline)
    night = pipeline.nightly()
    assert (night.promoted, served(pipeline)) == (False, before)
    assert "clearly worse" in night.reason
    assert pipeline.status().staged_index == night.index.staged


def test_taking_a_change_back_drops_what_was_staged(pipeline):
    pipeline.configure(bm25={"b": 0.2})
    staged = pipeline.index().staged
    pipeline.configure(bm25={"b": 0.75})
    assert (pipeline.index().staged, (pipeline.workspace.indexes / staged).exists()) == (None, False)


def test_a_new_searched_column_filters_at_once_and_is_searched_with_its_model(pipeline):
    before = served(pipeline)
    change_catalog(pipeline, lambda rows: rows.with_columns(depot=pl.format("depot{}", pl.row_index() % 2)))
    pipeline.configure(catalog={"columns": {"depot": "keyword"}}, api={"filters": ["depot"]})
    assert (pipeline.index().staged_changes, served(pipeline)) == (["searched columns or roles"], before)
    ltr.load(pipeline.folder).edit(put={"new": {"title": "Teapot", "depot": "Zanzibar"}})
    catch_up(pipeline.workspace)
    assert (found(pipeline, "", filters={"depot": "zanzibar"}), found(pipeline, "zanzibar")) == (["new"], [])
    pipeline.promote(model_for_the_staged_index(pipeline))
    assert found(pipeline, "zanzibar") == ["new"]


def test_a_role_changed_for_a_catalog_that_no_longer_reads_keeps_the_model_its_numbers(pipeline):
    before = served(pipeline)
    on_request = pl.when(pl.row_index() == 399).then(pl.lit("on request")).otherwise("price")
    change_catalog(pipeline, lambda rows: rows.with_columns(price=on_request))
    pipeline.configure(catalog={"columns": {"price": "keyword"}})
    assert pipeline.index().staged
    assert (live_signature(pipeline).columns["price"], served(pipeline)) == ("number", before)


@pytest.mark.parametrize("role", ["private", "ignored"])
def test_closing_a_column_takes_effect_at_once_and_the_model_stays(pipeline, role):
    change_catalog(pipeline, lambda rows: rows.with_columns(category=rows["category"].scatter([0], "Zanzibar")))
    pipeline.index()
    model = served(pipeline)[0][:2]
    assert found(pipeline, "zanzibar")
    pipeline.configure(catalog={"columns": {"category": role}})
    with pytest.raises(InputError, match="cannot be filtered"):
        found(pipeline, "", filters={"category": "Zanzibar"})
    pipeline.configure(bm25={"k1": 1.3})  # even while another change is staged
    assert pipeline.index().staged
    assert (found(pipeline, "zanzibar"), served(pipeline)[0][:2], release_problems(pipeline)) == ([], model, [])


def test_a_model_that_lost_a_column_is_replaced_with_no_new_clicks_and_a_rollback_reopens_nothing(pipeline):
    old = served(pipeline)[0][:2]
    pipeline.configure(catalog={"columns": {"rating": "ignored"}})
    assert pipeline.nightly().promoted
    pipeline.rollback()
    assert (served(pipeline)[0][:2], "rating" in live_signature(pipeline).columns) == (old, False)


def test_a_new_encoder_is_staged(trained_shop, copy_of):
    pipeline = ltr.Pipeline(copy_of(trained_shop).root)
    before = served(pipeline)
    pipeline.configure(models={"encoder": ""})
    assert (pipeline.index().staged_changes, served(pipeline)) == (["encoder"], before)


@pytest.mark.slow
def test_the_live_encoder_outlasts_its_folder(indexed_shop, tmp_path):
    live = ltr.load(indexed_shop.root).cascade.retriever.encoder
    in_a_lost_folder = live.identity.model_copy(update={"name": str(tmp_path / Path(live.identity.name).name)})
    found_again = Encoder.of(in_a_lost_folder, tmp_path)
    assert found_again.encode_query("lamp").values.tolist() == live.encode_query("lamp").values.tolist()


def test_a_new_analyzer_keeps_the_model(pipeline, monkeypatch):
    before = served(pipeline)
    for module in ("ltr.index.manifest", "ltr.index.build.planning"):
        monkeypatch.setattr(f"{module}.ANALYZER_VERSION", 999)
    assert (pipeline.index().staged, live_signature(pipeline).analyzer, served(pipeline)) == (None, 999, before)


def test_a_staged_index_whose_build_was_cut_short_brings_no_old_catalog_back(pipeline):
    pipeline.configure(bm25={"k1": 1.4})
    pipeline.index()
    model = model_for_the_staged_index(pipeline)
    workspace = pipeline.workspace
    stale = shutil.copytree(workspace.indexes / read_release(workspace).staged_index, pipeline.folder / "stale")
    gone = found(pipeline, "kettle")[0]
    change_catalog(pipeline, lambda rows: rows.filter(pl.col(rows.columns[0]) != gone))
    pipeline.index()
    stale.rename(workspace.indexes / "0-stale")
    write_release(workspace, read_release(workspace), staged_index="0-stale")
    pipeline.promote(model)
    assert (live_signature(pipeline).bm25.k1, gone in found(pipeline, "kettle")) == (1.4, False)


def test_a_catalog_edit_does_not_load_the_model_again(pipeline):
    searcher = ltr.load(pipeline.folder)
    trees = searcher.cascade.trained.scorer
    searcher.edit(put={"new": {"title": "Zanzibar teapot"}})
    catch_up(pipeline.workspace)
    assert searcher.search("zanzibar")["hits"][0]["id"] == "new"
    assert searcher.cascade.trained.scorer is trees


def test_an_edit_that_ended_while_an_index_was_staged_does_not_return_with_it(pipeline):
    (doc_id, *_) = found(pipeline, "kettle")
    pipeline.index(delete=[doc_id])
    pipeline.configure(bm25={"k1": 2})
    assert pipeline.index().staged
    pipeline.drop_edits([doc_id])
    pipeline.promote(model_for_the_staged_index(pipeline))
    assert (live_signature(pipeline).bm25.k1, doc_id in found(pipeline, "kettle", limit=100)) == (2, True)
