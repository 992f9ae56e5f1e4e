"""Counters: what they count, and what they must never see."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from ltr.demo.visitors import BEHAVIOURS
from ltr.features.counters import known_before
from ltr.features.history import PAIRS, PairRecord, stored_name
from ltr.features.matrix import compute_features
from ltr.features.model.assembly import assemble, with_history, with_model
from ltr.training.data.click_log import history_at
from ltr.training.data.dataset import load_dataset
from ltr.training.data.table import build_table
from ltr.training.labels.labels import clicks_behind_labels


@pytest.fixture(scope="module")
def training(trained_shop):
    data = load_dataset(trained_shop, with_model(assemble(trained_shop), None))
    return data.searches, build_table(data)


def test_a_record_keeps_a_querys_own_clicks_apart():
    pairs = pl.DataFrame([("a", "x", 9, 10), ("b", "x", 1, 2), ("b", "y", 0, 1), ("c", "x", 0, 1)], PAIRS, orient="row")
    vectors = {"a": np.array([1.0, 0]), "b": np.array([0.8, 0.6]), "c": np.array([0, 1.0])}
    reading = PairRecord.build(pairs, vectors).read("a", vectors["a"], ["y", "new", "x"])
    assert (reading.own.hits.tolist(), reading.own.expected_clicks.tolist()) == ([0, 0, 9], [0, 0, 10])
    assert reading.other_queries.hits == pytest.approx([0, 0, 1])
    assert reading.other_queries.expected_clicks == pytest.approx([1, 0, 3])
    assert reading.closeness == pytest.approx([0.8, 0], abs=0.002)
    assert reading.neighbours.expected_clicks.tolist() == [[1, 0, 2], [0, 0, 1]]


def test_a_click_that_came_after_the_moment_had_not_happened():
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    before, after = noon - timedelta(minutes=1), noon + timedelta(minutes=1)
    shown = pl.DataFrame({"timestamp": [before, before, before, noon], "acted_at": [before, None, after, None]})
    assert known_before(shown.with_columns(clicked=True), noon)["clicked"].to_list() == [True, True, False]


def test_a_view_low_on_the_page_counts_for_less(training):
    data, _ = training
    views = data.shown.group_by("key", "doc_id").agg(pl.first("position"), views=pl.len())
    views = views.with_columns(query=pl.Series(map(stored_name, views["key"])))
    expected_clicks = data.histories[-1].clicks.pairs.join(views, ["query", "doc_id"])
    by_position = dict(
        expected_clicks.group_by("position").agg(pl.sum("expected_clicks") / pl.sum("views")).iter_rows()
    )
    assert by_position[10] / by_position[1] == pytest.approx(BEHAVIOURS["shoppers"].decay ** 9, abs=0.08)


def test_no_counter_changes_when_every_later_click_does(training):
    data, _ = training
    for history in data.histories:
        flipped = data.shown.with_columns(pl.col("clicked") ^ (pl.col("timestamp") >= history.until))
        ours = history.clicks.pairs.sort("query", "doc_id")
        assert history_at(flipped, history.until, {}, None).clicks.pairs.sort("query", "doc_id").equals(ours)
        assert ours["hits"].sum() == data.shown.filter(pl.col("timestamp") < history.until)["clicked"].sum()


def test_no_label_has_a_click_from_before_its_counters(training):
    data, table = training
    clicks = clicks_behind_labels(table, data.shown)
    counted_until = pl.Series([history.until for history in data.histories]).gather(clicks["period_of_group"])
    assert clicks["period_of_group"].n_unique() == 5
    assert (clicks["timestamp"] >= counted_until).all()


def test_training_and_serving_compute_equal_features(training, trained_shop, tmp_path):
    """A fresh cascade, with the counters of the same moment stored and read back as a model's are."""
    data, table = training
    serving = assemble(trained_shop)
    for (period,), rows in table.rows.group_by("period"):
        data.histories[period].clicks.save(tmp_path / "clicks")
        history = type(data.histories[period])(clicks=PairRecord.load(tmp_path / "clicks"))
        for (query, _), group in list(rows.group_by("query", "group", maintain_order=True))[:8]:
            for ids in (group["doc_id"].to_list(), group["doc_id"].to_list()[:2]):
                candidates = with_history(serving, history).retriever.gather(query, ids)
                served = compute_features(candidates, history).values[[candidates.indices[doc_id] for doc_id in ids]]
                np.testing.assert_allclose(served, table.features.values[group["row"][: len(ids)]], 1e-5, 1e-6)


def test_the_served_model_reads_the_counters_of_the_end_of_training(training, trained_shop):
    data, table = training
    serving = assemble(trained_shop)
    for query in table.rows["query"].unique(maintain_order=True)[:10]:
        candidates = serving.retriever.gather(query)
        expected = compute_features(candidates, data.histories[-1]).values
        np.testing.assert_array_equal(next(serving.trained.scorer.inputs(candidates))[1], expected)
