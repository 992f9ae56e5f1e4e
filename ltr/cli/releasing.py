"""Commands that show and move what is live."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli.output import AsJson, folder_of, print_json, print_table, say, say_notes, workspace_of
from ltr.errors import InputError

if TYPE_CHECKING:
    from ltr.features.lifecycle.status import Status
    from ltr.workspace import Workspace

_MINUTE = "%Y-%m-%d %H:%M UTC"
_PAUSED = "automatic promotion is paused until you run `ltr resume`"


def status(
    context: typer.Context,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if anything needs attention.")] = False,
    as_json: AsJson = False,
) -> None:
    """What is live and since when, and what the event log holds."""
    from ltr.features.lifecycle.status import read_status

    now = read_status(workspace_of(context))
    print_json(now) if as_json else _print_status(now)
    if check and now.problems:
        raise typer.Exit(1)


def _print_status(now: "Status") -> None:
    latest = f", the latest at {now.last_event:{_MINUTE}}" if now.last_event else ""
    say(
        f"Index      {now.index or 'none'}, with {now.documents:,} documents",
        f"Model      {now.model or 'none'}" + (f", live since {now.model_since:{_MINUTE}}" if now.model_since else ""),
        f"Events     {now.searches:,} searches and {now.clicks:,} clicks{latest}",
        f"Judgments  {now.judgments:,} to learn from, {now.golden_judgments:,} golden",
    )
    if now.last_nightly:
        say(f"Nightly    last finished at {now.last_nightly:{_MINUTE}}")
    if now.edits_waiting:
        say(f"Edits      {now.edits_waiting:,} from the service are not in the index yet")
    if now.experiment:
        say(f"Experiment {now.experiment} is running")
    say_notes([*([_PAUSED] if now.paused else []), *now.warnings])
    say(*(f"Problem: {problem}" for problem in now.problems), style="red")


def models(context: typer.Context, as_json: AsJson = False) -> None:
    """Every trained model with the gate's verdict, and which was live when."""
    from ltr.features.lifecycle.journal import Journal
    from ltr.features.lifecycle.models import list_models
    from ltr.releases import read_release

    workspace = workspace_of(context)
    stored, moves = list_models(workspace), read_release(workspace).moves
    stopped = [run for run in Journal.read(workspace).trainings if run.model is None]
    if as_json:
        return print_json({"models": stored, "history": moves, "stopped_runs": stopped})
    if not stored and not stopped:
        return say("No model has been trained yet. Run `ltr train`.")
    for each in stored:
        say(f"{each.model}  {each.kind}, {'passed' if each.passed else 'refused'}{', live' * each.live}", style="bold")
        say(f"  {each.reason}")
    for run in stopped:
        say(f"{run.at:{_MINUTE}}  no model, refused", style="bold")
        say(f"  {run.reason}")
    if moves:
        print_table(
            ["When", "Move", "Live afterwards"], [(f"{m.at:{_MINUTE}}", m.action, m.model or "none") for m in moves]
        )


def promote(
    context: typer.Context,
    model: Annotated[str, typer.Argument(help="A name from `ltr models`.")],
    as_json: AsJson = False,
) -> None:
    """Make a model live, whatever the gate said."""
    from ltr import releases
    from ltr.features.lifecycle.models import model_folder, model_problem

    workspace = workspace_of(context)
    if problem := model_problem(workspace, model_folder(workspace, model).name):
        raise InputError(f"Not promoted: {problem}.")
    releases.promote(workspace, model, "promoted by hand")
    _announce(workspace, model, as_json)


def rollback(context: typer.Context, as_json: AsJson = False) -> None:
    """Go back to the model that was live before, and pause automatic promotion. The index stays as it is."""
    from ltr.features.lifecycle.experiments import Experiments, stop_experiment
    from ltr.releases import read_release, roll_back

    folder = folder_of(context)
    withdrawn, notes = read_release(folder).model, []
    model, experiment = roll_back(folder), Experiments.read(folder).running
    if experiment and withdrawn in (experiment.a, experiment.b):
        notes.append(f"stopped experiment {stop_experiment(folder).name}, which served that model too")
    try:
        workspace = workspace_of(context)
    except InputError as error:
        raise InputError(
            f"Rolled back to {model or 'no model'} here, but MLflow and any replicas were not told. {error}. "
            "Mend that, and for replicas run `ltr publish`."
        ) from None
    _announce(workspace, model, as_json, *notes)


def resume(context: typer.Context, as_json: AsJson = False) -> None:
    """Let the gate promote models again after a rollback."""
    from ltr import releases

    resumed = releases.resume(workspace_of(context))
    if as_json:
        return print_json({"resumed": resumed})
    say("Automatic promotion is on again." if resumed else "Automatic promotion was not paused.")


def publish(context: typer.Context, as_json: AsJson = False) -> None:
    """Send the live model, index and settings to MLflow, for replicas. Whatever moves one of them does this too."""
    from ltr.releases import read_release
    from ltr.training.tracking import publishing

    if not (workspace := workspace_of(context)).settings.cluster.publish:
        raise InputError("Set cluster.publish in ltr.toml first, so that every later release is sent too.")
    publishing.publish(workspace, afresh=True)
    release, name = read_release(workspace), workspace.settings.training.registered_model
    if as_json:
        return print_json({"name": name, "index": release.index, "model": release.model})
    say(f"Published index {release.index} and {f'model {release.model}' if release.model else 'no model'}.")
    say(f"To start a replica: ltr -C FOLDER serve --follow {name}")


def tell_replicas(workspace: "Workspace") -> None:
    if workspace.settings.cluster.publish:
        from ltr.training.tracking.publishing import announce

        announce(workspace)


def backup(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="A new folder. Use the copy with `ltr -C FOLDER`.")],
    as_json: AsJson = False,
) -> None:
    """Take a consistent copy of the workspace. The service may keep running."""
    from ltr.backup import back_up

    outside = back_up(workspace_of(context), folder)
    if as_json:
        return print_json({"path": folder, "not_copied": outside})
    say(f"Copied the workspace to {folder}.")
    say_notes(f"ltr.toml names {name}, which was not copied" for name in outside)


def _announce(workspace: "Workspace", model: str | None, as_json: bool, *said: str) -> None:
    from ltr.features.lifecycle.models import model_problem
    from ltr.releases import read_release
    from ltr.training.tracking.publishing import announce

    paused = _PAUSED * read_release(workspace).paused
    notes = list(filter(None, [*said, model_problem(workspace), paused, announce(workspace)]))
    if as_json:
        return print_json({"model": model, "notes": notes})
    say(f"Model {model} is live." if model else "No model is live now; searches fall back to the cross-encoder.")
    say_notes(notes)
