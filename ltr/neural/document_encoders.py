"""The two optional encoders that keep many numbers for a document: late interaction's, and learnt sparse recall's.

Each turns a document into records of a fixed width in bytes, so that one store holds either.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from ltr.neural.cache import PreparedModel
from ltr.neural.encoder import on_every_core
from ltr.neural.identity import EncoderIdentity, Stage
from ltr.neural.network import NetworkKind
from ltr.neural.pinning import load_identified
from ltr.runtime.arrays import Floats, Ints, best_first, safe_divide

KEPT_QUERIES = 64  # a request recalls and then scores, and training asks for each query several times
MAX_QUERY_TERMS = 400  # each is a clause, of which a cluster allows 1,024; published models give under 100
SPARSE_RECORD = np.dtype([("term", "<i4"), ("weight", "<f4")])

# The 16 levels that lose least of a normal variable (Max, 1960). A token vector's numbers are about normal, so no
# codebook is learnt, and a document's codes do not depend on the others.
_POSITIVE_LEVELS = np.array([0.1284, 0.3881, 0.6568, 0.9424, 1.2562, 1.6181, 2.0690, 2.7326], np.float32)
_LEVELS = np.concatenate([-_POSITIVE_LEVELS[::-1], _POSITIVE_LEVELS])
_BOUNDS = (_LEVELS[1:] + _LEVELS[:-1]) / 2
_BOTH_OF_A_BYTE = np.stack([_LEVELS.repeat(16), np.tile(_LEVELS, 16)], axis=1).view(np.int64).ravel()


class DocumentEncoder:
    kind: ClassVar[NetworkKind]

    def __init__(self, model: PreparedModel, identity: EncoderIdentity) -> None:
        self._model = model
        self.identity = identity
        self.encode_query = lru_cache(KEPT_QUERIES)(self._encode_query)

    @classmethod
    def of(cls, wanted: EncoderIdentity, root: Path) -> Self:
        return cls(load_identified(wanted, cls.kind, root), wanted)

    @property
    def prepared(self) -> PreparedModel:
        return self._model

    @cached_property
    def record_bytes(self) -> int:
        return int(self._encode_document("a").shape[1])

    def encode_documents(self, texts: Sequence[str]) -> list[Ints]:
        """[record, byte] for each."""
        return on_every_core(self._encode_document, texts)

    def _encode_query(self, text: str) -> Floats:
        return self._model.network.run(text, "query", self.identity.query_prefix)

    def _encode_document(self, text: str) -> Ints:
        return self._records(self._model.network.run(text, "document", self.identity.document_prefix))

    def _records(self, output: Floats) -> Ints:
        raise NotImplementedError


class TokenEncoder(DocumentEncoder):
    """A record is one token's vector, at four bits a number."""

    kind = "late-interaction"

    def _records(self, output: Floats) -> Ints:
        return compressed(output)


class SparseEncoder(DocumentEncoder):
    """A record is a term of the model's vocabulary, with its weight."""

    kind = "sparse"

    def _encode_query(self, text: str) -> Floats:
        weights = super()._encode_query(text)
        heaviest = best_first(weights, MAX_QUERY_TERMS)
        kept = np.zeros_like(weights)
        kept[heaviest] = weights[heaviest].clip(min=0)
        return kept

    def _records(self, output: Floats) -> Ints:
        terms = np.flatnonzero(output > 0)
        records = np.empty(len(terms), SPARSE_RECORD)
        records["term"] = terms
        records["weight"] = output[terms]
        return records.view(np.uint8).reshape(-1, SPARSE_RECORD.itemsize)


ENCODERS: dict[Stage, type[DocumentEncoder]] = {"late_interaction": TokenEncoder, "sparse": SparseEncoder}


def document_encoders(identities: Mapping[Stage, EncoderIdentity], root: Path) -> dict[Stage, DocumentEncoder]:
    return {stage: ENCODERS[stage].of(identity, root) for stage, identity in identities.items()}


def compressed(vectors: Floats) -> Ints:
    """[token, byte]. Only directions are kept, as MaxSim compares cosines."""
    standard = safe_divide(vectors, np.linalg.norm(vectors, axis=1, keepdims=True)) * np.sqrt(vectors.shape[1])
    codes = np.searchsorted(_BOUNDS, standard).astype(np.uint8)
    codes = np.pad(codes, [(0, 0), (0, codes.shape[1] % 2)], constant_values=len(_LEVELS) // 2)
    packed: Ints = codes[:, ::2] << 4 | codes[:, 1::2]
    return packed


def max_sim(query: Floats, records: Ints, sizes: Ints) -> Floats:
    """For each document of `sizes` tokens: the sum, over the query's tokens, of the cosine to its nearest one.

    Khattab and Zaharia, 2020.
    """
    scores = np.zeros(len(sizes))
    if not len(records):
        return scores
    tokens = _BOTH_OF_A_BYTE[records].view(np.float32)[:, : query.shape[1]]
    cosines = query @ tokens.T / np.sqrt(np.vecdot(tokens, tokens))
    starts = np.cumsum(sizes) - sizes
    scores[sizes > 0] = np.maximum.reduceat(cosines, starts[sizes > 0], axis=1).sum(axis=0)
    return scores


def sparse_products(query: Floats, records: Ints, sizes: Ints) -> Floats:
    """For each document of `sizes` terms: the dot product with the query's weights."""
    terms = records.view(SPARSE_RECORD).ravel()
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return np.bincount(owners, query[terms["term"]] * terms["weight"], len(sizes)).astype(np.float64)
