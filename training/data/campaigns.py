"""Documents that a campaign put on the page whatever the query was.

Their clicks say that the offer was good, and nothing about the query. Held-out clicks share the campaign, so the gate
would reward a model that puts them first for everything.
"""

import polars as pl

from ltr.text.analyzer import phrase_of

LEAST_QUERIES = 30
LEAST_SHARE = 0.05  # of the distinct queries
LEAST_MULTIPLE = 5  # of the median document's queries; in a small catalog every document is shown for many
MOST_LIFT = 2  # a best seller is shown for many queries too, but they share words


def without_campaigns(shown: pl.DataFrame) -> pl.DataFrame:
    """It looks at each day, and then at the whole log, in case the days are small."""
    for span in (pl.col("timestamp").dt.epoch("d"), pl.lit(0)):
        shown = shown.with_columns(span=span, is_search=pl.col("key") != "")
        pairs = shown.filter("is_search").select("span", "key", "doc_id").unique()
        if (widespread := _widespread(pairs)).height:
            placed = _independent_of_the_query(widespread, pairs).with_columns(is_search=True)
            shown = shown.join(placed, ["span", "doc_id", "is_search"], "anti", maintain_order="left")
    return shown.drop("span", "is_search")


def _widespread(pairs: pl.DataFrame) -> pl.DataFrame:
    totals = pairs.group_by("span").agg(all_queries=pl.n_unique("key"))
    reach = pairs.group_by("span", "doc_id").agg(queries=pl.len()).join(totals, "span")
    return reach.with_columns(share=pl.col("queries") / pl.col("all_queries")).filter(
        pl.col("queries") >= LEAST_QUERIES,
        pl.col("share") >= LEAST_SHARE,
        pl.col("queries") >= LEAST_MULTIPLE * pl.median("queries").over("span"),
    )


def _independent_of_the_query(widespread: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """The lift is how much likelier a query is to show the document if it shares a word with one that does."""
    keys = pairs["key"].unique()
    terms = pl.Series([list(set(phrase_of(key))) for key in keys], dtype=pl.List(pl.String))
    words = pl.DataFrame({"key": keys, "term": terms}).explode("term")
    asked = pairs.select("span", "key").unique().join(words, "key").group_by("span", "term").agg(asked=pl.len())
    found = pairs.join(widespread, ["span", "doc_id"]).join(words, "key")
    by_term = found.group_by("span", "doc_id", "share", "term").agg(found=pl.len()).join(asked, ["span", "term"])
    rate_in_others = (pl.col("found") - 1) / (pl.col("asked") - 1)
    rates = by_term.filter(pl.col("asked") > 1).group_by("span", "doc_id", "share")
    rated = rates.agg(rate=(rate_in_others * pl.col("found")).sum() / pl.sum("found"))
    return rated.filter(pl.col("rate") < MOST_LIFT * pl.col("share")).select("span", "doc_id")
