"""Judgments, grouped by query."""

from dataclasses import dataclass, field

import polars as pl

from ltr.storage.batches import digest


@dataclass(frozen=True)
class JudgedQuery:
    key: str
    text: str
    grades: dict[str, float]


@dataclass(frozen=True)
class Judgments:
    to_learn: list[JudgedQuery] = field(default_factory=list)
    golden: list[JudgedQuery] = field(default_factory=list)  # they only ever judge
    version: str | None = None
    golden_version: str | None = None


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
