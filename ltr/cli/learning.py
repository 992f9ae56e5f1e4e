"""Commands that learn and measure."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli import reading
from ltr.cli.catalog import Confirm, print_indexed
from ltr.cli.events import print_ingested
from ltr.cli.output import AsJson, print_json, print_table, say, say_notes, workspace_of
from ltr.errors import InputError, LtrError
from ltr.runtime.progress import console

if TYPE_CHECKING:
    from ltr.training.evaluation.report import Report
    from ltr.training.train import Trained
    from ltr.workspace import Workspace


def features(
    context: typer.Context,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=".parquet, or .txt for LETOR.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the training table: labels and features, as `ltr train` computes them."""
    from ltr.training.data.export import export_features

    workspace = workspace_of(context)
    path = out or workspace.exported_features
    rows, names = export_features(workspace, path)
    if as_json:
        return print_json({"path": path, "rows": rows, "features": names})
    say(f"Wrote {rows:,} rows of {len(names)} features to {path}, in this order:", ", ".join(names))


def train(
    context: typer.Context,
    tune: Annotated[bool, typer.Option("--tune", help="Search the tree settings with Optuna.")] = False,
    trials: Annotated[int, typer.Option(min=1, help="How many settings --tune tries.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Learn from the event log, record the run in MLflow, and promote the model if the gate passes."""
    workspace = workspace_of(context)
    from ltr.features.events.shipping.collecting import collect
    from ltr.training.train import train

    collect(workspace)
    trained = train(workspace, trials if tune else 0)
    if as_json:
        return print_json(trained)
    print_trained(trained)


def nightly(context: typer.Context, confirm: Confirm = False, as_json: AsJson = False) -> None:
    """Index, ingest what is new in nightly.sources, train and prune. This is what cron calls."""
    workspace = workspace_of(context)
    from ltr.training.nightly import run_nightly

    night = run_nightly(workspace, confirmed=confirm)
    errors, trained = list(map(str, night.failures)), night.trained
    idle = errors[-1] if errors else "nothing new to learn from"
    if as_json:
        verdict = vars(trained) if trained else {"promoted": False, "reason": idle, "model": None, "run_id": None}
        steps = {name: value for name, value in vars(night).items() if name not in ("trained", "failures")}
        print_json(verdict | steps | {"trained": bool(trained), "errors": errors})
    else:
        if night.index:
            print_indexed(night.index)
        for source, added in night.ingested.items():
            print_ingested(added, f"{source if len(source) < 200 else source[:200] + '…'}: added")
        if night.collected_searches:
            say(f"Collected {night.collected_searches:,} searches from the replicas.")
        if night.expired_searches:
            say(f"Deleted {night.expired_searches:,} searches past nightly.retention_days.")
        if trained:
            print_trained(trained)
        elif not errors:
            say("Nothing new to learn from.")
        if night.pruned_models:
            say(f"Pruned the models {', '.join(night.pruned_models)}.")
    for error in errors:
        console.print(f"Error: {error}", style="red")
    if errors:
        raise typer.Exit(2 if all(isinstance(failure, InputError) for failure in night.failures) else 1)


def print_trained(trained: "Trained") -> None:
    headings = {
        "click_ndcg/": "nDCG@10 estimated from held-out clicks",
        "list_ndcg/": "nDCG@10 estimated from held-out lists",
        "ndcg/": "nDCG@10, held out",
    }
    for prefix, heading in headings.items():
        if scores := {name: value for name, value in trained.metrics.items() if name.startswith(prefix)}:
            rows = sorted(scores.items(), key=lambda item: item[1])
            print_table(["Ranker", heading], [(name.removeprefix(prefix), f"{value:.3f}") for name, value in rows])
    say_notes(trained.notes)
    name = f" {trained.kind} model {trained.model}" if trained.model else ""
    say(f"{'Promoted' if trained.promoted else 'Did not promote'}{name}: {trained.reason}.", style="bold")
    if trained.model and not trained.promoted:
        say(f"To serve it anyway: ltr promote {trained.model}")
    say(f"`ltr ui` shows the details (run {trained.run_id}).")


def evaluate(
    context: typer.Context,
    judgments: Annotated[Path | None, typer.Argument(help="Default: the golden judgments.")] = None,
    probes: Annotated[bool, typer.Option("--probes", help="Search for identifiers and rare terms.")] = False,
    sample: Annotated[bool, typer.Option("--sample", help="Write a sheet of logged queries to label.")] = False,
    size: Annotated[int, typer.Option(min=1, help="How many queries --sample draws.")] = 50,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where the report or sheet goes.")] = None,
    model: Annotated[str | None, typer.Option(help="A stored model instead of the live one.")] = None,
    cross_encoder_queries: Annotated[int, typer.Option(min=0, help="It is slow, so it gets a sample.")] = 200,
    queries: reading.Queries = None,
    columns: reading.Columns = None,
    date_order: reading.DateOrder = None,
    decimal_mark: reading.DecimalMark = None,
    sheets: reading.Sheets = None,
    as_json: AsJson = False,
) -> None:
    """Every ranker side by side, with an HTML report of where ranking fails."""
    workspace = reading.with_options(
        workspace_of(context), reading.file_options(date_order, decimal_mark, sheets), columns
    )
    from ltr.cli.reports import print_report
    from ltr.features.events.log import EventLog
    from ltr.features.lifecycle.models import model_folder
    from ltr.features.model.assembly import assemble, with_model
    from ltr.features.model.model import Model
    from ltr.storage.atomic import staged_file
    from ltr.training.evaluation.evaluate import evaluate
    from ltr.training.evaluation.sheet import write_sheet

    if sample and (judgments or probes):
        raise InputError("--sample takes no judgments and no --probes. Name the sheet with --out.")
    if out and not sample and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the report is a web page, so end its name in .html.")
    cascade = assemble(workspace)
    if model:
        cascade = with_model(cascade, Model.read(model_folder(workspace, model)))
    if sample:
        path = out or workspace.root / "to-label.csv"
        sheet = write_sheet(cascade, EventLog(workspace.events), path, size)
        drawn = {"path": path, "queries": sheet["query"].n_unique(), "rows": sheet.height}
        if as_json:
            return print_json(drawn)
        say(f"Wrote {drawn['rows']:,} results of {drawn['queries']} queries to {path}.")
        return say(f"Fill in each grade (0 is irrelevant), then: ltr ingest --judgments {path} --golden")

    report = evaluate(
        workspace,
        cascade,
        judgments,
        probes_only=probes,
        cross_encoder_queries=cross_encoder_queries,
        queries_file=queries,
    )
    path, page = out or workspace.state / "report.html", report.html().encode()
    with staged_file(path) as staging:
        staging.write_bytes(page)
    _attach_to_run(workspace, report, page)
    if as_json:
        return print_json(report.model_dump(mode="json") | {"report": path})
    print_report(report)
    say(f"Report: {path}")


def _attach_to_run(workspace: "Workspace", report: "Report", page: bytes) -> None:
    from ltr.features.model.model import ModelManifest

    if report.model and (run_id := ModelManifest.read(workspace.models / report.model).run_id):
        from ltr.training.tracking.tracking import Tracker

        try:
            Tracker(workspace).attach(run_id, {f"evaluations/{report.judgments_version or 'probes'}.html": page})
        except LtrError as error:
            report.notes.append(f"the report was not added to the model's run: {error}")
