"""Commands that bring the catalog in."""

from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ltr.cli import reading
from ltr.cli.output import AsJson, pipeline_of, print_json, print_table, say, say_notes
from ltr.errors import InputError

if TYPE_CHECKING:
    from ltr.index.build.update import IndexReport

LanguageOption = Literal["en", "zh"]
Confirm = Annotated[bool, typer.Option("--confirm", help="Accept a catalog that shrank, or whose index was undone.")]
_IDS_SHOWN = 10
_REFUSALS_SHOWN = 20


def init(
    context: typer.Context,
    catalog: Annotated[
        str, typer.Argument(help="A table such as CSV or JSON, a folder of tables or of documents, or an index's URL.")
    ],
    id_column: Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="The id column.")] = None,
    language: Annotated[LanguageOption | None, typer.Option(help="Of the queries; zh reads English too.")] = None,
    date_order: reading.DateOrder = None,
    decimal_mark: reading.DecimalMark = None,
    sheets: reading.Sheets = None,
    duplicates: reading.Duplicates = None,
    as_json: AsJson = False,
) -> None:
    """Create a workspace, with each column's role and the models inferred from the catalog."""
    pipeline = pipeline_of(context, files=reading.file_options(date_order, decimal_mark, sheets))
    chosen = pipeline.init(catalog, id_column=id_column, language=language, duplicates=duplicates or "refuse")
    if as_json:
        return print_json(chosen)
    api = pipeline.workspace.settings.api
    uses = {"returned": api.fields, "snippets": [api.snippet], "filters": api.filters}
    rows = [(name, role, ", ".join(use for use in uses if name in uses[use])) for name, role in chosen.columns.items()]
    print_table(["Column", "Role", "Open to callers"], [(chosen.id, "id", "returned"), *rows])
    say(f"Encoder: {chosen.encoder}", f"Cross-encoder: {chosen.cross_encoder}")
    searched = ("title", "text", "keyword", "number", "date")
    if closed := [name for name, role, opened in rows if role in searched and not opened]:
        say(
            f"Callers are shown nothing of {_some(closed)}. To open a column, add it under [api] in ltr.toml: to "
            "`fields` for hits, to `filters` for filters, facets and sorting, or as the `snippet`.",
            'A search still finds documents by their words, so give any secret column the role "private".',
        )
    if pipeline.workspace.settings.catalog.format == "documents":
        say(f"Wrote {pipeline.folder / 'ltr.toml'}. Now ask with `ltr search`, or run `ltr serve`.")
    else:
        say(f"Wrote {pipeline.folder / 'ltr.toml'}. Check the roles there, then run `ltr index`.")


def index(
    context: typer.Context,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]", help="Documents to add or replace.")
    ] = None,
    delete: Annotated[list[str] | None, typer.Option(metavar="ID...", help="Documents to remove.")] = None,
    confirm: Confirm = False,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the index before this one.")] = False,
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Load a cluster's index that another workspace did.")
    ] = False,
    date_order: reading.DateOrder = None,
    decimal_mark: reading.DecimalMark = None,
    sheets: reading.Sheets = None,
    duplicates: reading.Duplicates = None,
    as_json: AsJson = False,
) -> None:
    """Bring the index up to date with the catalog. Only what changed is embedded."""
    from ltr.features.lifecycle.models import model_problem

    files = reading.file_options(date_order, decimal_mark, sheets)
    pipeline = pipeline_of(context, files=files, catalog={"duplicates": duplicates} if duplicates else {})
    if undo:
        if arguments or delete or take_over:
            raise InputError("--undo takes no file, no --delete and no --take-over.")
        undone = pipeline.undo_index()
        if as_json:
            return print_json(undone)
        say(f"Index {undone.index}, with {undone.documents:,} documents, is live again.")
    else:
        # An option takes one value, so the ids after `--delete`'s first arrive here, behind any file.
        rest = arguments or []
        file = rest.pop(0) if rest and (not delete or Path(rest[0]).exists()) else None
        if rest and not delete:
            raise InputError("Name one file at a time.")
        report = pipeline.index(file, delete=[*(delete or []), *rest], confirm=confirm, take_over=take_over)
        if as_json:
            return print_json(report)
        print_indexed(report)
    say_notes(filter(None, [model_problem(pipeline.workspace)]))


def edits(
    context: typer.Context,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these documents.")] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Take the named documents back to their catalog rows.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the edits and deletions that stand over the catalog, or drop some."""
    pipeline = pipeline_of(context)
    found = pipeline.drop_edits(ids or []) if drop else pipeline.edits(ids or [])
    if as_json:
        return print_json({"dropped" if drop else "edits": found})
    rows = [(each.id, each.kind, ", ".join(starmap(_assignment, each.columns.items()))) for each in found]
    if rows:
        print_table(["Id", "Edit", "Columns"], rows)
    say(f"Edits {'dropped' if drop else 'standing'}: {len(rows):,}.")


def print_indexed(report: "IndexReport") -> None:
    say(
        f"Index {report.index} has {report.documents:,} documents: {report.added:,} added, {report.updated:,} "
        f"updated, {report.removed:,} removed, {report.embedded:,} embedded."
    )
    if report.staged:
        say(
            f"The live model did not learn with the new {' and '.join(report.staged_changes)}, so it keeps the index "
            f"that it needs, and index {report.staged} is staged. `ltr train` makes that live if it ranks as well."
        )
    if report.vector_recall is not None:
        say(f"Vector search is approximate, and finds {report.vector_recall:.1%} of the nearest 100.")
    notes = [report.note] if report.note else []
    if ids := report.overtaken:
        notes.append(f"the catalog changed columns that you had edited, and its values now stand, in {_some(ids)}")
    refused = list(report.refused.items())
    notes += [f"the cluster refused {doc_id[:80]!r}: {why}" for doc_id, why in refused[:_REFUSALS_SHOWN]]
    if len(refused) > _REFUSALS_SHOWN:
        notes.append(f"and {len(refused) - _REFUSALS_SHOWN:,} more, which --json lists")
    say_notes(notes)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _IDS_SHOWN:,} more" if len(names) > _IDS_SHOWN else ""
    return ", ".join(map(repr, names[:_IDS_SHOWN])) + more


def _assignment(column: str, value: object) -> str:
    return f"{column} = {'(blank)' if value in (None, []) else value}"
