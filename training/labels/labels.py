"""A gain for each row of the table, from its clicks or its judgments."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

from ltr.measures.statistics import Estimate
from ltr.runtime.arrays import Floats
from ltr.training.data.dataset import stable_hash
from ltr.training.data.table import TrainingTable
from ltr.training.labels.click_model import CORRECTIONS, ClickModel, Correction, Views
from ltr.training.labels.prior import FOLDS, learn_prior

# A result that was never shown takes its prior, less a discount: the prior learnt from shown results only.
# Calling such results irrelevant would teach the old ranker again.
UNSHOWN_SHARE = 0.7

# What one click is worth beyond itself, by the most that followed it.
LONG_DWELL_SECONDS = 30
LONG_DWELL, CART, PURCHASE = 0.5, 1.0, 2.0
_PRIOR_CLICKS = 2


@dataclass(frozen=True)
class Labels:
    gains: Floats  # from 0 to 1
    click_model: ClickModel | None = None
    views: Views | None = None  # by row
    likelihoods: dict[Correction, float] | None = None  # of each correction, on held-out queries


def make_labels(table: TrainingTable, shown: pl.DataFrame, seed: int, correction: Correction | None = None) -> Labels:
    """Only the clicks in `shown` are used. Without a `correction`, held-out queries choose one."""
    rows = table.rows
    graded = (rows["grade"] / (rows["grade"].max() or 1)).to_numpy()
    onwards = clicks_behind_labels(table, shown)
    if not onwards["clicked"].any():
        return Labels(graded)

    views = Views.of(onwards, "row", rows.height)
    fold_of = {key: stable_hash(key, seed + 2) % FOLDS for key in rows["key"].unique()}
    folds = rows["key"].replace_strict(fold_of).to_numpy()
    # A click model that is wrong about cascades or trust still gives a prior good enough to show it.
    first_guess = correction or "position"
    prior = learn_prior(table.features, views, folds, ClickModel.fit(Views.by_pair(shown), first_guess), seed)
    likelihoods = None
    if correction is None:
        correction, likelihoods = _choose_correction(
            onwards.with_columns(third=pl.col("key").replace_strict(fold_of)), prior
        )
        if correction != first_guess:
            prior = learn_prior(table.features, views, folds, ClickModel.fit(views, correction, prior), seed)
    model = ClickModel.fit(views, correction, prior)

    relevance = np.where(
        views.total(views.views) > 0, expit(prior + model.evidence(views)), UNSHOWN_SHARE * expit(prior)
    )
    gains = relevance * _worth_of_a_click(onwards, rows.height)
    return Labels(np.where(rows["judged"], graded, gains / gains.max()), model, views, likelihoods)


def clicks_behind_labels(table: TrainingTable, shown: pl.DataFrame) -> pl.DataFrame:
    """Each row's impressions in its catalog_span, from its period onwards. Its counters hold only earlier ones."""
    joined = shown.join(table.rows.filter(~pl.col("judged")), ["key", "catalog_span", "doc_id"], suffix="_of_group")
    return joined.filter(pl.col("period") >= pl.col("period_of_group"))


def _choose_correction(onwards: pl.DataFrame, prior: Floats) -> tuple[Correction, dict[Correction, float]]:
    """Fit on two thirds of the queries and predict the rest. Position stays unless another is clearly better."""
    once = onwards.filter(pl.col("period_of_group") == pl.col("period_of_group").min().over("key", "catalog_span"))
    fitting, judging = (
        Views.of(once.filter((pl.col("third") == 0) == side), "row", len(prior)) for side in (False, True)
    )
    seen = judging.total(judging.views) > 0
    if not seen.any() or not fitting.clicks.any():
        return "position", {}
    fits = {name: ClickModel.fit(fitting, name, prior).log_likelihood(judging, prior)[seen] for name in CORRECTIONS}
    best = max(fits, key=lambda name: fits[name].sum())
    chosen = best if Estimate.of(fits[best] - fits["position"]).clearly_positive else "position"
    return chosen, {name: float(fit.sum() / judging.views.sum()) for name, fit in fits.items()}


def _worth_of_a_click(onwards: pl.DataFrame, rows: int) -> Floats:
    """From 1 up, drawn towards the log's average where a row has few clicks."""
    beyond = pl.max_horizontal(
        PURCHASE * pl.col("converted"),
        CART * pl.col("carted"),
        LONG_DWELL * (pl.col("dwell_seconds") >= LONG_DWELL_SECONDS),
    )
    row, extra = onwards.filter("clicked").select(pl.col("row").cast(pl.Int64), extra=beyond).get_columns()
    sums, clicks = np.bincount(row, extra, rows), np.bincount(row, minlength=rows)
    worth: Floats = 1 + (sums + _PRIOR_CLICKS * sums.sum() / len(extra)) / (clicks + _PRIOR_CLICKS)
    return worth
