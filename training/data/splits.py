"""Which queries and visitors are set aside, by a hash, so that the choice survives new data."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

import polars as pl

from ltr.runtime.arrays import Ints


class Purpose(IntEnum):
    """Each has a hash of its own, so that no two splits line up."""

    GATE = 0
    LATER_PERIOD = 1
    PRIOR = 2
    TREE_SIZE = 3
    SAMPLE = 4
    KNOWN_ITEM = 5


@dataclass(frozen=True)
class Splits:
    seed: int = 0
    gate_folds: int = 5

    def draw(self, key: str, purpose: Purpose) -> int:
        return int.from_bytes(hashlib.blake2b(f"{self.seed + purpose} {key}".encode(), digest_size=7).digest())

    def gate_fold(self, key: str) -> int:
        return self.draw(key, Purpose.GATE) % self.gate_folds

    def folds(self, keys: pl.Series, purpose: Purpose, count: int) -> Ints:
        fold_of = {key: self.draw(key, purpose) % count for key in keys.unique()}
        return keys.replace_strict(fold_of, return_dtype=pl.Int64).to_numpy()

    def sample(self, keys: Iterable[str], most: int) -> list[str]:
        """An even sample, in a random order."""
        return sorted(keys, key=lambda key: self.draw(key, Purpose.SAMPLE))[:most]
