"""`ltr nightly`: index, ingest, train, tune, prune. A step that fails changes nothing, and holds up no other."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from ltr.catalog.past import compact
from ltr.errors import DamagedError, InputError, LtrError
from ltr.features.events.ingest.ingest import Ingested
from ltr.features.events.ingest.sources import ingest_sources
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.erasure import erase_before
from ltr.features.lifecycle.journal import Journal, Night, Training, record, training_inputs
from ltr.features.lifecycle.models import model_problem
from ltr.features.lifecycle.status import losses
from ltr.index.build.going_live import model_signature
from ltr.index.build.update import IndexReport, update_index
from ltr.releases import read_release
from ltr.settings import Part
from ltr.training.counting import count_popular
from ltr.training.pruning import prune_models
from ltr.training.replicas import replicas_of
from ltr.training.trained import Trained
from ltr.workspace import Workspace

EARLY_START = timedelta(hours=12)  # the last tuning ended later in its night than this one begins


@dataclass
class NightReport:
    index: IndexReport | None = None
    ingested: dict[str, Ingested] = field(default_factory=dict)
    collected_searches: int = 0  # from replicas
    expired_searches: int = 0
    trained: Trained | None = None
    finetuned: Trained | None = None
    pruned_models: list[str] = field(default_factory=list)
    failures: list[Exception] = field(default_factory=list)


def run_nightly(workspace: Workspace, *, confirmed: bool = False) -> NightReport:
    night = NightReport()
    replicas = replicas_of(workspace)
    with workspace.writing():
        with _step(night):
            night.index = update_index(workspace, confirmed=confirmed)
            replicas.tell()
        with _step(night):
            collected = ingest_sources(workspace)
            night.ingested = collected.added
            night.failures += map(InputError, collected.problems)
        with _step(night):
            night.collected_searches = replicas.collect()
        days = workspace.settings.nightly.retention_days
        cutoff = datetime.now(UTC) - timedelta(days=days) if days else None
        if cutoff:
            with _step(night):
                night.expired_searches = erase_before(EventLog(workspace.events), cutoff)
                replicas.expire(cutoff)
        with _step(night):
            log = EventLog(workspace.events)
            with log.store.lock():
                log.live.files.archive()
            night.failures += map(DamagedError, losses(workspace))
        with _step(night):
            count_popular(workspace)
            replicas.tell()
        with _step(night):
            if _has_something_to_learn(workspace):
                from ltr.training.train import train  # MLflow alone takes seconds to import

                night.trained = train(workspace, unattended=True)
            if problem := model_problem(workspace):
                raise LtrError(f"Searches are ranked without the live model: {problem}.")
        with _step(night):
            if part := _part_to_tune(workspace):
                night.finetuned = _tuned(workspace, part)
        with _step(night):
            night.pruned_models = prune_models(workspace)
            with workspace.indexing():
                compact(workspace.past_values, cutoff)
        with _step(night):
            record(workspace, Night(problems=list(map(str, night.failures))))
    return night


@contextmanager
def _step(night: NightReport) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever it is, the night's record must show it
        if not isinstance(error, LtrError | OSError | sqlite3.Error):
            logging.getLogger("ltr").exception("A step of the nightly job met a fault in ltr")
        if str(error) not in map(str, night.failures):
            night.failures.append(error)


def _tuned(workspace: Workspace, part: Part) -> Trained:
    from ltr.training.finetuning.finetune import finetune

    try:
        return finetune(workspace, part)
    except LtrError as error:  # recorded, or every night would spend the time again
        failed = Training(
            passed=False, promoted=False, reason=str(error), model=None, run_id="", inputs="", finetuned=part
        )
        record(workspace, failed)
        raise


def _part_to_tune(workspace: Workspace) -> Part | None:
    """If it is due. An encoder that was tuned on both sides is tuned so again."""
    days = workspace.settings.nightly.finetune_every_days
    release = read_release(workspace)
    signature = model_signature(workspace, release.model)
    if not (days and signature and signature.encoder) or release.staged_index or release.paused:
        return None
    since = datetime.now(UTC) - timedelta(days=days) + EARLY_START
    if any(each.finetuned in ("query", "both") and each.at > since for each in Journal.read(workspace).trainings):
        return None
    return "both" if signature.encoder.tuned_from else "query"


def _has_something_to_learn(workspace: Workspace) -> bool:
    release = read_release(workspace)
    log = EventLog(workspace.events)
    if release.index is None:
        return False
    if trainings := [each for each in Journal.read(workspace).trainings if not each.finetuned]:
        last = trainings[-1]
        # The same inputs would pass again, which is of use if that model was held back, or has been damaged.
        wanted_again = last.passed and not release.paused and (not last.promoted or model_problem(workspace))
        if last.inputs == training_inputs(workspace) and not wanted_again:
            return False
    return bool(len(log.search_times()) or log.judgments().height)
