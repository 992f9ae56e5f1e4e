"""Lists with no query, such as category pages. They get trees of their own, and a verdict of their own."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ltr.features.model.assembly import with_model
from ltr.features.model.trees import LambdaMart
from ltr.ranking.cascade import Cascade
from ltr.runtime.progress import note
from ltr.training.data.dataset import HELD_OUT, Dataset
from ltr.training.data.pages import PageTable, Replay, draw_pages
from ltr.training.gate.gate import LIVE, HeldOut, Rival, Verdict, judge
from ltr.training.gate.held_out import MAX_JUDGING_PAGES, HeldOutClicks, held_out_of, rank_pages
from ltr.training.labels.click_model import ClickModel, Views
from ltr.training.learners.page_trees import MIN_PAGES, PageLearner

MAX_LISTS = 20_000
LEAST_MOVED = 0.1
CHALLENGER, AS_SHOWN = "lambdamart", "order shown"


@dataclass(frozen=True)
class ListResult:
    verdict: Verdict
    trees: LambdaMart | None = None  # fitted on everything
    trial: HeldOutClicks | None = None


def hold_list_contest(data: Dataset, serving: Cascade) -> ListResult:
    pages, replay = draw_pages(data.lists, MAX_LISTS), Replay(serving.retriever, data.past, data.personal)
    if (missing := MIN_PAGES - sum(page.period < HELD_OUT for page in pages)) > 0:
        reason = f"too little evidence: at least {missing} more lists with a click are needed"
        return ListResult(Verdict(passed=False, reason=reason))
    if (moved := _moved(data.lists)) < LEAST_MOVED:
        reason = (
            f"only {moved:.0%} of the results were shown away from their usual position, so clicks cannot tell a good "
            "document from a good position; vary the order for some visitors"
        )
        return ListResult(Verdict(passed=False, reason=reason))
    table = PageTable.build(pages, data.lists, data.list_histories, replay)
    note("Learning from lists with no query")
    learning = (table.rows["period"] < HELD_OUT).to_numpy()
    click_model = ClickModel.fit(Views.by_pair(data.lists.filter(pl.col("period") < HELD_OUT)), "position")
    learner = PageLearner(table, click_model, learning, data.seed)
    challenger, final = (
        learner.adjusted(LambdaMart(learner.general(rows), history), rows)
        for rows, history in (
            (learning, data.list_histories[HELD_OUT]),
            (np.ones_like(learning), data.list_histories[-1]),
        )
    )

    untrained, has_live = with_model(serving, None), bool(serving.trained.list_scorer)
    cascades = {
        AS_SHOWN: untrained,
        CHALLENGER: replace(untrained, trained=replace(untrained.trained, list_scorer=challenger)),
    }
    held_out, live_has_seen_all = held_out_of(data.lists)
    cascades |= {LIVE: serving} if has_live else {}
    trial = rank_pages(draw_pages(held_out, MAX_JUDGING_PAGES), held_out, replay, cascades, click_model)
    rivals = [Rival(LIVE, True, live_has_seen_all)] * has_live + [Rival(AS_SHOWN, to_beat=not has_live)]
    return ListResult(judge(CHALLENGER, rivals, HeldOut(pages=trial)), final, trial)


def _moved(shown: pl.DataFrame) -> float:
    """Searches need no such test: there a document's match to the query says how good it is, wherever it stood."""
    usual = shown.group_by("doc_id", "position").len().group_by("doc_id").agg(pl.max("len"))
    return 1 - float(usual["len"].sum()) / shown.height
