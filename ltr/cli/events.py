"""Commands that add to the event log, or take from it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli import reading
from ltr.cli.output import AsJson, pipeline_of, print_json, print_table, say, say_notes
from ltr.errors import InputError

if TYPE_CHECKING:
    from ltr.features.events.ingest.ingest import Ingested
    from ltr.features.events.store import Batch
    from ltr.results import UndoneBatch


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
    if bool(files) + listing + undo != 1 or (batch is not None and not undo):
        raise InputError("Name the files to ingest, or give --list, or --undo with or without --batch.")
    options = reading.file_options(date_order, decimal_mark, sheets)
    pipeline = pipeline_of(context, files=options, ingest=reading.name_options(columns, actions))
    if listing:
        return _print_batches(pipeline.batches(), as_json)
    if not files:
        return _print_undone(pipeline.undo_ingest(batch), as_json)
    added = pipeline.ingest(*files, judgments=judgments, golden=golden, queries=queries, skipped=skipped)
    if as_json:
        return print_json(added)
    print_ingested(added, judgments=judgments)
    if added.skipped:
        say(f"The skipped rows are in {skipped}." if skipped else "To see them all, run it again with --skipped FILE.")


def print_ingested(added: "Ingested", lead: str = "Added", *, judgments: bool = False) -> None:
    from ltr.features.events.ingest.ingest import NAME_THEM

    what = f"{added.judgments:,} judgments" if judgments else f"{added.searches:,} searches and {added.clicks:,} clicks"
    say(f"{lead} {what}." + (f" {added.repeats:,} results were already in the log." if added.repeats else ""))
    if added.click_only:
        say(f"Read as click-only, with no record of what else was shown: {', '.join(added.click_only)}.")
    say_notes(f"skipped {n:,} rows: {why} (first at {added.first_skipped[why]})" for why, n in added.skipped.items())
    if "not_clicked" in added.skipped:
        say_notes(["to learn from results that were shown and not clicked, give the file a search_id and a position"])
    if added.other_actions:
        say_notes([f"the other actions are {', '.join(added.other_actions)}. {NAME_THEM}"])
    if added.unread_columns:
        say_notes([f"did not read the columns {', '.join(added.unread_columns)}; --column YOURS=OURS would"])
    if added.forgotten:
        say_notes([f"left out {added.forgotten:,} rows of people who were forgotten"])
    if unknown := added.unknown_documents:
        say_notes([f"{unknown:,} rows name ids that are not in the index; training will leave them out"])


def _print_batches(batches: list["Batch"], as_json: bool) -> None:
    if as_json:
        return print_json({"batches": batches})
    if not batches:
        return say("Nothing has been ingested.")
    rows = [(each.number, f"{each.at:%Y-%m-%d %H:%M}", each.kind, f"{each.rows:,}", each.source) for each in batches]
    print_table(["Batch", "When (UTC)", "Kind", "Rows", "From"], rows)


def _print_undone(result: "UndoneBatch", as_json: bool) -> None:
    if as_json:
        return print_json(result)
    undone = result.undone
    say(f"Took batch {undone.number} out of the log: {undone.rows:,} rows of {undone.kind} from {undone.source}.")
    say_notes(result.notes)


def forget(
    context: typer.Context, user: Annotated[str, typer.Argument(help="A user_id.")], as_json: AsJson = False
) -> None:
    """Erase a person's events for good. Ingesting an old export does not bring them back."""
    searches = pipeline_of(context).forget(user)
    if as_json:
        return print_json({"searches": searches})
    say(f"Erased {searches:,} searches of {user}. Every ingest will leave out their events up to a day from now.")
