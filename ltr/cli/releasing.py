"""Commands that show and move what is live."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli.output import AsJson, pipeline_of, print_json, print_table, say, say_notes

if TYPE_CHECKING:
    from ltr.features.lifecycle.status import Status
    from ltr.results import Moved

_MINUTE = "%Y-%m-%d %H:%M UTC"


def status(
    context: typer.Context,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if anything needs attention.")] = False,
    as_json: AsJson = False,
) -> None:
    """What is live and since when, and what the event log holds."""
    now = pipeline_of(context).status()
    if as_json:
        print_json(now)
    else:
        _print_status(now)
    if check and now.problems:
        raise typer.Exit(1)


def _print_status(now: "Status") -> None:
    from ltr.pipeline import PAUSED

    latest = f", the latest at {now.last_event:{_MINUTE}}" if now.last_event else ""
    say(
        f"Index      {now.index or 'none'}, with {now.documents:,} documents",
        f"Model      {now.model or 'none'}" + (f", live since {now.model_since:{_MINUTE}}" if now.model_since else ""),
        f"Events     {now.searches:,} searches and {now.clicks:,} clicks{latest}",
        f"Judgments  {now.judgments:,} to learn from, {now.golden_judgments:,} golden",
    )
    if now.staged_index:
        say(f"Staged     index {now.staged_index} goes live with the next model that passes the gate")
    if now.last_nightly:
        say(f"Nightly    last finished at {now.last_nightly:{_MINUTE}}")
    if now.edits_waiting:
        say(f"Edits      {now.edits_waiting:,} from the service are not in the index yet")
    if now.experiment:
        say(f"Experiment {now.experiment} is running")
    if now.paused:
        say_notes([PAUSED])
    say_notes(now.warnings)
    say(*(f"Problem: {problem}" for problem in now.problems), style="red")


def models(context: typer.Context, as_json: AsJson = False) -> None:
    """Every trained model with the gate's verdict, and which was live when."""
    listed = pipeline_of(context).models()
    if as_json:
        return print_json(listed)
    if not listed.models and not listed.stopped_runs:
        return say("No model has been trained yet. Run `ltr train`.")
    for each in listed.models:
        verdict = "passed" if each.passed else "refused"
        say(f"{each.model}  {each.kind}, {verdict}{', live' if each.live else ''}", style="bold")
        say(f"  {each.reason}")
    for run in listed.stopped_runs:
        say(f"{run.at:{_MINUTE}}  no model, refused", style="bold")
        say(f"  {run.reason}")
    if listed.history:
        rows = [(f"{move.at:{_MINUTE}}", move.action, move.model or "none") for move in listed.history]
        print_table(["When", "Move", "Live afterwards"], rows)


def promote(
    context: typer.Context,
    model: Annotated[str, typer.Argument(help="A name from `ltr models`.")],
    as_json: AsJson = False,
) -> None:
    """Make a model live, with the index that it needs, whatever the gate said."""
    _print_moved(pipeline_of(context).promote(model), as_json)


def rollback(context: typer.Context, as_json: AsJson = False) -> None:
    """Go back to the model that was live before, and pause automatic promotion. Today's documents stay."""
    _print_moved(pipeline_of(context).rollback(), as_json)


def _print_moved(moved: "Moved", as_json: bool) -> None:
    if as_json:
        return print_json(moved)
    if moved.model:
        say(f"Model {moved.model} is live.")
    else:
        say("No model is live now; searches fall back to the cross-encoder.")
    say_notes(moved.notes)


def resume(context: typer.Context, as_json: AsJson = False) -> None:
    """Let the gate promote models again after a rollback."""
    resumed = pipeline_of(context).resume()
    if as_json:
        return print_json({"resumed": resumed})
    say("Automatic promotion is on again." if resumed else "Automatic promotion was not paused.")


def publish(context: typer.Context, as_json: AsJson = False) -> None:
    """Send the live model, index and settings to MLflow, for replicas. Whatever moves one of them does this too."""
    sent = pipeline_of(context).publish()
    if as_json:
        return print_json(sent)
    model = f"model {sent.model}" if sent.model else "no model"
    say(f"Published index {sent.index} and {model}.")
    say(f"To start a replica: ltr -C FOLDER serve --follow {sent.name}")


def backup(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="A new folder. Use the copy with `ltr -C FOLDER`.")],
    as_json: AsJson = False,
) -> None:
    """Take a consistent copy of the workspace. The service may keep running."""
    outside = pipeline_of(context).backup(folder)
    if as_json:
        return print_json({"path": folder, "not_copied": outside})
    say(f"Copied the workspace to {folder}.")
    say_notes(f"ltr.toml names {name}, which was not copied" for name in outside)


def accept_loss(context: typer.Context, as_json: AsJson = False) -> None:
    """Go on without the files that `ltr status` reports as missing."""
    lost = pipeline_of(context).accept_loss()
    if as_json:
        return print_json({"lost": lost})
    say(*(f"Going on without {path}." for path in lost) if lost else ["Nothing is missing."])
    if any(path.name == "forgotten.json" for path in lost):
        say_notes(["run `ltr forget` again for each person, or the next ingest of an old export brings them back"])
