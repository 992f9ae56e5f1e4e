"""Which encoder made a vector."""

from dataclasses import dataclass

from pydantic import BaseModel

from ltr.runtime.arrays import Floats


class EncoderIdentity(BaseModel, frozen=True):
    """Vectors can be compared only when all of this is equal."""

    name: str
    weights: str
    query_prefix: str
    document_prefix: str


@dataclass(frozen=True)
class QueryVector:
    values: Floats
    encoder: EncoderIdentity
