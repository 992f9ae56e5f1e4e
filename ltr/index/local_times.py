"""Stored dates as the catalog's own clock shows them, which is what a filter's bounds are."""

import polars as pl


def local_times(stored: pl.Expr, zone: str) -> pl.Expr:
    """A day with no time is stored as midnight UTC, and is that day everywhere."""
    local = stored.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    return pl.when(stored == stored.dt.truncate("1d")).then(stored.dt.replace_time_zone(None)).otherwise(local)
