"""Judging rankers by clicks on pages that neither of them made.

Counting clicks near the top rewards whichever ranker copies the logged order. Instead: with the shown
position accounted for by the click model, whose ranks say more about what was clicked?
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit

from ltr.runtime.arrays import Floats, Ints, safe_divide, sums_by
from ltr.training.labels.click_model import ClickModel, Views

PAGE = 10


@dataclass(frozen=True)
class ClickComparison:
    """For each query, the challenger less its rival."""

    likelihood: Floats
    first_page: Floats


def compare_on_clicks(
    views: Views, query_of: Ints, challenger: Ints, rival: Ints, model: ClickModel
) -> ClickComparison:
    """`challenger` and `rival` are each pair's rank among all of its query's candidates.

    `model` must come from the training data. Fitted here, its position rates would soak up the merit of
    whichever ranker made the pages, and any ranker that merely differed from that one would seem better.
    """
    priors = [prior_from_ranks(views, model, ranks) for ranks in (challenger, rival)]
    ours, theirs = (sums_by(query_of, model.log_likelihood(views, prior)) for prior in priors)

    # The likelihood cannot see what a ranker lifts from below the shown page. Here such a result is worth
    # only what the more doubtful ranker expects, so lifting it has to be paid for by gains on those shown.
    shown = prior_from_ranks(views, model, challenger, rival) + model.evidence(views)
    gains = expit(np.where(views.total(views.views) > 0, shown, np.minimum(*priors)))
    our_page, their_page = (
        sums_by(query_of, gains * (ranks <= PAGE) / np.log2(1 + ranks)) for ranks in (challenger, rival)
    )
    return ClickComparison(ours - theirs, safe_divide(our_page - their_page, float(their_page.mean())))


def prior_from_ranks(views: Views, model: ClickModel, *ranks: Ints) -> Floats:
    """Log-odds of relevance that fall with the logarithm of each rank, fitted to the clicks.

    They may not rise: a ranker with its order upside down predicts clicks as well as a good one.
    """
    design = np.column_stack([np.ones(views.pairs), *(-np.log(each) for each in ranks)])
    shown = views.total(views.views) > 0
    seen, evidence = design[shown], model.evidence(views)[shown]

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_odds = seen @ weights
        value = np.logaddexp(0, log_odds) - np.logaddexp(0, log_odds + evidence)
        return value.sum(), seen.T @ (expit(log_odds) - expit(log_odds + evidence))

    fit = minimize(loss, np.zeros(design.shape[1]), jac=True, bounds=[(-10, 10), *[(0, 10)] * len(ranks)])
    prior: Floats = design @ fit.x
    return prior


def grouped_ndcg(gain: str, score: pl.Expr) -> pl.Expr:
    """nDCG of the first page, for each group of a polars aggregation."""

    def dcg(by: pl.Expr) -> pl.Expr:
        rank = by.rank("ordinal", descending=True)
        return (pl.col(gain) * (rank <= PAGE) / (rank + 1).log(2)).sum()

    return (dcg(score) / dcg(pl.col(gain))).fill_nan(0)
