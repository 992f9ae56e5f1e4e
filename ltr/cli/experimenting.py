"""`ltr experiment`: two rankers on live traffic."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ltr.cli.output import AsJson, pipeline_of, print_json, print_table, say, say_next, say_notes

if TYPE_CHECKING:
    from ltr.serving.experiments.experiment_report import ExperimentReport, Interval

app = typer.Typer(no_args_is_help=True, help="Compare two rankers on live traffic.")


@app.command()
def start(
    context: typer.Context,
    a: Annotated[str, typer.Argument(help="The baseline: a ranker such as given or bm25, or a model's name.")],
    b: Annotated[str, typer.Argument(help="The challenger, such as auto.")],
    interleave: Annotated[
        bool, typer.Option("--interleave", help="Interleave both in each result list, instead of an A/B split.")
    ] = False,
    share: Annotated[float, typer.Option(help="The share of visitors who get B, in a split.")] = 0.5,
    goal: Annotated[
        Literal["clicks", "conversions", "value"], typer.Option(help="The measure that picks the winner.")
    ] = "clicks",
    as_json: AsJson = False,
) -> None:
    """Start an A/B test or an interleaving test. A running service takes it up within seconds."""
    experiment = pipeline_of(context).start_experiment(a, b, interleave=interleave, share=share, goal=goal)
    if as_json:
        return print_json(experiment)
    how = f"{a} and {b} are interleaved" if interleave else f"{share:.0%} of visitors get {b}, and the rest {a}"
    say(f"Started experiment {experiment.name}: {how}.", style="bold")
    say_next(context, "Keep `ltr serve` running, and follow the result with `ltr experiment report`.")
    say(f"Only these take part: {experiment.audience}.")


@app.command()
def report(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="The experiment. Default: the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show which ranker is winning. Look as often as you like: the confidence intervals allow for that."""
    _print_report(context, pipeline_of(context).report_experiment(name), as_json)


@app.command()
def stop(context: typer.Context, as_json: AsJson = False) -> None:
    """Stop the experiment and show its result. Every visitor gets the ranker auto again."""
    _print_report(context, pipeline_of(context).stop_experiment(), as_json)


def _print_report(context: typer.Context, found: "ExperimentReport", as_json: bool) -> None:
    if as_json:
        return print_json(found)
    experiment = found.experiment
    say(found.verdict, style="bold")
    say_next(context, _next_step(found))
    say_notes(found.notes)
    until = f"until {experiment.stopped:%Y-%m-%d %H:%M} UTC" if experiment.stopped else "UTC, still running"
    say(f"Experiment {experiment.name} ({experiment.method}), from {experiment.started:%Y-%m-%d %H:%M} {until}")
    counts = [(name, f"{n['a']:,}", f"{n['b']:,}", "") for name, n in vars(found).items() if name in _COUNTS]
    measures = [
        (name.replace("_", " "), _shown(each.a, name), _shown(each.b, name), _shown(each.difference, name, "+"))
        for name, each in found.measures.items()
    ]
    print_table(["", f"a: {experiment.a}", f"b: {experiment.b}", "b minus a"], counts + measures)
    say(f"± is a {found.confidence:.0%} confidence interval, which holds however often you look.")


def _next_step(found: "ExperimentReport") -> str:
    if found.experiment.stopped:
        return "It has stopped. Outside an experiment, visitors get the ranker auto; `ltr promote` changes its model."
    if found.winner:
        return "You can end it with `ltr experiment stop`."
    return "Leave it running, and look again later."


_COUNTS = ("visitors", "searches")


def _shown(interval: "Interval", measure: str, sign: str = "") -> str:
    form = ".1%" if measure.endswith("rate") else ",.2f"
    spread = f" ±{interval.high - interval.mean:{form}}" if interval.high is not None else ""
    return f"{interval.mean:{sign}{form}}{spread}"
