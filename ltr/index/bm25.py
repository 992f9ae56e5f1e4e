"""Lucene's BM25: idf * tf / (tf + k1 * (1 - b + b * length / average length)).

Over all fields it is BM25F (Robertson, Zaragoza and Taylor, 2004), as in Lucene's combined-fields query:
counts and lengths are boosted and summed first, then saturated once.
"""

import numpy as np

from ltr.arrays import Floats, Ints, share
from ltr.settings import Bm25Settings


def idf(frequency: Ints | Floats | int, documents: Ints | int) -> Floats:
    result: Floats = np.log1p((documents - frequency + 0.5) / (frequency + 0.5))
    return result


def saturate(counts: Floats, lengths: Floats, average_length: Floats | float, settings: Bm25Settings) -> Floats:
    return share(counts, counts + settings.k1 * (1 - settings.b + settings.b * share(lengths, average_length)))


def boosts_of(settings: Bm25Settings, fields: list[str]) -> Floats:
    return np.array([settings.boosts.get(field, 1.0) for field in fields])
