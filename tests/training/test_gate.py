from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from ltr.measures.statistics import Estimate
from ltr.training.gate.click_tests import ClickComparison
from ltr.training.gate.gate import HeldOut, Rival, judge
from ltr.training.gate.held_out import HeldOutJudgments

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


def test_probes_can_refuse_a_model_but_not_promote_one():
    def with_probes(judged, probes):
        return judge("new", BLEND, HeldOut(None, trial(judged), None, (), trial(probes)))

    assert "clearly worse: probe nDCG" in with_probes(0.1, -0.05).reason
    assert not with_probes(0, 0.1).passed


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
