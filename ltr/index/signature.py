"""How an index reads its documents."""

import hashlib
import operator
from functools import cached_property
from typing import Any

import polars as pl
from pydantic import BaseModel, Field

from ltr.catalog.documents import schema_of
from ltr.errors import LtrError
from ltr.neural.identity import EncoderIdentity, QueryVector, Stage
from ltr.runtime.arrays import Floats
from ltr.settings import Bm25Settings, Role

SEARCHED_ROLES: tuple[Role, ...] = ("title", "text", "keyword", "date")


class OwnVectors(BaseModel, frozen=True):
    column: str
    size: int
    searched: bool  # otherwise they only tell which documents are alike


class Signature(BaseModel, frozen=True):
    """All that feature values depend on."""

    kind: str  # embedded, or a `Place`'s
    analyzer: int
    encoder: EncoderIdentity | None
    columns: dict[str, Role]
    bm25: Bm25Settings
    own_vectors: OwnVectors | None = None
    # Stored, filtered and returned, but not searched until a model that has learnt from them goes live.
    unsearched: tuple[str, ...] = Field((), exclude_if=operator.not_)  # a cluster's alias is a digest of the JSON
    stages: dict[Stage, EncoderIdentity] = Field({}, exclude_if=operator.not_)  # the optional neural ones
    passages: str = Field("", exclude_if=operator.not_)  # the column whose passages each have a vector

    @property
    def digest(self) -> str:
        """Equal signatures have the same."""
        unpinned: Any = {"revision": True, "tuned_from": True}
        text = self.model_dump_json(exclude={"encoder": unpinned, "stages": {"__all__": unpinned}})
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    @property
    def is_attached(self) -> bool:
        return self.kind.startswith("attached")

    def named(self, *roles: Role) -> list[str]:
        return [column for column, role in self.columns.items() if role in roles]

    def searched(self, *roles: Role) -> list[str]:
        return [column for column in self.named(*roles) if column not in self.unsearched]

    @cached_property
    def title(self) -> str | None:
        return next(iter(self.searched("title")), None)

    @cached_property
    def fields(self) -> list[str]:
        """The searched columns. A date is searched by its year."""
        return sorted(self.searched(*SEARCHED_ROLES))

    @cached_property
    def keywords(self) -> list[str]:
        return sorted(self.named("keyword", "private"))

    @cached_property
    def measures(self) -> list[str]:
        return sorted(self.named("number", "date"))

    @property
    def document_schema(self) -> pl.Schema:
        return schema_of(self.columns)

    def checked(self, vector: QueryVector) -> Floats:
        if vector.encoder != self.encoder:
            raise LtrError(
                f"The index was built with the encoder ({self.encoder}), and cannot be searched with "
                f"({vector.encoder}). Run `ltr index`."
            )
        return vector.values

    def differences_for(self, learnt: "Signature") -> list[str]:
        """What keeps a model that has `learnt` on another signature from serving on this one.

        Where the index is kept does not, nor does a new analyzer, whose statistics are the same kind of thing.
        """
        usable = self.as_read_by(learnt)
        changed = {
            "encoder": self.encoder != usable.encoder,
            "searched columns or roles": (self.columns, self.unsearched) != (usable.columns, usable.unsearched),
            "BM25 settings": self._bm25_over(usable.fields) != usable._bm25_over(usable.fields),
            "late interaction or sparse model": self.stages != usable.stages,
            "column of passages": self.passages != usable.passages,
            "own vectors": self.own_vectors != usable.own_vectors,
        }
        return [name for name, differs in changed.items() if differs]

    def as_read_by(self, learnt: "Signature") -> "Signature":
        """These columns, indexed so that a model that has `learnt` on another signature can serve.

        A column that the model reads keeps its old role, unless it has been closed: the model then finds it blank.
        A new number is no concern of the model's. New text would change every match, so it is not searched yet.
        """
        open_to_model = [column for column in learnt._read if self.columns.get(column, "private") != "private"]
        columns = self.columns | {column: learnt.columns[column] for column in open_to_model}
        unsearched = [name for name, role in columns.items() if role in SEARCHED_ROLES and name not in open_to_model]
        own = self.own_vectors
        # A catalog's new vectors may be another encoder's, so the model's encoder then embeds for itself.
        if own != learnt.own_vectors or (own and own.searched and self.encoder != learnt.encoder):
            own = None
        return Signature(
            kind=self.kind,
            analyzer=self.analyzer,
            encoder=learnt.encoder,
            columns=columns,
            bm25=learnt.bm25,
            own_vectors=own,
            unsearched=tuple(sorted(unsearched)),
            stages=learnt.stages,
            passages=learnt.passages if learnt.passages in open_to_model else "",
        )

    def closed_since(self, learnt: "Signature") -> list[str]:
        return [column for column in learnt._read if column not in self._read]

    @property
    def _read(self) -> list[str]:
        """The columns that features come from."""
        return [*self.searched(*SEARCHED_ROLES), *self.named("number", "vector")]

    def _bm25_over(self, fields: list[str]) -> tuple[float, float, list[float]]:
        return self.bm25.k1, self.bm25.b, [self.bm25.boosts.get(field, 1.0) for field in fields]
