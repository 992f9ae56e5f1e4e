"""What a workspace holds and serves, and whether anyone should be woken."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from pydantic import BaseModel

from ltr.catalog.edits import Edits
from ltr.errors import DamagedError
from ltr.features.events.ingest.sources import read_ledger
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.forgotten import Forgotten
from ltr.features.lifecycle.experiments import Experiments, experiment_problem
from ltr.features.lifecycle.journal import Journal
from ltr.features.lifecycle.models import model_problem
from ltr.index.manifest import IndexManifest, edits_waiting, is_intact
from ltr.releases import read_release
from ltr.settings import NightlySettings
from ltr.storage.atomic import versions_in
from ltr.storage.batches import read_batch
from ltr.workspace import Workspace

_HELD_BACK = "better models keep being held back by the last rollback; run `ltr resume` if its cause is mended"


class Status(BaseModel, frozen=True):
    documents: int
    index: str | None
    model: str | None
    model_since: datetime | None
    paused: bool
    experiment: str | None
    searches: int
    clicks: int
    last_event: datetime | None
    last_nightly: datetime | None
    edits_waiting: int
    judgments: int
    golden_judgments: int
    problems: list[str]  # each fails `--check`
    warnings: list[str]  # from the latest check of the data


def read_status(workspace: Workspace) -> Status:
    release, events, journal = read_release(workspace), EventLog(workspace.events), Journal.read(workspace)
    index = IndexManifest.read(workspace.indexes / release.index) if release.index else None
    searched_at, clicked_at = events.search_times(), events.clicks()
    last_search, last_click = (times.to_frame().max().item() for times in (searched_at, clicked_at))
    latest = {"search": last_search, "click": last_click}
    judgments, running = events.judgments().height, Experiments.read(workspace).running
    # A workspace that learns from judgments alone has no feed to go quiet.
    expects_events = bool(last_search or workspace.settings.nightly.sources or not judgments)
    alerts = _alerts(latest if expects_events else {}, journal, workspace.settings.nightly)
    return Status(
        documents=index.documents if index else 0,
        index=release.index,
        model=release.model,
        model_since=release.model_since,
        paused=release.paused,
        experiment=running.name if running else None,
        searches=len(searched_at),
        clicks=len(clicked_at),
        last_event=last_search,
        last_nightly=journal.last_night.at if journal.last_night else None,
        edits_waiting=edits_waiting(workspace),
        judgments=judgments,
        golden_judgments=events.judgments(golden=True).height,
        problems=[
            *filter(None, (each(workspace) for each in (index_problem, model_problem, experiment_problem))),
            *_damage(workspace),
            *alerts,
            *(
                [_HELD_BACK]
                if release.paused and journal.held_back >= workspace.settings.nightly.alert_refusals
                else []
            ),
        ],
        warnings=journal.trainings[-1].warnings if journal.trainings else [],
    )


def index_problem(workspace: Workspace) -> str | None:
    if (version := read_release(workspace).index) is None:
        return "there is no index yet; run `ltr index`"
    built, settings = IndexManifest.read(workspace.indexes / version).signature, workspace.settings
    # An edit may have replaced the index, and removed its files, while they were being read.
    if not is_intact(workspace.indexes / version) and read_release(workspace).index == version:
        return "the index is damaged; run `ltr index`"
    encoder = built.encoder.name if built.encoder else ""
    if (built.columns, built.bm25, encoder) != (settings.catalog.stored, settings.bm25, settings.models.encoder):
        return "ltr.toml has changed since the index was built; run `ltr index`, then `ltr train`"
    return None


def _damage(workspace: Workspace) -> Iterator[str]:
    """In what only a later night would read, by when the last good backup may be gone."""
    readers: tuple[Callable[[], object], ...] = (
        partial(Edits.read, workspace.edits),
        partial(Forgotten.read, EventLog(workspace.events).forgotten),
        partial(read_ledger, workspace),
        workspace.require_sound_runs,
        *(partial(read_batch, path) for path in versions_in(workspace.past_values)),
    )
    for read in readers:
        try:
            read()
        except DamagedError as error:
            yield str(error).removesuffix(".")


def _alerts(latest: dict[str, datetime | None], journal: Journal, settings: NightlySettings) -> Iterator[str]:
    """By the events' own times, so that a feed which keeps sending old ones is as dead as a silent one."""
    overdue = datetime.now(UTC) - timedelta(hours=settings.alert_silent_hours)
    for kind, at in latest.items():
        if at is None or at < overdue:
            yield f"the log has no {kind} " + (f"since {at:%Y-%m-%d %H:%M} UTC" if at else "yet")
            break
    if night := journal.last_night:
        if night.at < overdue:
            yield f"`ltr nightly` has not finished since {night.at:%Y-%m-%d %H:%M} UTC"
        yield from (f"the last `ltr nightly` failed: {problem}" for problem in night.problems)
    if journal.refusals >= settings.alert_refusals:
        yield f"the last {journal.refusals} trainings were refused, the latest as {journal.trainings[-1].reason}"
