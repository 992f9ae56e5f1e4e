"""Whether a challenger may go live: it needs evidence in its favour, and none clearly against it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from ltr.measures.statistics import CONFIDENCE, Estimate
from ltr.runtime.arrays import Floats
from ltr.training.gate.held_out import HeldOutClicks, HeldOutJudgments
from ltr.training.gate.probing import Probed

MIN_QUERIES = 20
LIVE = "live model"
# Several parts are each checked, so one alarm by chance must be rare.
PART_CONFIDENCE = 0.99
# The least gain worth acting on. Where a bot leaves no ranker able to predict the clicks, a sliver can be significant
# and wrong. Likelihoods are in nats, for a query's clicks or a visit's.
LEAST_GAINS = {"click likelihood": 0.005, "page likelihood": 0.002, "held-out nDCG": 0.002, "golden nDCG": 0.003}
LEAST_VISITS = 100  # for pages to decide in place of queries
# Losses in reciprocal rank that a probe allows, since a model may have learnt to prefer a close relative.
PROBE_TOLERANCE = 0.025
GROUP_TOLERANCE = 0.08  # for one group of documents, which has few probes


class Finding(BaseModel, frozen=True):
    measure: str
    rival: str
    gain: Estimate
    can_promote: bool = False  # true of one finding at most; the others can only refuse
    unit: str = "queries"
    tolerance: float = 0  # a loss that does not count, unless a larger one is shown
    allowance: float = 0  # a loss that does not count, however certain it is
    must_show_a_tie: bool = False  # a larger loss must be ruled out, and not merely be unproven

    @property
    def is_clear_loss(self) -> bool:
        is_clear = self.gain.high is not None and self.gain.high < -self.tolerance
        return is_clear and self.gain.mean < -self.allowance

    @property
    def strength(self) -> float:
        """The gain in half-widths of its interval."""
        return self.gain.mean / max(self.gain.mean - self.gain.low, 1e-9) if self.gain.low is not None else 0.0

    def __str__(self) -> str:
        return f"{self.measure} {self.gain} against the {self.rival}, over {self.gain.queries:,} {self.unit}"


class Verdict(BaseModel, frozen=True):
    passed: bool
    reason: str
    findings: list[Finding] = []

    @property
    def strength(self) -> float:
        return sum(finding.strength for finding in self.findings if finding.can_promote)


@dataclass(frozen=True)
class Rival:
    name: str
    to_beat: bool  # otherwise it is enough not to lose
    learnt_from_clicks: bool = False  # from the held-out ones, which therefore cannot judge it
    judged_keys: Collection[str] = ()  # likewise
    tolerance: float = 0  # makes it a non-inferiority test: a loss in nDCG this large must be ruled out


@dataclass(frozen=True)
class HeldOut:
    clicks: HeldOutClicks | None = None
    judged: HeldOutJudgments | None = None
    golden: HeldOutJudgments | None = None
    logged_before: Collection[str] = ()
    probes: Probed | None = None
    pages: HeldOutClicks | None = None  # each ranked for its own visitor, with its own scores
    pages_decide: bool = False  # the challenger adjusts for something that its rival does not


def judge(challenger: str, rivals: Sequence[Rival], evidence: HeldOut, confidence: float = CONFIDENCE) -> Verdict:
    findings = [finding for rival in rivals for finding in findings_against(challenger, rival, evidence, confidence)]
    deciding = _deciding(findings, evidence)
    findings = [finding.model_copy(update={"can_promote": finding is deciding}) for finding in findings]

    def refused(reason: str) -> Verdict:
        return Verdict(passed=False, reason=reason, findings=findings)

    if against := [finding for finding in findings if finding.is_clear_loss]:
        return refused(f"clearly worse: {against[0]}")
    for finding in findings:
        if finding.must_show_a_tie and (finding.gain.low is None or finding.gain.low < -finding.tolerance):
            return refused(f"not shown to be as good: {finding}; it must be shown to lose under {finding.tolerance}")
    count = deciding.gain.queries if deciding else 0
    if deciding is None or count < MIN_QUERIES:
        return refused(
            f"too little evidence: {count} queries can judge it, and at least {MIN_QUERIES - count} more are needed, "
            f"from the latest clicks or from judgments that the {rivals[0].name} has not learnt"
        )
    if not deciding.gain.clearly_positive:
        return refused(f"not shown to be better: {deciding}; {_what_would_settle(deciding)}")
    if deciding.gain.mean < LEAST_GAINS[deciding.measure]:
        return refused(f"too small a gain to act on: {deciding}")
    return Verdict(passed=True, reason=f"better: {deciding}", findings=findings)


def _deciding(findings: Sequence[Finding], evidence: HeldOut) -> Finding | None:
    """The one test that may promote. It is chosen by its size and never by its result, or ties would pass too often."""
    able = {finding.measure: finding for finding in findings if finding.can_promote}
    if pages := able.get("page likelihood"):
        if evidence.pages_decide and pages.gain.queries >= LEAST_VISITS:
            return pages
        if evidence.clicks:
            del able[pages.measure]
    return max(reversed(able.values()), key=lambda finding: finding.gain.queries, default=None)


def _what_would_settle(finding: Finding) -> str:
    if finding.strength <= 0.2:
        return "if there is any gain, it would take over 25 times the data to show"
    # An interval narrows with the square root of the data.
    return f"about {max(finding.strength**-2, 1.1):.1f} times the data would settle it"


def findings_against(challenger: str, rival: Rival, evidence: HeldOut, confidence: float) -> Iterator[Finding]:
    def overall(measure: str, gains: Floats, **about: Any) -> Finding:
        gain = Estimate.of(gains, confidence)
        return Finding(measure=measure, rival=rival.name, gain=gain, tolerance=rival.tolerance, **about)

    def by_part(measure: str, gains: Floats, parts: Sequence[str]) -> Iterator[Finding]:
        for part in sorted(set(parts)):
            if len(values := gains[np.array(parts) == part]) >= MIN_QUERIES:
                gain = Estimate.of(values, PART_CONFIDENCE)
                yield Finding(
                    measure=f"{measure} on {part} queries", rival=rival.name, gain=gain, tolerance=rival.tolerance
                )

    # A tolerance is in nDCG. On the likelihood's scale, two fits of one recipe can differ clearly.
    is_for_a_tie = rival.tolerance > 0
    if (clicks := evidence.clicks) and not rival.learnt_from_clicks:
        compared = clicks.compare(challenger, rival.name)
        if not is_for_a_tie:
            yield overall("click likelihood", compared.likelihood, can_promote=rival.to_beat)
        yield overall("first-page value", compared.first_page, must_show_a_tie=is_for_a_tie)
        measure, gains = (
            ("first-page value", compared.first_page) if is_for_a_tie else ("click likelihood", compared.likelihood)
        )
        yield from by_part(measure, gains, clicks.kinds)
        yield from by_part(
            measure, gains, ["seen" if key in evidence.logged_before else "unseen" for key in clicks.keys]
        )

    if (pages := evidence.pages) and not rival.learnt_from_clicks:
        compared = pages.compare(challenger, rival.name)
        if not is_for_a_tie:
            yield overall("page likelihood", compared.likelihood, can_promote=rival.to_beat, unit="visits")
        yield overall("page value", compared.first_page, must_show_a_tie=is_for_a_tie, unit="visits")

    for measure, judged in (("held-out nDCG", evidence.judged), ("golden nDCG", evidence.golden)):
        fair = [i for i, key in enumerate(judged.keys) if key not in rival.judged_keys] if judged else []
        if judged and fair:
            gains = (judged.ndcgs[challenger] - judged.ndcgs[rival.name])[fair]
            # Golden sets are mostly too small to show a tie.
            must_show_a_tie = is_for_a_tie and judged is evidence.judged
            yield overall(measure, gains, can_promote=rival.to_beat, must_show_a_tie=must_show_a_tie)
            yield from by_part(measure, gains, [judged.kinds[i] for i in fair])
    # Against the untrained ranking alone, so that small losses cannot add up from night to night.
    if evidence.probes and rival.name == next(iter(evidence.probes.reciprocal_ranks)):
        yield from probe_findings(challenger, rival.name, evidence.probes)


def probe_findings(challenger: str, rival: str, probes: Probed) -> Iterator[Finding]:
    about: dict[str, Any] = {"rival": rival, "unit": "generated queries"}
    for form, gains in probes.gains_by_form(challenger, rival).items():
        yield Finding(measure=f"probes by {form}", gain=Estimate.of(gains), allowance=PROBE_TOLERANCE, **about)
    for group, gains in probes.gains_by_group(challenger, rival).items():
        if len(gains) >= MIN_QUERIES:
            yield Finding(measure=f"probes on {group}", gain=Estimate.of(gains), allowance=GROUP_TOLERANCE, **about)
