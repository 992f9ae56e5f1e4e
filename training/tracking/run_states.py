"""What has become of each training run's model. It follows from the workspace alone, so MLflow can always catch up."""

from collections.abc import Sequence
from dataclasses import dataclass

from ltr.features.lifecycle.journal import Journal
from ltr.features.lifecycle.models import list_models
from ltr.features.lifecycle.promotion import BY_HAND
from ltr.features.lifecycle.verdicts import explain_stored
from ltr.releases import Move, read_release
from ltr.workspace import Workspace


@dataclass(frozen=True)
class RunState:
    state: str  # a word or two, which lead the run's name
    detail: str  # a sentence
    promoted: bool  # whether the model has ever been live
    passed: bool  # the gate's verdict, and its reason
    reason: str

    @property
    def tags(self) -> dict[str, str]:
        return {
            "state": self.state,
            "state_detail": self.detail,
            "promoted": str(self.promoted),
            "gate": "passed" if self.passed else "refused",
            "reason": self.reason,
        }

    @property
    def description(self) -> str:
        return f"{self.detail}\n\n{explain_stored(self.reason, passed=self.passed)}"


def run_states(workspace: Workspace) -> dict[str, RunState]:
    """By run id."""
    # Each knows of runs that the other does not: one that made no model, and one that was killed before its entry.
    trainings = {each.run_id: each for each in Journal.read(workspace).trainings}
    models = {each.run_id: each for each in list_models(workspace) if each.run_id}
    promoted_states = _states_of_promoted(read_release(workspace).moves)
    states = {}
    for run_id in trainings | models:
        verdict = models.get(run_id) or trainings[run_id]
        if verdict.model in promoted_states:
            state, detail = promoted_states[verdict.model]
        elif not verdict.passed:
            state, detail = "refused", "Not promoted."
        else:
            why = trainings[run_id].reason if run_id in trainings else "training was stopped first"
            state, detail = "held back", f"Not promoted: {why}."
        states[run_id] = RunState(state, detail, verdict.model in promoted_states, verdict.passed, verdict.reason)
    return states


def _states_of_promoted(moves: Sequence[Move]) -> dict[str | None, tuple[str, str]]:
    """The state and its detail, for each model that has been live."""
    states: dict[str | None, tuple[str, str]] = {}
    by_hand: dict[str, bool] = {}  # at each model's latest promotion
    live = None
    for move in moves:
        if move.model == live:
            continue
        when = f"{move.at:%Y-%m-%d %H:%M} UTC"
        if live:
            promoted = "Promoted by hand" if by_hand.get(live) else "Promoted"
            if move.action == "rollback":
                states[live] = "rolled back", f"{promoted}, then rolled back at {when}."
            else:
                states[live] = "replaced", f"{promoted}, then replaced by {move.model or 'no model'} at {when}."
        live = move.model
        if live is None:
            continue
        if move.action == "rollback":
            states[live] = "live", f"Live again since the rollback at {when}."
            continue
        by_hand[live] = move.reason == BY_HAND
        if by_hand[live]:
            states[live] = "live by hand", f"Live since {when}, promoted by hand."
        else:
            states[live] = "live", f"Live since {when}, promoted by the gate."
    return states
