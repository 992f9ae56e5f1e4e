"""Commands that add to the event log, or take from it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli import reading
from ltr.cli.output import AsJson, print_json, print_table, say, say_notes, workspace_of
from ltr.errors import InputError

if TYPE_CHECKING:
    from ltr.features.events.ingest.ingest import Ingested
    from ltr.workspace import Workspace


def ingest(
    context: typer.Context,
    files: Annotated[list[Path] | None, typer.Argument(help="Click logs or judgments, or folders of them.")] = None,
    judgments: Annotated[bool, typer.Option("--judgments", help="The files hold query, doc_id and grade.")] = False,
    golden: Annotated[bool, typer.Option("--golden", help="Judge models with them, but never learn them.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the batches that have been ingested.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take the latest batch out of the log.")] = False,
    batch: Annotated[int | None, typer.Option(metavar="NUMBER", help="With --undo: this batch instead.")] = None,
    skipped: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the skipped rows here, as CSV.")] = None,
    queries: reading.Queries = None,
    columns: reading.Columns = None,
    actions: reading.Actions = None,
    date_order: reading.DateOrder = None,
    decimal_mark: reading.DecimalMark = None,
    sheets: reading.Sheets = None,
    as_json: AsJson = False,
) -> None:
    """Add click logs or judgments to the event log. The same events twice change nothing."""
    from ltr.features.events.ingest.ingest import ingest

    if (golden or queries) and not judgments:
        raise InputError("--golden and --queries go with --judgments.")
    if skipped and skipped.exists() and any(skipped.samefile(file) for file in files or () if file.exists()):
        raise InputError(f"--skipped would overwrite {skipped}, which is being ingested. Name another file.")
    if bool(files) + listing + undo != 1 or (batch is not None and not undo):
        raise InputError("Name the files to ingest, or give --list, or --undo with or without --batch.")
    options = reading.file_options(date_order, decimal_mark, sheets)
    workspace = reading.with_options(workspace_of(context), options, columns, actions)
    if not files:
        return _list(workspace, as_json) if listing else _undo(workspace, batch, as_json)
    added = ingest(workspace, files, judgments=judgments, golden=golden, queries=queries, skipped_to=skipped)
    if as_json:
        return print_json(added)
    print_ingested(added, judgments=judgments)
    if added.skipped:
        say(f"The skipped rows are in {skipped}." if skipped else "To see them all, run it again with --skipped FILE.")


def print_ingested(added: "Ingested", lead: str = "Added", *, judgments: bool = False) -> None:
    from ltr.features.events.ingest.ingest import NAME_THEM

    what = f"{added.judgments:,} judgments" if judgments else f"{added.searches:,} searches and {added.clicks:,} clicks"
    say(f"{lead} {what}." + (f" {added.repeats:,} results were already in the log." if added.repeats else ""))
    say_notes(f"skipped {n:,} rows: {why} (first at {added.first_skipped[why]})" for why, n in added.skipped.items())
    if added.other_actions:
        say_notes([f"the other actions are {', '.join(added.other_actions)}. {NAME_THEM}"])
    if added.unread_columns:
        say_notes([f"did not read the columns {', '.join(added.unread_columns)}; --column YOURS=OURS would"])
    if added.forgotten:
        say_notes([f"left out {added.forgotten:,} rows of people who were forgotten"])
    if unknown := added.unknown_documents:
        say_notes([f"{unknown:,} rows name ids that are not in the index; training will leave them out"])


def _list(workspace: "Workspace", as_json: bool) -> None:
    from ltr.features.events.log import EventLog

    batches = EventLog(workspace.events).store.batches()
    if as_json:
        return print_json({"batches": batches})
    rows = [(each.number, f"{each.at:%Y-%m-%d %H:%M}", each.kind, f"{each.rows:,}", each.source) for each in batches]
    print_table(["Batch", "When (UTC)", "Kind", "Rows", "From"], rows) if rows else say("Nothing has been ingested.")


def _undo(workspace: "Workspace", number: int | None, as_json: bool) -> None:
    from ltr.features.events.ingest.sources import undo_ingest
    from ltr.releases import read_release

    undone, later = undo_ingest(workspace, number)
    notes = []
    if later:
        sources = ", ".join(dict.fromkeys(batch.source for batch in later))
        notes.append(f"rows that later files repeated went with it; ingest those again if they overlap: {sources}")
    if (since := read_release(workspace).model_since) and since > undone.at:
        notes.append("the live model may have learnt from it; `ltr rollback` goes back to the one before")
    if as_json:
        return print_json({"undone": undone, "notes": notes})
    say(f"Took batch {undone.number} out of the log: {undone.rows:,} rows of {undone.kind} from {undone.source}.")
    say_notes(notes)


def forget(
    context: typer.Context, user: Annotated[str, typer.Argument(help="A user_id.")], as_json: AsJson = False
) -> None:
    """Erase a person's events for good. Ingesting an old export does not bring them back."""
    from ltr.features.events.log import EventLog
    from ltr.features.events.privacy import erasure
    from ltr.features.events.shipping.collecting import forget_on_cluster

    workspace = workspace_of(context)
    searches = erasure.forget(EventLog(workspace.events), user)
    workspace.exported_features.unlink(missing_ok=True)  # it lists the logged queries
    searches = max(searches, forget_on_cluster(workspace, user))
    if as_json:
        return print_json({"searches": searches})
    say(f"Erased {searches:,} searches of {user}. Every ingest will leave out their events up to a day from now.")
