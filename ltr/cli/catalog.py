"""Commands that bring the catalog in."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ltr.cli import reading
from ltr.cli.output import AsJson, print_json, print_table, say, say_notes, workspace_of
from ltr.cli.releasing import tell_replicas
from ltr.errors import InputError

if TYPE_CHECKING:
    from ltr.index.build.update import IndexReport

LanguageOption = Literal["en", "zh"]
Confirm = Annotated[bool, typer.Option("--confirm", help="Accept a catalog that shrank, or whose index was undone.")]


def init(
    context: typer.Context,
    catalog: Annotated[
        str, typer.Argument(help="CSV, xlsx, JSON, Parquet, Metarank events, a folder, or an index's URL.")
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
    from ltr.catalog.setup import create_from_guess, create_workspace
    from ltr.settings import FileSettings

    files = FileSettings(**reading.file_options(date_order, decimal_mark, sheets))
    if catalog.startswith(("http://", "https://")):
        from ltr.index.cluster.attached_catalog import guess_attached

        if id_column:
            raise InputError("An attached index's documents go by their _id, so it takes no --id.")
        cluster, guess = guess_attached(catalog)
        workspace = create_from_guess(context.obj, guess, language, cluster=cluster)
    else:
        workspace = create_workspace(context.obj, Path(catalog), id_column, language, files, duplicates or "refuse")
    chosen, models = workspace.settings.catalog, workspace.settings.models
    if as_json:
        return print_json({"id": chosen.id, "columns": chosen.columns, **models.model_dump()})
    api = workspace.settings.api
    uses = {"returned": api.fields, "snippets": [api.snippet], "filters": api.filters}
    rows = [(name, role, ", ".join(use for use in uses if name in uses[use])) for name, role in chosen.columns.items()]
    print_table(["Column", "Role", "Open to callers"], [(chosen.id, "id", "returned"), *rows])
    say(f"Encoder: {models.encoder}", f"Cross-encoder: {models.cross_encoder}")
    say(f"Wrote {workspace.root / 'ltr.toml'}. Check the roles there, then run `ltr index`.")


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
    from ltr.index.build.undo import undo_index
    from ltr.index.build.update import update_index
    from ltr.index.cluster.managed_owner import disown

    options = reading.file_options(date_order, decimal_mark, sheets)
    workspace = reading.with_options(workspace_of(context), options, duplicates=duplicates)
    if take_over:
        disown(workspace)
    if undo:
        if arguments or delete:
            raise InputError("--undo takes no file and no --delete.")
        version, documents = undo_index(workspace)
        tell_replicas(workspace)
        if as_json:
            return print_json({"index": version, "documents": documents})
        say(f"Index {version}, with {documents:,} documents, is live again.")
        return say_notes(filter(None, [model_problem(workspace)]))

    # An option takes one value, so the ids after `--delete`'s first arrive here, behind any file.
    rest = arguments or []
    file = Path(rest.pop(0)) if rest and (not delete or Path(rest[0]).exists()) else None
    if rest and not delete:
        raise InputError("Name one file at a time.")
    report = update_index(workspace, file, [*(delete or []), *rest], confirmed=confirm)
    tell_replicas(workspace)
    if as_json:
        return print_json(report)
    print_indexed(report)
    say_notes(filter(None, [model_problem(workspace)]))


def print_indexed(report: "IndexReport") -> None:
    say(
        f"Index {report.index} has {report.documents:,} documents: {report.added:,} added, {report.updated:,} "
        f"updated, {report.removed:,} removed, {report.embedded:,} embedded."
    )
    if report.vector_recall is not None:
        say(f"Vector search is approximate, and finds {report.vector_recall:.1%} of the nearest 100.")
    say_notes(filter(None, [report.note]))
    if ids := report.overtaken:
        named = ", ".join(map(repr, ids[:10])) + f" and {len(ids) - 10:,} more" * (len(ids) > 10)
        say_notes([f"changed catalog rows replaced your edits or deletions of {named}; a hide rule would outlast them"])
    say_notes(f"the cluster refused {doc_id[:80]!r}: {why}" for doc_id, why in list(report.refused.items())[:20])
    say_notes([f"and {len(report.refused) - 20:,} more, which --json lists"] * (len(report.refused) > 20))
