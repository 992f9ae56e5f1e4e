"""Printing for people, or one JSON object for programs.

For people, a command says what happened, then what to do next, and only then its figures.
"""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from ltr.pipeline import Pipeline

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]

# No markup: titles and queries are the user's text. Piped output is not squeezed to 80 columns.
_console = Console(markup=False, highlight=False, emoji=False)
if not _console.is_terminal:
    _console.width = 160


def pipeline_of(context: typer.Context, **overrides: Any) -> "Pipeline":
    from ltr.pipeline import Pipeline

    return Pipeline(context.obj, **{section: values for section, values in overrides.items() if values})


def print_json(result: Any) -> None:
    from pydantic_core import to_json

    typer.echo(to_json(result, inf_nan_mode="null"))


def say(*lines: str, style: str | None = None) -> None:
    for line in lines:
        _console.print(_printable(line), style=style, soft_wrap=True)


def say_next(context: typer.Context, step: str) -> None:
    """Its commands get the user's own -C, so that they can be pasted."""
    if context.obj != Path():
        step = step.replace("`ltr ", f"`ltr -C {shlex.quote(str(context.obj))} ")
    if step:
        say(f"Next: {step}")


def say_notes(notes: Iterable[str]) -> None:
    say(*(f"Note: {note}" for note in notes), style="yellow")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*("" if cell is None else _printable(str(cell)) for cell in row))
    _console.print(table)


def _printable(text: str) -> str:
    """A logged query must not send escape codes to the terminal."""
    return text.translate(dict.fromkeys([*range(10), *range(11, 32), *range(127, 160)], " "))
