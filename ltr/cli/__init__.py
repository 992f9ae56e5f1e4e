"""The `ltr` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import json
import os
import sqlite3
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from ltr.cli import catalog, events, experimenting, learning, releasing, running, team
from ltr.errors import InputError, LtrError
from ltr.runtime.progress import console

_GROUPS: dict[str, list[Callable[..., None]]] = {
    "Get started": [running.demo, catalog.init, catalog.index, running.search, running.serve],
    "Learn and measure": [
        events.ingest,
        learning.train,
        learning.nightly,
        learning.evaluate,
        learning.finetune,
        learning.features,
        team.insights,
        team.export,
        running.ui,
    ],
    "Release": [releasing.status, releasing.models, releasing.promote, releasing.rollback, releasing.resume],
    "Deploy": [running.key, running.bento, releasing.publish],
    "Look after the data": [catalog.edits, releasing.backup, events.forget, releasing.accept_loss],
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for group, commands in _GROUPS.items():
    for command in commands:
        app.command(rich_help_panel=group)(command)
app.add_typer(experimenting.app, name="experiment", rich_help_panel="Learn and measure")


@app.callback()
def choose_workspace(
    context: typer.Context,
    folder: Annotated[
        Path,
        typer.Option("-C", metavar="DIR", help="The workspace: the folder with ltr.toml. Put it before the command."),
    ] = Path(),
) -> None:
    """Learning to rank: a catalog and a click log in, a better search API out.

    New here? `ltr demo` shows it all. With your own data, run init, index, ingest, train and serve, in that order.
    """
    context.obj = folder


def main() -> None:
    # Our matrices are small: BLAS threads would only spin, on cores that LightGBM and the encoder need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # LightGBM's idle threads must sleep too: a service may be running on the same cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a terminal may lack Chinese
    try:
        app()
    except (LtrError, OSError, sqlite3.Error) as error:
        console.print(f"Error: {error}", style="red")
        if "--json" in sys.argv:
            print(json.dumps({"error": str(error)}))
        sys.exit(2 if isinstance(error, InputError) else 1)
