"""What a training run shows in MLflow: metrics beside the baselines, plots and the report."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from ltr.features.lifecycle.verdicts import explain_stored
from ltr.features.model.assembly import with_model
from ltr.features.model.model import Model
from ltr.training.data.checks import Check
from ltr.training.data.dataset import Dataset
from ltr.training.evaluation.probes import draw_probes, run_probes
from ltr.training.evaluation.report import Report
from ltr.training.evaluation.runs import available_rankers, run_rankers
from ltr.training.evaluation.summary import Summary, summarise
from ltr.training.gate.combining import Judged
from ltr.training.gate.contest import LISTS, SEARCHES, ContestResult, Task
from ltr.training.gate.gate import Verdict
from ltr.training.labels.click_model import POSITIONS
from ltr.training.learners.contenders import TREES, SearchTrees
from ltr.training.learners.tree_search import Trial
from ltr.training.tracking import plots
from ltr.training.tracking.tracking import Tracker

REPORTED_QUERIES = 600
REPORTED_PROBES = 50  # of each kind
CROSS_ENCODER_QUERIES = 100


@dataclass(frozen=True)
class Fitted:
    outcome: Judged
    results: Mapping[Task, ContestResult] = field(default_factory=dict)
    summary: Summary | None = None
    notes: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    data: Dataset | None = None  # where it was fitted on other data than the run began with

    @classmethod
    def refusal(cls, reason: str) -> Self:
        return cls(Judged(Verdict(passed=False, reason=reason), None))

    @property
    def trees(self) -> SearchTrees | None:
        """Whether or not they won."""
        contender = self.results[SEARCHES].contenders.get(TREES) if SEARCHES in self.results else None
        return contender if isinstance(contender, SearchTrees) else None


def held_out_summary(data: Dataset, result: ContestResult) -> Summary | None:
    """Every ranker on the golden queries, and on judged ones with a challenger that did not learn them."""
    gate_fold = data.splits.gate_fold
    judged = {query.key: query for query in data.judgments.to_learn if gate_fold(query.key) in result.challengers}
    chosen = [(query, 0) for query in data.judgments.golden]
    chosen += [(judged[key], gate_fold(key)) for key in data.splits.sample(judged, REPORTED_QUERIES)]
    chosen = chosen[:REPORTED_QUERIES]
    outcomes = []
    for fold, cascade in result.challengers.items():
        if queries := [query for query, its_fold in chosen if its_fold == fold]:
            slow = math.ceil(CROSS_ENCODER_QUERIES * len(queries) / len(chosen))
            outcomes += run_rankers(cascade, queries, available_rankers(cascade), data.summary.bands, slow)
    return summarise(outcomes) if outcomes else None


def log_data(tracker: Tracker, data: Dataset, checks: list[Check]) -> dict[str, float]:
    provenance = {
        "fingerprint": data.summary.fingerprint,
        "index": data.cascade.retriever.index.version,
        "judgments_version": data.judgments.version,
        "golden_version": data.judgments.golden_version,
    }
    metrics = {f"data/{name}": float(count) for name, count in data.summary.counts.items()}
    tracker.log(
        data.cascade.settings.model_dump(mode="json") | {"data": provenance},
        {f"checks/{check.name}": check.value for check in checks} | metrics,
        {f"check.{check.name}": f"{check.level}: {check.message}" for check in checks},
    )
    return metrics


def log_trial(tracker: Tracker, trial: Trial) -> None:
    with tracker.run("trial"):
        tracker.log(trial.settings.model_dump(), {"validation_score": float(trial.scores.mean())})


def log_result(tracker: Tracker, data: Dataset, fitted: Fitted, model: Model, notes: list[str]) -> dict[str, float]:
    manifest = model.manifest
    index = data.cascade.retriever.index
    verdict = explain_stored(manifest.reason, passed=manifest.passed)
    report = Report(
        index=index.version,
        model=model.version,
        judgments="golden and held-out judgments" if fitted.summary else None,
        judgments_version=" and ".join(filter(None, [data.judgments.golden_version, data.judgments.version])),
        notes=[*verdict.lines, *notes],
        summary=fitted.summary,
        probes=run_probes(
            with_model(data.cascade, model), draw_probes(index, REPORTED_PROBES), TREES if model.trees else "blend"
        ),
    )
    metrics = _metrics(fitted, report)
    figures = _figures(data, fitted.trees, model)
    tracker.log({"chosen": _choices(fitted.trees, model)}, metrics)
    files = {f"plots/{name}.png": image for name, image in figures.items()}
    files["report.html"] = report.html(figures).encode()
    files["gate.json"] = fitted.outcome.verdict.model_dump_json(indent=1).encode()
    tracker.attach(str(manifest.run_id), files)
    return metrics


def _choices(trees: SearchTrees | None, model: Model) -> dict[str, Any]:
    chosen: dict[str, Any] = {"kind": model.kind} | {name: list(part.stages) for name, part in model.parts.items()}
    if trees and trees.click_model:
        chosen["correction"] = trees.click_model.correction
    if model.manifest.blend:
        chosen |= model.manifest.blend.model_dump()
    elif trees:
        chosen |= trees.chosen.settings.model_dump()
    return chosen


def _metrics(fitted: Fitted, report: Report) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for task, result in fitted.results.items():
        prefix, clicks = (
            ("list_ndcg", result.evidence.pages) if task is LISTS else ("click_ndcg", result.evidence.clicks)
        )
        if clicks:
            metrics |= {f"{prefix}/{name}": value for name, value in clicks.click_ndcg().items()}
    if report.summary:
        for ranker, scores in report.summary.rankers.items():
            metrics |= {f"{metric}/{ranker}": getattr(scores, metric).mean for metric in ("ndcg", "mrr", "recall")}
    metrics |= finding_metrics(fitted.outcome.verdict)
    if fitted.trees:
        metrics["data/unlabelled_clicks"] = fitted.trees.unlabelled_clicks
        for correction, fit in (fitted.trees.labels.likelihoods or {}).items():
            metrics[f"correction_log_likelihood/{correction}"] = fit
    for kind, probes in (report.probes or {}).items():
        metrics[f"probes_first/{kind}"] = probes.first
    return _plainly_named(metrics)


def finding_metrics(verdict: Verdict) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for finding in verdict.findings:
        if finding.gain.low is not None and " on " not in finding.measure:
            name = f"gate/{finding.measure} over {finding.rival}"
            metrics |= {name: finding.gain.mean, f"{name} low": finding.gain.low}
    return _plainly_named(metrics)


def _plainly_named(metrics: dict[str, float]) -> dict[str, float]:
    return {re.sub(r"[ -]", "_", name).lower(): value for name, value in metrics.items()}


def _figures(data: Dataset, trees: SearchTrees | None, model: Model) -> dict[str, bytes]:
    figures = {}
    logged = data.searches.shown.filter(~pl.col("click_only"))
    if trees and trees.click_model and logged.height:
        rates = logged.group_by(pl.col("slot") % len(POSITIONS)).agg(pl.mean("clicked")).sort("slot")
        figures["position_curve"] = plots.position_curve(trees.click_model, dict(rates.iter_rows()))
    for name, part in model.parts.items():
        for subject, stage in part.stages.items():
            gains = dict(zip(stage.features, stage.booster.feature_importance("gain"), strict=True))
            whose = [each for each in (name, subject) if each not in ("searches", "general")]
            figures["_".join(["feature_importance", *whose])] = plots.feature_importance(gains)
    if trees and trees.chosen.curves:
        figures["learning_curve"] = plots.learning_curve(trees.chosen.curves)
    return figures
