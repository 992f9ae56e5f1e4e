"""Options that say how to read a file. Each stands in for a setting, for this command alone."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ltr.errors import InputError

if TYPE_CHECKING:
    from ltr.workspace import Workspace

_PANEL = "Reading files"
DateOrder = Annotated[
    Literal["day-first", "month-first"] | None, typer.Option(help="Of dates like 03/04/2026.", rich_help_panel=_PANEL)
]
DecimalMark = Annotated[Literal[".", ","] | None, typer.Option(help="Of numbers like 1,234.", rich_help_panel=_PANEL)]
Sheets = Annotated[
    list[str] | None, typer.Option("--sheet", metavar="NAME", help="Of a workbook.", rich_help_panel=_PANEL)
]
Duplicates = Annotated[
    Literal["first", "last"] | None,
    typer.Option(help="Which to keep of rows that share an id.", rich_help_panel=_PANEL),
]
Columns = Annotated[
    list[str] | None, typer.Option("--column", metavar="YOURS=OURS", help="Such as term=query.", rich_help_panel=_PANEL)
]
Actions = Annotated[
    list[str] | None, typer.Option("--action", metavar="YOURS=OURS", help="Such as like=click.", rich_help_panel=_PANEL)
]
Queries = Annotated[
    Path | None,
    typer.Option("--queries", metavar="FILE", help="The text of TREC or BEIR queries.", rich_help_panel=_PANEL),
]


def file_options(date_order: str | None, decimal_mark: str | None, sheets: list[str] | None) -> dict[str, Any]:
    options = {"date_order": date_order, "decimal_mark": decimal_mark, "sheets": sheets}
    return {name: value for name, value in options.items() if value}


def with_options(
    workspace: "Workspace",
    files: dict[str, Any],
    columns: list[str] | None = None,
    actions: list[str] | None = None,
    duplicates: str | None = None,
) -> "Workspace":
    from pydantic import ValidationError

    from ltr.settings import Settings, describe

    values = workspace.settings.model_dump()
    values["files"] |= files
    values["catalog"] |= {"duplicates": duplicates} if duplicates else {}
    for name, pairs in (("columns", columns), ("actions", actions)):
        values["ingest"][name] |= dict(pair.rpartition("=")[::2] for pair in pairs or ())
        if "" in values["ingest"][name]:
            raise InputError(f"--{name[:-1]} takes your name, then =, then ltr's.")
    try:
        return replace(workspace, settings=Settings.model_validate(values))
    except ValidationError as error:
        raise InputError(f"{describe(error)}. Your name goes before the =, and ltr's after it.") from None
