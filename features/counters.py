"""Click counters as of a moment, corrected for position."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import polars as pl

from ltr.features.events.bots import visitors
from ltr.features.events.requests import restored_request
from ltr.features.history import PAIRS
from ltr.index.interface import Index
from ltr.runtime.arrays import Floats

VOTE_HALF_LIFE = timedelta(days=10)  # this year's game outvotes last year's within weeks
OLDEST_VOTE = 8  # half-lives; a rare query's only clicks may be old
KEYWORD_VALUES = 5  # of a document's in one column; the lead actors say what a film is, and the fortieth does not
PRIOR_VIEWS = 2  # expected clicks, by which a pair's click rate is drawn towards the log's
LEAST_EXPECTED_CLICKS = 1  # a smaller count by context says nothing, and most counts are that small


def known_before(shown: pl.DataFrame, moment: datetime) -> pl.DataFrame:
    """The log as it stood just before `moment`: a click that came later had not happened yet."""
    clicked_in_time = pl.col("clicked") & (pl.col("acted_at").fill_null(pl.col("timestamp")) < moment)
    return shown.filter(pl.col("timestamp") < moment).with_columns(clicked=clicked_in_time)


@dataclass(frozen=True)
class ClickCounts:
    """Those of two parts of a log add up, provided that no visitor is in both."""

    pairs: pl.DataFrame  # by query and document: votes, and the two sides of the COEC (clicks over expected clicks)
    typists: pl.DataFrame  # by key
    by_request: pl.DataFrame | None  # by key, document and request, for `count_by_context`

    @classmethod
    def of(
        cls,
        shown: pl.DataFrame,
        expected_clicks: Floats,
        last_click: datetime | None = None,
        *,
        by_context: bool = False,
    ) -> Self:
        """Votes fade from `last_click`, which by default is the last that `shown` has."""
        shown = shown.with_columns(hits=pl.col("clicked").cast(pl.Float64), expected_clicks=expected_clicks)
        # A parallel sum's last digits vary from run to run.
        sides = pl.sum("hits", "expected_clicks").round(6)
        pairs = (
            shown.group_by("key", "doc_id").agg(sides).join(_count_votes(shown, last_click), ["key", "doc_id"], "left")
        )
        pairs = pairs.with_columns(pl.col("votes", "visitors").fill_null(0).round(6)).rename({"key": "query"})
        typists = shown.group_by("key").agg(count=voters().n_unique())
        by_request = None
        if by_context:
            by_request = shown.group_by("key", "doc_id", request=pl.when("has_context").then("request")).agg(sides)
        return cls(pairs, typists, by_request)

    def __add__(self, other: "ClickCounts") -> "ClickCounts":
        by_request = None
        if self.by_request is not None and other.by_request is not None:
            by_request = _summed(self.by_request, other.by_request)
        return ClickCounts(_summed(self.pairs, other.pairs), _summed(self.typists, other.typists), by_request)

    @property
    def typed_by_several(self) -> set[str]:
        """Only these queries' spellings go into a model: what one person typed may be their name or address."""
        return set(self.typists.filter(pl.col("count") > 1)["key"])


def _summed(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([first, second]).group_by(pl.selectors.string()).agg(pl.selectors.numeric().sum().round(6))


def _count_votes(shown: pl.DataFrame, last_click: datetime | None) -> pl.DataFrame:
    """A visitor has one vote on each pair, and counts once for a document however many queries led them to it."""
    votes = shown.filter("clicked").group_by("key", "doc_id", voter=voters()).agg(pl.max("timestamp"))
    latest = pl.lit(last_click) if last_click else pl.max("timestamp")
    half_lives = ((latest - pl.col("timestamp")) / VOTE_HALF_LIFE).clip(upper_bound=OLDEST_VOTE)
    votes = votes.with_columns(votes=0.5**half_lives, visitors=1 / pl.len().over("voter", "doc_id"))
    return votes.group_by("key", "doc_id").agg(pl.sum("votes", "visitors"))


def voters() -> pl.Expr:
    """A browser is one `source`, whatever ids it gives. The shop's own search with no id is a visitor of its own."""
    return pl.coalesce("source", visitors(), pl.col("search").cast(pl.String))


def count_grades(judgments: pl.DataFrame) -> pl.DataFrame:
    """A top grade counts as one click where one was expected, and as one vote."""
    hits = pl.col("grade") / pl.max("grade")
    one = pl.lit(1.0)
    return judgments.select(query="key", doc_id="doc_id", hits=hits, expected_clicks=one, votes=hits, visitors=one)


def count_by_context(by_request: pl.DataFrame, index: Index) -> pl.DataFrame:
    """For each value of each attribute: its visitors' clicks, against those that all visitors would have made.

    They are counted for each document, for each document under each query, and for each value of a keyword column.
    """
    requests = by_request["request"].drop_nulls().unique()
    pairs = [(stored, *each) for stored in requests for each in restored_request("", stored).attributes.items()]
    attributes = pl.DataFrame(pairs, dict.fromkeys(["request", "attribute", "value"], pl.String), orient="row")
    rows = by_request.rename({"expected_clicks": "expected"})

    usual_rate = pl.sum("hits") / pl.sum("expected")
    hits, views = (pl.sum(name).over("key", "doc_id") for name in ("hits", "expected"))
    rows = rows.with_columns(expected=pl.col("expected") * (hits + PRIOR_VIEWS * usual_rate) / (views + PRIOR_VIEWS))
    rows = rows.join(attributes, "request").with_columns(segment=pl.format("{}={}", "attribute", "value"))
    # That phones click less on everything says nothing of any document.
    rows = rows.with_columns(expected=pl.col("expected") * usual_rate.over("segment"))

    by_query = rows.group_by("segment", "key", "doc_id").agg(pl.sum("hits", "expected"))
    by_document = by_query.group_by("segment", "doc_id").agg(pl.sum("hits", "expected"))
    counts = [
        by_document.with_columns(query="segment"),
        by_query.with_columns(query=pl.format("{}\n{}", "segment", "key")),
    ]
    ids = by_document["doc_id"].unique()
    for column, values in keyword_values(index.reader(), ids.to_list()).items():
        of_documents = pl.DataFrame([ids, values.alias("keyword")]).explode("keyword").drop_nulls()
        by_value = (
            by_document.join(of_documents, "doc_id").group_by("segment", "keyword").agg(pl.sum("hits", "expected"))
        )
        counts.append(by_value.with_columns(query=pl.format("{}\t{}", "segment", pl.lit(column)), doc_id="keyword"))
    kept = (each.select("query", "doc_id", "hits", expected_clicks=pl.col("expected").round(6)) for each in counts)
    return pl.concat(kept).filter(pl.col("expected_clicks") >= LEAST_EXPECTED_CLICKS).cast(PAIRS)


def keyword_values(index: Index, ids: list[str]) -> dict[str, pl.Series]:
    """For each searched keyword column, each document's leading values."""
    columns = sorted(index.signature.searched("keyword"))
    documents = index.documents(ids, columns)
    return {column: documents[column].list.head(KEYWORD_VALUES) for column in columns}
