"""Whether a tuned neural model makes its own ranker better, on queries or clicks that it did not learn."""

from collections.abc import Container
from itertools import islice

from ltr.measures.statistics import CONFIDENCE
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker
from ltr.runtime.progress import note
from ltr.training.data.dataset import Dataset
from ltr.training.gate.gate import HeldOut, Rival, Verdict, judge
from ltr.training.gate.held_out import (
    HeldOutClicks,
    HeldOutJudgments,
    Lineup,
    RankedQuery,
    ScoredQuery,
    rank_logged,
    score_judged,
)
from ltr.training.labels.click_model import ClickModel

# Queries of each source. A cross-encoder is slow, so it gets the larger sample only if the smaller leaves hope.
LOOKS: dict[Ranker, tuple[int, ...]] = {"vector": (2000,), "cross-encoder": (400, 1600)}
HOPELESS = -0.5  # a gain, in half-widths of its interval


def judge_ranker(
    data: Dataset, ranker: Ranker, tuned: Cascade, serving: Cascade, folds: Container[int], model: ClickModel | None
) -> Verdict:
    """`tuned` has not learnt the grades of the judged queries in `folds`."""
    note("Judging the tuned model")
    challenger = "tuned"
    rival = Rival(f"{ranker} ranker as it is", to_beat=True)
    lineup = Lineup({rival.name: serving, challenger: tuned}, data.past, only_ranker=ranker)
    held_out = data.searches.held_out
    most = LOOKS[ranker][-1]
    by_key = {query.key: query for query in data.judgments.to_learn if data.splits.gate_fold(query.key) in folds}
    logged = rank_logged(held_out, data.splits.sample(held_out["scoped_key"].unique(), most), lineup)
    judged = score_judged((by_key[key] for key in data.splits.sample(by_key, most)), lambda key: lineup)
    golden = HeldOutJudgments.of(list(score_judged(data.judgments.golden[:most], lambda key: lineup)))
    confidence = 1 - (1 - CONFIDENCE) / len(LOOKS[ranker])  # each look is one more chance of a false pass
    ranked: list[RankedQuery] = []
    scored: list[ScoredQuery] = []
    for size in LOOKS[ranker]:
        ranked += islice(logged, size - len(ranked))
        scored += islice(judged, size - len(scored))
        evidence = HeldOut(
            clicks=HeldOutClicks.of_queries(held_out, ranked, model),
            judged=HeldOutJudgments.of(scored),
            golden=golden,
            logged_before=set(data.searches.learning["key"].unique()),
        )
        verdict = judge(challenger, [rival], evidence, confidence)
        if verdict.passed or verdict.strength < HOPELESS:
            break
    return verdict
