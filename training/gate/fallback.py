"""The gate's dealings with the cross-encoder, which is what `auto` serves until trees replace it."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from ltr.features.model.model import Model
from ltr.ranking.cascade import Cascade
from ltr.runtime.progress import note
from ltr.training.data.dataset import Dataset
from ltr.training.evaluation.summary import Summary
from ltr.training.gate.gate import MIN_QUERIES, Finding, HeldOut, Rival, Verdict, findings_against
from ltr.training.gate.held_out import (
    HeldOutClicks,
    HeldOutJudgments,
    Lineup,
    RankedQuery,
    ScoredQuery,
    rank_logged,
    score_judged,
)
from ltr.training.learners.contenders import TREES

CROSS_ENCODER = "cross-encoder"
# It takes a third of a second a query, so the sample grows only until the answer is clear.
LOOKS = (100, 200, 400, 800)
LOOK_CONFIDENCE = 0.985  # four looks at this level err about as often as one at 0.95
TIE = 0.01  # in nDCG; trees are some sixty times faster, which is worth this much
LOSS_P_VALUE = 0.2  # two-sided: it is slow too, so a probable loss is reason enough to drop it


def serves_cross_encoder(serving: Cascade) -> bool:
    """First-day trees leave long queries to it."""
    trained = serving.trained
    is_replaced = trained.scorer and trained.most_terms is None
    return not (is_replaced or trained.no_cross_encoder) and serving.reranker.load() is not None


def meet_cross_encoder(data: Dataset, challengers: Mapping[int, Cascade], serving: Cascade, base: HeldOut) -> Verdict:
    """The trees have beaten the blend, so a tie is enough."""

    def lineup(fold: int) -> Lineup:
        return Lineup({TREES: challengers[fold], CROSS_ENCODER: serving}, data.past, with_cross_encoder=True)

    note("Judging against the cross-encoder")
    held_out = data.searches.held_out
    searches = held_out.unique("search", maintain_order=True)["scoped_key"]
    as_typed = searches.gather(np.random.default_rng(0).permutation(len(searches))).unique(maintain_order=True)
    gate_fold = data.splits.gate_fold
    folds = challengers if serving.reranker is serving.reranker.stock else [0]  # a tuned one has learnt the others
    judged = {query.key: query for query in data.judgments.to_learn if gate_fold(query.key) in folds}
    shuffled = [judged[key] for key in data.splits.sample(judged, len(judged))]

    logged = rank_logged(held_out, as_typed.to_list(), lineup(0))
    by_judges = score_judged(shuffled, lambda key: lineup(gate_fold(key)))
    by_golden = score_judged(data.judgments.golden, lambda key: lineup(0))
    ranked: list[RankedQuery] = []
    scored: list[ScoredQuery] = []
    golden: list[ScoredQuery] = []
    rival = Rival(CROSS_ENCODER, to_beat=False, tolerance=TIE)
    for size in LOOKS:
        ranked += islice(logged, size - len(ranked))
        scored += islice(by_judges, size - len(scored))
        golden += islice(by_golden, size - len(golden))
        evidence = replace(
            base,
            clicks=HeldOutClicks.of_queries(held_out, ranked, base.clicks.model if base.clicks else None),
            judged=HeldOutJudgments.of(scored),
            golden=HeldOutJudgments.of(golden),
            probes=None,
            pages=None,
        )
        findings = list(findings_against(TREES, rival, evidence, LOOK_CONFIDENCE))
        lost = [finding for finding in findings if finding.is_clear_loss]
        overall = [finding for finding in findings if finding.must_show_a_tie or finding.measure == "golden nDCG"]
        exhausted = max(len(ranked), len(scored), len(golden)) < size
        if lost or exhausted or all(map(_is_no_worse, overall)):
            break
    largest = max(overall, key=lambda finding: finding.gain.queries, default=None)
    if lost:
        return Verdict(passed=False, reason=f"clearly worse: {lost[0]}", findings=findings)
    if largest and largest.gain.mean < -TIE:
        return Verdict(passed=False, reason=f"probably worse: {largest}", findings=findings)
    return Verdict(passed=True, reason=str(largest or "no query to compare on"), findings=findings)


def _is_no_worse(finding: Finding) -> bool:
    return finding.gain.mean >= 0 or (finding.gain.low is not None and finding.gain.low > -TIE)


def drop_losing_cross_encoder(
    model: Model, verdict: Verdict, summary: Summary | None, live: Model | None
) -> tuple[Model, Verdict]:
    """Stop using it where judgments show that it loses, even if the model itself is refused."""
    gain = summary.rankers["cross-encoder"].gain if summary and "cross-encoder" in summary.rankers else None
    if model.tuned.stock_cross_encoder:  # the summary measured the stock one, so the last ruling stands
        ruling = {"no_cross_encoder": live.manifest.no_cross_encoder if live else None}
        return replace(model, manifest=model.manifest.model_copy(update=ruling)), verdict
    if not gain or gain.queries < MIN_QUERIES or gain.mean >= 0 or (gain.p_value or 0) > LOSS_P_VALUE:
        return model, verdict
    why = f"the cross-encoder is not used: it probably loses to the blend on this catalog's judgments (nDCG {gain})"
    is_replaced = live and live.trees and not live.trees.first_day
    in_use = live is None or not (is_replaced or live.manifest.no_cross_encoder)
    if in_use and not verdict.passed:
        model = live or Model("", model.manifest.model_copy(update={"blend": None}))
        verdict = Verdict(passed=True, reason=f"the blend stays as it is, and {why}", findings=verdict.findings)
    return replace(model, manifest=model.manifest.model_copy(update={"no_cross_encoder": why})), verdict
