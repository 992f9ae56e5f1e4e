"""`ltr experiment`: two rankers on live traffic."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ltr.cli.output import AsJson, pipeline_of, print_json, print_table, say, say_notes

if TYPE_CHECKING:
    from ltr.serving.experiments.experiment_report import ExperimentReport, Interval

app = typer.Typer(no_args_is_help=True, help="Compare two rankers on live traffic.")


@app.command()
def start(
    context: typer.Context,
    a: Annotated[str, typer.Argument(help="The baseline: a ranker such as given or bm25, or a model's name.")],
    b: Annotated[str, typer.Argument(help="The challenger, such as auto.")],
    interleave: Annotated[bool, typer.Option("--interleave", help="Mix both in each reply; no split.")] = False,
    share: Annotated[float, typer.Option(help="Of the visitors who get B, in a split.")] = 0.5,
    goal: Annotated[Literal["clicks", "conversions", "value"], typer.Option(help="What decides.")] = "clicks",
    as_json: AsJson = False,
) -> None:
    """Start one. A running service takes it up within seconds."""
    experiment = pipeline_of(context).start_experiment(a, b, interleave=interleave, share=share, goal=goal)
    if as_json:
        return print_json(experiment)
    how = f"{a} and {b} are interleaved" if interleave else f"{share:.0%} of visitors get {b}, and the rest {a}"
    say(f"Started {experiment.name}: {how}.", f"It takes in {experiment.audience}.")


@app.command()
def report(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="Default: the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Did it pay off? Look as often as you like: the intervals allow for that."""
    _print_report(pipeline_of(context).report_experiment(name), as_json)


@app.command()
def stop(context: typer.Context, as_json: AsJson = False) -> None:
    """Stop it, and report. Everyone gets auto again."""
    _print_report(pipeline_of(context).stop_experiment(), as_json)


def _print_report(found: "ExperimentReport", as_json: bool) -> None:
    if as_json:
        return print_json(found)
    experiment = found.experiment
    until = f"until {experiment.stopped:%Y-%m-%d %H:%M} UTC" if experiment.stopped else "UTC, still running"
    say(f"Experiment {experiment.name} ({experiment.method}), from {experiment.started:%Y-%m-%d %H:%M} {until}")
    counts = [(name, f"{n['a']:,}", f"{n['b']:,}", "") for name, n in vars(found).items() if name in _COUNTS]
    measures = [
        (name.replace("_", " "), _shown(each.a, name), _shown(each.b, name), _shown(each.difference, name, "+"))
        for name, each in found.measures.items()
    ]
    print_table(["", f"a: {experiment.a}", f"b: {experiment.b}", "b less a"], counts + measures)
    say(f"Intervals are {found.confidence:.0%}, however often you look.")
    say(found.verdict, style="bold")
    say_notes(found.notes)


_COUNTS = ("visitors", "searches")


def _shown(interval: "Interval", measure: str, sign: str = "") -> str:
    form = ".1%" if measure.endswith("rate") else ",.2f"
    spread = f" ±{interval.high - interval.mean:{form}}" if interval.high is not None else ""
    return f"{interval.mean:{sign}{form}}{spread}"
