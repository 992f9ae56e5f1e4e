"""Taking a forgotten person's own queries out of the stored models, and out of MLflow's copies."""

from collections.abc import Collection
from pathlib import Path

from ltr.errors import DamagedError
from ltr.features.events.privacy.erasure import Erased
from ltr.features.events.requests import restored_request
from ltr.features.events.search_identity import fingerprints_of
from ltr.features.lifecycle.journal import Journal
from ltr.features.model.model import Model
from ltr.runtime.arrays import Ints
from ltr.storage.atomic import replaced_folder, scratch_folder, versions_in
from ltr.workspace import Workspace


def erase_from_models(workspace: Workspace, erased: Erased) -> None:
    """The caller holds the writer's lock, and erases the events afterwards, so that a second run can finish this."""
    if erased.searches.is_empty():
        return
    keys = _counter_keys(erased)
    fingerprints = fingerprints_of(erased.searches)
    for folder in versions_in(workspace.models):
        _erase_from(folder, keys, fingerprints)
    if not Journal.read(workspace).trainings:
        return
    from ltr.training.tracking.tracking import Tracker  # MLflow takes seconds to import

    tracker = Tracker(workspace)
    for registered in tracker.versions(tracker.name):
        with scratch_folder(workspace.models) as scratch:
            copy = tracker.download_model(registered, scratch)
            if copy and _erase_from(copy, keys, fingerprints):
                tracker.replace_model(registered, copy)


def _counter_keys(erased: Erased) -> set[str]:
    """A query is counted by itself, and under each attribute that it came with."""
    contexts = [restored_request("", stored).attributes for stored in erased.searches["request"].drop_nulls().unique()]
    segments = {f"{name}={value}" for context in contexts for name, value in context.items()}
    return erased.own_keys | {f"{segment}\n{key}" for segment in segments for key in erased.own_keys}


def _erase_from(folder: Path, keys: Collection[str], fingerprints: Ints) -> bool:
    """Return whether it held any. One that was pruned to its trees holds none."""
    try:
        model = Model.read(folder)
    except DamagedError:
        return False
    without = model.without(keys, fingerprints)
    if without is not model:
        with replaced_folder(folder) as staging:
            without.write(staging)
    return without is not model
