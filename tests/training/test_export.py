"""Exports of the generated shop's simulated clicks, read by other people's readers."""

import json

import polars as pl
import pytest
from ranx import Qrels
from sklearn.datasets import load_svmlight_file

import ltr
from ltr.errors import InputError
from ltr.features.events.ingest.formats.judgments import read_judgments
from ltr.features.events.log import EventLog, by_query_key, with_query_keys
from ltr.training.exporting import export
from ltr.training.exporting.relevance import click_relevance


@pytest.fixture(scope="module")
def pipeline(champion_shop, copy_of):
    pipeline = ltr.Pipeline(copy_of(champion_shop).root)
    relevance = click_relevance(pipeline.workspace)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "click_relevance", lambda workspace: relevance)  # once is enough
        yield pipeline


def test_independent_readers_load_each_layout_and_agree(pipeline):
    trec = pipeline.export("judgments")
    texts = dict(line.split("\t") for line in trec.queries_path.read_text().splitlines())
    qrels = Qrels.from_file(str(trec.path), kind="trec").to_dict()
    expected = sorted((texts[query], doc_id, grade) for query in qrels for doc_id, grade in qrels[query].items())
    assert len(expected) == trec.rows > 500

    ranklib = pipeline.export("judgments", layout="ranklib")
    _, grades, numbers = load_svmlight_file(str(ranklib.path), query_id=True, n_features=1)
    assert sorted(zip((texts[str(each)] for each in numbers), grades, strict=True)) == sorted(
        (query, grade) for query, _, grade in expected
    )
    workbench = pipeline.export("judgments", layout="workbench")
    listed = json.loads(workbench.path.read_text())["judgmentRatings"]
    rated = [(each["query"], one["docId"], float(one["rating"])) for each in listed for one in each["ratings"]]
    assert sorted(rated) == expected
    for each in (trec, ranklib, workbench):
        assert sorted(read_judgments(each.path, pipeline.workspace.settings, each.queries_path).rows.rows()) == expected


def test_the_judgments_are_nearer_the_truth_than_click_rates(pipeline, shop):
    exported = read_judgments(pipeline.export("judgments", layout="workbench").path, pipeline.workspace.settings).rows
    shown = with_query_keys(EventLog(pipeline.workspace.events).impressions())
    rates = shown.group_by("key", "doc_id").agg(rate=pl.mean("clicked"))
    truth = by_query_key(shop.judgments).select("key", "doc_id", truth="grade")
    rows = by_query_key(exported).join(rates, ["key", "doc_id"]).join(truth, ["key", "doc_id"], "left").fill_null(0)
    by_model, by_rate = (rows.select(pl.corr(each, "truth")).item() for each in ("grade", "rate"))
    assert by_model > by_rate + 0.1


def test_boosts_and_suggestions_are_json_lines(pipeline):
    boosts = pl.read_ndjson(pipeline.export("boosts").path)
    assert (boosts.columns, boosts["boost"].is_between(0.5, 1).all()) == (["query", "doc_id", "boost"], True)
    first = pl.read_ndjson(pipeline.export("suggestions").path)["input"][0]
    assert ltr.load(pipeline.folder).suggest("")["suggestions"][0]["text"] == first


def test_nothing_to_export_or_a_precious_target_is_refused(make_workspace):
    pipeline = ltr.Pipeline(make_workspace(["lamp"]).root)
    with pytest.raises(InputError, match="is the catalog"):
        pipeline.export("synonyms", pipeline.workspace.catalog)
    with pytest.raises(InputError, match="judgments, boosts"):
        pipeline.export("models")
