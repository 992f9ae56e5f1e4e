"""Options that say how to read a file. Each stands in for a setting, for this command alone."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ltr.errors import InputError

_PANEL = "Reading files"
DateOrder = Annotated[
    Literal["day-first", "month-first"] | None,
    typer.Option(help="How to read dates like 03/04/2026.", rich_help_panel=_PANEL),
]
DecimalMark = Annotated[
    Literal[".", ","] | None, typer.Option(help="The decimal mark in numbers like 1,234.", rich_help_panel=_PANEL)
]
Sheets = Annotated[
    list[str] | None,
    typer.Option("--sheet", metavar="NAME", help="Which sheet of a workbook to read.", rich_help_panel=_PANEL),
]
Duplicates = Annotated[
    Literal["first", "last"] | None,
    typer.Option(help="Which row to keep when several share an id.", rich_help_panel=_PANEL),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="YOURS=OURS",
        help="Say what a column of yours holds, as term=query.",
        rich_help_panel=_PANEL,
    ),
]
Actions = Annotated[
    list[str] | None,
    typer.Option(
        "--action",
        metavar="YOURS=OURS",
        help="Say what an action of yours means, as like=click.",
        rich_help_panel=_PANEL,
    ),
]
Queries = Annotated[
    Path | None,
    typer.Option(
        "--queries", metavar="FILE", help="The queries' texts, for TREC or BEIR judgments.", rich_help_panel=_PANEL
    ),
]


def file_options(date_order: str | None, decimal_mark: str | None, sheets: list[str] | None) -> dict[str, Any]:
    options = {"date_order": date_order, "decimal_mark": decimal_mark, "sheets": sheets}
    return {name: value for name, value in options.items() if value}


def name_options(columns: list[str] | None, actions: list[str] | None = None) -> dict[str, dict[str, str]]:
    """The section `ingest`, from options written YOURS=OURS."""
    from pydantic import ValidationError

    from ltr.settings import IngestSettings, describe

    section = {}
    for setting, option, pairs in (("columns", "--column", columns), ("actions", "--action", actions)):
        names = {yours: ours for yours, _, ours in (pair.rpartition("=") for pair in pairs or ())}
        if "" in names:
            raise InputError(f"{option} takes your name, then =, then ltr's.")
        if names:
            section[setting] = names
    try:
        IngestSettings.model_validate(section)
    except ValidationError as error:
        raise InputError(f"ingest.{describe(error)}. Your name goes before the =, and ltr's after it.") from None
    return section
