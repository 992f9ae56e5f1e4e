"""Commands that show and move what is live."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli.output import AsJson, counted, pipeline_of, print_json, print_table, say, say_next, say_notes

if TYPE_CHECKING:
    from ltr.features.lifecycle.status import Status

_MINUTE = "%Y-%m-%d %H:%M UTC"


def status(
    context: typer.Context,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if anything needs attention.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what is live, what the event log holds, and any problems."""
    now = pipeline_of(context).status()
    if as_json:
        print_json(now)
    else:
        _print_status(context, now)
    if check and now.problems:
        raise typer.Exit(1)


def _print_status(context: typer.Context, now: "Status") -> None:
    from ltr.pipeline import PAUSED

    if now.index is None:
        serving = "Nothing can be searched yet."
    elif now.model:
        serving = f"Model {now.model} is live."
    else:
        serving = "No trained model is live."
    health = f"Found {counted(len(now.problems), 'problem')}." if now.problems else "Nothing needs attention."
    say(f"{serving} {health}", style="bold")
    say(*(f"Problem: {problem}" for problem in now.problems), style="red")
    if now.index and not now.model and not now.paused and (now.clicks or now.judgments):
        say_next(context, "Run `ltr train`, or see with `ltr models` why earlier models were refused.")
    if now.paused:
        say_notes([PAUSED])
    say_notes(now.warnings)

    latest = f", the latest at {now.last_event:{_MINUTE}}" if now.last_event else ""
    say(
        "",
        f"Index      {now.index}, with {counted(now.documents, 'document')}" if now.index else "Index      none",
        f"Model      {now.model or 'none'}" + (f", live since {now.model_since:{_MINUTE}}" if now.model_since else ""),
        f"Events     {now.searches:,} searches and {now.clicks:,} clicks{latest}",
        f"Judgments  {now.judgments:,} to train on, {now.golden_judgments:,} golden (only for testing)",
    )
    if now.staged_index:
        say(f"Staged     index {now.staged_index} goes live with the next model that passes the gate")
    if now.last_nightly:
        say(f"Nightly    last finished at {now.last_nightly:{_MINUTE}}")
    if now.edits_waiting:
        say(f"Edits      {now.edits_waiting:,} from the service are not in the index yet")
    if now.experiment:
        say(f"Experiment {now.experiment} is running")


def models(context: typer.Context, as_json: AsJson = False) -> None:
    """List every trained model with the gate's verdict, and which was live when."""
    from ltr.features.lifecycle.verdicts import explain

    listed = pipeline_of(context).models()
    if as_json:
        return print_json(listed)
    if not listed.models and not listed.stopped_runs:
        return say("No model has been trained yet. Run `ltr train`.")
    live = next((each.model for each in listed.models if each.live), None)
    say(f"Model {live} is live." if live else "No model is live.", style="bold")
    if any(not each.live and each.kind not in ("pruned", "damaged") for each in listed.models):
        say_next(context, "To make another live, run `ltr promote MODEL`.")
    for each in listed.models:
        verdict = "passed" if each.passed else "refused"
        why = explain(each.reason)
        say("", f"{each.model}  {each.kind}, {verdict}{', live' if each.live else ''}", style="bold")
        say(*(f"  {line}" for line in [why.summary, *why.evidence]))
    for run in listed.stopped_runs:
        say("", f"{run.at:{_MINUTE}}  no model, refused", style="bold")
        why = explain(run.reason)
        say(*(f"  {line}" for line in [why.summary, *why.evidence]))
    if listed.history:
        rows = [(f"{move.at:{_MINUTE}}", move.action, move.model or "none") for move in listed.history]
        print_table(["When", "Action", "Live afterwards"], rows)


def promote(
    context: typer.Context,
    model: Annotated[str, typer.Argument(help="A name from `ltr models`.")],
    as_json: AsJson = False,
) -> None:
    """Make a stored model live, even if the gate refused it. The index that it needs goes live too."""
    moved = pipeline_of(context).promote(model)
    if as_json:
        return print_json(moved)
    say(f"Model {moved.model} is live.", style="bold")
    say_next(context, "A running service switches to it within seconds, and `ltr rollback` undoes that.")
    say_notes(moved.notes)


def rollback(context: typer.Context, as_json: AsJson = False) -> None:
    """Go back to the model that was live before, and pause automatic promotion. The documents do not change."""
    from ltr.pipeline import PAUSED

    moved = pipeline_of(context).rollback()
    if as_json:
        return print_json(moved)
    if moved.model:
        say(f"Rolled back: model {moved.model} is live again.", style="bold")
    else:
        say("Rolled back: no trained model is live now, so search ranks as it did before training.", style="bold")
    say_next(context, "Fix the cause, then run `ltr resume`. Until then, no new model goes live by itself.")
    say_notes(note for note in moved.notes if note != PAUSED)


def resume(context: typer.Context, as_json: AsJson = False) -> None:
    """Turn automatic promotion back on after a rollback."""
    resumed = pipeline_of(context).resume()
    if as_json:
        return print_json({"resumed": resumed})
    say("Automatic promotion is on again." if resumed else "Automatic promotion was not paused, so nothing changed.")


def publish(context: typer.Context, as_json: AsJson = False) -> None:
    """Send the live model, index and settings to MLflow, for replicas. Later releases are sent by themselves."""
    sent = pipeline_of(context).publish()
    if as_json:
        return print_json(sent)
    model = f"model {sent.model}" if sent.model else "no model"
    say(f"Published index {sent.index} and {model}.", style="bold")
    say(f"Next: To start a replica, run `ltr -C NEW_FOLDER serve --follow {sent.name}`.")


def backup(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="A new folder. Use the copy with `ltr -C FOLDER`.")],
    as_json: AsJson = False,
) -> None:
    """Copy the workspace to a new folder. The service may keep running."""
    outside = pipeline_of(context).backup(folder)
    if as_json:
        return print_json({"path": folder, "not_copied": outside})
    say(f"Copied the workspace to {folder}.", style="bold")
    say(f"Next: Keep it somewhere safe. It works as it is: try `ltr -C {shlex.quote(str(folder))} status`.")
    say_notes(f"ltr.toml names {name}, which was not copied; back that up yourself" for name in outside)


def accept_loss(context: typer.Context, as_json: AsJson = False) -> None:
    """Go on without the files that `ltr status` reports as missing."""
    lost = pipeline_of(context).accept_loss()
    if as_json:
        return print_json({"lost": lost})
    say(*(f"Going on without {path}." for path in lost) if lost else ["Nothing is missing."])
    if any(path.name == "forgotten.json" for path in lost):
        say_notes(["run `ltr forget` again for each person, or the next ingest of an old export brings them back"])
