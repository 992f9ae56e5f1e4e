"""`ltr train`, top to bottom."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ltr.errors import LtrError
from ltr.features.choices import CLICKS
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.forgotten import Forgotten
from ltr.features.lifecycle.journal import Training, record, training_inputs
from ltr.features.lifecycle.promotion import promote_by_gate
from ltr.features.model.assembly import assemble, cascade_to_learn_on, open_model, with_model
from ltr.features.model.model import Model
from ltr.releases import read_release
from ltr.runtime.progress import note
from ltr.storage.atomic import new_version, staged_folder
from ltr.training.data.checks import Check, check_data
from ltr.training.data.dataset import Dataset, load_dataset
from ltr.training.gate.combining import Judged, combine
from ltr.training.gate.contest import LISTS, SEARCHES, Incumbent, hold_contest, probe_final
from ltr.training.gate.fallback import drop_losing_cross_encoder
from ltr.training.gate.gate import Verdict
from ltr.training.learners.tree_search import Tuning
from ltr.training.tracking.publishing import announce
from ltr.training.tracking.run_notes import left_out, unlabelled, what_it_uses, why_nothing_to_learn
from ltr.training.tracking.run_report import Fitted, held_out_summary, log_data, log_result, log_trial
from ltr.training.tracking.tracking import Tracker
from ltr.workspace import Workspace

# Held-out searches that are new to an outdated model. Fewer cannot show a tie with it, so the usual share is held out.
LEAST_TO_SHOW_A_TIE = 500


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


def train(workspace: Workspace, tuning_trials: int = 0, *, unattended: bool = False) -> Trained:
    """After a failed check of the data, a person still gets a model to look at; an `unattended` run stops."""
    with workspace.writing():
        inputs = training_inputs(workspace)
        released = read_release(workspace).model
        tracker = Tracker(workspace)
        tracker.prepare()
        data, incumbent = _load(workspace)
        needs_news = not (incumbent.is_outdated or incumbent.has_erased_votes)
        checks = check_data(data, incumbent.cascade.retriever, incumbent.model, needs_news=needs_news)
        objection = "; ".join(check.message for check in checks if check.level == "failed")
        warnings = [check.message for check in checks if check.level == "warning"]
        notes = [*left_out(data), *warnings]

        version = new_version()
        with tracker.run(version) as run_id:
            metrics = log_data(tracker, data, checks)
            if (objection and unattended) or not (SEARCHES.has_data(data) or LISTS.has_data(data)):
                fitted = Fitted(Judged(Verdict(passed=False, reason=objection or why_nothing_to_learn(data)), None))
            else:
                fitted = _fit(data, incumbent, Tuning(tuning_trials, partial(log_trial, tracker)), objection)
            verdict = fitted.outcome.verdict
            tracker.log_verdict(run_id, promoted=verdict.passed, reason=verdict.reason)
            model = fitted.outcome.model
            if model:
                model = _named(model, version, verdict, run_id, tracker.experiment_id)
                notes += unlabelled(fitted.trees) + what_it_uses(model)
                metrics |= log_result(tracker, data, fitted, model, notes)
                # Registered while staged: if MLflow fails, the workspace is as it was.
                with staged_folder(workspace.models / version) as folder:
                    model.write(folder)
                    tracker.register(run_id, model, folder)

        held_back = promote_by_gate(workspace, version, verdict.reason, released) if verdict.passed else None
        entry = Training(
            passed=verdict.passed,
            promoted=verdict.passed and not held_back,
            reason=f"it passed the gate, but {held_back}" if held_back else verdict.reason,
            model=version if model else None,
            run_id=run_id,
            warnings=warnings,
            inputs=inputs,
        )
        record(workspace, entry)
        if incumbent.data:
            notes.append(f"the staged index {'went live with it' if entry.promoted else 'stays staged'}")
        with suppress(LtrError):  # `announce` meets the same fault, and tells of it
            tracker.log_verdict(run_id, promoted=entry.promoted, reason=entry.reason)
        if not_announced := announce(workspace):
            notes.append(not_announced)
        kind = model.kind if model else None
        return Trained(entry.promoted, entry.reason, entry.model, run_id, kind, checks, notes, metrics)


def _load(workspace: Workspace) -> tuple[Dataset, Incumbent]:
    serving = assemble(workspace)
    cascade = cascade_to_learn_on(workspace, serving)
    if cascade.problems:
        raise LtrError(f"Cannot train while {cascade.problems[0]}")
    if serving.trained.model is None:
        return load_dataset(workspace, cascade), Incumbent(serving)
    live = open_model(workspace, serving.trained.model)
    last_erasure = Forgotten.read(EventLog(workspace.events).forgotten).latest
    has_erased_votes = CLICKS in serving.retriever.legs and bool(last_erasure and last_erasure > live.manifest.created)
    is_staged = cascade.retriever.index is not serving.retriever.index
    if not is_staged and not cascade.retriever.index.signature.closed_since(live.manifest.signature):
        return load_dataset(workspace, cascade, live), Incumbent(serving, live, has_erased_votes=has_erased_votes)
    load = partial(load_dataset, workspace, live=live, least_if_cut=LEAST_TO_SHOW_A_TIE)
    on_live_index = load(with_model(serving, None)) if is_staged else None
    return load(cascade), Incumbent(serving, live, is_outdated=True, data=on_live_index)


def _fit(data: Dataset, incumbent: Incumbent, tuning: Tuning, objection: str) -> Fitted:
    results = {task: hold_contest(task, data, incumbent, tuning) for task in (SEARCHES, LISTS) if task.has_data(data)}
    note("Fitting on all the data")
    parts = {task: Judged(each.verdict, each.winner.final() if each.winner else None) for task, each in results.items()}
    summary = held_out_summary(data, results[SEARCHES]) if SEARCHES in results else None
    if (searches := parts.get(SEARCHES)) and searches.model:
        gated = probe_final(searches.model, searches.verdict, data) if searches.verdict.passed else searches.verdict
        parts[SEARCHES] = Judged(gated, searches.model)
        model, verdict = drop_losing_cross_encoder(searches.model, gated, summary, incumbent.model)
        if verdict.passed == gated.passed or not incumbent.data:  # that alone must not promote an index
            parts[SEARCHES] = Judged(verdict, model)
    return Fitted(combine(parts, incumbent, data.cascade.retriever.index.signature, objection), results, summary)


def _named(model: Model, version: str, verdict: Verdict, run_id: str, experiment_id: str) -> Model:
    recorded = {"passed": verdict.passed, "reason": verdict.reason, "run_id": run_id, "experiment_id": experiment_id}
    return replace(model, version=version, manifest=model.manifest.model_copy(update=recorded))
