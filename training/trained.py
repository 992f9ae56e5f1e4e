"""What a run of `ltr train` or `ltr finetune` came to. This is cheap to import."""

from dataclasses import dataclass

from ltr.training.data.checks import Check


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
