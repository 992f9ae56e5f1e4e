"""One contest, for searches and for lists: fit the contenders, and let held-out data choose one and judge it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from ltr.features.model.assembly import with_model
from ltr.features.model.model import Model
from ltr.features.model.tuned import QUERY_ENCODER
from ltr.measures.statistics import CONFIDENCE
from ltr.ranking.cascade import Cascade
from ltr.runtime.progress import note, track
from ltr.training.data.click_log import ClickLog
from ltr.training.data.dataset import Dataset
from ltr.training.data.judged import JudgedQuery, Judgments
from ltr.training.data.pages import draw_adjustable_pages, draw_pages
from ltr.training.gate.fallback import meet_cross_encoder, serves_cross_encoder
from ltr.training.gate.gate import LIVE, Finding, HeldOut, Rival, Verdict, judge, probe_findings
from ltr.training.gate.held_out import HeldOutClicks, HeldOutJudgments, Lineup, rank_logged, score_judged
from ltr.training.gate.probing import Probed
from ltr.training.learners.contenders import (
    TREES,
    TUNED_BLEND,
    Contender,
    UnlearnableError,
    gate_folds,
    list_contenders,
    search_contenders,
)
from ltr.training.learners.tree_search import Tuning

MAX_JUDGED_QUERIES = 2500  # narrows nDCG to about 0.005
MAX_LOGGED_QUERIES = 5000
MAX_JUDGING_PAGES = 3000
REFITTED = "live index"  # with a model fitted as the challenger is
# In nDCG, for an index that the user asked for. Two fits of one recipe on a small log were seen to differ by 0.005.
TOLERANCE = 0.015
ERASURE_TOLERANCE = 0.005  # for a model that must go because it holds the votes of someone forgotten
FINAL = "final model"


@dataclass(frozen=True)
class Task:
    """What is ranked."""

    name: str
    baseline: str  # what orders it before any training
    has_queries: bool
    contenders: Callable[[Dataset, Tuning], dict[str, Contender]]

    def log(self, data: Dataset) -> ClickLog:
        return data.searches if self.has_queries else data.lists

    def judgments(self, data: Dataset) -> Judgments:
        return data.judgments if self.has_queries else Judgments()

    def has_data(self, data: Dataset) -> bool:
        return bool(self.log(data) or self.judgments(data).to_learn)

    def is_learnt_by(self, model: Model | None) -> bool:
        if model is None:
            return False
        return bool(model.trees or model.manifest.blend) if self.has_queries else bool(model.lists)


SEARCHES = Task("searches", "blend", True, search_contenders)
LISTS = Task("lists with no query", "order shown", False, list_contenders)


@dataclass(frozen=True)
class Incumbent:
    """What serves now."""

    cascade: Cascade
    model: Model | None = None
    is_outdated: bool = False  # ltr.toml asks for an index that its model did not learn on, so a tie is enough
    has_erased_votes: bool = False
    data: Dataset | None = None  # on its own index, where the challenger has a staged one
    refitted: Contender | None = None  # for searches, where the challenger differs only in a tuned neural model
    tolerance: float = TOLERANCE  # of a tie with either of those
    baseline: Cascade | None = None  # where the challenger's own index already has the tuned model's gain


@dataclass(frozen=True)
class ContestResult:
    verdict: Verdict
    winner: Contender | None = None
    challengers: Mapping[int, Cascade] = field(default_factory=dict)  # the winner's, by the fold that each is blind to
    evidence: HeldOut = field(default_factory=HeldOut)
    contenders: Mapping[str, Contender] = field(default_factory=dict)


def hold_contest(task: Task, data: Dataset, incumbent: Incumbent, tuning: Tuning) -> ContestResult:
    try:
        contenders = task.contenders(data, tuning)
    except UnlearnableError as error:
        return ContestResult(Verdict(passed=False, reason=str(error)))
    note(f"Judging {task.name} on held-out data")
    folds = gate_folds(data, tuning) if task.has_queries else range(1)
    models = {fold: {name: each.challenger(fold) for name, each in contenders.items()} for fold in folds}

    rivals = _rivals(task, data, incumbent)
    refitted = _refitted(task, incumbent) if any(rival.name == REFITTED for rival in rivals) else None
    live = _blinded(incumbent)
    lineups = {}
    for fold in folds:
        cascades = {task.baseline: incumbent.baseline or data.cascade}
        cascades |= {name: with_model(data.cascade, model) for name, model in models[fold].items()}
        if any(rival.name == LIVE for rival in rivals):
            cascades[LIVE] = live
        if refitted:
            cascades[REFITTED] = with_model(incumbent.cascade, refitted.challenger(fold))
        lineups[fold] = Lineup(cascades, data.past)

    met = [*models[0].values(), *filter(None, [incumbent.model])]
    adjusts = any(model.trees.adjustments for model in met if model.trees)
    evidence = _gather_evidence(task, data, lineups, next(iter(contenders.values())), by_page=adjusts)
    if TREES in contenders:
        evidence = replace(evidence, pages_decide=bool(_subjects(models[0][TREES]) - _subjects(incumbent.model)))
    if evidence.probes and LIVE in lineups[0].cascades and _probe_failure(LIVE, evidence.probes):
        rivals = _with_a_tie_enough(rivals)  # clicks cannot show that a model which finds everything is better
    confidence = 1 - (1 - CONFIDENCE) / len(contenders)  # each contender is one more chance of a false pass
    verdicts = {name: judge(name, rivals, evidence, confidence) for name in contenders}
    name = _best(verdicts, evidence)
    verdict = verdicts[name]
    challengers = {fold: lineup.cascades[name] for fold, lineup in lineups.items()}

    # A tuned blend would serve under the cross-encoder as its rival does, but trees would replace it.
    if verdict.passed and task.has_queries and name == TREES and serves_cross_encoder(incumbent.cascade):
        against = meet_cross_encoder(data, challengers, incumbent.cascade, evidence)
        reason = f"{verdict.reason}; {against.reason}" if against.passed else against.reason
        verdict = Verdict(passed=against.passed, reason=reason, findings=against.findings + verdict.findings)
    return ContestResult(verdict, contenders[name], challengers, evidence, contenders)


def probe_final(model: Model, verdict: Verdict, data: Dataset) -> Verdict:
    """The model that would serve has learnt from more than the one that was judged, and must find as much."""
    cascades = {SEARCHES.baseline: data.cascade, FINAL: with_model(data.cascade, model)}
    if failure := _probe_failure(FINAL, Probed.of(data.known_items.probes, cascades)):
        reason = f"clearly worse once fitted on all the data: {failure}"
        return Verdict(passed=False, reason=reason, findings=[*verdict.findings, failure])
    return verdict


def _probe_failure(name: str, probes: Probed) -> Finding | None:
    return next((each for each in probe_findings(name, SEARCHES.baseline, probes) if each.is_clear_loss), None)


def _blinded(incumbent: Incumbent) -> Cascade:
    """As its challengers are, or its query encoder would win on every query that it has learnt."""
    model = incumbent.model
    if model is None or QUERY_ENCODER not in model.tuned.folders:
        return incumbent.cascade
    return with_model(incumbent.cascade, replace(model, tuned=model.tuned.blind))


def _subjects(model: Model | None) -> set[str]:
    return set(model.trees.adjustments) if model and model.trees else set()


def _with_a_tie_enough(rivals: list[Rival]) -> list[Rival]:
    """The challenger need then beat only the baseline."""
    baseline_first = sorted(rivals, key=lambda rival: rival.name != SEARCHES.baseline)
    return [replace(rival, to_beat=rival.name == SEARCHES.baseline) for rival in baseline_first]


def _rivals(task: Task, data: Dataset, incumbent: Incumbent) -> list[Rival]:
    live = incumbent.model
    if live is None or not (task.has_queries or task.is_learnt_by(live)):
        return [Rival(task.baseline, to_beat=True)]
    held_out = task.log(data).held_out
    rival = Rival(
        LIVE, to_beat=True, learnt_from_clicks=not held_out["new"].all(), judged_keys=set(live.sources.judged_keys)
    )
    if incumbent.has_erased_votes and task.has_queries and not incumbent.is_outdated:
        return [Rival(task.baseline, to_beat=True), replace(rival, to_beat=False, tolerance=ERASURE_TOLERANCE)]
    if not incumbent.is_outdated:
        return [rival, Rival(task.baseline, to_beat=False)]
    rivals = [Rival(task.baseline, to_beat=True), replace(rival, to_beat=False)]
    if not (incumbent.data or (incumbent.refitted and task.has_queries)):
        return rivals
    if held_out.height and not rival.learnt_from_clicks:
        rivals[-1] = replace(rivals[-1], tolerance=incumbent.tolerance)
    else:  # data that the live model has learnt would flatter it
        rivals.append(Rival(REFITTED, to_beat=False, tolerance=incumbent.tolerance))
    return rivals


def _refitted(task: Task, incumbent: Incumbent) -> Contender:
    """The live model's kind, on the live index, blind to what the challenger is blind to."""
    if incumbent.refitted and task.has_queries:
        return incumbent.refitted
    assert incumbent.data and incumbent.model
    note("Fitting on the live index too, to compare the two indexes")
    contenders = task.contenders(incumbent.data, Tuning())
    kind = TUNED_BLEND if task.has_queries and not incumbent.model.trees else TREES
    return contenders.get(kind) or next(iter(contenders.values()))


def _gather_evidence(
    task: Task, data: Dataset, lineups: dict[int, Lineup], contender: Contender, *, by_page: bool
) -> HeldOut:
    held_out = task.log(data).held_out
    click_model = contender.click_model
    if not task.has_queries:
        pages = draw_pages(held_out, MAX_JUDGING_PAGES)
        return HeldOut(pages=HeldOutClicks.of_pages(held_out, pages, lineups[0], click_model))

    def judged(queries: list[JudgedQuery], fold_of: Callable[[str], int] = lambda key: 0) -> HeldOutJudgments | None:
        by_key = {query.key: query for query in queries}
        chosen = [by_key[key] for key in data.splits.sample(by_key, MAX_JUDGED_QUERIES)]
        return HeldOutJudgments.of(list(score_judged(track(chosen, "Judging"), lambda key: lineups[fold_of(key)])))

    scoped_keys = data.splits.sample(held_out["scoped_key"].unique(), MAX_LOGGED_QUERIES)
    ranked = list(rank_logged(held_out, track(scoped_keys, "Judging"), lineups[0]))
    pages = draw_adjustable_pages(held_out, MAX_JUDGING_PAGES, data.cascade) if by_page else []
    probed = {name: cascade for name, cascade in lineups[0].cascades.items() if name != REFITTED}
    gate_fold = data.splits.gate_fold
    return HeldOut(
        clicks=HeldOutClicks.of_queries(held_out, ranked, click_model),
        judged=judged([query for query in data.judgments.to_learn if gate_fold(query.key) in lineups], gate_fold),
        golden=judged(data.judgments.golden),
        logged_before=set(data.searches.learning["key"].unique()),
        probes=Probed.of(data.known_items.probes, probed),
        pages=HeldOutClicks.of_pages(held_out, pages, lineups[0], click_model),
    )


def _best(verdicts: dict[str, Verdict], evidence: HeldOut) -> str:
    """One that passed the gate, if just one did. Otherwise whichever wins when the two meet."""
    if len(verdicts) == 1 or sum(verdict.passed for verdict in verdicts.values()) == 1:
        return max(verdicts, key=lambda name: verdicts[name].passed)
    meeting = judge(TREES, [Rival(TUNED_BLEND, to_beat=True)], evidence)
    return TREES if meeting.strength > 0 else TUNED_BLEND
