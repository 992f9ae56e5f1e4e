"""Which of many rules select which candidates, at a cost that hardly grows with the rules."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from ltr.catalog.documents import ID
from ltr.filters import INSTANT, Bound, Condition
from ltr.index.interface import Index, Selection
from ltr.index.local_times import local_times
from ltr.runtime.arrays import Flags, Floats, Ints

_EPOCH = datetime(1970, 1, 1)


class _Ranges(NamedTuple):
    """On one column, each with both its ends."""

    least: Floats
    greatest: Floats
    condition: Ints


class Selector:
    """It turns the selections round: from each id, keyword and range to the conditions that it meets."""

    def __init__(self, selections: Sequence[Selection]) -> None:
        by_value: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        ranges: dict[tuple[str, str | None], list[tuple[float, float, int]]] = defaultdict(list)
        owners: list[int] = []
        negated: list[bool] = []
        self._blanks: dict[str, list[int]] = defaultdict(list)
        for owner, selection in enumerate(selections):
            conditions = [*selection.filter, *([Condition(ID, selection.ids)] if selection.ids else [])]
            for condition in conditions:
                number = len(owners)
                owners.append(owner)
                negated.append(condition.negated)
                if condition.blank:
                    self._blanks[condition.column].append(number)
                for value in condition.keywords or ():
                    by_value[condition.column][value].append(number)
                for bounds in condition.ranges:
                    ranges[condition.column, condition.zone].append((*_ends(bounds), number))
        self._by_value = {
            column: {value: np.array(numbers) for value, numbers in values.items()}
            for column, values in by_value.items()
        }
        self._ranges = {key: _Ranges(*map(np.array, zip(*each, strict=True))) for key, each in ranges.items()}
        self._owners = np.array(owners, np.int64)
        self._negated = np.array(negated, bool)[:, None]
        self._count = len(selections)

    def selected(self, ids: list[str], measures: Floats, index: Index) -> Flags:
        """[selection, document]"""
        met = np.zeros((len(self._owners), len(ids)), bool)
        for column, conditions in self._by_value.items():
            values = [[doc_id] for doc_id in ids] if column == ID else index.keywords(ids, column)
            for document, own in enumerate(values):
                for value in own:
                    if value in conditions:
                        met[conditions[value], document] = True
        for (column, zone), ranges in self._ranges.items():
            numbers = measures[:, index.signature.measures.index(column)]
            if zone:
                numbers = _local_microseconds(numbers, zone)
            within = (numbers >= ranges.least[:, None]) & (numbers <= ranges.greatest[:, None])
            _add_rows(met, ranges.condition, within)
        for column, numbers_of_blanks in self._blanks.items():
            met[numbers_of_blanks] |= _blank(column, ids, measures, index)
        failed = np.zeros((self._count, len(ids)), bool)
        _add_rows(failed, self._owners, met == self._negated)
        return ~failed


def _blank(column: str, ids: list[str], measures: Floats, index: Index) -> Flags:
    if column in index.signature.measures:
        return np.isnan(measures[:, index.signature.measures.index(column)])
    return np.array([not own for own in index.keywords(ids, column)], bool)


def _add_rows(into: Flags, targets: Ints, rows: Flags) -> None:
    """`targets` is sorted, and mostly distinct. `np.logical_or.at` takes a hundred times as long."""
    nth = np.arange(len(targets)) - np.searchsorted(targets, targets)
    for turn in range(nth.max(initial=-1) + 1):
        into[targets[nth == turn]] |= rows[nth == turn]


def _ends(bounds: Sequence[Bound]) -> tuple[float, float]:
    least = -np.inf
    greatest = np.inf
    for name, value in bounds:
        number = (value - _EPOCH) / INSTANT if isinstance(value, datetime) else value
        if name.startswith("gt"):
            least = max(least, number if name == "gte" else np.nextafter(number, np.inf))
        else:
            greatest = min(greatest, number if name == "lte" else np.nextafter(number, -np.inf))
    return least, greatest


def _local_microseconds(stored: Floats, zone: str) -> Floats:
    times = pl.lit(pl.Series(stored, nan_to_null=True)).cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    return pl.select(local_times(times, zone).dt.epoch("us").cast(pl.Float64)).to_series().to_numpy()
