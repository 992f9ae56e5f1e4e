"""Scoring with LightGBM's trees, several times faster than LightGBM does for one query's candidates.

It walks each row down each tree. Here each split is put to all the rows at once, which a processor does four or
more at a time, and with no branch to mispredict.
"""

from typing import NamedTuple

import numpy as np

from ltr.errors import DamagedError
from ltr.runtime.arrays import Flags, Floats, Ints
from ltr.runtime.kernels import kernel

_CATEGORICAL, _BLANK_GOES_LEFT, _ZERO_IS_BLANK, _HAS_BLANKS = 1, 2, 4, 8  # the bits of a `decision_type`
_BLOCK = 256  # rows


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

        kinds, exact = joined("decision_type").astype(np.int64), joined("threshold")
        if (kinds & (_CATEGORICAL | _ZERO_IS_BLANK)).any():
            raise DamagedError("these trees have a kind of split that ltr does not make")
        with np.errstate(over="ignore"):
            rounded = exact.astype(np.float32)
        return cls(
            np.cumsum([0, *(int(tree["num_leaves"]) - 1 for tree in trees)]),
            joined("split_feature").astype(np.int32),
            np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
            np.where(kinds & _HAS_BLANKS, kinds & _BLANK_GOES_LEFT > 0, exact >= 0),  # otherwise a blank is a zero
            joined("left_child").astype(np.int32),
            joined("right_child").astype(np.int32),
            joined("leaf_value"),
        )

    def predict(self, rows: Floats) -> Floats:
        blocks = (rows[start : start + _BLOCK].T for start in range(0, max(len(rows), 1), _BLOCK))
        return np.concatenate([_predict(self, np.ascontiguousarray(block, np.float32)) for block in blocks])


@kernel
def _predict(forest: Forest, columns: Floats) -> Floats:
    scores, at = np.zeros(columns.shape[1]), np.empty(columns.shape[1], np.int32)
    for tree in range(len(forest.splits) - 1):
        first, end = forest.splits[tree], forest.splits[tree + 1]
        at[:] = 0 if end > first else -1
        for split in range(first, end):
            values, threshold, here = columns[forest.feature[split]], forest.threshold[split], np.int32(split - first)
            left, right = forest.left[split], forest.right[split]
            if forest.blank_goes_left[split]:
                for row in range(len(at)):
                    onward = right if values[row] > threshold else left
                    at[row] = onward if at[row] == here else at[row]
            else:
                for row in range(len(at)):
                    onward = left if values[row] <= threshold else right
                    at[row] = onward if at[row] == here else at[row]
        for row in range(len(at)):
            scores[row] += forest.leaves[np.uint64(first + tree + ~at[row])]
    return scores
