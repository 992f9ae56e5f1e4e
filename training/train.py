"""`ltr train`, top to bottom."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from ltr.errors import LtrError
from ltr.features.lifecycle.journal import Training, record, training_inputs
from ltr.features.model.assembly import assemble, with_model
from ltr.features.model.model import Model
from ltr.ranking.cascade import Cascade
from ltr.releases import promote_over, read_release
from ltr.runtime.progress import note
from ltr.storage.atomic import new_version, staged_folder
from ltr.training.data.checks import Check, check_data
from ltr.training.data.dataset import Dataset, load_dataset
from ltr.training.gate.combining import combine
from ltr.training.gate.contest import hold_contest
from ltr.training.gate.fallback import drop_losing_cross_encoder
from ltr.training.gate.gate import Verdict
from ltr.training.gate.lists import hold_list_contest
from ltr.training.tracking.publishing import announce
from ltr.training.tracking.run_report import Run, held_out_summary, log_data, log_result, log_trial
from ltr.training.tracking.tracking import Tracker
from ltr.workspace import Workspace


@dataclass(frozen=True)
class Trained:
    promoted: bool
    reason: str
    model: str | None
    run_id: str
    kind: str | None
    checks: list[Check]
    notes: list[str]
    metrics: dict[str, float]


@dataclass(frozen=True)
class _Outcome:
    verdict: Verdict
    model: Model | None = None
    metrics: dict[str, float] = field(default_factory=dict)


def train(workspace: Workspace, tuning_trials: int = 0, *, unattended: bool = False) -> Trained:
    """After a failed check of the data, a person still gets a model to look at; an `unattended` run stops."""
    with workspace.writing():
        inputs, released, serving = training_inputs(workspace), read_release(workspace).model, assemble(workspace)
        if serving.problems:
            raise LtrError(f"Cannot train while {serving.problems[0]}")
        live = Model.read(workspace.models / serving.trained.model) if serving.trained.model else None
        data = load_dataset(workspace, serving.retriever, live)
        checks = check_data(data, serving.retriever, live)
        objection = "; ".join(check.message for check in checks if check.level == "failed")
        warnings = [check.message for check in checks if check.level == "warning"]
        notes = [*_left_out(data), *warnings]

        tracker, version = Tracker(workspace), new_version()
        tracker.prepare()
        with tracker.run(version) as run_id:
            log_data(tracker, workspace, data, serving, checks)
            if not (data.shown.height or data.lists.height or data.judged) or (objection and unattended):
                outcome = _Outcome(Verdict(passed=False, reason=objection or _why_nothing_to_learn(data)))
            else:
                outcome = _fit(tracker, run_id, version, data, serving, live, tuning_trials, objection, notes)
            passed, reason, model = outcome.verdict.passed, outcome.verdict.reason, outcome.model
            tracker.log_verdict(run_id, promoted=passed, reason=reason)
            if model:
                # Registered while staged: if MLflow fails, the workspace is as it was.
                with staged_folder(workspace.models / version) as folder:
                    model.write(folder)
                    tracker.register(run_id, model, folder)

        held_back = promote_over(workspace, version, reason, released) if passed else None
        promoted, name = passed and not held_back, version if model else None
        reason = f"it passed the gate, but {held_back}" if held_back else reason
        entry = Training(
            passed=passed, promoted=promoted, reason=reason, model=name, run_id=run_id, warnings=warnings, inputs=inputs
        )
        record(workspace, entry)
        with suppress(LtrError):  # `announce` meets the same fault, and tells of it
            tracker.log_verdict(run_id, promoted=promoted, reason=reason)
        notes += filter(None, [announce(workspace)])
        kind = model.kind if model else None
        return Trained(promoted, reason, name, run_id, kind, checks, notes, outcome.metrics)


def _fit(
    tracker: Tracker,
    run_id: str,
    version: str,
    data: Dataset,
    serving: Cascade,
    live: Model | None,
    tuning_trials: int,
    objection: str,
    notes: list[str],
) -> _Outcome:
    result, searches, summary = None, None, None
    if data.shown.height or data.judged:
        result = hold_contest(data, serving, live, tuning_trials, lambda trial: log_trial(tracker, trial))
        summary = held_out_summary(data, result)
        note("Fitting on all the data")
        searches = drop_losing_cross_encoder(result.winner.final(), result.verdict, summary, live)
    lists = hold_list_contest(data, serving) if data.lists.height else None
    model, verdict = combine(data, serving.retriever.index.signature, live, searches, lists, objection)
    if model is None:
        return _Outcome(verdict)
    recorded = {
        "passed": verdict.passed,
        "reason": verdict.reason,
        "run_id": run_id,
        "experiment_id": tracker.experiment_id,
    }
    model = replace(model, version=version, manifest=model.manifest.model_copy(update=recorded))
    notes += filter(None, [model.manifest.no_cross_encoder, *_adjustments(model)])
    run = Run(result, lists, verdict, summary, notes)
    return _Outcome(verdict, model, log_result(tracker, data, run, with_model(serving, model), model))


def _adjustments(model: Model) -> list[str]:
    uses = {"visitor": "each visitor's earlier clicks", "engine": "the caller's scores"}
    return [f"for {name} it uses {uses[each]}" for name, trees in model.parts.items() for each in trees.adjustments]


def _left_out(data: Dataset) -> list[str]:
    left_out = {
        "unsampled_searches": "searches, most of them for frequent queries, to keep within training.max_searches",
        "bot_searches": "searches by bots",
        "odd_searches": "searches from stretches whose click rate was far from the usual",
        "unknown_results": "shown results whose ids are not in the index",
        "unknown_judged_documents": "judgments whose ids are not in the index",
    }
    return [f"left out {data.facts[fact]:,} {what}" for fact, what in left_out.items() if data.facts[fact]]


def _why_nothing_to_learn(data: Dataset) -> str:
    if data.facts["unknown_results"] or data.facts["unknown_judged_documents"]:
        return "no clicked or relevant document is in the index; check that the files use the catalog's ids"
    return f"nothing to learn from: {data.facts['searches']:,} searches, but no visitor's click and no relevant grade"
