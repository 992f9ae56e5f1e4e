"""Fit the contenders, and let held-out data choose between them and judge the winner."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from ltr.features.assembly import with_model
from ltr.features.model import Model
from ltr.progress import note
from ltr.ranking.cascade import Cascade
from ltr.training.contenders import Contender, Trees, TunedBlend
from ltr.training.dataset import HELD_OUT, Dataset
from ltr.training.gate import Evidence, Rival, Verdict, judge
from ltr.training.table import build_table
from ltr.training.tree_search import Trial
from ltr.training.trials import ClickTrial, JudgedTrial

MIN_QUERIES_FOR_TREES = 20
MAX_QUERIES_FOR_BLEND = 1000  # past this, trees have always won
# Below this, one fold of judged queries is too few to decide on and trees are quick, so every fold takes a turn.
CROSS_VALIDATED_QUERIES = 2000
LIVE = "live model"


@dataclass(frozen=True)
class Result:
    winner: Contender
    challengers: dict[int, Cascade]  # the winner's, by the fold that each is blind to
    verdict: Verdict
    evidence: Evidence
    trees: Trees | None


def hold_contest(
    data: Dataset, untrained: Cascade, live: Model | None, tuning_trials: int, on_trial: Callable[[Trial], None]
) -> Result:
    retriever = untrained.retriever
    learnable = data.shown.filter(pl.col("period") < HELD_OUT, "clicked")["key"].n_unique() + len(data.judged)
    contenders: dict[str, Contender] = {}
    trees = None
    if learnable >= MIN_QUERIES_FOR_TREES:
        table = build_table(data, retriever)
        if table.rows["key"].n_unique() >= MIN_QUERIES_FOR_TREES:
            contenders["lambdamart"] = trees = Trees(data, table, retriever.index.signature, tuning_trials, on_trial)
    if learnable <= MAX_QUERIES_FOR_BLEND or trees is None:
        note("Tuning the blend")
        contenders["tuned_blend"] = TunedBlend(data, retriever, untrained.learnt.blend)

    note("Judging on held-out data")
    folds = range(data.folds if data.judged and learnable <= CROSS_VALIDATED_QUERIES else 1)
    rivals = {"blend": untrained} | ({LIVE: with_model(untrained, live)} if live else {})
    by_fold = {
        fold: rivals | {name: with_model(untrained, each.challenger(fold)) for name, each in contenders.items()}
        for fold in folds
    }
    click_model = trees.labels.click_model if trees else None
    evidence = Evidence(
        clicks=ClickTrial.run(data.shown.filter(pl.col("period") == HELD_OUT), retriever, by_fold[0]),
        judged=JudgedTrial.run(
            [query for query in data.judged if data.fold_of(query.key) in folds],
            retriever,
            lambda key: by_fold[data.fold_of(key)],
        ),
        golden=JudgedTrial.run(data.golden, retriever, lambda key: by_fold[0]),
        logged_before=set(data.shown.filter(pl.col("period") < HELD_OUT)["key"].unique()),
        correction=click_model.correction if click_model else "position",
    )
    verdicts = {name: judge(name, _rivals(data, live), evidence) for name in contenders}
    name = _best(verdicts, evidence)
    return Result(contenders[name], {fold: by_fold[fold][name] for fold in folds}, verdicts[name], evidence, trees)


def _rivals(data: Dataset, live: Model | None) -> list[Rival]:
    if live is None:
        return [Rival("blend", to_beat=True)]
    until, held_out_from = live.manifest.clicks_until, data.histories[HELD_OUT].until
    has_seen_clicks = bool(until and held_out_from and until > held_out_from)
    return [Rival(LIVE, True, has_seen_clicks, set(live.judged_keys)), Rival("blend", to_beat=False)]


def _best(verdicts: dict[str, Verdict], evidence: Evidence) -> str:
    """One that passed the gate, if just one did. Otherwise whichever wins when the two meet."""
    if len(verdicts) == 1 or sum(verdict.passed for verdict in verdicts.values()) == 1:
        return max(verdicts, key=lambda name: verdicts[name].passed)
    meeting = judge("lambdamart", [Rival("tuned_blend", to_beat=True)], evidence)
    return "lambdamart" if meeting.strength > 0 else "tuned_blend"
