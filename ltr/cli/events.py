"""Commands that add to the event log, or take from it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli import reading
from ltr.cli.output import AsJson, pipeline_of, print_json, print_table, say, say_next, say_notes
from ltr.errors import InputError

if TYPE_CHECKING:
    from ltr.features.events.ingest.ingest import Ingested
    from ltr.features.events.store import Batch
    from ltr.results import UndoneBatch

# Where a reason's name does not say it all.
_SKIPPED_BECAUSE = {
    "bad_timestamp": "the time is blank, unreadable or before 1970",
    "future_timestamp": "the time is over a day ahead",
    "bad_position": "the position is not a whole number from 1",
    "unknown_search": "no search has that search_id at about that time",
    "ambiguous_search": "several searches have that search_id, and the row has no time to choose by",
    "not_shown": "its search did not show that document",
    "unlabelled": "the grade is blank",
    "no_search": "no search is known to have led to it",
    "no_item": "the event has no item_id",
    "list_changed": "another document of the search already has that position",
    "no_results": "the search's results were not recorded",
    "not_clicked": "to learn from results that were not clicked, give the file a search_id and a position",
}


def ingest(
    context: typer.Context,
    files: Annotated[list[Path] | None, typer.Argument(help="Click logs or judgments, or folders of them.")] = None,
    judgments: Annotated[bool, typer.Option("--judgments", help="The files hold query, doc_id and grade.")] = False,
    golden: Annotated[
        bool, typer.Option("--golden", help="Use these judgments only to test models, never to train.")
    ] = False,
    listing: Annotated[bool, typer.Option("--list", help="List past ingests, each of which is a batch.")] = False,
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
    """Add click logs or judgments to the event log. Adding a file twice does no harm."""
    if bool(files) + listing + undo != 1 or (batch is not None and not undo):
        raise InputError(
            "Name the files to ingest, as in `ltr ingest clicks.csv`. Or use --list, --undo, or --undo --batch N."
        )
    options = reading.file_options(date_order, decimal_mark, sheets)
    pipeline = pipeline_of(context, files=options, ingest=reading.name_options(columns, actions))
    if listing:
        return _print_batches(pipeline.batches(), as_json)
    if not files:
        return _print_undone(pipeline.undo_ingest(batch), as_json)
    added = pipeline.ingest(*files, judgments=judgments, golden=golden, queries=queries, skipped=skipped)
    if as_json:
        return print_json(added)
    say(*ingest_summary(added, judgments=judgments), style="bold")
    if added.judgments and golden:
        say_next(context, "Run `ltr evaluate` to compare the rankers on them.")
    elif added.judgments or added.searches or added.clicks:
        say_next(context, "Run `ltr train` to learn from them.")
    print_ingest_notes(added)
    if added.skipped and skipped:
        say(f"The skipped rows are in {skipped}.")
    elif added.skipped:
        say("To see every skipped row, run this again with --skipped FILE.")


def ingest_summary(added: "Ingested", lead: str = "Added", *, judgments: bool = False) -> list[str]:
    what = f"{added.judgments:,} judgments" if judgments else f"{added.searches:,} searches and {added.clicks:,} clicks"
    lines = [f"{lead} {what}." + (f" {added.repeats:,} results were already in the log." if added.repeats else "")]
    if added.used and not (judgments or added.searches or added.clicks or added.repeats or added.forgotten):
        lines.append("The rows were kept: they add details, such as scores, to searches that are already in the log.")
    if added.click_only:
        lines.append(f"Read as click-only, with no record of what else was shown: {', '.join(added.click_only)}.")
    return lines


def print_ingest_notes(added: "Ingested") -> None:
    from ltr.features.events.ingest.ingest import NAME_THEM

    for reason, rows in added.skipped.items():
        because = f"; {_SKIPPED_BECAUSE[reason]}" if reason in _SKIPPED_BECAUSE else ""
        say_notes([f"skipped {rows:,} rows: {reason} (first at {added.first_skipped[reason]}){because}"])
    if added.other_actions:
        say_notes([f"ltr does not know the actions {', '.join(added.other_actions)}. {NAME_THEM}"])
    if added.unread_columns:
        advice = "name any with --column YOURS=OURS, or list your engine's scores under ingest.scores in ltr.toml"
        say_notes([f"did not read the columns {', '.join(added.unread_columns)}; {advice}"])
    if added.forgotten:
        say_notes([f"left out {added.forgotten:,} rows of people who were erased with `ltr forget`"])
    if unknown := added.unknown_documents:
        say_notes([f"{unknown:,} rows name ids that are not in the index; training will leave them out"])


def _print_batches(batches: list["Batch"], as_json: bool) -> None:
    if as_json:
        return print_json({"batches": batches})
    if not batches:
        return say("Nothing has been ingested yet. Add a click log with `ltr ingest FILE`.")
    rows = [(each.number, f"{each.at:%Y-%m-%d %H:%M}", each.kind, f"{each.rows:,}", each.source) for each in batches]
    print_table(["Batch", "When (UTC)", "Kind", "Rows", "From"], rows)


def _print_undone(result: "UndoneBatch", as_json: bool) -> None:
    if as_json:
        return print_json(result)
    undone = result.undone
    say(f"Took batch {undone.number} out of the log: {undone.rows:,} rows of {undone.kind} from {undone.source}.")
    say_notes(result.notes)


def forget(
    context: typer.Context, user: Annotated[str, typer.Argument(help="The person's user_id.")], as_json: AsJson = False
) -> None:
    """Erase a person's events for good. Ingesting an old export does not bring them back."""
    searches = pipeline_of(context).forget(user)
    if as_json:
        return print_json({"searches": searches})
    if searches:
        say(f"Erased the events of {user}. Searches erased: {searches:,}.", style="bold")
        say_next(context, "Erase them from your own log files and earlier backups too, which ltr does not touch.")
    else:
        say(f"The log has no searches by {user}. If you expected some, check the user_id.", style="bold")
    say("Future ingests will leave out this person's events, if they are dated before this time tomorrow.")
