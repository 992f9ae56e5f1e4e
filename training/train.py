"""`ltr train`, top to bottom."""

import os
import shutil
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ltr.errors import LtrError
from ltr.features.choices import CLICKS
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.forgotten import Forgotten
from ltr.features.model.assembly import assemble, cascade_to_learn_on, live_model, with_model
from ltr.index.build.switching import unstage_tuned_index
from ltr.ranking.cascade import Cascade
from ltr.runtime.progress import note
from ltr.storage.atomic import scratch_folder, sweep
from ltr.training.data.checks import check_data, objection_of
from ltr.training.data.dataset import Dataset, load_dataset, require_events
from ltr.training.distillation.distil import distil, is_first_day
from ltr.training.gate.combining import Judged, combine
from ltr.training.gate.contest import LISTS, SEARCHES, Incumbent, hold_contest, probe_final
from ltr.training.gate.fallback import drop_losing_cross_encoder
from ltr.training.learners.tree_search import Tuning
from ltr.training.run import Run
from ltr.training.shortcuts import choices_to_keep, is_worth_refitting
from ltr.training.tracking.run_notes import why_nothing_to_learn
from ltr.training.tracking.run_report import Fitted, held_out_summary, log_trial
from ltr.training.trained import Trained
from ltr.workspace import Workspace

# Held-out searches that are new to an outdated model. Fewer cannot show a tie with it, so the usual share is held out.
LEAST_TO_SHOW_A_TIE = 500
SCRATCH = "training"


def train(workspace: Workspace, tuning_trials: int = 0, *, unattended: bool = False) -> Trained:
    """After a failed check of the data, a person still gets a model to look at; an `unattended` run stops."""
    with workspace.writing(), _scratch(workspace) as scratch:
        unstage_tuned_index(workspace)
        run = Run(workspace)
        data, incumbent = _load(workspace, scratch)
        if not unattended and is_first_day(workspace, data, incumbent):
            return run.record(data, [], partial(distil, data))
        require_events(workspace)
        needs_news = not (incumbent.is_outdated or incumbent.has_erased_votes)
        checks = check_data(data, incumbent.cascade.retriever, incumbent.model, needs_news=needs_news)
        objection = objection_of(checks)
        if (objection and unattended) or not (SEARCHES.has_data(data) or LISTS.has_data(data)):
            return run.record(data, checks, partial(Fitted.refusal, objection or why_nothing_to_learn(data)))
        kept = choices_to_keep(data, incumbent) if unattended else None
        tuning = Tuning(tuning_trials, partial(log_trial, run.tracker), kept)
        return run.record(
            data, checks, partial(fit_and_judge, data, incumbent, tuning, objection, unattended=unattended)
        )


def _scratch(workspace: Workspace) -> AbstractContextManager[Path]:
    sweep(workspace.state, SCRATCH)  # what a killed training left
    return scratch_folder(workspace.state, SCRATCH)


def _load(workspace: Workspace, scratch: Path) -> tuple[Dataset, Incumbent]:
    serving = assemble(workspace)
    cascade = cascade_to_learn_on(workspace, serving)
    if cascade.problems:
        raise LtrError(f"Cannot train while {cascade.problems[0]}")
    index_folder = _linked(workspace.indexes / cascade.retriever.index.version, scratch)
    data, incumbent = _data_and_incumbent(workspace, serving, cascade)
    return replace(data, index_folder=index_folder), incumbent


def _linked(index: Path, scratch: Path) -> Path:
    """Workers open the index minutes later, by when the service's edits may have replaced it."""
    with suppress(OSError):
        return Path(shutil.copytree(index, scratch / index.name, copy_function=os.link))
    return index


def _data_and_incumbent(workspace: Workspace, serving: Cascade, cascade: Cascade) -> tuple[Dataset, Incumbent]:
    if (live := live_model(workspace, serving)) is None:
        return load_dataset(workspace, cascade), Incumbent(serving)
    last_erasure = Forgotten.read(EventLog(workspace.events).forgotten).latest
    has_erased_votes = CLICKS in serving.retriever.legs and bool(last_erasure and last_erasure > live.manifest.created)
    is_staged = cascade.retriever.index is not serving.retriever.index
    if not is_staged and not cascade.retriever.index.signature.closed_since(live.manifest.signature):
        return load_dataset(workspace, cascade, live), Incumbent(serving, live, has_erased_votes=has_erased_votes)
    load = partial(load_dataset, workspace, live=live, least_if_cut=LEAST_TO_SHOW_A_TIE)
    on_live_index = load(with_model(serving, None)) if is_staged else None
    return load(cascade), Incumbent(serving, live, is_outdated=True, data=on_live_index)


def fit_and_judge(
    data: Dataset, incumbent: Incumbent, tuning: Tuning, objection: str = "", *, unattended: bool = False
) -> Fitted:
    results = {task: hold_contest(task, data, incumbent, tuning) for task in (SEARCHES, LISTS) if task.has_data(data)}
    note("Fitting on all the data")
    parts = {}
    for task, result in results.items():
        refit = not unattended or is_worth_refitting(data, result.verdict)
        parts[task] = Judged(result.verdict, result.winner.final(refit=refit) if result.winner else None)
    summary = held_out_summary(data, results[SEARCHES]) if SEARCHES in results else None
    if (searches := parts.get(SEARCHES)) and searches.model:
        gated = probe_final(searches.model, searches.verdict, data) if searches.verdict.passed else searches.verdict
        parts[SEARCHES] = Judged(gated, searches.model)
        model, verdict = drop_losing_cross_encoder(searches.model, gated, summary, incumbent.model)
        if verdict.passed == gated.passed or not incumbent.data:  # that alone must not promote an index
            parts[SEARCHES] = Judged(verdict, model)
    return Fitted(combine(parts, incumbent, data.cascade.retriever.index.signature, objection), results, summary)
