"""Judgments, grouped by query."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from ltr.storage.batches import digest


@dataclass(frozen=True)
class JudgedQuery:
    key: str
    text: str
    grades: dict[str, float]
    own_document: str | None = None  # the query itself, which is no result


@dataclass(frozen=True)
class Judgments:
    to_learn: list[JudgedQuery] = field(default_factory=list)
    golden: list[JudgedQuery] = field(default_factory=list)  # they only ever judge
    version: str | None = None
    golden_version: str | None = None
    withheld_keys: tuple[str, ...] = ()  # which a tuned encoder has learnt instead

    def without(self, keys: Collection[str]) -> Self:
        kept = [query for query in self.to_learn if query.key not in keys]
        withheld = tuple(query.key for query in self.to_learn if query.key in keys)
        golden = [query for query in self.golden if query.key not in keys]
        return replace(self, to_learn=kept, golden=golden, withheld_keys=withheld)


def judged_queries(judgments: pl.DataFrame) -> list[JudgedQuery]:
    """In their order of appearance. A query with nothing relevant can tell no two rankers apart, and is left out."""
    groups = judgments.group_by("key", maintain_order=True).agg(pl.first("query"), "doc_id", "grade")
    return [
        JudgedQuery(key, text, dict(zip(ids, grades, strict=True)))
        for key, text, ids, grades in groups.iter_rows()
        if max(grades) > 0
    ]


def judgments_version(judgments: pl.DataFrame) -> str | None:
    return digest(judgments.select("key", "doc_id", "grade").sort(pl.all())) if judgments.height else None
