"""Commands that bring data in."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ltr.cli.output import AsJson, print_json, print_table, say, say_notes, workspace_of
from ltr.errors import InputError

LanguageOption = Literal["en", "zh"]


def init(
    context: typer.Context,
    catalog: Annotated[Path, typer.Argument(help="CSV, JSON Lines or Parquet, gzipped or not.")],
    id_column: Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="The id column.")] = None,
    language: Annotated[LanguageOption | None, typer.Option(help="Of the queries; zh reads English too.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create a workspace, with each column's role and the models inferred from the catalog."""
    from ltr.catalog.setup import create_workspace

    workspace = create_workspace(context.obj, catalog, id_column, language)
    chosen, models = workspace.settings.catalog, workspace.settings.models
    if as_json:
        return print_json({"id": chosen.id, "columns": chosen.columns, **models.model_dump()})
    print_table(["Column", "Role"], [(chosen.id, "id"), *chosen.columns.items()])
    say(f"Encoder: {models.encoder}", f"Cross-encoder: {models.cross_encoder}")
    say(f"Wrote {workspace.root / 'ltr.toml'}. Check the roles there, then run `ltr index`.")


def index(
    context: typer.Context,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]", help="Documents to add or replace.")
    ] = None,
    delete: Annotated[list[str] | None, typer.Option(metavar="ID...", help="Documents to remove.")] = None,
    as_json: AsJson = False,
) -> None:
    """Bring the index up to date with the catalog. Only what changed is embedded."""
    from ltr.index.build import update_index

    # An option takes one value, so the ids after `--delete`'s first arrive here, behind any file.
    rest = arguments or []
    file = Path(rest.pop(0)) if rest and (not delete or Path(rest[0]).is_file()) else None
    if rest and not delete:
        raise InputError("Name one file at a time.")
    report = update_index(workspace_of(context), file, [*(delete or []), *rest])
    if as_json:
        return print_json(report)
    say(
        f"Index {report.index} has {report.documents:,} documents: {report.added:,} added, {report.updated:,} "
        f"updated, {report.removed:,} removed, {report.embedded:,} embedded."
    )
    from ltr.features.status import model_problem

    say_notes(filter(None, [model_problem(workspace_of(context))]))


def ingest(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Click logs, or judgments.")],
    judgments: Annotated[bool, typer.Option("--judgments", help="The files hold query, doc_id and grade.")] = False,
    golden: Annotated[bool, typer.Option("--golden", help="Judge models with them, but never learn them.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add click logs or judgments to the event log. The same events twice change nothing."""
    from ltr.features.events.ingest import ingest

    if golden and not judgments:
        raise InputError("--golden goes with --judgments.")
    added = ingest(workspace_of(context), files, judgments=judgments, golden=golden)
    if as_json:
        return print_json(added)
    what = f"{added.judgments:,} judgments" if judgments else f"{added.searches:,} searches and {added.clicks:,} clicks"
    say(f"Added {what}." + (f" {added.repeats:,} rows were already in the log." if added.repeats else ""))
    say_notes(f"skipped {n:,} rows: {why} (first at {added.first_skipped[why]})" for why, n in added.skipped.items())
    if added.unknown_documents:
        say_notes(
            [f"{added.unknown_documents:,} rows name ids that are not in the index; training will leave them out"]
        )
