"""How an index reads its documents."""

from functools import cached_property

import polars as pl
from pydantic import BaseModel

from ltr.catalog.documents import schema_of
from ltr.errors import LtrError
from ltr.neural.identity import EncoderIdentity, QueryVector
from ltr.runtime.arrays import Floats
from ltr.settings import Bm25Settings, Role


class OwnVectors(BaseModel, frozen=True):
    column: str
    size: int
    searched: bool  # otherwise they only tell which documents are alike


class Signature(BaseModel, frozen=True):
    """All that feature values depend on. A model is only ever used with the signature it learnt on."""

    kind: str  # embedded, or a `Place`'s
    analyzer: int
    encoder: EncoderIdentity | None
    columns: dict[str, Role]
    bm25: Bm25Settings
    own_vectors: OwnVectors | None = None

    def named(self, *roles: Role) -> list[str]:
        return [column for column, role in self.columns.items() if role in roles]

    @cached_property
    def title(self) -> str | None:
        return next(iter(self.named("title")), None)

    @cached_property
    def fields(self) -> list[str]:
        """The searched columns. A date is searched by its year."""
        return sorted(self.named("title", "text", "keyword", "date"))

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
        if self.encoder is None or vars(vector.encoder) != vars(self.encoder):
            raise LtrError(
                f"The index was built with the encoder ({self.encoder}), and cannot be searched with "
                f"({vector.encoder}). Run `ltr index`."
            )
        return vector.values

    def differences(self, other: "Signature") -> list[str]:
        return [name for name in Signature.model_fields if getattr(self, name) != getattr(other, name)]
