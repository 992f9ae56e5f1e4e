"""Lucene's BM25: idf * tf / (tf + k1 * (1 - b + b * length / average length)).

Over all fields it is BM25F (Robertson, Zaragoza and Taylor, 2004), as in Lucene's combined-fields query:
counts and lengths are boosted and summed first, then saturated once.
"""

import numpy as np

from ltr.runtime.arrays import Floats, Ints
from ltr.runtime.kernels import kernel
from ltr.settings import Bm25Settings


def idf(frequency: Ints | Floats | int, documents: Ints | int) -> Floats:
    result: Floats = np.log1p((documents - frequency + 0.5) / (frequency + 0.5))
    return result


@kernel
def scores(counts: Floats, lengths: Floats, averages: Floats, weights: Floats, k1: float, b: float) -> Floats:
    """[document, field], from `counts` by [document, field, term] and `weights`, with the IDF, by [field, term]."""
    found = np.zeros(lengths.shape)
    for document in range(len(counts)):
        for field in range(counts.shape[1]):
            for term in range(counts.shape[2]):
                count = counts[document, field, term]
                if count:
                    relative = lengths[document, field] / averages[field] if averages[field] else 0.0
                    found[document, field] += weights[field, term] * count / (count + k1 * (1 - b + b * relative))
    return found


def boosts_of(settings: Bm25Settings, fields: list[str]) -> Floats:
    return np.array([settings.boosts.get(field, 1.0) for field in fields])
