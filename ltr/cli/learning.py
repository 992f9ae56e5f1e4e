"""Commands that learn and measure."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli import reading
from ltr.cli.catalog import Confirm, print_indexed
from ltr.cli.events import print_ingested
from ltr.cli.output import AsJson, pipeline_of, print_json, print_table, say, say_notes
from ltr.errors import InputError
from ltr.runtime.progress import console
from ltr.settings import Part

if TYPE_CHECKING:
    from ltr.results import NightResult
    from ltr.training.trained import Trained


def features(
    context: typer.Context,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=".parquet, or .txt for LETOR.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the training table: labels and features, as `ltr train` computes them."""
    exported = pipeline_of(context).features(out)
    if as_json:
        return print_json(exported)
    say(f"Wrote {exported.rows:,} rows of {len(exported.features)} features to {exported.path}, in this order:")
    say(", ".join(exported.features))


def train(
    context: typer.Context,
    tune: Annotated[bool, typer.Option("--tune", help="Search the tree settings with Optuna.")] = False,
    trials: Annotated[int, typer.Option(min=1, help="How many settings --tune tries.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Learn from the event log, record the run in MLflow, and promote the model if the gate passes."""
    trained = pipeline_of(context).train(tuning_trials=trials if tune else 0)
    if as_json:
        return print_json(trained)
    print_trained(trained)


def finetune(
    context: typer.Context,
    part: Annotated[Part, typer.Option(help="The encoder's query side, both sides, or the cross-encoder.")] = "query",
    minutes: Annotated[float, typer.Option(help="The most time that the neural model may learn for.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Tune a neural model on the event log, record the run in MLflow, and promote it if the gate passes."""
    trained = pipeline_of(context).finetune(part, minutes=minutes)
    if as_json:
        return print_json(trained)
    print_trained(trained)


def nightly(context: typer.Context, confirm: Confirm = False, as_json: AsJson = False) -> None:
    """Index, ingest what is new in nightly.sources, train and prune. This is what cron calls."""
    from ltr.results import NightlyError

    try:
        _print_night(pipeline_of(context).nightly(confirm=confirm), as_json)
    except NightlyError as error:
        _print_night(error.result, as_json)
        for message in error.result.errors:
            console.print(f"Error: {message}", style="red")
        raise typer.Exit(2 if error.is_input_error else 1) from None


def _print_night(night: "NightResult", as_json: bool) -> None:
    if as_json:
        return print_json(night)
    if night.index:
        print_indexed(night.index)
    for source, added in night.ingested.items():
        print_ingested(added, f"{source if len(source) < 200 else source[:200] + '…'}: added")
    if night.collected_searches:
        say(f"Collected {night.collected_searches:,} searches from the replicas.")
    if night.expired_searches:
        say(f"Deleted {night.expired_searches:,} searches past nightly.retention_days.")
    if night.trained:
        print_trained(night)
    elif not night.errors:
        say("Nothing new to learn from.")
    if night.finetuned:
        say("Then it tuned the encoder.")
        print_trained(night.finetuned)
    if night.pruned_models:
        say(f"Pruned the models {', '.join(night.pruned_models)}.")


def print_trained(trained: "Trained | NightResult") -> None:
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
    sample: Annotated[bool, typer.Option("--sample", help="Write a sheet of queries and results to label.")] = False,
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
    if sample and (judgments or probes):
        raise InputError("--sample takes no judgments and no --probes. Name the sheet with --out.")
    options = reading.file_options(date_order, decimal_mark, sheets)
    pipeline = pipeline_of(context, files=options, ingest=reading.name_options(columns))
    if sample:
        sheet = pipeline.sample(size, model=model, out=out)
        if as_json:
            return print_json(sheet)
        say(f"Wrote {sheet.rows:,} results of {sheet.queries} queries to {sheet.path}.")
        return say(f"Fill in each grade (0 is irrelevant), then: ltr ingest --judgments {sheet.path} --golden")

    evaluation = pipeline.evaluate(
        judgments, queries=queries, model=model, probes=probes, cross_encoder_queries=cross_encoder_queries, out=out
    )
    if as_json:
        return print_json(evaluation)
    from ltr.cli.reports import print_report

    print_report(evaluation)
    say(f"Report: {evaluation.report}")
