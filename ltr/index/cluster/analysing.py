"""Analysing fetched documents here, for an index that does not store their tokens."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from cachetools import LRUCache

from ltr.index.cluster.layout import Fetched
from ltr.index.embedded.segments.tokens import Analysed, Analyser, Encoded, joined
from ltr.index.lexicon import Lexicon
from ltr.index.signature import Signature

KEPT_TOKEN_BYTES = 30_000_000  # of the analysis of documents that were candidates
KEPT_WORDS = 100_000  # whose analysis is remembered


class CachingAnalyser:
    def __init__(self, signature: Signature, lexicon: Lexicon) -> None:
        self._signature = signature
        self._analyser = Analyser(signature, lexicon.any_number, KEPT_WORDS)
        self._analysing = threading.Lock()
        self._tokens: LRUCache[int, Encoded] = LRUCache(KEPT_TOKEN_BYTES, _estimated_bytes)

    def analysed(self, ids: Sequence[str], documents: Sequence[Fetched]) -> Analysed:
        return joined(list(map(self._encoded, ids, documents)), len(self._signature.fields))

    def _encoded(self, doc_id: str, document: Fetched) -> Encoded:
        cells = [self._texts(document, field) for field in self._signature.fields]
        key = hash((doc_id, *cells))
        with self._analysing:
            encoded = self._tokens.get(key)
            if encoded is None:
                encoded = self._analyser.encode(doc_id, cells)
                with suppress(ValueError):  # too large to keep
                    self._tokens[key] = encoded
        return encoded

    def _texts(self, document: Fetched, field: str) -> tuple[str, ...]:
        """A date is searched by its year."""
        cell = document.cell(field, self._signature.columns[field])
        if cell is None:
            return ()
        if isinstance(cell, list):
            return tuple(cell)
        return (cell if isinstance(cell, str) else str(cell.year),)


def _estimated_bytes(encoded: Encoded) -> int:
    """Its objects' overhead, and each token's term and marks."""
    return 600 + 5 * len(encoded.marks)
