"""A gain for each row of the table, from its clicks or its judgments."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

from ltr.measures.statistics import Estimate
from ltr.runtime.arrays import Flags, Floats
from ltr.settings import WorthSettings
from ltr.training.data.splits import Purpose, Splits
from ltr.training.data.table import TrainingTable
from ltr.training.labels.click_model import CORRECTIONS, ClickModel, Correction, Views
from ltr.training.labels.prior import FOLDS, evidence_of_order, learn_prior

# A result that was never shown takes its prior, less a discount: the prior learnt from shown results only.
# Calling such results irrelevant would teach the old ranker again.
UNSHOWN_SHARE = 0.7

LONG_DWELL_SECONDS = 30
MOST_VALUE_MULTIPLE = 10  # of the median purchase, so that one huge order cannot decide a query
_PRIOR_CLICKS = 2
RESULT = ["scoped_key", "stretch", "doc_id", "doc_version"]


@dataclass(frozen=True)
class Labels:
    gains: Floats  # from 0 to 1
    click_model: ClickModel | None = None
    views: Views | None = None  # by row
    likelihoods: dict[Correction, float] | None = None  # of each correction, on held-out queries


def make_labels(
    table: TrainingTable,
    shown: pl.DataFrame,
    splits: Splits,
    worth: WorthSettings,
    correction: Correction | None = None,
) -> Labels:
    """Only the clicks in `shown` are used. Without a `correction`, held-out queries choose one."""
    rows = table.rows
    graded = rows.select((pl.col("grade") / pl.max("grade").over("source")).fill_nan(0)).to_series().to_numpy()
    onwards = clicks_behind_labels(table, shown)
    if not onwards["clicked"].any():
        return Labels(graded)

    views = Views.of(onwards, "row", rows.height)
    folds = splits.folds(rows["key"], Purpose.PRIOR, FOLDS)
    # A click model that is wrong about cascades or trust still gives a prior good enough to show it.
    first_guess = correction or "pbm"
    prior = learn_prior(table.features, views, folds, ClickModel.fit(Views.by_pair(shown), first_guess), splits.seed)
    likelihoods = None
    if correction is None:
        correction, likelihoods = _choose_correction(onwards, folds == 0, prior)
        if correction != first_guess:
            prior = learn_prior(table.features, views, folds, ClickModel.fit(views, correction, prior), splits.seed)
    model = ClickModel.fit(views, correction, prior)

    posterior = prior + evidence_of_order(table.features, views) + model.evidence(views)
    relevance = np.where(views.shown, expit(posterior), UNSHOWN_SHARE * expit(prior))
    gains = relevance * _worth_of_a_click(onwards, rows.height, worth)
    return Labels(np.where(rows["source"] == "clicks", gains / gains.max(), graded), model, views, likelihoods)


def clicks_behind_labels(table: TrainingTable, shown: pl.DataFrame) -> pl.DataFrame:
    """Each row's impressions in its stretch, from its period onwards. Its counters hold only earlier ones."""
    logged = table.rows.filter(source="clicks").select("row", "period", *RESULT)
    joined = shown.join(logged, RESULT, suffix="_of_group")
    return joined.filter(pl.col("period") >= pl.col("period_of_group"))


def count_unlabelled_clicks(table: TrainingTable, shown: pl.DataFrame) -> int:
    """Those on results that the table lacks, since recall would not have found them."""
    clicks = shown.filter("clicked")
    return clicks.height - clicks_behind_labels(table, clicks).select("search", "doc_id").n_unique()


def _choose_correction(
    onwards: pl.DataFrame, set_aside: Flags, prior: Floats
) -> tuple[Correction, dict[Correction, float]]:
    """Fit on most rows, and predict those `set_aside`. The PBM stays unless another is clearly better."""
    first_period = pl.col("period_of_group").min().over("scoped_key", "stretch")
    views = Views.of(onwards.filter(pl.col("period_of_group") == first_period), "row", len(prior))  # each view once
    fitting = views.only(~set_aside)
    judging = views.only(set_aside)
    if not judging.shown.any() or not fitting.clicks.any():
        return "pbm", {}
    models = {name: ClickModel.fit(fitting, name, prior) for name in CORRECTIONS}
    fits = {name: model.log_likelihood(judging, prior)[judging.shown] for name, model in models.items()}
    best = max(fits, key=lambda name: fits[name].sum())
    chosen = best if Estimate.of(fits[best] - fits["pbm"]).clearly_positive else "pbm"
    return chosen, {name: float(fit.sum() / judging.views.sum()) for name, fit in fits.items()}


def _worth_of_a_click(onwards: pl.DataFrame, rows: int, worth: WorthSettings) -> Floats:
    """By the most that followed each click, drawn towards the log's average where a row has few."""
    value = pl.when(pl.col("converted") & (pl.col("value") > 0)).then("value")
    multiple = (value / value.median()).clip(1 / MOST_VALUE_MULTIPLE, MOST_VALUE_MULTIPLE).fill_null(1)
    most = pl.max_horizontal(
        pl.lit(1.0),
        worth.long_dwell * (pl.col("dwell_seconds") >= LONG_DWELL_SECONDS),
        worth.cart * pl.col("carted"),
        worth.purchase * multiple**worth.value_power * pl.col("converted"),
    )
    row, worths = onwards.filter("clicked").select(pl.col("row").cast(pl.Int64), worth=most).get_columns()
    sums = np.bincount(row, worths, rows)
    clicks = np.bincount(row, minlength=rows)
    return np.asarray((sums + _PRIOR_CLICKS * sums.sum() / len(worths)) / (clicks + _PRIOR_CLICKS))
