"""Array types and the few array operations that several stages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def best_first(scores: Floats, count: int | None = None) -> Ints:
    """Indices from the highest score down, or the first `count` of them. Ties keep their order."""
    if count is not None and count < len(scores):
        top = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        return top[best_first(scores[top])[:count]]
    return np.argsort(-scores, kind="stable")


def ranks_of(scores: Floats) -> Ints:
    """Each score's rank, from 1."""
    ranks = np.empty(len(scores), np.int64)
    ranks[best_first(scores)] = np.arange(1, len(scores) + 1)
    return ranks


def spans(offsets: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """For a ragged array cut by `offsets`: the indices of the items of `rows`, and which of `rows` owns each."""
    starts = offsets[rows]
    sizes = offsets[rows + 1] - starts
    owners = np.repeat(np.arange(len(rows)), sizes)
    return np.arange(len(owners)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes), owners


def sums_by(groups: Ints, values: Floats, size: int = 0) -> Floats:
    return np.bincount(groups, values, size).astype(np.float64, copy=False)


def safe_divide(part: Floats | Ints, whole: Floats | Ints | float) -> Floats:
    """`part / whole`, and 0 where there is no whole."""
    if isinstance(whole, np.ndarray):
        result: Floats = part / np.where(whole > 0, whole, np.inf)
    else:
        result = part / (whole if whole > 0 else np.inf)
    return result


def z_scores(values: Floats) -> Floats:
    return safe_divide(values - values.mean(), float(values.std()))
