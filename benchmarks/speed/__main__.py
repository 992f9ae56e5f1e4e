"""Workspaces are kept under --work and reused. Run it on a quiet machine."""

import os
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.speed.rows import HEADER, Row
from benchmarks.workspaces import WORK, Data

GROUPS = ("search", "larger", "http", "indexing", "titles", "million", "logs", "starting", "chinese")


def main(
    data: Data, work: Path = WORK, only: Annotated[list[str] | None, typer.Option(help=", ".join(GROUPS))] = None
) -> None:
    from benchmarks.speed.measures import Bench

    bench = Bench(data.resolve(), work.resolve())
    notes = []
    print(HEADER)
    for group in only or GROUPS:
        for result in getattr(bench, group)():
            if isinstance(result, Row):
                print(result, flush=True)
            else:
                notes.append(result)
    print("", *notes, sep="\n- ")


if __name__ == "__main__":
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # as the `ltr` command does
    typer.run(main)
