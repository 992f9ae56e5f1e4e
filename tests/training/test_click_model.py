"""On simulated visitors, whose true behaviour is known."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from ltr.demo.visitors import BEHAVIOURS, Visitors, simulate
from ltr.features.events.schema import IMPRESSIONS
from ltr.features.matrix import FeatureMatrix
from ltr.measures.statistics import Estimate
from ltr.settings import WorthSettings
from ltr.training.data.splits import Splits
from ltr.training.data.table import TrainingTable
from ltr.training.data.traffic import usable_traffic
from ltr.training.gate.click_tests import compare_on_clicks
from ltr.training.labels.click_model import ClickModel, Views, with_slots
from ltr.training.labels.labels import make_labels

QUERIES, DOCUMENTS = 400, 24
RANDOM = np.random.default_rng(0)
RELEVANT = RANDOM.random((QUERIES, DOCUMENTS)) < 0.3
OLD_SCORES, OLDER_SCORES, CLUE = (RELEVANT * gap + RANDOM.normal(size=RELEVANT.shape) for gap in (0.7, 0.3, 1.5))
PAIRS = pl.DataFrame(
    {
        "key": np.repeat([f"q{n:03}" for n in range(QUERIES)], DOCUMENTS),
        "doc_id": np.tile([f"{n:02}" for n in range(DOCUMENTS)], QUERIES),
    }
).with_row_index("row")


class Everything:
    def __contains__(self, doc_id):
        return True


def log_of(visitors, searches=12_000, past_rankers=(OLD_SCORES,)):
    rankers = [lambda query, s=scores: [f"{n:02}" for n in np.argsort(-s[int(query[1:])])] for scores in past_rankers]
    judgments = PAIRS.select("doc_id", query="key", grade=RELEVANT.ravel().astype(float))
    log = simulate(rankers, judgments, searches, visitors).cast({"clicked": pl.Boolean})
    log = pl.concat([pl.DataFrame(schema=IMPRESSIONS), log], how="diagonal_relaxed")
    return with_slots(
        log.with_columns(
            key="query", scoped_key="query", search=pl.col("search_id").rle_id(), period=0, stretch=0, doc_version=0
        )
    )


def labels_of(shown, **worth):
    worth = WorthSettings(**worth)
    rows = PAIRS.with_columns(scoped_key="key", source=pl.lit("clicks"), period=0, stretch=0, doc_version=0, grade=0.0)
    values = np.column_stack([CLUE.ravel(), OLD_SCORES.ravel()]).astype(np.float32)
    return make_labels(TrainingTable(rows, FeatureMatrix(("clue", "old"), (1, 1), values)), shown, Splits(), worth)


def test_the_position_curve_is_recovered_though_no_page_was_shuffled():
    model = ClickModel.fit(Views.by_pair(log_of(Visitors(decay=0.75, relevant_click=0.6), 30_000)), "pbm")
    assert model.relevant[:10] == pytest.approx(0.6 * 0.75 ** np.arange(10), abs=0.02)


@pytest.mark.parametrize(
    ("behaviour", "correction"),
    [
        ("position", "pbm"),
        ("cascade", "cascade"),
        ("trust", "trust"),
        ("uneven_pages", None),
        ("second_pages", None),
        ("head_heavy", None),
        ("bots", None),
        ("several_rankers", None),
    ],
)
def test_labels_follow_relevance_rather_than_position(behaviour, correction):
    past = (OLDER_SCORES, OLD_SCORES) if behaviour == "several_rankers" else (OLD_SCORES,)
    log = log_of(BEHAVIOURS.get(behaviour, Visitors()), past_rankers=past)
    log = log.with_columns(pl.lit(None, pl.String).alias(name) for name in ("sender", "request", "address", "source"))
    shown = usable_traffic(log, Everything(), np.zeros(0, np.int64)).shown
    labels = labels_of(shown)
    seen = labels.views.total(labels.views.views) > 0
    truth, gains = RELEVANT.ravel()[seen], labels.gains[seen]
    click_rates = (labels.views.total(labels.views.clicks)[seen]) / labels.views.total(labels.views.views)[seen]
    assert np.corrcoef(gains, truth)[0, 1] > np.corrcoef(click_rates, truth)[0, 1] + 0.1
    assert gains.mean() == pytest.approx(truth.mean(), abs=0.1)
    assert correction in (None, labels.click_model.correction)


def test_visitors_who_read_everything_get_no_correction_for_position():
    model = labels_of(log_of(Visitors(decay=1))).click_model
    assert model.relevant[9] == pytest.approx(model.relevant[0], abs=0.03)


def test_dwell_cart_and_purchase_each_raise_a_label_further():
    shown = log_of(Visitors())
    i = pl.col("doc_id").cast(pl.Int64) % 4
    engaged = shown.with_columns(dwell_seconds=5 + 60 * (i == 1), carted=i == 2, converted=i == 3)
    gains = labels_of(engaged).gains.reshape(RELEVANT.shape)
    means = [gains[:, kind::4][RELEVANT[:, kind::4]].mean() for kind in range(4)]
    assert np.all(np.diff(means) > 0.02)


def compare(visitors, challenger, rival, pages=OLD_SCORES):
    """With a click model from the first 3,000 searches, on the rest."""
    log = log_of(visitors, 6000, past_rankers=(pages,))
    views = Views.of(log.filter(pl.col("search") >= 3000).join(PAIRS, ["key", "doc_id"]), "row", PAIRS.height)
    ranks = [(-scores).argsort(axis=1).argsort(axis=1).ravel() + 1 for scores in (challenger, rival)]
    model = labels_of(log.filter(pl.col("search") < 3000)).click_model
    result = compare_on_clicks(views, np.repeat(np.arange(QUERIES), DOCUMENTS), *ranks, model)
    return Estimate.of(result.likelihood), Estimate.of(result.first_page)


def test_a_good_ranker_gets_its_due_on_its_own_pages():
    likelihood, first_page = compare(Visitors(), CLUE, OLD_SCORES, pages=CLUE)
    assert likelihood.clearly_positive
    assert first_page.clearly_positive


def test_clicks_favour_a_better_ranker_over_the_one_that_made_the_pages():
    likelihood, first_page = compare(Visitors(), CLUE, OLD_SCORES)
    assert likelihood.clearly_positive
    assert first_page.clearly_positive


def test_clicks_do_not_favour_a_good_ranker_turned_upside_down():
    assert compare(Visitors(), -CLUE, OLD_SCORES)[0].clearly_negative


def test_clicks_by_position_alone_favour_nobody():
    assert not compare(BEHAVIOURS["blind"], OLD_SCORES, CLUE)[0].clearly_positive


def test_lifting_unshown_junk_is_caught_though_the_shown_results_are_well_ordered():
    bottom = np.sort(OLD_SCORES, axis=1)[:, [3]] >= OLD_SCORES
    assert compare(Visitors(), expit(CLUE) + 9 * bottom, OLD_SCORES)[1].clearly_negative


def test_what_a_purchase_is_worth_is_a_setting():
    log = log_of(Visitors())
    relevant = [f"{n:02}" for n in np.argsort(-OLD_SCORES[0]) if RELEVANT[0, n]][:2]
    bought = pl.col("clicked") & (pl.col("key") == "q000") & pl.col("doc_id").is_in(relevant)
    is_dear = pl.col("doc_id") == relevant[0]
    log = log.with_columns(converted=bought, value=pl.when(is_dear).then(40.0).otherwise(10.0))
    dear, cheap = (PAIRS.filter(key="q000", doc_id=doc_id)["row"].item() for doc_id in relevant)

    alike = labels_of(log, purchase=1).gains
    bought_counts = labels_of(log).gains
    by_value = labels_of(log, value_power=1).gains
    assert bought_counts.mean() < alike.mean() / 2
    assert bought_counts[dear] == pytest.approx(bought_counts[cheap], rel=0.3)
    assert by_value[dear] > 2.5 * by_value[cheap]
