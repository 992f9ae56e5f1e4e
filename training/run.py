"""One run of `ltr train` or `ltr finetune`: what it fits goes to MLflow, to the workspace, and perhaps live."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ltr.errors import LtrError
from ltr.features.events.log import EventLog
from ltr.features.lifecycle.journal import Training, record, training_inputs
from ltr.features.lifecycle.promotion import promote_by_gate
from ltr.features.model.model import Model
from ltr.ranking.confidence import Calibration
from ltr.releases import read_release
from ltr.settings import Part
from ltr.storage.atomic import new_version, staged_folder
from ltr.training.calibration import calibrate
from ltr.training.data.checks import Check
from ltr.training.data.dataset import Dataset
from ltr.training.gate.gate import Verdict
from ltr.training.tracking.publishing import announce
from ltr.training.tracking.run_notes import left_out, unlabelled, what_it_uses
from ltr.training.tracking.run_report import Fitted, log_data, log_result
from ltr.training.tracking.tracking import Tracker
from ltr.training.trained import Trained
from ltr.workspace import Workspace


class Run:
    """The caller holds the writer's lock."""

    def __init__(self, workspace: Workspace, finetuned: Part | None = None) -> None:
        self._workspace = workspace
        self._finetuned = finetuned
        self._inputs = training_inputs(workspace)
        self._release = read_release(workspace)
        self.tracker = Tracker(workspace)
        self.tracker.prepare()

    def record(self, data: Dataset, checks: list[Check], fit: Callable[[], Fitted]) -> Trained:
        workspace = self._workspace
        tracker = self.tracker
        warnings = [check.message for check in checks if check.level == "warning"]
        version = new_version()
        with tracker.run(version) as run_id:
            metrics = log_data(tracker, data, checks)
            fitted = fit()
            data = fitted.data or data
            notes = [*left_out(data), *warnings, *fitted.notes]
            verdict = fitted.outcome.verdict
            tracker.log_verdict(run_id, promoted=verdict.passed, reason=verdict.reason)
            tracker.log(metrics=fitted.metrics, tags={"finetuned": self._finetuned} if self._finetuned else {})
            metrics |= fitted.metrics
            model = fitted.outcome.model
            if model:
                model = _named(model, version, verdict, run_id, tracker.experiment_id)
                if verdict.passed:
                    model = _calibrated(model, calibrate(data, EventLog(workspace.events).judgments()))
                notes += unlabelled(fitted.trees) + what_it_uses(model, data)
                metrics |= log_result(tracker, data, fitted, model, notes)
                # Registered while staged: if MLflow fails, the workspace is as it was.
                with staged_folder(workspace.models / version) as folder:
                    model.write(folder)
                    tracker.register(run_id, model, folder)

        held_back = promote_by_gate(workspace, version, verdict.reason, self._release.model) if verdict.passed else None
        entry = Training(
            passed=verdict.passed,
            promoted=verdict.passed and not held_back,
            reason=f"it passed the gate, but {held_back}" if held_back else verdict.reason,
            model=version if model else None,
            run_id=run_id,
            warnings=warnings,
            inputs=self._inputs,
            finetuned=self._finetuned,
        )
        record(workspace, entry)
        if self._release.staged_index:
            notes.append(f"the staged index {'went live with it' if entry.promoted else 'stays staged'}")
        with suppress(LtrError):  # `announce` meets the same fault, and tells of it
            tracker.log_verdict(run_id, promoted=entry.promoted, reason=entry.reason)
        if not_announced := announce(workspace):
            notes.append(not_announced)
        kind = model.kind if model else None
        return Trained(entry.promoted, entry.reason, entry.model, run_id, kind, checks, notes, metrics)


def _calibrated(model: Model, calibration: Calibration) -> Model:
    return replace(model, manifest=model.manifest.model_copy(update={"calibration": calibration}))


def _named(model: Model, version: str, verdict: Verdict, run_id: str, experiment_id: str) -> Model:
    recorded = {"passed": verdict.passed, "reason": verdict.reason, "run_id": run_id, "experiment_id": experiment_id}
    return replace(model, version=version, manifest=model.manifest.model_copy(update=recorded))
