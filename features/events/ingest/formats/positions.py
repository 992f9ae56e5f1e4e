"""Positions may be counted from 0 or from 1."""

import polars as pl

MAX_POSITION = 100_000


def starts_at_zero(position: pl.Expr, search_id: pl.Expr) -> pl.Expr:
    """Whether lists start at 0 more often than at 1, so that one stray 0 moves nothing."""
    top = position.filter(position >= 0).min().over(search_id)
    vote = search_id.is_first_distinct() * ((top == 0).cast(pl.Int64) - (top == 1).cast(pl.Int64))
    return vote.sum() > 0


def clicks_start_at_zero(positions: pl.Series) -> bool:
    """The top result draws the most clicks, or nearly, so a few stray 0s move nothing."""
    return bool((positions == 0).sum() > (positions == 1).sum() / 2)
