"""`ltr train`, top to bottom."""

from dataclasses import dataclass, replace
from typing import Any

from ltr.errors import LtrError
from ltr.features.assembly import assemble, with_model
from ltr.features.events.log import EventLog
from ltr.features.model import Model
from ltr.progress import note
from ltr.ranking.cascade import Cascade
from ltr.releases import promote
from ltr.storage import new_version, staged_folder
from ltr.training.contest import Result, hold_contest
from ltr.training.dataset import Dataset, load_dataset
from ltr.training.evaluation.probes import draw_probes, run_probes
from ltr.training.evaluation.report import Report
from ltr.training.evaluation.summary import Summary
from ltr.training.gate import MIN_QUERIES, Verdict
from ltr.training.run_report import held_out_summary, run_figures, run_metrics
from ltr.training.tracking import Tracker
from ltr.training.tree_search import Trial
from ltr.workspace import Workspace

CROSS_ENCODER_P_VALUE = 0.2  # two-sided: it is slow too, so a probable loss is reason enough


@dataclass(frozen=True)
class Trained:
    promoted: bool
    reason: str
    model: str | None
    run_id: str
    kind: str | None
    notes: list[str]
    metrics: dict[str, float]


def train(workspace: Workspace, tuning_trials: int = 0) -> Trained:
    with workspace.writing():
        serving = assemble(workspace)
        if serving.problems:
            raise LtrError(f"Cannot train while {serving.problems[0]}")
        live = Model.read(workspace.models / serving.learnt.model) if serving.learnt.model else None
        untrained, until = with_model(serving, None), live.manifest.clicks_until if live else None
        data = load_dataset(EventLog(workspace.events), serving.retriever, workspace.settings.training, until)

        tracker, version = Tracker(workspace), new_version()
        with tracker.run(version) as run_id:
            tracker.log(params=workspace.settings.model_dump(mode="json") | _provenance(data, serving))
            if data.shown.is_empty() and not data.judged:
                reason = _why_nothing_to_learn(data)
                tracker.log(tags={"promoted": False, "reason": reason})
                return Trained(False, reason, None, run_id, None, _notes(data), {})

            result = hold_contest(data, untrained, live, tuning_trials, lambda trial: _log_trial(tracker, trial))
            summary = held_out_summary(data, result)
            note("Fitting on all the data")
            model, verdict = _with_fallback_rule(result.winner.final(), result.verdict, summary, live)
            recorded = {"passed": verdict.passed, "reason": verdict.reason, "run_id": run_id}
            model = replace(model, version=version, manifest=model.manifest.model_copy(update=recorded))
            notes = _notes(data) + ([model.manifest.no_cross_encoder] if model.manifest.no_cross_encoder else [])
            metrics = _log_run(tracker, run_id, data, result, with_model(untrained, model), model, summary, notes)
            # Registered while staged: if MLflow fails, the workspace is as it was.
            with staged_folder(workspace.models / version) as folder:
                model.write(folder)
                tracker.register(run_id, model, folder)

        if verdict.passed:
            promote(workspace, version, verdict.reason)
        try:
            tracker.mirror_champion()
        except LtrError as error:
            notes.append(f"the champion alias was not moved: {error}")
        return Trained(verdict.passed, verdict.reason, version, run_id, model.manifest.kind, notes, metrics)


def _with_fallback_rule(
    model: Model, verdict: Verdict, summary: Summary | None, live: Model | None
) -> tuple[Model, Verdict]:
    """Stop using the cross-encoder where judgments show that it loses, even if the model itself is refused."""
    gain = summary.rankers["cross-encoder"].gain if summary and "cross-encoder" in summary.rankers else None
    if not gain or gain.queries < MIN_QUERIES or gain.mean >= 0 or (gain.p_value or 0) > CROSS_ENCODER_P_VALUE:
        return model, verdict
    why = f"the cross-encoder is not used: it loses to the blend on this catalog's judgments (nDCG {gain})"
    in_use = live is None or not (live.trees or live.manifest.no_cross_encoder)
    if in_use and not verdict.passed:
        model = live or Model("", model.manifest.model_copy(update={"features": (), "blend": None}), None)
        verdict = Verdict(passed=True, reason=f"the blend stays as it is, and {why}", findings=verdict.findings)
    return replace(model, manifest=model.manifest.model_copy(update={"no_cross_encoder": why})), verdict


def _log_run(
    tracker: Tracker,
    run_id: str,
    data: Dataset,
    result: Result,
    cascade: Cascade,
    model: Model,
    summary: Summary | None,
    notes: list[str],
) -> dict[str, float]:
    manifest, index = model.manifest, cascade.retriever.index
    verdict = f"{'Promoted' if manifest.passed else 'Not promoted'}, {manifest.reason}."
    report = Report(
        index=index.version,
        model=model.version,
        judgments="golden and held-out judgments" if summary else None,
        judgments_version=" and ".join(filter(None, [data.golden_version, data.judgments_version])),
        notes=[verdict, *notes],
        summary=summary,
        probes=run_probes(cascade, draw_probes(index), "lambdamart" if model.trees else "blend"),
    )
    chosen: dict[str, Any] = {"kind": manifest.kind, "correction": result.evidence.correction}
    if manifest.blend:
        chosen |= manifest.blend.model_dump()
    elif result.trees:
        chosen |= result.trees.chosen.settings.model_dump()
    metrics, figures = run_metrics(data, result, report), run_figures(data, result, model)
    tags = {"promoted": manifest.passed, "reason": manifest.reason, "mlflow.note.content": verdict}
    tracker.log({"chosen": chosen}, metrics, tags)
    files = {f"plots/{name}.png": image for name, image in figures.items()}
    files |= {
        "report.html": report.html(figures).encode(),
        "gate.json": result.verdict.model_dump_json(indent=1).encode(),
    }
    tracker.attach(run_id, files)
    return metrics


def _log_trial(tracker: Tracker, trial: Trial) -> None:
    with tracker.run("trial", nested=True):
        tracker.log(trial.settings.model_dump(), {"validation_score": float(trial.scores.mean())})


def _provenance(data: Dataset, cascade: Cascade) -> dict[str, Any]:
    return {
        "data": {
            "fingerprint": data.fingerprint,
            "index": cascade.retriever.index.version,
            "judgments_version": data.judgments_version,
            "golden_version": data.golden_version,
        }
    }


def _notes(data: Dataset) -> list[str]:
    left_out = {
        "bot_searches": "searches by bots",
        "unknown_results": "shown results whose ids are not in the index",
        "unknown_judged_documents": "judgments whose ids are not in the index",
    }
    return [f"left out {data.facts[fact]:,} {what}" for fact, what in left_out.items() if data.facts[fact]]


def _why_nothing_to_learn(data: Dataset) -> str:
    if data.facts["unknown_results"] or data.facts["unknown_judged_documents"]:
        return "no clicked or relevant document is in the index; check that the files use the catalog's ids"
    return f"nothing to learn from: {data.facts['searches']:,} searches, but no visitor's click and no relevant grade"
