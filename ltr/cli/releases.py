"""Commands that show and move what is live."""

from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli.output import AsJson, print_json, print_table, say, say_notes, workspace_of
from ltr.errors import InputError, LtrError

if TYPE_CHECKING:
    from ltr.workspace import Workspace

_MINUTE = "%Y-%m-%d %H:%M UTC"


def status(context: typer.Context, as_json: AsJson = False) -> None:
    """What is live and since when, and what the event log holds."""
    from ltr.features.status import read_status

    now = read_status(workspace_of(context))
    if as_json:
        return print_json(now)
    latest = f", the latest at {now.last_event:{_MINUTE}}" if now.last_event else ""
    say(
        f"Index      {now.index or 'none'}, with {now.documents:,} documents",
        f"Model      {now.model or 'none'}" + (f", live since {now.model_since:{_MINUTE}}" if now.model_since else ""),
        f"Events     {now.searches:,} searches and {now.clicks:,} clicks{latest}",
        f"Judgments  {now.judgments:,} to learn from, {now.golden_judgments:,} golden",
    )
    say_notes(now.problems)


def models(context: typer.Context, as_json: AsJson = False) -> None:
    """Every trained model with the gate's verdict, and which was live when."""
    from ltr.features.status import stored_models
    from ltr.releases import read_release

    workspace = workspace_of(context)
    stored, moves = stored_models(workspace), read_release(workspace).moves
    if as_json:
        return print_json({"models": stored, "history": moves})
    if not stored:
        return say("No model has been trained yet. Run `ltr train`.")
    for each in stored:
        say(f"{each.model}  {each.kind}, {'passed' if each.passed else 'refused'}{', live' * each.live}", style="bold")
        say(f"  {each.reason}")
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
    from ltr.features.status import model_folder, model_problem

    workspace = workspace_of(context)
    if problem := model_problem(workspace, model_folder(workspace, model).name):
        raise InputError(f"Not promoted: {problem}.")
    releases.promote(workspace, model, "promoted by hand")
    _announce(workspace, model, as_json)


def rollback(context: typer.Context, as_json: AsJson = False) -> None:
    """Go back to the model that was live before. The index stays as it is."""
    from ltr.releases import roll_back

    workspace = workspace_of(context)
    _announce(workspace, roll_back(workspace), as_json)


def _announce(workspace: "Workspace", model: str | None, as_json: bool) -> None:
    from ltr.features.status import model_problem
    from ltr.training.tracking import Tracker

    notes = list(filter(None, [model_problem(workspace)]))
    try:
        Tracker(workspace).mirror_champion()
    except LtrError as error:
        notes.append(f"the champion alias was not moved: {error}")
    if as_json:
        return print_json({"model": model, "notes": notes})
    say(f"Model {model} is live." if model else "No model is live now; searches fall back to the cross-encoder.")
    say_notes(notes)
