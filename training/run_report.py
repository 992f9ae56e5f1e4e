"""What a training run shows in MLflow: metrics beside the baselines, plots and the report."""

import re

import numpy as np
import polars as pl

from ltr.features.model import Model
from ltr.training import plots
from ltr.training.click_model import POSITIONS
from ltr.training.contest import Result
from ltr.training.dataset import Dataset, stable_hash
from ltr.training.evaluation.report import Report
from ltr.training.evaluation.runs import available_rankers, run_rankers
from ltr.training.evaluation.summary import Summary, summarise

REPORTED_QUERIES = 600
CROSS_ENCODER_QUERIES = 100


def held_out_summary(data: Dataset, result: Result) -> Summary | None:
    """Every ranker on the golden queries, and on judged ones with a challenger that did not learn them."""
    held_out = [
        (query, data.fold_of(query.key)) for query in data.judged if data.fold_of(query.key) in result.challengers
    ]
    held_out.sort(key=lambda pair: stable_hash(pair[0].key, 0))
    chosen = ([(query, 0) for query in data.golden] + held_out)[:REPORTED_QUERIES]
    outcomes = []
    for fold, cascade in result.challengers.items():
        if queries := [query for query, its_fold in chosen if its_fold == fold]:
            slow = int(np.ceil(CROSS_ENCODER_QUERIES * len(queries) / len(chosen)))
            outcomes += run_rankers(cascade, queries, available_rankers(cascade), data.bands, slow)
    return summarise(outcomes) if outcomes else None


def run_metrics(data: Dataset, result: Result, report: Report) -> dict[str, float]:
    metrics = {f"data/{name}": float(count) for name, count in data.facts.items()}
    evidence = result.evidence
    if evidence.clicks:
        metrics |= {
            f"click_ndcg/{name}": value for name, value in evidence.clicks.click_ndcg(evidence.correction).items()
        }
    for ranker, scores in report.summary.rankers.items() if report.summary else ():
        for metric in ("ndcg", "mrr", "recall"):
            metrics[f"{metric}/{ranker}"] = getattr(scores, metric).mean
    for finding in result.verdict.findings:
        if finding.gain.low is not None and " on " not in finding.measure:
            name = f"gate/{finding.measure} over {finding.rival}"
            metrics |= {name: finding.gain.mean, f"{name} low": finding.gain.low}
    for correction, fit in ((result.trees.labels.likelihoods if result.trees else None) or {}).items():
        metrics[f"correction_log_likelihood/{correction}"] = fit
    for kind, probes in (report.probes or {}).items():
        metrics[f"probes_first/{kind}"] = probes.first
    return {re.sub(r"[ -]", "_", name).lower(): value for name, value in metrics.items()}


def run_figures(data: Dataset, result: Result, model: Model) -> dict[str, bytes]:
    figures = {}
    if result.trees and (click_model := result.trees.labels.click_model):
        rates = data.shown.group_by(pl.col("slot") % len(POSITIONS)).agg(pl.mean("clicked")).sort("slot")
        figures["position_curve"] = plots.position_curve(click_model, dict(rates.iter_rows()))
    if model.trees:
        gains = model.trees.booster.feature_importance("gain")
        figures["feature_importance"] = plots.feature_importance(dict(zip(model.trees.features, gains, strict=True)))
    if result.trees and result.trees.chosen.curves:
        figures["learning_curve"] = plots.learning_curve(result.trees.chosen.curves)
    return figures
