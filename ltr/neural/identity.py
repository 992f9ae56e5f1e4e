"""Which encoder made a vector."""

import operator
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from ltr.runtime.arrays import Floats

Stage = Literal["late_interaction", "sparse"]  # as under [models]


class EncoderIdentity(BaseModel, frozen=True):
    """Vectors can be compared only when two of these are equal."""

    name: str
    weights: str
    query_prefix: str
    document_prefix: str
    # Where to get it again. It is no part of equality, since a commit may change only the model's README.
    revision: str | None = Field(None, exclude_if=operator.not_)
    # Of an encoder that `ltr finetune` made, which lives in the models that use it.
    tuned_from: "EncoderIdentity | None" = Field(None, exclude_if=operator.not_)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EncoderIdentity) and self._essence() == other._essence()

    def __hash__(self) -> int:
        return hash(self._essence())

    def _essence(self) -> tuple[str, ...]:
        return self.name, self.weights, self.query_prefix, self.document_prefix

    @property
    def stock(self) -> "EncoderIdentity":
        """As ltr.toml names it."""
        return self.tuned_from or self


@dataclass(frozen=True)
class QueryVector:
    values: Floats
    encoder: EncoderIdentity
