"""Whether each candidate has the quantities that the query names, or others in their place."""

import numpy as np

from ltr.index.evidence import Evidence
from ltr.runtime.arrays import Flags, Ints
from ltr.text.analyzer import NUMBER, VALUE_START
from ltr.text.quantities import BY, Dimensions, Measures, Quantity

HAS, SILENT, CONTRADICTS = 1, 0, -1
LONGEST_LINK = 5  # tokens from one dimension to the next, as in `24 in. W x 30`


def quantity_terms(measures: Measures) -> list[str]:
    """Those that evidence must cover, beside the query's own."""
    units = [term for each in measures.quantities for unit in each.units for term in unit]
    return [*units, BY] if measures.dimensions else units


def quantity_matches(evidence: Evidence, measures: Measures) -> Ints:
    """[quantity or set of dimensions, document]"""
    found = [_of_quantity(evidence, each) for each in measures.quantities]
    found += [_of_dimensions(evidence, each) for each in measures.dimensions]
    rows = [np.where(has, HAS, np.where(has_any, CONTRADICTS, SILENT)) for has, has_any in found]
    return np.array(rows, np.int64).reshape(len(rows), len(evidence.lengths))


def _of_quantity(evidence: Evidence, quantity: Quantity) -> tuple[Flags, Flags]:
    marks = evidence.placed.marks
    spelt = [evidence.starts_of(number + unit) for number, unit in quantity.spellings]
    units = [evidence.starts_of(unit) for unit in quantity.units]
    counted = [starts[(marks[starts - 1] & NUMBER > 0) & (marks[starts] & VALUE_START == 0)] for starts in units]
    return _documents_at(evidence, spelt), _documents_at(evidence, counted)


def _of_dimensions(evidence: Evidence, dimensions: Dimensions) -> tuple[Flags, Flags]:
    """Two may come in either order, since nobody agrees whether width or height is first."""
    placed = evidence.placed
    numbers = np.flatnonzero(placed.marks & NUMBER)
    crosses = np.cumsum(placed.slot == evidence.slots[BY])[numbers]
    is_linked = (np.diff(numbers) <= LONGEST_LINK) & (np.diff(crosses) > 0) & (np.diff(placed.cell[numbers]) == 0)
    wanted = [evidence.slots[number] for number in dimensions.numbers]
    found: list[Ints] = []
    for order in [wanted, wanted[::-1]] if len(wanted) == 2 else [wanted]:
        firsts = np.flatnonzero(placed.slot[numbers[: max(len(numbers) - len(order) + 1, 0)]] == order[0])
        for step, slot in enumerate(order[1:]):
            firsts = firsts[is_linked[firsts + step] & (placed.slot[numbers[firsts + step + 1]] == slot)]
        found.append(numbers[firsts])
    return _documents_at(evidence, found), _documents_at(evidence, [numbers[:-1][is_linked]])


def _documents_at(evidence: Evidence, tokens: list[Ints]) -> Flags:
    documents, fields = evidence.lengths.shape
    found = np.zeros(documents, bool)
    for each in tokens:
        found[evidence.placed.cell[each] // fields] = True
    return found
