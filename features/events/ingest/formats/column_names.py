"""A file's columns under ltr's names."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ltr.errors import InputError
from ltr.files.headers import header_key
from ltr.files.tables import PART_ROWS, Table, read_each
from ltr.settings import EVENT_COLUMNS, Settings

MAP_THEM = "Name yours with --column YOURS=OURS, or in ingest.columns."


def read_mapped(path: Path, settings: Settings, also: Collection[str] = ()) -> Iterator[Table]:
    """In parts. A column that the user mapped wins over one that already has the name."""
    mapping = {header_key(theirs): ours for theirs, ours in settings.ingest.columns.items()}
    names = [name for name in (*EVENT_COLUMNS, *also) if header_key(name) not in mapping]
    for table in read_each(path, [*names, *settings.ingest.columns], settings.files, PART_ROWS):
        yield _renamed(path, table, mapping)


def _renamed(path: Path, table: Table, mapping: Mapping[str, str]) -> Table:
    renaming = {name: mapping[header_key(name)] for name in table.frame.columns if header_key(name) in mapping}
    ignored = {name for name, ours in renaming.items() if ours == "ignored"}
    renaming = {name: ours for name, ours in renaming.items() if name not in ignored}
    for target in set(renaming.values()):
        theirs = [name for name in renaming if renaming[name] == target]
        if len(theirs) > 1:
            raise InputError(f"{path} has both {theirs[0]!r} and {theirs[1]!r}, which are mapped to {target}. Map one.")
    displaced = set(renaming.values()) - set(renaming)
    return replace(table, frame=table.frame.drop(displaced | ignored, strict=False).rename(renaming))


def require_columns(table: Table, needed: Sequence[str], kind: str, advice: str = MAP_THEM) -> None:
    if missing := [column for column in needed if column not in table.frame.columns]:
        raise InputError(
            f"{table.path} has no column {', '.join(missing)}. It has {', '.join(table.frame.columns)}; "
            f"{kind} needs {', '.join(needed)}. {advice}"
        )
