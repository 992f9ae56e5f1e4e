"""Removing old models. MLflow keeps each run's figures and trees, and the journal its verdict."""

from pathlib import Path

from ltr.features.lifecycle.experiments import Experiments
from ltr.features.lifecycle.journal import Journal
from ltr.neural.network import GRAPH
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
        for folder in old:
            for copy in _copies_in_mlflow(workspace, folder.name):
                _keep_only_trees(copy)
            remove_folder(folder)
    return sorted(folder.name for folder in old)


def _copies_in_mlflow(workspace: Workspace, model: str) -> list[Path]:
    """In the workspace's own store. Runs from before models had a folder by name hold the files one level up."""
    runs = workspace.mlflow / "artifacts"
    trainings = [each for each in Journal.read(workspace).trainings if each.model == model]
    return [
        *runs.glob(f"*/artifacts/ltr-model/{model}"),
        *(runs / each.run_id / "artifacts" / "ltr-model" for each in trainings),
    ]


def _keep_only_trees(copy: Path) -> None:
    """Click counters and neural models are most of a model's size. A tuned blend with neither stays whole."""
    trees = list(copy.glob("*.txt"))
    if trees or any(copy.glob(f"*/{GRAPH}")):
        for path in set(copy.iterdir()) - set(trees):
            if path.is_dir():
                remove_folder(path)
            else:
                path.unlink()
