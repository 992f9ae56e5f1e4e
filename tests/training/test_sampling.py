from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from ltr.features.model.assembly import assemble
from ltr.training.data.dataset import load_dataset
from ltr.training.data.sampling import sample_searches

START = datetime(2024, 1, 1, tzinfo=UTC)


def log(counts):
    keys = np.random.default_rng(0).permutation(np.repeat([f"q{n}" for n in range(len(counts))], counts))
    return pl.DataFrame({"key": keys, "timestamp": [START + timedelta(seconds=n) for n in range(len(keys))]})


def test_rare_queries_stay_whole_and_frequent_ones_are_thinned_evenly_in_time():
    drawn = sample_searches(log([50_000, 5000, 300, *[3] * 200]), 3000, None, seed=0)
    assert sorted(drawn["key"].value_counts()["count"]) == [*[3] * 200, 300, 1050, 1050]
    assert (drawn.filter(key="q0")["timestamp"].median() - START).total_seconds() == pytest.approx(55_900 / 2, rel=0.1)


def test_with_too_many_queries_each_is_as_likely_to_stay_however_often_it_was_typed():
    drawn = sample_searches(log([40, 1] * 2000), 10_000, None, seed=0)
    frequent = [int(key[1:]) % 2 == 0 for key in drawn["key"].unique()]
    assert (drawn.height, np.mean(frequent)) == (pytest.approx(10_000, abs=20), pytest.approx(0.5, abs=0.05))


def test_half_is_kept_for_what_the_live_model_has_not_seen():
    since = START + timedelta(seconds=57_000)
    assert (sample_searches(log([30_000] * 2), 4000, since, seed=0)["timestamp"] >= since).sum() == 2000


def test_a_sampled_log_has_whole_pages_and_the_same_click_rates(champion_shop, copy_of, configure):
    cascade = assemble(champion_shop)
    whole = load_dataset(champion_shop, cascade)
    drawn = load_dataset(configure(copy_of(champion_shop).root, training={"max_searches": 1500}), cascade)
    counts = drawn.summary.counts
    assert counts["searches"] + counts["unsampled_searches"] == whole.summary.counts["searches"] > 1500
    assert counts["searches"] <= 1500
    whole, drawn = whole.searches, drawn.searches
    columns = ["search_id", "doc_id", "position", "clicked"]
    assert drawn.shown[columns].equals(
        whole.shown.join(drawn.shown, "search_id", "semi", maintain_order="left")[columns]
    )
    rates = [
        each.shown.join(drawn.shown, "key", "semi").group_by("key").agg(pl.mean("clicked"))["clicked"].mean()
        for each in (drawn, whole)
    ]
    assert rates[0] == pytest.approx(rates[1], rel=0.03)
