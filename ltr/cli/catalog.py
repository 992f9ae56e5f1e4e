"""Commands that bring the catalog in."""

from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ltr.cli import reading
from ltr.cli.output import AsJson, counted, pipeline_of, print_json, print_table, say, say_next, say_notes
from ltr.errors import InputError

if TYPE_CHECKING:
    from ltr.index.build.update import IndexReport

LanguageOption = Literal["en", "zh"]
Confirm = Annotated[
    bool, typer.Option("--confirm", help="Index a catalog that ltr refused, because it shrank or you undid its index.")
]
_IDS_SHOWN = 10
_REFUSALS_SHOWN = 20


def init(
    context: typer.Context,
    catalog: Annotated[
        str, typer.Argument(help="A table such as CSV or JSON, a folder of tables or of documents, or an index's URL.")
    ],
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COLUMN", help="The id column. Default: inferred.")
    ] = None,
    language: Annotated[
        LanguageOption | None, typer.Option(help="The queries' language; zh reads English too. Default: inferred.")
    ] = None,
    date_order: reading.DateOrder = None,
    decimal_mark: reading.DecimalMark = None,
    sheets: reading.Sheets = None,
    duplicates: reading.Duplicates = None,
    as_json: AsJson = False,
) -> None:
    """Create a workspace: read the catalog, infer each column's role, and write ltr.toml."""
    pipeline = pipeline_of(context, files=reading.file_options(date_order, decimal_mark, sheets))
    chosen = pipeline.init(catalog, id_column=id_column, language=language, duplicates=duplicates or "refuse")
    if as_json:
        return print_json(chosen)
    settings = pipeline.workspace.settings
    say(f"Created a workspace, with its settings in {pipeline.folder / 'ltr.toml'}.", style="bold")
    if settings.catalog.format == "documents":
        say_next(context, 'Run `ltr search "a question"` or `ltr serve`. Either one indexes the folder first.')
    else:
        say_next(context, "Check the roles below, correct any in ltr.toml, then run `ltr index`.")
    api = settings.api
    uses = {"returned": api.fields, "snippets": [api.snippet], "filters": api.filters}
    rows = [(name, role, ", ".join(use for use in uses if name in uses[use])) for name, role in chosen.columns.items()]
    print_table(["Column", "Role", "What the API exposes"], [(chosen.id, "id", "returned"), *rows])
    say(f"Encoder, for vector search: {chosen.encoder}")
    say(f"Cross-encoder, which reranks until you train a model: {chosen.cross_encoder}")
    searched = ("title", "text", "keyword", "number", "date")
    if closed := [name for name, role, opened in rows if role in searched and not opened]:
        say(
            f"The API does not expose {_some(closed)}. To expose a column, name it under [api] in ltr.toml: in "
            "`fields` to return it, in `filters` to filter, facet and sort by it, or as the `snippet`.",
            'A search still finds documents by their words, so give any secret column the role "private".',
        )


def index(
    context: typer.Context,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]", help="A file of documents to add or replace.")
    ] = None,
    delete: Annotated[list[str] | None, typer.Option(metavar="ID...", help="The ids of documents to remove.")] = None,
    confirm: Confirm = False,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the index before this one.")] = False,
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Take over a cluster's index that another workspace loaded.")
    ] = False,
    date_order: reading.DateOrder = None,
    decimal_mark: reading.DecimalMark = None,
    sheets: reading.Sheets = None,
    duplicates: reading.Duplicates = None,
    as_json: AsJson = False,
) -> None:
    """Build the index, or bring it up to date with the catalog. Only what changed is embedded."""
    from ltr.features.lifecycle.models import model_problem

    files = reading.file_options(date_order, decimal_mark, sheets)
    pipeline = pipeline_of(context, files=files, catalog={"duplicates": duplicates} if duplicates else {})
    if undo:
        if arguments or delete or take_over:
            raise InputError("--undo takes no file, no --delete and no --take-over.")
        undone = pipeline.undo_index()
        if as_json:
            return print_json(undone)
        say(
            f"The earlier index is live again, with {counted(undone.documents, 'document')} ({undone.index}).",
            style="bold",
        )
        say_next(context, "Fix the catalog, then run `ltr index`.")
    else:
        # An option takes one value, so the ids after `--delete`'s first arrive here, behind any file.
        rest = arguments or []
        file = rest.pop(0) if rest and (not delete or Path(rest[0]).exists()) else None
        if rest and not delete:
            raise InputError("Name one file at a time.")
        report = pipeline.index(file, delete=[*(delete or []), *rest], confirm=confirm, take_over=take_over)
        if as_json:
            return print_json(report)
        say(index_summary(report), style="bold")
        if not report.staged and report.added == report.documents:
            say_next(context, 'Try `ltr search "a query"` or `ltr serve`. To learn from clicks, run `ltr ingest FILE`.')
        if report.staged:
            say_next(context, f"Run `ltr train`. The staged index {report.staged} goes live if it ranks as well.")
        print_index_details(report)
    say_notes(filter(None, [model_problem(pipeline.workspace)]))


def edits(
    context: typer.Context,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these documents.")] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Restore the named documents from the catalog.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the edits and deletions that override the catalog, or drop some."""
    pipeline = pipeline_of(context)
    found = pipeline.drop_edits(ids or []) if drop else pipeline.edits(ids or [])
    if as_json:
        return print_json({"dropped" if drop else "edits": found})
    rows = [(each.id, each.kind, ", ".join(starmap(_assignment, each.columns.items()))) for each in found]
    if not rows:
        return say("No edit overrides the catalog" + (" for those ids." if ids else "."))
    if drop:
        say(f"Dropped the edits of {counted(len(rows), 'document')}, so the catalog applies again.", style="bold")
    else:
        say(f"Edits override the catalog for {counted(len(rows), 'document')}.", style="bold")
        say_next(context, "To restore a document from the catalog, run `ltr edits --drop ID`.")
    print_table(["Id", "Edit", "Columns"], rows)


def index_summary(report: "IndexReport") -> str:
    summary = f"The index has {counted(report.documents, 'document')}."
    if not report.staged:
        return summary
    changes = " and ".join(report.staged_changes)
    return f"{summary} Your change to the {changes} is staged, not live: the live model was trained without it."


def print_index_details(report: "IndexReport") -> None:
    say(
        f"Documents in index {report.index}: {report.added:,} added, {report.updated:,} updated, "
        f"{report.removed:,} removed, {report.embedded:,} embedded."
    )
    if report.vector_recall is not None:
        say(f"Vector search is approximate at this size. Its recall of the nearest 100 is {report.vector_recall:.1%}.")
    notes = [report.note] if report.note else []
    if ids := report.overtaken:
        notes.append(f"the catalog changed values that you had edited, and replaced your edits, in {_some(ids)}")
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
