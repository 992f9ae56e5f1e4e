"""What a workspace holds and serves, and whether anyone should be woken."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from pydantic import BaseModel

from ltr.errors import DamagedError, FeatureError
from ltr.features.events.ingest.sources import read_ledger
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.forgotten import Forgotten
from ltr.features.feature_set import load_features
from ltr.features.lifecycle.experiments import Experiments, experiment_problem
from ltr.features.lifecycle.journal import Journal
from ltr.features.lifecycle.models import model_problem
from ltr.features.lifecycle.verdicts import explain
from ltr.features.model.assembly import untrained_on
from ltr.index.build.migration import analysed_release
from ltr.index.manifest import IndexManifest, edits_waiting, is_intact, standing_edits
from ltr.releases import read_release
from ltr.settings import NightlySettings
from ltr.storage import inventory
from ltr.storage.atomic import versions_in
from ltr.storage.batches import read_batch
from ltr.workspace import Workspace

_HELD_BACK = "the last rollback keeps better models from going live; run `ltr resume` if its cause is fixed"
_TO_GET_EVENTS = {
    "search": "add your click log with `ltr ingest` or nightly.sources, or send your traffic to `ltr serve`",
    "click": "check that your log has clicks, or that your site sends them to /feedback",
}
_IRREPLACEABLE = (
    *("edits.json", "edit-queue.sqlite", "release.json", "journal.json", "experiments.json"),
    *("events/forgotten.json", "events/live.sqlite", "events/clicks/[0-9]*", "events/judgments/[0-9]*"),
)


class Status(BaseModel, frozen=True):
    documents: int
    index: str | None
    staged_index: str | None  # it goes live with the next model that passes the gate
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
    release = analysed_release(workspace)
    events = EventLog(workspace.events)
    journal = Journal.read(workspace)
    nightly = workspace.settings.nightly
    index = IndexManifest.read(workspace.indexes / release.index) if release.index else None
    totals = events.totals()
    latest = {"search": totals.last_search, "click": totals.last_click}
    judgments = events.judgments().height
    running = Experiments.read(workspace).running

    problems = [_index_problem(workspace)]
    if problems == [None]:
        problems += [_settings_problem(workspace), _ranking_problem(workspace), experiment_problem(workspace)]
    problems += [_features_problem(workspace), _edits_problem(workspace), *_damage(workspace), *losses(workspace)]
    # A workspace that learns from judgments alone has no feed to go quiet.
    expects_events = bool(latest["search"] or nightly.sources or not judgments)
    problems += _alerts(latest if expects_events else {}, journal, nightly)
    if release.paused and journal.held_back >= nightly.alert_refusals:
        problems.append(_HELD_BACK)
    return Status(
        documents=index.documents if index else 0,
        index=release.index,
        staged_index=release.staged_index,
        model=release.model,
        model_since=release.model_since,
        paused=release.paused,
        experiment=running.name if running else None,
        searches=totals.searches,
        clicks=totals.clicks,
        last_event=latest["search"],
        last_nightly=journal.last_night.at if journal.last_night else None,
        edits_waiting=edits_waiting(workspace),
        judgments=judgments,
        golden_judgments=events.judgments(golden=True).height,
        problems=list(dict.fromkeys(filter(None, problems))),
        warnings=journal.trainings[-1].warnings if journal.trainings else [],
    )


def _index_problem(workspace: Workspace) -> str | None:
    if (version := read_release(workspace).index) is None:
        return "there is no index yet; run `ltr index`"
    # An edit may have replaced the index, and removed its files, while they were being read.
    if not is_intact(workspace.indexes / version) and read_release(workspace).index == version:
        return "the index is damaged; run `ltr index`"
    return None


def _settings_problem(workspace: Workspace) -> str | None:
    release = read_release(workspace)
    settings = workspace.settings
    built = IndexManifest.read(workspace.indexes / str(release.staged_index or release.index)).signature
    encoder = built.encoder.name if built.encoder else ""
    if (built.columns, built.bm25, encoder) != (settings.catalog.stored, settings.bm25, settings.models.encoder):
        return "ltr.toml has changed since the index was built; run `ltr index`, then `ltr train`"
    return None


def _ranking_problem(workspace: Workspace) -> str | None:
    try:
        problems = untrained_on(workspace, str(read_release(workspace).index)).problems
    except DamagedError as error:
        return str(error).removesuffix(".")
    return problems[0] if problems else model_problem(workspace)


def _edits_problem(workspace: Workspace) -> str | None:
    if not workspace.edit_failure.exists():
        return None
    return f"edits cannot be indexed: {workspace.edit_failure.read_text(encoding='utf-8').removesuffix('.')}"


def losses(workspace: Workspace) -> list[str]:
    """Of the files that cannot be rebuilt. It also takes note of any that an earlier ltr wrote."""
    for pattern in _IRREPLACEABLE:
        for path in workspace.state.glob(pattern):
            inventory.expect(path)
    return list(map(inventory.loss_of, inventory.lost_files(workspace.state)))


def _features_problem(workspace: Workspace) -> str | None:
    try:
        load_features(workspace.root, workspace.settings.training.feature_modules)
    except FeatureError as error:
        return f"the next training will fail: {error}"
    return None


def _damage(workspace: Workspace) -> Iterator[str]:
    """In what only a later night would read, by when the last good backup may be gone."""
    readers: tuple[Callable[[], object], ...] = (
        partial(standing_edits, workspace),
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
            when = f"since {at:%Y-%m-%d %H:%M} UTC" if at else "yet"
            yield f"the log has no {kind} {when}; {_TO_GET_EVENTS[kind]}"
            break
    if night := journal.last_night:
        if night.at < overdue:
            yield f"`ltr nightly` has not finished since {night.at:%Y-%m-%d %H:%M} UTC; check the job that runs it"
        yield from (f"the last `ltr nightly` failed: {problem}" for problem in night.problems)
    if journal.refusals >= settings.alert_refusals:
        refused = [each for each in journal.trainings if not each.finetuned][-1]
        why = explain(refused.reason)
        yield f"the last {journal.refusals} trainings were refused. The latest: {why.summary} {why.next_step}".strip()
