"""Scoring with LightGBM's trees, several times faster than LightGBM does for one query's candidates.

It walks each row down each tree. Here each split is put to all the rows at once, which a processor does four or
more at a time, and with no branch to mispredict.
"""

import math
from typing import NamedTuple

import numpy as np

from ltr.errors import DamagedError
from ltr.runtime.arrays import Flags, Floats, Ints
from ltr.runtime.kernels import kernel

_CATEGORICAL, _BLANK_GOES_LEFT, _ZERO_IS_BLANK, _HAS_BLANKS = 1, 2, 4, 8  # the bits of a `decision_type`
_BLOCK = 256  # rows
_LANES = 32  # rows that one turn of the compiled loop takes


class Forest(NamedTuple):
    splits: Ints  # where each tree's start, and then their end; a parent comes before its children
    feature: Ints
    threshold: Floats
    blank_goes_left: Flags
    left: Ints  # a split of the same tree, or the complement of a leaf
    right: Ints
    leaves: Floats  # each tree has one more than it has splits

    @classmethod
    def parse(cls, text: str) -> "Forest":
        blocks = text.partition("\nend of trees")[0].split("\nTree=")[1:]
        trees = [dict(line.split("=", 1) for line in block.splitlines() if "=" in line) for block in blocks]

        def joined(name: str) -> Floats:
            return np.array(" ".join(tree[name] for tree in trees).split(), np.float64)

        kinds = joined("decision_type").astype(np.int64)
        exact = joined("threshold")
        if (kinds & (_CATEGORICAL | _ZERO_IS_BLANK)).any():
            raise DamagedError("these trees have a kind of split that ltr does not make")
        with np.errstate(over="ignore"):
            rounded = exact.astype(np.float32)
        # Rounded down, a threshold splits float32 values as the exact one does.
        threshold = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        zero_goes_left = exact >= 0  # a split that never met a blank takes one for a zero
        return cls(
            splits=np.cumsum([0, *(int(tree["num_leaves"]) - 1 for tree in trees)]),
            feature=joined("split_feature").astype(np.int32),
            threshold=threshold,
            blank_goes_left=np.where(kinds & _HAS_BLANKS, kinds & _BLANK_GOES_LEFT > 0, zero_goes_left),
            left=joined("left_child").astype(np.int32),
            right=joined("right_child").astype(np.int32),
            leaves=joined("leaf_value"),
        )

    def predict(self, rows: Floats) -> Floats:
        blocks = (rows[start : start + _BLOCK] for start in range(0, max(len(rows), 1), _BLOCK))
        return np.concatenate([_predict(self, _as_columns(block))[: len(block)] for block in blocks])


def _as_columns(rows: Floats) -> Floats:
    """Padded, since the few rows after the last whole vector would be scored one by one."""
    columns = np.zeros((rows.shape[1], math.ceil(len(rows) / _LANES) * _LANES), np.float32)
    columns[:, : len(rows)] = rows.T
    return columns


@kernel
def _predict(forest: Forest, columns: Floats) -> Floats:
    scores = np.zeros(columns.shape[1])
    node_of = np.empty(columns.shape[1], np.int32)  # each row's, numbered as in `left` and `right`
    for tree in range(len(forest.splits) - 1):
        first, end = forest.splits[tree], forest.splits[tree + 1]
        node_of[:] = 0 if end > first else -1
        for split in range(first, end):
            values = columns[forest.feature[split]]
            threshold = forest.threshold[split]
            node = np.int32(split - first)
            left, right = forest.left[split], forest.right[split]
            # A blank is NaN, which fails either comparison.
            if forest.blank_goes_left[split]:
                for row in range(len(node_of)):
                    child = right if values[row] > threshold else left
                    node_of[row] = child if node_of[row] == node else node_of[row]
            else:
                for row in range(len(node_of)):
                    child = left if values[row] <= threshold else right
                    node_of[row] = child if node_of[row] == node else node_of[row]
        first_leaf = first + tree
        for row in range(len(node_of)):
            scores[row] += forest.leaves[np.uint64(first_leaf + ~node_of[row])]
    return scores
