"""Judging rankers by clicks on pages that neither of them made.

Counting clicks near the top rewards whichever ranker copies the logged order. Instead: with the shown
position accounted for by the click model, whose ranks say more about what was clicked?
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ltr.measures.metrics import discounted_gains
from ltr.runtime.arrays import Floats, Ints, safe_divide, sums_by
from ltr.training.labels.click_model import ClickModel, Views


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
    our_prior = prior_from_ranks(views, model, challenger)
    their_prior = prior_from_ranks(views, model, rival)
    likelihood = model.log_likelihood(views, our_prior) - model.log_likelihood(views, their_prior)

    # The likelihood cannot see what a ranker lifts from below the shown page. Here such a result is worth
    # only what the more doubtful ranker expects, so lifting it has to be paid for by gains on those shown.
    posterior = prior_from_ranks(views, model, challenger, rival) + model.evidence(views)
    gains = expit(np.where(views.shown, posterior, np.minimum(our_prior, their_prior)))
    our_page = sums_by(query_of, discounted_gains(gains, challenger))
    their_page = sums_by(query_of, discounted_gains(gains, rival))
    return ClickComparison(sums_by(query_of, likelihood), safe_divide(our_page - their_page, float(their_page.mean())))


def prior_from_ranks(views: Views, model: ClickModel, *ranks: Ints) -> Floats:
    """Log-odds of relevance that fall with the logarithm of each rank, fitted to the clicks.

    They may not rise: a ranker with its order upside down predicts clicks as well as a good one.
    """
    design = np.column_stack([np.ones(views.pairs), *(-np.log(each) for each in ranks)])
    seen = design[views.shown]
    evidence = model.evidence(views)[views.shown]
    rows = max(len(seen), 1)

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_odds = seen @ weights
        value = np.logaddexp(0, log_odds) - np.logaddexp(0, log_odds + evidence)
        # A mean: with a sum, the first step lands on a bound, where the loss is flat and the search stops.
        return value.sum() / rows, seen.T @ (expit(log_odds) - expit(log_odds + evidence)) / rows

    bounds = [(-10, 10), *[(0, 10)] * len(ranks)]
    fit = minimize(loss, np.zeros(design.shape[1]), jac=True, bounds=bounds, tol=1e-9)
    prior: Floats = design @ fit.x
    return prior
