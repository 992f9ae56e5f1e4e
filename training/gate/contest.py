"""Fit the contenders, and let held-out data choose between them and judge the winner."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from ltr.features.model.assembly import with_model
from ltr.features.model.model import Model
from ltr.ranking.cascade import Cascade
from ltr.runtime.progress import note, track
from ltr.training.data.dataset import HELD_OUT, Dataset, stable_hash
from ltr.training.data.judged import JudgedQuery
from ltr.training.data.pages import Replay
from ltr.training.data.table import build_table
from ltr.training.evaluation.probes import draw_probes
from ltr.training.gate.fallback import meet_cross_encoder, serves_cross_encoder
from ltr.training.gate.gate import LIVE, HeldOut, Rival, Verdict, judge
from ltr.training.gate.held_out import (
    MAX_JUDGING_PAGES,
    HeldOutClicks,
    HeldOutJudgments,
    held_out_of,
    rank_logged,
    rank_pages,
    score_judged,
)
from ltr.training.learners.contenders import Contender, Trees, TunedBlend
from ltr.training.learners.tree_search import Trial

MIN_QUERIES_FOR_TREES = 20
MAX_QUERIES_FOR_BLEND = 1000  # past this, trees have always won
# Below this, one fold of judged queries is too few to decide on and trees are quick, so every fold takes a turn.
CROSS_VALIDATED_QUERIES = 2000
MAX_JUDGED_QUERIES = 2500  # narrows nDCG to about 0.005
MAX_LOGGED_QUERIES = 5000
PROBES_A_KIND = 100


@dataclass(frozen=True)
class ContestResult:
    winner: Contender
    challengers: dict[int, Cascade]  # the winner's, by the fold that each is blind to
    verdict: Verdict
    evidence: HeldOut
    trees: Trees | None


def hold_contest(
    data: Dataset, serving: Cascade, live: Model | None, tuning_trials: int, on_trial: Callable[[Trial], None]
) -> ContestResult:
    retriever, untrained = serving.retriever, with_model(serving, None)
    learnable = data.shown.filter(pl.col("period") < HELD_OUT, "clicked")["key"].n_unique() + len(data.judged)
    contenders: dict[str, Contender] = {}
    trees = None
    if learnable >= MIN_QUERIES_FOR_TREES:
        table = build_table(data, retriever)
        if table.rows["key"].n_unique() >= MIN_QUERIES_FOR_TREES:
            contenders["lambdamart"] = trees = Trees(data, table, retriever, tuning_trials, on_trial)
    if learnable <= MAX_QUERIES_FOR_BLEND or trees is None:
        note("Tuning the blend")
        contenders["tuned_blend"] = TunedBlend(data, retriever, untrained.trained.blend)

    note("Judging on held-out data")
    folds = range(data.folds if data.judged and learnable <= CROSS_VALIDATED_QUERIES else 1)
    rivals = {"blend": untrained} | ({LIVE: serving} if live else {})
    by_fold = {
        fold: rivals | {name: with_model(untrained, each.challenger(fold)) for name, each in contenders.items()}
        for fold in folds
    }
    held_out, live_has_seen_all = held_out_of(data.shown)
    evidence = _gather_evidence(data, held_out, by_fold, trees)
    if (trees and trees.adjusts) or (live and live.trees and live.trees.adjustments):
        replay, click_model = (
            Replay(retriever, data.past, data.personal),
            evidence.clicks.model if evidence.clicks else None,
        )
        pages = replay.with_context(held_out, MAX_JUDGING_PAGES)
        evidence = replace(evidence, pages=rank_pages(pages, held_out, replay, by_fold[0], click_model))
    to_meet = [Rival(LIVE, True, live_has_seen_all, set(live.sources.judged_keys))] if live else []
    to_meet.append(Rival("blend", to_beat=live is None))
    verdicts = {name: judge(name, to_meet, evidence) for name in contenders}
    name = _best(verdicts, evidence)
    verdict, challengers = verdicts[name], {fold: by_fold[fold][name] for fold in folds}

    # A tuned blend would serve under the cross-encoder as its rival does, but trees would replace it.
    if verdict.passed and name == "lambdamart" and serves_cross_encoder(serving):
        met = meet_cross_encoder(data, challengers, serving, held_out, evidence)
        reason = f"{met.reason}; {verdict.reason.removeprefix('better: ')}" if met.passed else met.reason
        verdict = Verdict(passed=met.passed, reason=reason, findings=met.findings + verdict.findings)
    return ContestResult(contenders[name], challengers, verdict, evidence, trees)


def _gather_evidence(
    data: Dataset, held_out: pl.DataFrame, by_fold: dict[int, dict[str, Cascade]], trees: Trees | None
) -> HeldOut:
    def judged(queries: list[JudgedQuery], fold_of: Callable[[str], int] = lambda key: 0) -> HeldOutJudgments | None:
        chosen = sorted(queries, key=lambda query: stable_hash(query.key, 0))[:MAX_JUDGED_QUERIES]
        return HeldOutJudgments.of(list(score_judged(track(chosen, "Judging"), lambda key: by_fold[fold_of(key)])))

    keys = sorted(held_out["key"].unique(), key=lambda key: stable_hash(key, 0))[:MAX_LOGGED_QUERIES]
    probes = draw_probes(by_fold[0]["blend"].retriever.index, PROBES_A_KIND)
    ranked = list(rank_logged(held_out, track(keys, "Judging"), data.past, by_fold[0]))
    return HeldOut(
        clicks=HeldOutClicks.of(held_out, ranked, trees.labels.click_model if trees else None),
        judged=judged([query for query in data.judged if data.fold_of(query.key) in by_fold], data.fold_of),
        golden=judged(data.golden),
        logged_before=set(data.shown.filter(pl.col("period") < HELD_OUT)["key"].unique()),
        probes=judged([JudgedQuery(probe.query, probe.query, {probe.doc_id: 1}) for probe in probes]),
    )


def _best(verdicts: dict[str, Verdict], evidence: HeldOut) -> str:
    """One that passed the gate, if just one did. Otherwise whichever wins when the two meet."""
    if len(verdicts) == 1 or sum(verdict.passed for verdict in verdicts.values()) == 1:
        return max(verdicts, key=lambda name: verdicts[name].passed)
    meeting = judge("lambdamart", [Rival("tuned_blend", to_beat=True)], evidence)
    return "lambdamart" if meeting.strength > 0 else "tuned_blend"
