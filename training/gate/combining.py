"""A model has a part for searches and one for lists. Neither goes live on the strength of the other's evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ltr.features.model.model import Model, ModelManifest
from ltr.index.signature import Signature
from ltr.training.gate.contest import LISTS, SEARCHES, Incumbent, Task
from ltr.training.gate.gate import Verdict


@dataclass(frozen=True)
class Judged:
    verdict: Verdict
    model: Model | None  # fitted on everything


def combine(parts: Mapping[Task, Judged], incumbent: Incumbent, signature: Signature, objection: str) -> Judged:
    """Where one part passes, the other stays as it is live. Where neither does, both are new, to promote by hand."""
    live = incumbent.model
    passing = [task for task, part in parts.items() if part.verdict.passed]
    reason = ". For ".join(f"{task.name}, {part.verdict.reason}" for task, part in parts.items())
    reason = f"for {reason}" if LISTS in parts else parts[SEARCHES].verdict.reason
    if incumbent.data:  # no part of the live model can serve on a staged index
        lacking = [task.name for task in (SEARCHES, LISTS) if task.is_learnt_by(live) and task not in passing]
        if lacking and passing:
            objection = objection or f"the staged index has no model that passed for {lacking[0]}; {reason}"
        live = None
    passed = bool(passing) and not objection
    findings = [finding for part in parts.values() for finding in part.verdict.findings]
    verdict = Verdict(passed=passed, reason=objection or reason, findings=findings)

    new = {task: part.model for task, part in parts.items() if part.model and (task in passing or not passed)}
    if not new:
        return Judged(verdict, None)
    now = datetime.now(UTC)
    kept = live or Model("", ModelManifest(created=now, signature=signature))
    searches = new.get(SEARCHES, kept)
    lists = new.get(LISTS, kept)
    if live and (searches is live or (lists is live and live.lists)):
        signature = _with_closed_columns(signature, live.manifest.signature)
    is_sampled = searches.manifest.is_sampled or lists.manifest.is_sampled
    manifest = searches.manifest.model_copy(update={"created": now, "signature": signature, "is_sampled": is_sampled})
    sources = replace(searches.sources, lists=lists.sources.lists)
    return Judged(verdict, replace(searches, manifest=manifest, lists=lists.lists, sources=sources))


def _with_closed_columns(signature: Signature, earlier: Signature) -> Signature:
    """A part that is kept still asks for the columns that have been closed since it learnt."""
    closed = {column: earlier.columns[column] for column in signature.closed_since(earlier)}
    return Signature.model_validate(signature.model_dump() | {"columns": signature.columns | closed})
