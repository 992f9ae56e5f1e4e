"""Commands that learn and measure."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli import reading
from ltr.cli.catalog import Confirm, index_summary, print_index_details
from ltr.cli.events import ingest_summary, print_ingest_notes
from ltr.cli.output import AsJson, counted, pipeline_of, print_json, print_table, say, say_next, say_notes
from ltr.errors import InputError
from ltr.runtime.progress import console
from ltr.settings import Part

if TYPE_CHECKING:
    from ltr.results import NightResult
    from ltr.training.trained import Trained

_NDCG_HEADINGS = {
    "click_ndcg/": "nDCG@10, estimated from held-out clicks",
    "list_ndcg/": "nDCG@10, estimated from held-out category pages",
    "ndcg/": "nDCG@10 on held-out judgments",
}
_RANKERS = {
    "blend": "blend (untrained)",
    "tuned_blend": "tuned blend (challenger)",
    "lambdamart": "lambdamart (challenger)",
    "live_index": "fitted without the change",
}


def features(
    context: typer.Context,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="End it in .parquet, or in .txt for LETOR format.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write the training table: labels and features, as `ltr train` computes them."""
    exported = pipeline_of(context).features(out)
    if as_json:
        return print_json(exported)
    say(
        f"Wrote {exported.rows:,} rows of {len(exported.features)} features to {exported.path}. The features, in order:"
    )
    say(", ".join(exported.features))


def train(
    context: typer.Context,
    tune: Annotated[
        bool, typer.Option("--tune", help="Search for better LambdaMART hyperparameters, with Optuna.")
    ] = False,
    trials: Annotated[int, typer.Option(min=1, help="How many sets of hyperparameters --tune tries.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Train a model on your clicks and judgments, and make it live if it ranks better.

    The gate decides that, by comparing it with what serves now on held-out data. MLflow records the run.
    """
    trained = pipeline_of(context).train(tuning_trials=trials if tune else 0)
    if as_json:
        return print_json(trained)
    _print_trained(context, trained)


def finetune(
    context: typer.Context,
    part: Annotated[
        Part, typer.Option(help="What to tune: the encoder's query side, both sides, or the cross-encoder.")
    ] = "query",
    minutes: Annotated[float, typer.Option(help="The time limit for tuning.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Fine-tune the encoder or cross-encoder on your clicks and judgments, and make it live if it ranks better."""
    trained = pipeline_of(context).finetune(part, minutes=minutes)
    if as_json:
        return print_json(trained)
    _print_trained(context, trained)


def nightly(context: typer.Context, confirm: Confirm = False, as_json: AsJson = False) -> None:
    """Index, ingest new logs from nightly.sources, train, and delete old models. Run it from cron."""
    from ltr.results import NightlyError

    try:
        _print_night(context, pipeline_of(context).nightly(confirm=confirm), as_json)
    except NightlyError as error:
        _print_night(context, error.result, as_json)
        for message in error.result.errors:
            console.print(f"Error: {message}", style="red")
        raise typer.Exit(2 if error.is_input_error else 1) from None


def _print_night(context: typer.Context, night: "NightResult", as_json: bool) -> None:
    if as_json:
        return print_json(night)
    if night.errors:
        say(f"The nightly job had {counted(len(night.errors), 'error')}. Its other steps ran.", style="bold")
        say_next(context, "Fix what the errors at the end say, then run `ltr nightly` again.")
    elif not night.trained:
        say("The nightly job finished. There was nothing new to learn from, so it did not train.", style="bold")
        say_next(context, "If you expected new clicks, check nightly.sources in ltr.toml, and `ltr status`.")
    if night.trained:
        _print_trained(context, night)
    if night.finetuned:
        say("", "The nightly job also tuned the encoder.")
        _print_trained(context, night.finetuned)
    say("")
    if night.index:
        say(index_summary(night.index))
        print_index_details(night.index)
    for source, added in night.ingested.items():
        say(*ingest_summary(added, f"{source if len(source) < 200 else source[:200] + '…'}: added"))
        print_ingest_notes(added)
    if night.collected_searches:
        say(f"Collected {night.collected_searches:,} searches from the replicas.")
    if night.expired_searches:
        say(f"Deleted {night.expired_searches:,} searches that were older than nightly.retention_days.")
    if night.pruned_models:
        say(f"Deleted old models, to stay within nightly.keep_models: {', '.join(night.pruned_models)}.")


def _print_trained(context: typer.Context, trained: "Trained | NightResult") -> None:
    from ltr.features.lifecycle.verdicts import explain_training

    verdict = explain_training(trained.reason, trained.model, promoted=trained.promoted)
    say(verdict.summary, style="bold")
    say_next(context, verdict.next_step)
    say_notes(trained.notes)
    if verdict.evidence:
        say("", *verdict.evidence_lines)
    for prefix, heading in _NDCG_HEADINGS.items():
        if scores := {name: value for name, value in trained.metrics.items() if name.startswith(prefix)}:
            rows = sorted(scores.items(), key=lambda item: item[1])
            print_table(
                ["Ranker", heading], [(_ranker(name.removeprefix(prefix)), f"{ndcg:.3f}") for name, ndcg in rows]
            )
    kind = f"The new model's kind is {trained.kind}. " if trained.model else ""
    say(f"{kind}`ltr ui` shows the details in MLflow (run {trained.run_id}).")


def _ranker(name: str) -> str:
    return _RANKERS.get(name, name.replace("_", " "))


def evaluate(
    context: typer.Context,
    judgments: Annotated[Path | None, typer.Argument(help="A file of judgments. Default: the golden ones.")] = None,
    probes: Annotated[
        bool,
        typer.Option("--probes", help="With no judgments: check that identifiers and rare terms find their documents."),
    ] = False,
    sample: Annotated[bool, typer.Option("--sample", help="Write a sheet of queries and results to label.")] = False,
    size: Annotated[int, typer.Option(min=1, help="How many queries --sample draws.")] = 50,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where the report or sheet goes.")] = None,
    model: Annotated[str | None, typer.Option(help="Evaluate this stored model instead of the live one.")] = None,
    cross_encoder_queries: Annotated[
        int, typer.Option(min=0, help="How many queries the cross-encoder gets, since it is slow.")
    ] = 200,
    queries: reading.Queries = None,
    columns: reading.Columns = None,
    date_order: reading.DateOrder = None,
    decimal_mark: reading.DecimalMark = None,
    sheets: reading.Sheets = None,
    as_json: AsJson = False,
) -> None:
    """Compare every ranker on judgments, and write an HTML report of where ranking fails."""
    if sample and (judgments or probes):
        raise InputError("--sample takes no judgments and no --probes. Name the sheet with --out.")
    options = reading.file_options(date_order, decimal_mark, sheets)
    pipeline = pipeline_of(context, files=options, ingest=reading.name_options(columns))
    if sample:
        sheet = pipeline.sample(size, model=model, out=out)
        if as_json:
            return print_json(sheet)
        say(f"Wrote {sheet.rows:,} results of {sheet.queries} queries to {sheet.path}.", style="bold")
        ingest = f"`ltr ingest --judgments {sheet.path} --golden`"
        return say_next(context, f"Fill in each grade (0 is irrelevant), then run {ingest}.")

    evaluation = pipeline.evaluate(
        judgments, queries=queries, model=model, probes=probes, cross_encoder_queries=cross_encoder_queries, out=out
    )
    if as_json:
        return print_json(evaluation)
    from ltr.cli.reports import print_report

    print_report(context, evaluation)
