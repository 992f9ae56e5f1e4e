"""Parts of the catalog whose clicks were not recorded.

Even poor results get some clicks. A department or a new range that is shown often and gets none has broken tracking,
and learning from it would bury its products.
"""

from collections.abc import Iterator

import polars as pl

from ltr.index.interface import Index

LEAST_EXPECTED_CLICKS = 50  # at the log's usual rates for those positions
STRAY_SHARE = 0.01  # of the expected clicks; irrelevant results get ten times that or more

_IS_SILENT = (pl.col("expected") >= LEAST_EXPECTED_CLICKS) & (pl.col("clicks") <= STRAY_SHARE * pl.col("expected"))
_COUNTS = ("clicks", "expected")


def without_untracked(shown: pl.DataFrame, index: Index) -> pl.DataFrame:
    """It looks at each day, and then at the whole log, in case the days are small."""
    signature = index.signature
    columns = [*signature.searched("keyword"), *signature.named("date")]
    if shown.is_empty() or not columns:
        return shown
    ids = shown["doc_id"].unique().sort()
    documents = index.documents(ids.to_list(), columns)
    for span in (pl.col("timestamp").dt.epoch("d"), pl.lit(0)):
        shown = shown.with_columns(span=span)
        logged = shown.filter(~pl.col("click_only")).with_columns(expected=pl.mean("clicked").over("span", "slot"))
        counts = logged.group_by("span", "doc_id").agg(pl.sum("expected"), clicks=pl.sum("clicked"))
        for column in columns:
            valued = counts.join(pl.DataFrame({"doc_id": ids, "value": documents[column]}), "doc_id")
            find = _silent_by_keyword if signature.columns[column] == "keyword" else _silent_newest
            for silent in find(valued):
                untracked = silent.select("span", "doc_id", click_only=False)
                shown = shown.join(untracked, ["span", "doc_id", "click_only"], "anti", maintain_order="left")
    return shown.drop("span")


def _silent_by_keyword(documents: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Those that have a value which gets no clicks, and those that lack a value which gets them all."""
    exploded = documents.with_columns(pl.col("value").list.unique()).explode("value").drop_nulls("value")
    inside = exploded.group_by("span", "value").agg(pl.sum(*_COUNTS))
    if (silent := inside.filter(_IS_SILENT)).height:
        yield exploded.join(silent, ["span", "value"], "semi")
    totals = documents.group_by("span").agg(pl.sum(*_COUNTS))
    outside = totals.join(inside, "span").with_columns(pl.col(name) - pl.col(f"{name}_right") for name in _COUNTS)
    if (tracked := outside.filter(_IS_SILENT).select("span", tracked="value")).height:
        yield documents.join(tracked, "span").filter(~pl.col("value").list.contains(pl.col("tracked")).fill_null(False))


def _silent_newest(documents: pl.DataFrame) -> Iterator[pl.DataFrame]:
    by_date = documents.drop_nulls("value").group_by("span", "value").agg(pl.sum(*_COUNTS))
    since = by_date.sort("value", descending=True).with_columns(pl.col(*_COUNTS).cum_sum().over("span"))
    if (starts := since.filter(_IS_SILENT).group_by("span").agg(start=pl.min("value"))).height:
        yield documents.join(starts, "span").filter(pl.col("value") >= pl.col("start"))
