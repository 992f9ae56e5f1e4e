"""Removing old models. MLflow keeps each run's figures and trees, and the journal its verdict."""

from ltr.features.lifecycle.experiments import Experiments
from ltr.features.lifecycle.journal import Journal
from ltr.releases import held_release
from ltr.storage.atomic import remove_folder, versions_in
from ltr.workspace import Workspace


def prune_models(workspace: Workspace) -> list[str]:
    with workspace.writing(), held_release(workspace) as release:
        needed = {release.model, release.earlier_model}
        if experiment := Experiments.read(workspace).running:
            needed |= {experiment.a, experiment.b}
        newest_first = versions_in(workspace.models)[::-1]
        old = [each for each in newest_first[workspace.settings.nightly.keep_models :] if each.name not in needed]
        runs = {training.model: training.run_id for training in Journal.read(workspace).trainings}
        for folder in old:
            # The run's copy holds the click counters, which are most of a model's size.
            copy = workspace.mlflow / "artifacts" / runs.get(folder.name, folder.name) / "artifacts" / "ltr-model"
            if any(copy.glob("*-general.txt")):
                remove_folder(copy)
            remove_folder(folder)
    return sorted(folder.name for folder in old)
