"""The `ltr` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import json
import os
import sqlite3
import sys
from pathlib import Path
from typing import Annotated

import typer

from ltr.cli import catalog, events, experimenting, learning, releasing, running, team
from ltr.errors import InputError, LtrError
from ltr.runtime.progress import console

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    running.demo,
    catalog.init,
    catalog.index,
    catalog.edits,
    events.ingest,
    learning.features,
    learning.train,
    learning.finetune,
    learning.nightly,
    learning.evaluate,
    team.insights,
    team.export,
    running.search,
    running.serve,
    running.bento,
    running.key,
    releasing.status,
    releasing.models,
    releasing.promote,
    releasing.rollback,
    releasing.resume,
    releasing.publish,
    releasing.backup,
    releasing.accept_loss,
    events.forget,
    running.ui,
):
    app.command()(command)
app.add_typer(experimenting.app, name="experiment")


@app.callback()
def choose_workspace(
    context: typer.Context,
    folder: Annotated[Path, typer.Option("-C", metavar="DIR", help="The workspace.")] = Path(),
) -> None:
    """Learning to rank: a catalog and a click log in, a better search API out."""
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
