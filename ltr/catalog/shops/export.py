"""An export's cells, by any of the names that its shop has had for a column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from ltr.catalog.cells import read_column
from ltr.errors import InputError
from ltr.files.headers import header_key
from ltr.files.tables import Table

Row = dict[str, Any]
Names = Mapping[str, Sequence[str]]  # the file's names for each of ours


class Export:
    def __init__(self, table: Table, names: Names) -> None:
        self.table = table
        by_key = {header_key(column.removeprefix("g:")): column for column in table.frame.columns}
        self.columns: dict[str, str] = {}  # the file's name for each of ours that it has
        for ours, theirs in names.items():
            if found := [by_key[key] for key in map(header_key, theirs) if key in by_key]:
                self.columns[ours] = found[0]
        self._cells = {ours: _unguarded(table.text(self.columns.get(ours, ""))) for ours in names}

    def has(self, *names: str) -> bool:
        return all(name in self.columns for name in names)

    def rows(self, ids: Sequence[str], numbers: Sequence[str], lists: Sequence[str] = ()) -> Iterator[Row]:
        """The first of `ids` must be filled. Each row has its `number`."""
        table = self.table
        cells = dict(self._cells)
        for name in filter(self.has, ids):
            cells[name] = table.ids(self.columns[name])
        for name in filter(self.has, numbers):
            unguarded = replace(table, frame=cells[name].alias(self.columns[name]).to_frame())
            cells[name] = read_column(unguarded, self.columns[name], "number", ZoneInfo("UTC"))
        for name in filter(self.has, lists):
            if table.frame[self.columns[name]].dtype == pl.List:
                cells[name] = table.frame[self.columns[name]]
        if cells[ids[0]].has_nulls():
            where = table.where(cells[ids[0]].is_null().arg_true()[0])
            raise InputError(f"{where}: {self.columns[ids[0]]} is blank. Give the row one, or remove it.")
        return pl.DataFrame(cells).with_row_index("number").iter_rows(named=True)

    def is_current(self, starts: pl.Series, ends: pl.Series) -> list[bool]:
        """For each row, whether its period includes this moment. A blank end is open."""
        now = datetime.now(UTC)
        first, last = (self.table.times(each, ZoneInfo("UTC"), calendar=True) for each in (starts, ends))
        is_a_day = last == last.dt.truncate("1d")
        has_ended = (last < now) & ~(is_a_day & (last.dt.date() == now.date()))
        return (~((first > now).fill_null(False) | has_ended.fill_null(False))).to_list()

    def text(self, name: str) -> pl.Series:
        return self._cells[name]


def _unguarded(cells: pl.Series) -> pl.Series:
    """Shops put an apostrophe before what a spreadsheet would take for a number or a formula."""
    return cells.str.replace(r"^'([=+\-@]|\d+$)", "$1")
