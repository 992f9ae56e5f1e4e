"""Whether queries and their best matches still look as they did."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import stats

from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.ranking.retriever import Retriever

PROFILED_QUERIES = 200
DRIFT_P_VALUE = 1e-4  # some seventy features are compared every night


def profile_of(queries: Sequence[str] | pl.Series, retriever: Retriever) -> pl.DataFrame:
    """The features of the best match, for queries drawn as often as they are typed."""
    drawn = pl.Series(queries, dtype=pl.String).gather(np.random.default_rng(0).permutation(len(queries)))
    layout = compute_features(retriever.gather(""), History())
    rows = [layout.values]
    for query in drawn.unique(maintain_order=True)[:PROFILED_QUERIES]:
        if len(candidates := retriever.gather(query)):
            rows.append(compute_features(candidates, History()).values[[candidates.even_blend.argmax()]])
    return pl.from_numpy(np.concatenate(rows), list(layout.names), orient="row")


def drift(before: pl.DataFrame, now: pl.DataFrame) -> dict[str, float]:
    """Each feature's Kolmogorov-Smirnov distance, or 0 where chance explains it. Negative if the values fell."""
    distances: dict[str, float] = {}
    if before.is_empty() or now.is_empty():
        return distances
    for name in now.columns:
        if name in before.columns:
            old, new = (np.nan_to_num(profile[name].to_numpy(), nan=-np.inf) for profile in (before, now))
            test = stats.ks_2samp(old, new, method="asymp")
            distances[name] = float(test.statistic * test.statistic_sign) if test.pvalue < DRIFT_P_VALUE else 0.0
    return distances
