from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from ltr.measures.statistics import Estimate
from ltr.training.data.known_items import KnownItem
from ltr.training.gate.click_tests import ClickComparison, prior_from_ranks
from ltr.training.gate.gate import HeldOut, Rival, judge
from ltr.training.gate.held_out import HeldOutJudgments
from ltr.training.gate.probing import Probed
from ltr.training.labels.click_model import ClickModel, Views

BLEND = [Rival("blend", to_beat=True)]


def trial(gain, queries=200, kinds=("keyword",)):
    noise = np.random.default_rng(0).normal(0, 0.1, queries)
    gains = np.resize(gain, queries) + noise - noise.mean()
    ndcgs = {"new": gains, "blend": np.zeros(queries), "live": np.zeros(queries)}
    return HeldOutJudgments([str(n) for n in range(queries)], list(np.resize(kinds, queries)), ndcgs)


def verdict(judged=None, golden=None, rivals=BLEND):
    return judge("new", rivals, HeldOut(None, judged, golden, ()))


def test_an_estimate_is_scipys_paired_t_test():
    before, after = np.random.default_rng(1).random((2, 30))
    ours, theirs = Estimate.of(after - before), stats.ttest_rel(after, before)
    assert (ours.p_value, ours.low, ours.high) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))


def test_a_clear_gain_passes():
    assert verdict(trial(0.03)).passed


def test_a_sliver_is_refused_however_certain():
    assert "too small a gain" in verdict(trial(0.001, queries=200_000)).reason


def test_a_tie_is_refused():
    assert not verdict(trial(0.0)).passed


def test_an_unproven_gain_says_how_much_more_data_would_settle_it():
    refusal = verdict(trial(0.007))
    assert not refusal.passed
    assert "about 3.7 times the data" in refusal.reason


def test_a_rival_that_need_only_be_matched_must_be_shown_to_be():
    rivals = [Rival("blend", to_beat=True), Rival("live", to_beat=False, tolerance=0.02)]

    def against_a_tie(queries):
        judged = trial(0.2, queries)
        judged.ndcgs["live"] += 0.2
        return verdict(judged, rivals=rivals)

    assert against_a_tie(200).passed
    assert "not shown to be as good" in against_a_tie(30).reason


def test_a_handful_of_queries_proves_nothing():
    assert "too little evidence" in verdict(trial(0.5, queries=5)).reason


def test_golden_judgments_overrule_other_evidence():
    assert "clearly worse: golden nDCG" in verdict(trial(0.1), golden=trial(-0.05)).reason


def probed(gain, queries=200):
    """The first 25 ask for toys."""
    items = [KnownItem(str(n), "name", ("toys",) if n < 25 else ()) for n in range(queries)]
    return Probed(
        items, {"blend": np.zeros(queries), "new": np.resize(gain, queries) + np.resize([0.01, -0.01], queries)}
    )


def test_probes_can_refuse_a_model_but_not_promote_one():
    def with_probes(judged, probes):
        return judge("new", BLEND, HeldOut(judged=trial(judged), probes=probed(probes)))

    assert "clearly worse: probes by name" in with_probes(0.1, -0.05).reason
    assert with_probes(0.1, -0.01).passed
    assert not with_probes(0, 0.1).passed
    assert "clearly worse: probes on toys" in with_probes(0.1, [-0.15] * 25 + [0] * 175).reason


def test_only_the_largest_test_can_promote():
    assert not verdict(trial(0, queries=200), golden=trial(0.1, queries=50)).passed
    assert "better: golden nDCG" in verdict(trial(0, queries=50), golden=trial(0.1, queries=200)).reason


def test_ties_pass_no_more_often_with_several_tests_than_with_one():
    random = np.random.default_rng(0)

    def tie():
        ndcgs = {"new": random.normal(0, 0.2, 100), "blend": np.zeros(100)}
        return HeldOutJudgments([str(n) for n in range(100)], ["keyword"] * 100, ndcgs)

    pairs = [(tie(), tie()) for _ in range(300)]
    by_both = {n for n, (judged, golden) in enumerate(pairs) if verdict(judged, golden).passed}
    by_one = {n for n, (_, golden) in enumerate(pairs) if verdict(golden=golden).passed}
    assert by_both
    assert by_both <= by_one


def test_ranks_are_fitted_where_clicks_are_all_or_nothing():
    """Ranks that say nothing give the plain share of relevant results, however many rows there are."""
    pairs = np.arange(20_000)
    views = Views(len(pairs), pairs, np.zeros(len(pairs), int), np.ones(len(pairs)), (pairs % 5 == 0).astype(float))
    model = ClickModel("pbm", relevant=np.array([0.75]), irrelevant=np.array([0.03]))
    prior = prior_from_ranks(views, model, 50 + pairs // 5 % 10)
    assert expit(prior).mean() == pytest.approx((0.2 - 0.03) / (0.75 - 0.03), abs=0.01)


def test_no_kind_of_query_may_be_clearly_worse():
    refusal = verdict(trial([0.3, -0.1], kinds=("keyword", "semantic")))
    assert (refusal.passed, "semantic" in refusal.reason) == (False, True)


def test_queries_that_the_live_model_learnt_cannot_judge_it():
    rivals = [Rival("live", True, judged_keys={str(n) for n in range(195)}), Rival("blend", to_beat=False)]
    assert "too little evidence: 5 " in verdict(trial(0.1), rivals=rivals).reason


def test_clicks_that_the_live_model_learnt_cannot_judge_it():
    gains = trial(0.1).ndcgs["new"]
    clicks = SimpleNamespace(
        compare=lambda *_: ClickComparison(gains, gains), keys=["q"] * 200, kinds=["keyword"] * 200
    )
    for evidence in (HeldOut(clicks=clicks), HeldOut(pages=clicks)):
        assert judge("new", [Rival("live", to_beat=True)], evidence).passed
        assert "too little" in judge("new", [Rival("live", to_beat=True, learnt_from_clicks=True)], evidence).reason
