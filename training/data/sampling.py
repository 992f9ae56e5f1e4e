"""Which searches of a huge log to learn from."""

from datetime import datetime

import numpy as np
import polars as pl

LEAST_A_QUERY = 20  # rather than keep fewer searches of each query, some queries are left out whole
LISTS_SHARE = 0.25


def sample_searches(searches: pl.DataFrame, most: int, new_from: datetime | None, seed: int) -> pl.DataFrame:
    """About `most` of the rows of `searches`, which has `key` and `timestamp`.

    Frequent queries are thinned at random and rare ones kept whole. Training weighs queries and not searches, and
    the draw never looks at a click, so no click rate and no query's weight changes. Half is kept for the searches
    that the live model has not seen, on which the gate depends.
    """
    if searches.height <= most:
        return searches
    is_new = searches["timestamp"] >= new_from if new_from else searches["timestamp"].is_null()
    new = min(int(is_new.sum()), max(most // 2, most - int((~is_new).sum())))
    return pl.concat(
        [_thinned(searches.filter(is_new), new, seed), _thinned(searches.filter(~is_new), most - new, seed)]
    )


def _thinned(searches: pl.DataFrame, most: int, seed: int) -> pl.DataFrame:
    searches = searches[np.random.default_rng(seed).permutation(searches.height)]
    lists = searches.filter(key="")
    searches = searches.filter(pl.col("key") != "")
    lists = lists.head(max(int(LISTS_SHARE * most), most - searches.height))
    most -= lists.height
    # In an order that does not depend on how often each was typed.
    queries = searches["key"].value_counts(name="n").sort("key").sample(fraction=1, shuffle=True, seed=seed)
    queries = queries.filter(pl.col("n").clip(upper_bound=LEAST_A_QUERY).cum_sum() <= most)
    counts = np.sort(queries["n"].to_numpy().astype(np.int64))
    # With the cap at the nth count, the queries below it are whole, and the rest have that many each.
    caps = (most - (np.cumsum(counts) - counts)) // np.arange(len(counts), 0, -1)
    cap = int(caps.max(initial=0))
    kept = searches.join(queries, "key", "semi", maintain_order="left").filter(pl.int_range(pl.len()).over("key") < cap)
    return pl.concat([lists, kept])
