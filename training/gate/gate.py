"""Whether a challenger may go live: it needs evidence in its favour, and none clearly against it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from ltr.measures.statistics import CONFIDENCE, Estimate
from ltr.runtime.arrays import Floats
from ltr.training.gate.held_out import HeldOutClicks, HeldOutJudgments

MIN_QUERIES = 20
LIVE = "live model"
# Several parts are each checked, so one alarm by chance must be rare.
PART_CONFIDENCE = 0.99
# In likelihood or nDCG. Where a bot leaves no ranker able to predict the clicks, a sliver can be significant and wrong.
LEAST_GAIN = 0.002


class Finding(BaseModel, frozen=True):
    measure: str
    rival: str
    gain: Estimate
    can_promote: bool = False  # otherwise it can only refuse
    unit: str = "queries"
    tolerance: float = 0  # a loss that does not count
    must_show_a_tie: bool = False  # a larger loss must be ruled out, and not merely be unproven

    @property
    def is_clear_loss(self) -> bool:
        return self.gain.high is not None and self.gain.high < -self.tolerance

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
    def settled(self) -> bool:
        """More data would hardly change it."""
        return self.passed or any(finding.is_clear_loss for finding in self.findings)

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
    probes: HeldOutJudgments | None = None
    pages: HeldOutClicks | None = None  # each ranked for its own visitor, with its own scores


def judge(challenger: str, rivals: Sequence[Rival], evidence: HeldOut, confidence: float = CONFIDENCE) -> Verdict:
    findings = [finding for rival in rivals for finding in _findings(challenger, rival, evidence, confidence)]
    deciding = [finding for finding in findings if finding.can_promote]
    enough = [finding for finding in deciding if finding.gain.queries >= MIN_QUERIES]
    if against := [finding for finding in findings if finding.is_clear_loss]:
        return Verdict(passed=False, reason=f"clearly worse: {against[0]}", findings=findings)
    for finding in findings:
        if finding.must_show_a_tie and (finding.gain.low is None or finding.gain.low < -finding.tolerance):
            reason = f"not shown to be as good: {finding}; it must be shown to lose under {finding.tolerance}"
            return Verdict(passed=False, reason=reason, findings=findings)
    clear = [finding for finding in enough if finding.gain.clearly_positive]
    if support := [finding for finding in clear if finding.gain.mean >= LEAST_GAIN]:
        return Verdict(passed=True, reason=f"better: {'; '.join(map(str, support))}", findings=findings)
    if clear:
        return Verdict(passed=False, reason=f"too small a gain to act on: {clear[0]}", findings=findings)
    if not enough:
        most = max((finding.gain.queries for finding in deciding), default=0)
        reason = (
            f"too little evidence: {most} queries can judge it, and at least {MIN_QUERIES - most} more are needed, "
            f"from the latest clicks or from judgments that the {rivals[0].name} has not learnt"
        )
        return Verdict(passed=False, reason=reason, findings=findings)
    best = max(enough, key=lambda finding: finding.strength)
    # An interval narrows with the square root of the data.
    more = f"about {max(max(best.strength, 0.2) ** -2, 1.1):.1f} times the data would settle it"
    if best.strength <= 0.2:
        more = "if there is any gain, it would take over 25 times the data to show"
    return Verdict(passed=False, reason=f"not shown to be better: {best}; {more}", findings=findings)


def _findings(challenger: str, rival: Rival, evidence: HeldOut, confidence: float) -> Iterator[Finding]:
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
    if probes := evidence.probes:
        yield overall("probe nDCG", probes.ndcgs[challenger] - probes.ndcgs[rival.name])
