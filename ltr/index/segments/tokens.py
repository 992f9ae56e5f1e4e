"""Analysing a segment's documents, and writing their tokens in order."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from ltr.batches import write_parquet
from ltr.catalog.documents import ID
from ltr.index.interface import Signature
from ltr.index.passages import field_values
from ltr.index.segments.arrays import Append, growing_array, growing_offsets
from ltr.text.analyzer import OVERLAY, VALUE_START, WORD_START, plain_spelling, tokens_of, whole_term, words_of
from ltr.text.identifiers import is_identifier

_REMEMBERED_LENGTH, _REMEMBERED = 40, 500_000  # words and short values come again; Chinese sentences do not


class _Analyser:
    def __init__(self, earlier_terms: Sequence[dict[str, int]]) -> None:
        self._earlier, self._first = earlier_terms, sum(map(len, earlier_terms))
        self.terms: dict[str, int] = {}  # those that no earlier segment has
        self.words: set[str] = set()  # as spelt, for correcting queries
        self._encoded: dict[str, tuple[bytes, bytes]] = {}

    def number_of(self, term: str) -> int:
        for known in self._earlier:
            if term in known:
                return known[term]
        return self.terms.setdefault(term, self._first + len(self.terms))

    def encode(self, text: str) -> tuple[bytes, bytes]:
        """The terms' numbers and their marks. No word reaches across a space, so each piece is analysed once."""
        pieces = [
            self._encoded.get(piece) or self._encode_piece(piece) for piece in text.replace(" & ", " and ").split(" ")
        ]
        return b"".join([terms for terms, _ in pieces]), b"".join([marks for _, marks in pieces])

    def _encode_piece(self, piece: str) -> tuple[bytes, bytes]:
        words = words_of(piece)
        self.words.update(word for word in words if word.isascii() and word.isalpha())
        tokens = [token for word in words for token in tokens_of(word)]
        encoded = (
            array("i", [self.number_of(token.term) for token in tokens]).tobytes(),
            bytes(token.marks for token in tokens),
        )
        if len(piece) <= _REMEMBERED_LENGTH and len(self._encoded) < _REMEMBERED:
            self._encoded[piece] = encoded
        return encoded


@contextmanager
def writing_tokens(folder: Path, signature: Signature, earlier_terms: Sequence[dict[str, int]]) -> Iterator[Append]:
    """A term has one number throughout an index: that which the first segment to have it gave it."""
    analyser, fields = _Analyser(earlier_terms), signature.fields
    kinds = {"token_terms": np.int32, "token_marks": np.uint8, "token_fields": np.uint16, "title_letters": np.uint32}
    with ExitStack() as files:
        write = {name: files.enter_context(growing_array(folder, name, kind)) for name, kind in kinds.items()}
        write |= {
            name: files.enter_context(growing_offsets(folder, name)) for name in ("token_offsets", "title_offsets")
        }
        write["lengths"] = files.enter_context(growing_array(folder, "lengths", np.float32, len(fields)))

        def append(documents: pl.DataFrame) -> None:
            terms, marks, ends = _analysed(documents, signature, analyser)
            sizes, marks_of = np.diff(ends, prepend=0), np.frombuffer(marks, np.uint8)
            placed = np.append(0, np.cumsum(marks_of & OVERLAY == 0))[ends]
            titles = documents[signature.title].fill_null("") if signature.title else [""] * documents.height
            spellings = list(map(plain_spelling, titles))
            write["token_terms"](np.frombuffer(terms, np.int32))
            write["token_marks"](marks_of)
            write["token_fields"](np.repeat(np.tile(np.arange(len(fields), dtype=np.uint16), documents.height), sizes))
            write["token_offsets"](sizes.reshape(-1, len(fields)).sum(axis=1))
            write["lengths"](np.diff(placed, prepend=0).reshape(-1, len(fields)))
            write["title_letters"](np.frombuffer("".join(spellings).encode("utf-32-le"), np.uint32))
            write["title_offsets"](list(map(len, spellings)))

        yield append
    write_parquet(folder / "terms.parquet", pl.DataFrame({"term": list(analyser.terms)}, {"term": pl.String}))
    write_parquet(folder / "words.parquet", pl.DataFrame({"word": sorted(analyser.words)}, {"word": pl.String}))


def _analysed(
    documents: pl.DataFrame, signature: Signature, analyser: _Analyser
) -> tuple[bytearray, bytearray, list[int]]:
    """Terms, marks, and where each field of each document ends."""
    terms, marks, ends = bytearray(), bytearray(), []
    id_field = signature.fields.index(signature.title or signature.fields[0])
    texts = pl.DataFrame([documents[ID], *(field_values(documents, signature, field) for field in signature.fields)])
    for doc_id, *cells in texts.iter_rows():
        for field, values in enumerate(cells):
            for value in values:
                start, (its_terms, its_marks) = len(marks), analyser.encode(value)
                if its_marks:
                    terms += its_terms
                    marks += its_marks
                    marks[start] |= VALUE_START
            # An id that is a code, such as a SKU, finds its document when typed whole.
            if field == id_field and len(words := words_of(doc_id)) == 1 and is_identifier(words[0]):
                terms += array("i", [analyser.number_of(whole_term(words[0]))]).tobytes()
                marks.append(OVERLAY | WORD_START)
            ends.append(len(marks))
    return terms, marks, ends
