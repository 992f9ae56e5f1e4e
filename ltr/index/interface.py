"""What ranking asks of an index. Nothing above this file knows how one is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import polars as pl
from pydantic import BaseModel

from ltr.arrays import Floats
from ltr.index.evidence import Evidence
from ltr.neural.encoder import EncoderIdentity, QueryVector
from ltr.settings import Bm25Settings, Role
from ltr.text.identifiers import Phrase
from ltr.text.spelling import Vocabulary


class Signature(BaseModel, frozen=True):
    """All that feature values depend on. A model is only ever used with the signature it learnt on."""

    kind: str
    analyzer: int
    encoder: EncoderIdentity | None
    columns: dict[str, Role]
    bm25: Bm25Settings

    def named(self, *roles: Role) -> list[str]:
        return [column for column, role in self.columns.items() if role in roles]

    @property
    def title(self) -> str | None:
        return next(iter(self.named("title")), None)

    @property
    def fields(self) -> list[str]:
        """The searched columns. A date is searched by its year."""
        return sorted(self.named("title", "text", "keyword", "date"))

    def differences(self, other: "Signature") -> list[str]:
        return [name for name in Signature.model_fields if getattr(self, name) != getattr(other, name)]


@dataclass(frozen=True)
class Scope:
    """Which documents may be returned."""

    filters: Mapping[str, Any] = field(default_factory=dict)
    required: tuple[Phrase, ...] = ()
    excluded: tuple[Phrase, ...] = ()


@dataclass(frozen=True)
class Similarities:
    """Cosines to the query, and the vectors behind them."""

    best_passage: Floats
    title: Floats
    vectors: Floats  # of each document's first passage
    title_vectors: Floats


class Index(Vocabulary, Protocol):
    @property
    def version(self) -> str: ...

    @property
    def signature(self) -> Signature: ...

    def __len__(self) -> int: ...

    def __contains__(self, doc_id: str) -> bool: ...

    def recall(
        self, weights: Mapping[str, float], vector: QueryVector | None, depths: tuple[int, int], scope: Scope
    ) -> tuple[list[str], list[str]]:
        """The best ids by BM25 and by vector, best first. Either list may be empty."""

    def admit(self, ids: Sequence[str], scope: Scope) -> list[str]:
        """Those of `ids` that exist and are in scope."""

    def evidence(self, ids: Sequence[str], terms: Sequence[str]) -> Evidence: ...

    def similarities(self, ids: Sequence[str], vector: QueryVector) -> Similarities: ...

    def documents(self, ids: Sequence[str]) -> pl.DataFrame: ...

    def sample(self, count: int, seed: int) -> pl.DataFrame:
        """Up to `count` documents, drawn evenly."""
