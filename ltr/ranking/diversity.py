"""Maximal marginal relevance (Carbonell and Goldstein, 1998), as new scores for the later stages to build on."""

import numpy as np

from ltr.runtime.arrays import Floats, best_first, safe_divide

ALIKE = 0.7  # below this cosine two documents merely share a topic, which costs nothing


def diversified(scores: Floats, vectors: Floats, diversity: float, depth: int) -> Floats:
    """Each of the best `depth` loses score for resembling one placed above it. The rest stay below them."""
    top = best_first(scores)[: min(depth, int(np.isfinite(scores).sum()))]
    if len(top) < 3:
        return scores
    floor = float(scores[top[-1]])
    spread = float(scores[top[0]] - scores[top[-1]]) or 1.0
    relevance = safe_divide(scores[top] - floor, spread)
    likeness = ((vectors[top] @ vectors[top].T - ALIKE) / (1 - ALIKE)).clip(0, 1)
    redundancy = np.zeros(len(top))
    marginal = np.full(len(top), np.nan)  # until the document is placed
    for _ in top:
        worth = np.where(np.isnan(marginal), (1 - diversity) * relevance - diversity * redundancy, -np.inf)
        chosen = int(worth.argmax())
        marginal[chosen] = worth[chosen]
        redundancy = np.maximum(redundancy, likeness[chosen])
    result = scores.astype(np.float64)
    result[top] = floor + spread * (marginal - marginal.min())
    return result
