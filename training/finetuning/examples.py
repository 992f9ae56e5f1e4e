"""What a neural model is tuned on: for each query, its relevant documents and the recalled ones that are not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import polars as pl

from ltr.neural.tuning_job import Example
from ltr.runtime.arrays import z_scores
from ltr.training.data.click_log import HELD_OUT
from ltr.training.data.dataset import Dataset
from ltr.training.learners.contenders import SearchTrees

HARD_DEPTH = 30  # of the blend's best, which are the hard negatives and what a cross-encoder reranks
RELEVANT = 0.5  # of the query's best gain; a document with less is a negative


@dataclass
class LabelledQuery:
    text: str  # as the neural models read it
    keys: set[str] = field(default_factory=set)  # the ways it was typed
    gains: dict[str, float] = field(default_factory=dict)
    recalled: dict[str, float] = field(default_factory=dict)  # the blend's best, with their scores

    @property
    def relevant(self) -> dict[str, float]:
        least = RELEVANT * max(self.gains.values())
        return {doc_id: gain for doc_id, gain in self.gains.items() if gain >= least}

    def example(self, number_of: Mapping[str, int]) -> Example:
        relevant = self.relevant
        gains = {number_of[doc_id]: gain for doc_id, gain in relevant.items()}
        negatives = [number_of[doc_id] for doc_id in (self.recalled.keys() - relevant.keys()) if doc_id in number_of]
        return Example(query=self.text, gains=gains, negatives=sorted(negatives))

    def reranking_example(self, number_of: Mapping[str, int]) -> Example:
        """Of what a reranker is given. Documents that recall missed would teach it that a poor match is a good sign."""
        whole = self.example(number_of)
        scores = z_scores(np.array(list(self.recalled.values()))).tolist()
        blend = dict(zip((number_of[doc_id] for doc_id in self.recalled), scores, strict=True))
        gains = {document: gain for document, gain in whole.gains.items() if document in blend}
        return whole.model_copy(update={"gains": gains, "blend": blend})


def labelled_queries(data: Dataset, trees: SearchTrees) -> list[LabelledQuery]:
    """From judgments, and from the click model's labels of clicked results. No held-out click is among them.

    A relevant document that recall missed is kept, unlike in the trees' table: an encoder is tuned to find it.
    """
    parser = data.cascade.retriever.parser
    queries: dict[str, LabelledQuery] = {}

    def entry(key: str, typed: str) -> LabelledQuery:
        text = parser.parse(typed).text
        query = queries.setdefault(text, LabelledQuery(text))
        query.keys.add(key)
        return query

    rows = trees.table.rows
    views = trees.labels.views
    clicks = np.bincount(views.pair, views.clicks, rows.height) if views else np.zeros(rows.height)
    blend, blend_rank = map(pl.Series, trees.table.features.select(["blend", "blend_rank"]).T)
    gain = pl.Series(np.where(clicks > 0, trees.labels.gains, 0))
    rows = rows.with_columns(gain=gain, blend=blend, is_near_top=blend_rank <= HARD_DEPTH)
    is_learnt = (pl.col("source") == "clicks") & (pl.col("period") < HELD_OUT)
    rows = rows.filter(is_learnt | (pl.col("source") == "judgments"))
    pairs = rows.group_by("key", "doc_id", maintain_order=True).agg(
        pl.first("query"), pl.max("gain", "blend", "is_near_top")
    )
    by_key = pairs.group_by("key", maintain_order=True).agg(pl.first("query"), "doc_id", "gain", "blend", "is_near_top")
    for key, typed, ids, gains, scores, are_near_top in by_key.iter_rows():
        query = entry(key, typed)
        query.recalled |= dict(compress(zip(ids, scores, strict=True), are_near_top))
        query.gains |= {doc_id: gain for doc_id, gain in zip(ids, gains, strict=True) if gain}
    top_grade = max((max(judged.grades.values()) for judged in data.judgments.to_learn), default=1)
    for judged in data.judgments.to_learn:  # a judge overrules the clicks
        entry(judged.key, judged.text).gains |= {doc_id: grade / top_grade for doc_id, grade in judged.grades.items()}
    return [query for query in queries.values() if query.text and any(query.gains.values())]
