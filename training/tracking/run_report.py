"""What a training run shows in MLflow: metrics beside the baselines, plots and the report."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ltr.features.model.model import Model
from ltr.ranking.cascade import Cascade
from ltr.training.data.checks import Check
from ltr.training.data.dataset import Dataset, stable_hash
from ltr.training.evaluation.probes import draw_probes, run_probes
from ltr.training.evaluation.report import Report
from ltr.training.evaluation.runs import available_rankers, run_rankers
from ltr.training.evaluation.summary import Summary, summarise
from ltr.training.gate.contest import ContestResult
from ltr.training.gate.gate import Verdict
from ltr.training.gate.lists import ListResult
from ltr.training.labels.click_model import POSITIONS
from ltr.training.learners.contenders import Trees
from ltr.training.learners.tree_search import Trial
from ltr.training.tracking import plots
from ltr.training.tracking.tracking import Tracker
from ltr.workspace import Workspace

REPORTED_QUERIES = 600
CROSS_ENCODER_QUERIES = 100


@dataclass(frozen=True)
class Run:
    searches: ContestResult | None
    lists: ListResult | None
    verdict: Verdict
    summary: Summary | None
    notes: list[str]


def held_out_summary(data: Dataset, result: ContestResult) -> Summary | None:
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


def log_data(tracker: Tracker, workspace: Workspace, data: Dataset, cascade: Cascade, checks: list[Check]) -> None:
    provenance = {
        "fingerprint": data.fingerprint,
        "index": cascade.retriever.index.version,
        "judgments_version": data.judgments_version,
        "golden_version": data.golden_version,
    }
    tracker.log(
        workspace.settings.model_dump(mode="json") | {"data": provenance},
        {f"checks/{check.name}": check.value for check in checks} | _data_metrics(data),
        {f"check.{check.name}": f"{check.level}: {check.message}" for check in checks},
    )


def log_trial(tracker: Tracker, trial: Trial) -> None:
    with tracker.run("trial", nested=True):
        tracker.log(trial.settings.model_dump(), {"validation_score": float(trial.scores.mean())})


def log_result(tracker: Tracker, data: Dataset, run: Run, cascade: Cascade, model: Model) -> dict[str, float]:
    summary, notes, trees = run.summary, run.notes, run.searches.trees if run.searches else None
    manifest, index = model.manifest, cascade.retriever.index
    report = Report(
        index=index.version,
        model=model.version,
        judgments="golden and held-out judgments" if summary else None,
        judgments_version=" and ".join(filter(None, [data.golden_version, data.judgments_version])),
        notes=[f"The gate {'passed' if manifest.passed else 'refused'} this model, {manifest.reason}.", *notes],
        summary=summary,
        probes=run_probes(cascade, draw_probes(index), "lambdamart" if model.trees else "blend"),
    )
    chosen: dict[str, Any] = {"kind": model.kind} | {name: list(part.stages) for name, part in model.parts.items()}
    if trees and (click_model := trees.labels.click_model):
        chosen["correction"] = click_model.correction
    if manifest.blend:
        chosen |= manifest.blend.model_dump()
    elif trees:
        chosen |= trees.chosen.settings.model_dump()
    metrics, figures = _metrics(run, trees, report), _figures(data, trees, model)
    tracker.log({"chosen": chosen}, metrics)
    files = {f"plots/{name}.png": image for name, image in figures.items()}
    files["report.html"] = report.html(figures).encode()
    files["gate.json"] = run.verdict.model_dump_json(indent=1).encode()
    tracker.attach(str(manifest.run_id), files)
    return _data_metrics(data) | metrics


def _data_metrics(data: Dataset) -> dict[str, float]:
    return {f"data/{name}": float(count) for name, count in data.facts.items()}


def _metrics(run: Run, trees: Trees | None, report: Report) -> dict[str, float]:
    metrics: dict[str, float] = {}
    if run.searches and (clicks := run.searches.evidence.clicks):
        metrics |= {f"click_ndcg/{name}": value for name, value in clicks.click_ndcg().items()}
    if run.lists and run.lists.trial:
        metrics |= {f"list_ndcg/{name}": value for name, value in run.lists.trial.click_ndcg().items()}
    for ranker, scores in report.summary.rankers.items() if report.summary else ():
        for metric in ("ndcg", "mrr", "recall"):
            metrics[f"{metric}/{ranker}"] = getattr(scores, metric).mean
    for finding in run.verdict.findings:
        if finding.gain.low is not None and " on " not in finding.measure:
            name = f"gate/{finding.measure} over {finding.rival}"
            metrics |= {name: finding.gain.mean, f"{name} low": finding.gain.low}
    for correction, fit in ((trees.labels.likelihoods if trees else None) or {}).items():
        metrics[f"correction_log_likelihood/{correction}"] = fit
    for kind, probes in (report.probes or {}).items():
        metrics[f"probes_first/{kind}"] = probes.first
    return {re.sub(r"[ -]", "_", name).lower(): value for name, value in metrics.items()}


def _figures(data: Dataset, trees: Trees | None, model: Model) -> dict[str, bytes]:
    figures = {}
    if trees and (click_model := trees.labels.click_model):
        rates = data.shown.group_by(pl.col("slot") % len(POSITIONS)).agg(pl.mean("clicked")).sort("slot")
        figures["position_curve"] = plots.position_curve(click_model, dict(rates.iter_rows()))
    for name, part in model.parts.items():
        for subject, stage in part.stages.items():
            gains = dict(zip(stage.features, stage.booster.feature_importance("gain"), strict=True))
            whose = [each for each in (name, subject) if each not in ("searches", "general")]
            figures["_".join(["feature_importance", *whose])] = plots.feature_importance(gains)
    if trees and trees.chosen.curves:
        figures["learning_curve"] = plots.learning_curve(trees.chosen.curves)
    return figures
