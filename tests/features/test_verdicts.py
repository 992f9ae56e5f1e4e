"""Every reason that a training can give has its plain sentence, and every refusal its next step."""

from datetime import UTC, datetime

import numpy as np
import pytest

from ltr.features.lifecycle.verdicts import explain, explain_training
from ltr.releases import Move, Release, why_held_back
from ltr.training.gate.gate import HeldOut, Rival, judge
from ltr.training.gate.held_out import HeldOutJudgments

CLICKS = "click likelihood +1.991 (+1.441 to +2.541) against the blend, over 1,178 queries"
TIE = "first-page value -0.004 (-0.009 to +0.012) against the cross-encoder, over 100 queries"
PROBES = "probes by rare words -0.090 (-0.120 to -0.060) against the blend, over 80 generated queries"
TUNED = "better: held-out nDCG +0.030 (+0.020 to +0.040) against the vector ranker as it is, over 90 queries"
FEW_LISTS = "too little evidence: at least 19 more lists with a click are needed"


def test_a_promotion_says_what_happened_then_what_to_do_and_then_the_statistics():
    assert explain_training(f"better: {CLICKS}", "m1", promoted=True).lines == [
        "Promoted: model m1 is live. It ranks better than the blend (the untrained ranking) on held-out data.",
        "Next: A running service switches to it within seconds, and `ltr rollback` undoes that.",
        "The gate's evidence (above 0 favours this model):",
        "- How well it predicts held-out clicks (log-likelihood): +1.991 nats per query against the blend, "
        "over 1,178 queries; confidence interval +1.441 to +2.541",
    ]


def test_only_a_stored_model_is_offered_for_promotion_by_hand():
    assert "`ltr promote m1`" in explain_training(FEW_LISTS, "m1", promoted=False).next_step
    assert "ltr promote" not in explain_training(FEW_LISTS, None, promoted=False).next_step


@pytest.mark.parametrize(
    ("gain", "queries", "tolerance", "summary", "next_step"),
    [
        (0.1, 100, 0, "It ranks better than the live model on held-out data.", ""),
        (-0.1, 100, 0, "It ranks clearly worse than the live model.", "ltr ingest --undo"),
        (0.01, 100, 0, "It is not measurably better than the live model", "about 4.0 times as much data"),
        (0, 100, 0, "It is not measurably better than the live model", "over 25 times"),
        (0.001, 100_000, 0, "by too little to be worth a release", "Nothing needs fixing"),
        (0, 30, 0.015, "cannot yet rule out a loss of over 0.015.", "more data"),
        (0.5, 6, 0, "There is too little evidence: 6 queries can judge it, and at least 14 more", "ltr ingest"),
    ],
)
def test_the_gates_own_reasons_are_explained(gain, queries, tolerance, summary, next_step):
    ndcgs = {"new": gain + np.resize([0.1, -0.1], queries), "live model": np.zeros(queries)}
    judged = HeldOutJudgments(list(map(str, range(queries))), ["keyword"] * queries, ndcgs)
    verdict = judge("new", [Rival("live model", to_beat=True, tolerance=tolerance)], HeldOut(judged=judged))
    why = explain(verdict.reason)
    assert (summary in why.summary, next_step in why.next_step) == (True, True), why
    assert bool(why.next_step) != verdict.passed
    assert [line.split(":")[0] for line in why.evidence] == ["nDCG@10 on held-out judgments"] * (queries >= 20)


@pytest.mark.parametrize(("action", "next_step"), [("rollback", "ltr resume"), ("promote", "Train again")])
def test_so_is_a_model_that_a_person_held_back(action, next_step):
    release = Release(moves=(Move(at=datetime.now(UTC), action=action, model="m2", reason=""),))
    why = explain(f"it passed the gate, but {why_held_back(release, 'm1')}")
    assert (why.summary.startswith("It passed the gate, but"), next_step in why.next_step) == (True, True)


@pytest.mark.parametrize(
    ("reason", "summary", "next_step"),
    [
        (f"better: {CLICKS}; {TIE}", "about as good as the cross-encoder", ""),
        (f"better: {CLICKS}; the labels are the cross-encoder's", "first-day model", "once you have clicks"),
        (f"{TUNED}; search as a whole is better: {CLICKS}", "before this tuning on held-out data. Search as a", ""),
        (f"{TUNED}; the trees gain nothing from it, so they stay as they are", "its trees stay", ""),
        (f"probably worse: {TIE}", "probably ranks worse than the cross-encoder", "more data"),
        (f"clearly worse: {PROBES}", "by its name or its rare words", "whole catalog"),
        (f"clearly worse once fitted on all the data: {PROBES}", "failed the last check", "whole catalog"),
        (
            "clearly worse: golden nDCG on semantic queries -0.1 (-0.2 to -0.05) against the blend, over 30 queries",
            "clearly worse than the blend (the untrained ranking) on semantic queries.",
            "ltr.toml",
        ),
        (
            f"the staged index has no model that passed for searches; for searches, {FEW_LISTS}",
            "none passed for searches.",
            "ltr index",
        ),
        (
            "the blend stays as it is, and the cross-encoder is not used: it probably loses to the blend on this "
            "catalog's judgments (nDCG -0.050 (-0.090 to -0.010))",
            "turns the cross-encoder off",
            "models.cross_encoder",
        ),
        (
            "0.0% of the latest searches have a click, where 61.0% is usual; check the click tracking",
            "Click tracking looks broken: 0.0% of the latest searches have a click, where 61.0% is usual.",
            "still sends its clicks",
        ),
        ("90% of the latest results shown are not in the index; check that", "90% of the latest", "catalog's ids"),
        (
            "the latest queries are further from their best match than earlier ones (distance 0.71); check their",
            "distance 0.71",
            "encoding",
        ),
        ("the new searches list only their clicks, and it is so; log each", "removed: it is so.", "position"),
        ("left out 5 searches that list only their clicks: it is so; log each", "removed: it is so.", "position"),
        ("only 0% of the results were shown away from their usual position, so", "Only 0%", "Vary the order"),
        ("nothing to learn from: left out 1,200 reranks", "1,200 requests", "admin key"),
        ("nothing to learn from: 3 searches, but no visitor's click", "has 3 searches", "/feedback"),
        ("no clicked or relevant document is in the index; check", "None of the clicked", "catalog's ids"),
    ],
)
def test_so_are_the_other_reasons_as_they_are_stored(reason, summary, next_step):
    why = explain(reason)
    assert (summary in why.summary, next_step in why.next_step) == (True, True), why
    assert len(why.evidence) == reason.count(" to -") + reason.count(" to +")


def test_a_relative_gain_is_a_percentage():
    assert explain(f"probably worse: {TIE}").evidence == [
        "Expected relevance of the top ten: -0.4% against the cross-encoder, over 100 queries; "
        "confidence interval -0.9% to +1.2%"
    ]


def test_searches_and_category_pages_are_explained_apart():
    why = explain(f"for searches, better: {CLICKS}. For lists with no query, {FEW_LISTS}")
    assert why.summary == (
        "For searches: It ranks better than the blend (the untrained ranking) on held-out data. "
        "For category pages: There is too little evidence: at least 19 more lists with a click are needed."
    )
    assert [line.split(":")[0] for line in why.evidence] == ["For searches"]


def test_an_unknown_reason_is_shown_as_it_is():
    assert explain("the disk {is} full.").lines == ["The reason: the disk {is} full."]
