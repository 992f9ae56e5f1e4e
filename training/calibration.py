"""Fitting a reply's confidence to how often this catalog's queries were really answered."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit

from ltr.ranking.confidence import Calibration, answer_log_odds
from ltr.runtime.arrays import Floats
from ltr.training.data.dataset import Dataset

LEAST_QUERIES = 50
MOST_QUERIES = 500
FIRST_PAGE = 10
MOST_SEARCHES = 5  # that one query counts for, so that the head does not decide for all
# How far the data may move them from the default, as standard deviations.
SLOPE_SPREAD = 0.5
SHIFT_SPREAD = 1.5


@dataclass(frozen=True)
class Outcomes:
    """For each query."""

    log_odds: Floats
    answered: Floats  # the share of its searches
    weights: Floats


def calibrate(data: Dataset, grades: pl.DataFrame) -> Calibration:
    """By judgments where there are enough, and otherwise by clicks. A query with nothing relevant counts too."""
    if grades["key"].n_unique() >= LEAST_QUERIES:
        return fit_calibration(_judged(data, grades), has_stray_clicks=False)
    outcomes = _clicked(data)
    return fit_calibration(outcomes, has_stray_clicks=True) if len(outcomes.weights) >= LEAST_QUERIES else Calibration()


def fit_calibration(outcomes: Outcomes, *, has_stray_clicks: bool) -> Calibration:
    """Not every answer is clicked or was judged, and some clicks are stray. Those two rates are fitted and left out.

    Otherwise a help centre where a third of the searches get a click would have no confidence above a third.
    """

    def loss(values: Floats) -> float:
        slope, shift, when_answered, stray_share = values
        is_answered = expit(slope * outcomes.log_odds + shift)
        expected = (when_answered * (stray_share + (1 - stray_share) * is_answered)).clip(1e-6, 1 - 1e-6)
        fit = outcomes.answered * np.log(expected) + (1 - outcomes.answered) * np.log1p(-expected)
        return float(((slope - 1) / SLOPE_SPREAD) ** 2 / 2 + (shift / SHIFT_SPREAD) ** 2 / 2 - outcomes.weights @ fit)

    bounds = [(0.25, 4), (-10, 10), (0.01, 1), (0, 1 if has_stray_clicks else 0)]
    slope, shift, *_ = minimize(loss, [1, 0, max(outcomes.answered.mean(), 0.01), 0], bounds=bounds).x
    return Calibration(slope=round(slope, 3), shift=round(shift, 3))


def _judged(data: Dataset, grades: pl.DataFrame) -> Outcomes:
    cascade = data.cascade
    drawn = grades.filter(pl.col("key").is_in(data.splits.sample(set(grades["key"]), MOST_QUERIES)))
    queries = drawn.group_by("key", maintain_order=True).agg(
        pl.first("query"), pl.col("doc_id").filter(pl.col("grade") > 0)
    )
    log_odds, answered = [], []
    for _, query, relevant in queries.iter_rows():
        candidates = cascade.retriever.gather(query)
        first_page = cascade.rank(candidates, "blend").order[:FIRST_PAGE]
        log_odds.append(answer_log_odds(candidates, cascade.matcher))
        answered.append(any(candidates.ids[row] in relevant for row in first_page))
    return Outcomes(np.array(log_odds), np.array(answered, float), np.ones(len(answered)))


def _clicked(data: Dataset) -> Outcomes:
    """A log of clicks alone has no search that went unanswered, so it cannot tell."""
    shown = data.searches.shown.filter(~pl.col("click_only"), pl.col("scoped_key") == pl.col("key"))
    searches = shown.group_by("key", "search").agg(pl.col("clicked").any())
    queries = searches.group_by("key").agg(pl.mean("clicked"), searches=pl.len()).sort("key")
    queries = queries.filter(pl.col("key").is_in(data.splits.sample(set(queries["key"]), MOST_QUERIES)))
    cascade = data.cascade
    log_odds = [answer_log_odds(cascade.retriever.gather(key), cascade.matcher) for key in queries["key"]]
    weights = queries["searches"].clip(upper_bound=MOST_SEARCHES).to_numpy().astype(float)
    return Outcomes(np.array(log_odds), queries["clicked"].to_numpy(), weights)
