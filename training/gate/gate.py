"""Whether a challenger may go live: it needs evidence in its favour, and none clearly against it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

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
    can_promote: bool  # otherwise it can only refuse
    unit: str = "queries"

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
        return self.passed or any(finding.gain.clearly_negative for finding in self.findings)

    @property
    def strength(self) -> float:
        return sum(finding.strength for finding in self.findings if finding.can_promote)


@dataclass(frozen=True)
class Rival:
    name: str
    to_beat: bool  # otherwise it is enough not to lose
    learnt_from_clicks: bool = False  # from the held-out ones, which therefore cannot judge it
    judged_keys: Collection[str] = ()  # likewise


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
    if against := [finding for finding in findings if finding.gain.clearly_negative]:
        return Verdict(passed=False, reason=f"clearly worse: {against[0]}", findings=findings)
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
    def overall(measure: str, gains: Floats, can_promote: bool) -> Finding:
        return Finding(measure=measure, rival=rival.name, gain=Estimate.of(gains, confidence), can_promote=can_promote)

    def by_part(measure: str, gains: Floats, parts: Sequence[str]) -> Iterator[Finding]:
        for part in sorted(set(parts)):
            if len(values := gains[np.array(parts) == part]) >= MIN_QUERIES:
                gain = Estimate.of(values, PART_CONFIDENCE)
                yield Finding(measure=f"{measure} on {part} queries", rival=rival.name, gain=gain, can_promote=False)

    if (clicks := evidence.clicks) and not rival.learnt_from_clicks:
        compared = clicks.compare(challenger, rival.name)
        yield overall("click likelihood", compared.likelihood, rival.to_beat)
        yield overall("first-page value", compared.first_page, can_promote=False)
        seen = ["seen" if key in evidence.logged_before else "unseen" for key in clicks.keys]
        for parts in (clicks.kinds, seen):
            yield from by_part("click likelihood", compared.likelihood, parts)

    if (pages := evidence.pages) and not rival.learnt_from_clicks:
        compared = pages.compare(challenger, rival.name)
        for finding in (
            overall("page likelihood", compared.likelihood, rival.to_beat),
            overall("page value", compared.first_page, can_promote=False),
        ):
            yield finding.model_copy(update={"unit": "visits"})

    for measure, trial in (("held-out nDCG", evidence.judged), ("golden nDCG", evidence.golden)):
        if trial and (fair := [i for i, key in enumerate(trial.keys) if key not in rival.judged_keys]):
            gains = (trial.ndcgs[challenger] - trial.ndcgs[rival.name])[fair]
            yield overall(measure, gains, rival.to_beat)
            yield from by_part(measure, gains, [trial.kinds[i] for i in fair])
    if probes := evidence.probes:
        yield overall("probe nDCG", probes.ndcgs[challenger] - probes.ndcgs[rival.name], can_promote=False)
