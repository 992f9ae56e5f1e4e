"""Each document's tokens in order, so that a few hundred candidates' counts, phrases and features are one gather."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ltr.catalog.documents import ID
from ltr.index.document_text import field_values
from ltr.index.embedded.segments.mapped_arrays import Append, growing_array, growing_offsets, load_array
from ltr.index.evidence import Tokens
from ltr.index.signature import Signature
from ltr.runtime.arrays import Floats, Ints
from ltr.runtime.kernels import kernel
from ltr.runtime.prefetch import AHEAD, prefetch
from ltr.storage.batches import write_parquet
from ltr.text.accessories import roles_in
from ltr.text.analyzer import (
    NO_WORDS,
    OVERLAY,
    PASSAGE_START,
    VALUE_START,
    WORD_START,
    Token,
    analyze_piece,
    form_code,
    pieces_of,
    plain_spelling,
    whole_form,
    whole_term,
    words_of,
)
from ltr.text.identifiers import is_identifier
from ltr.text.passages import passages_of

_MAX_CACHED_LENGTH = 40  # words and short values come again; Chinese sentences do not
_CACHE_SIZE = 500_000
_FILTER_SIZE = 1024  # a power of two: a term's low bits say at once that most terms are not wanted

Forward = tuple[Ints, Ints, Ints, Ints]  # each document's offset, and each token's term, field and marks
_Piece = tuple[bytes, bytes, bytes]  # as in `Encoded`


class Analysed(NamedTuple):
    forward: Forward
    lengths: Floats  # [document, field]
    titles: tuple[Ints, Ints]  # each document's offset, and the code points of its title's `plain_spelling`


class Encoded(NamedTuple):
    """One document."""

    terms: bytes  # their numbers, as int32
    marks: bytes
    forms: bytes  # their `form_code`s, as uint16
    sizes: list[int]  # [field]
    title: str


class Analyser:
    def __init__(
        self, signature: Signature, number_of: Callable[[str], int], remembered: int, words: set[str] | None = None
    ) -> None:
        """The words that it meets are added to `words` as they are spelt, for correcting queries."""
        self._number_of = number_of
        self._words = words
        self._pieces: dict[str, _Piece] = {}
        self._cache_size = remembered
        self._title = signature.fields.index(signature.title) if signature.title else None
        self._texts = {signature.fields.index(column) for column in signature.searched("text")}

    def encode(self, doc_id: str, cells: Sequence[Sequence[str]]) -> Encoded:
        """`cells` has the values of each of the signature's fields."""
        terms = bytearray()
        marks = bytearray()
        forms = bytearray()
        sizes = []
        for field, values in enumerate(cells):
            before = len(marks)
            for value in values:
                start = len(marks)
                for pieces in self._passages(value, field):
                    passage_start = len(marks)
                    terms += b"".join([piece[0] for piece in pieces])
                    marks += b"".join([piece[1] for piece in pieces])
                    forms += b"".join([piece[2] for piece in pieces])
                    if field in self._texts:
                        marks[passage_start] |= PASSAGE_START
                if len(marks) > start:
                    marks[start] |= VALUE_START
            # An id that is a code, such as a SKU, finds its document when typed whole.
            if field == (self._title or 0):
                words = words_of(doc_id)
                if len(words) == 1 and is_identifier(words[0]):
                    code = self._encoded([Token(whole_term(words[0]), OVERLAY | WORD_START, whole_form(words[0]))])
                    terms += code[0]
                    marks += code[1]
                    forms += code[2]
            sizes.append(len(marks) - before)
        title = "" if self._title is None else plain_spelling("".join(cells[self._title]))
        return Encoded(bytes(terms), bytes(marks), bytes(forms), sizes, title)

    def _passages(self, value: str, field: int) -> Iterator[list[_Piece]]:
        """Any value but a text is one."""
        if field == self._title:
            yield [*self._pieces_in(value), self._encoded(roles_in(value))]
        elif field not in self._texts:
            yield self._pieces_in(value)
        else:
            for start, end in pairwise([*(passage.start for passage in passages_of(value)), len(value)]):
                pieces = self._pieces_in(value[start:end])
                has_words = any(marks for _, marks, _ in pieces)
                yield pieces if has_words else [self._encoded([Token(NO_WORDS, OVERLAY)])]

    def _pieces_in(self, text: str) -> list[_Piece]:
        return [self._pieces.get(each) or self._piece(each) for each in pieces_of(text)]

    def _piece(self, piece: str) -> _Piece:
        if self._words is not None:
            self._words.update(word for word in words_of(piece) if word.isascii() and word.isalpha())
        encoded = self._encoded(analyze_piece(piece))
        if len(piece) <= _MAX_CACHED_LENGTH:
            if len(self._pieces) >= self._cache_size:
                self._pieces.clear()  # the common ones are soon back
            self._pieces[piece] = encoded
        return encoded

    def _encoded(self, tokens: Sequence[Token]) -> _Piece:
        return (
            array("i", [self._number_of(token.term) for token in tokens]).tobytes(),
            bytes(token.marks for token in tokens),
            array("H", [form_code(token.form) for token in tokens]).tobytes(),
        )


def joined(documents: Sequence[Encoded], fields: int) -> Analysed:
    terms = np.frombuffer(b"".join([each.terms for each in documents]), np.int32)
    marks = np.frombuffer(b"".join([each.marks for each in documents]), np.uint8)
    sizes = np.array([each.sizes for each in documents], np.int64).ravel()
    ends = np.append(0, sizes.cumsum())
    field_of = np.repeat(np.tile(np.arange(fields, dtype=np.uint16), len(documents)), sizes)
    lengths = np.diff(np.append(0, np.cumsum(marks & OVERLAY == 0))[ends]).reshape(-1, fields)
    letters = np.frombuffer("".join([each.title for each in documents]).encode("utf-32-le"), np.uint32)
    title_ends = np.cumsum([0, *(len(each.title) for each in documents)])
    forward = (ends[::fields].copy(), terms, field_of, marks)
    return Analysed(forward, lengths.astype(np.float32), titles=(title_ends, letters))


def load_analysed(folder: Path) -> Analysed:
    offsets, terms, fields, marks = (
        load_array(folder, f"token_{name}") for name in ("offsets", "terms", "fields", "marks")
    )
    titles = load_array(folder, "title_offsets"), load_array(folder, "title_letters")
    return Analysed((offsets, terms, fields, marks), load_array(folder, "lengths"), titles)


@contextmanager
def writing_tokens(folder: Path, signature: Signature, earlier_terms: Sequence[Mapping[str, int]]) -> Iterator[Append]:
    """A term has one number throughout an index: that which the first segment to have it gave it."""
    first = sum(map(len, earlier_terms))
    new_terms: dict[str, int] = {}
    words: set[str] = set()
    fields = signature.fields

    def number_of(term: str) -> int:
        for known in earlier_terms:
            if term in known:
                return known[term]
        return new_terms.setdefault(term, first + len(new_terms))

    analyser = Analyser(signature, number_of, _CACHE_SIZE, words)
    kinds = {
        "token_terms": np.int32,
        "token_marks": np.uint8,
        "token_fields": np.uint16,
        "token_forms": np.uint16,
        "title_letters": np.uint32,
    }
    with ExitStack() as files:
        write = {name: files.enter_context(growing_array(folder, name, kind)) for name, kind in kinds.items()}
        write |= {
            name: files.enter_context(growing_offsets(folder, name)) for name in ("token_offsets", "title_offsets")
        }
        write["lengths"] = files.enter_context(growing_array(folder, "lengths", np.float32, len(fields)))

        def append(documents: pl.DataFrame) -> None:
            texts = pl.DataFrame([documents[ID], *(field_values(documents, signature, field) for field in fields)])
            encoded = [analyser.encode(doc_id, cells) for doc_id, *cells in texts.iter_rows()]
            analysed = joined(encoded, len(fields))
            offsets, terms, field_of, marks = analysed.forward
            title_offsets, letters = analysed.titles
            write["token_terms"](terms)
            write["token_marks"](marks)
            write["token_forms"](np.frombuffer(b"".join([each.forms for each in encoded]), np.uint16))
            write["token_fields"](field_of)
            write["token_offsets"](np.diff(offsets))
            write["lengths"](analysed.lengths)
            write["title_letters"](letters)
            write["title_offsets"](np.diff(title_offsets))

        yield append
    write_parquet(folder / "terms.parquet", pl.DataFrame({"term": list(new_terms)}, {"term": pl.String}))
    write_parquet(folder / "words.parquet", pl.DataFrame({"word": sorted(words)}, {"word": pl.String}))


@kernel
def gather_tokens(
    forward: Forward,
    rows: Ints,
    documents: Ints,
    starts: Ints,
    wanted: Ints,
    slots: Ints,
    idf: Floats,
    tokens: Tokens,
    counts: Floats,
) -> None:
    """Copy `rows` into `tokens`, as these `documents` and from their `starts`, and count the sorted `wanted` terms."""
    offsets, terms, field_of, marks = forward
    to_cell, to_term, to_slot, to_marks, to_idf = tokens
    maybe_wanted = np.zeros(_FILTER_SIZE, np.bool_)
    for term in wanted:
        maybe_wanted[term & (_FILTER_SIZE - 1)] = True
    for number, row in enumerate(rows):
        soon = rows[min(number + AHEAD, len(rows) - 1)]
        prefetch(terms, offsets[soon], offsets[soon + 1])
        prefetch(field_of, offsets[soon], offsets[soon + 1])
        prefetch(marks, offsets[soon], offsets[soon + 1])
        document = documents[number]
        start, end = offsets[row], offsets[row + 1]
        out_start, out_end = starts[document], starts[document + 1]
        # An array at a time, and through slices, so that each loop is one that the compiler can vectorise.
        row_terms = terms[start:end]
        row_fields = field_of[start:end]
        row_marks = marks[start:end]
        out_cells = to_cell[out_start:out_end]
        out_terms = to_term[out_start:out_end]
        out_slots = to_slot[out_start:out_end]
        out_marks = to_marks[out_start:out_end]
        out_idf = to_idf[out_start:out_end]
        for i in range(len(row_terms)):
            out_terms[i] = row_terms[i]
            out_slots[i] = -1
        for i in range(len(row_terms)):
            out_cells[i] = document * counts.shape[1] + row_fields[i]
            out_marks[i] = row_marks[i]
        for i in range(len(row_terms)):
            term = row_terms[i]
            out_idf[i] = idf[np.uint32(term)]
            if maybe_wanted[term & (_FILTER_SIZE - 1)]:
                at = np.searchsorted(wanted, term)
                if at < len(wanted) and wanted[at] == term:
                    out_slots[i] = slots[at]
                    counts[document, row_fields[i], slots[at]] += 1


@kernel
def gather_outlines(
    offsets: Ints,
    lengths: Floats,
    title_offsets: Ints,
    letters: Ints,
    rows: Ints,
    documents: Ints,
    to_sizes: Ints,
    to_lengths: Floats,
    to_titles: Ints,
) -> None:
    """Copy the token counts, field lengths and titles of `rows`. A document's count goes at the index after its own."""
    for row in rows:  # all at once, so that their waits for memory overlap
        prefetch(offsets, row, row + 1)
        prefetch(lengths, row, row + 1)
        prefetch(letters, title_offsets[row], title_offsets[row + 1])
    for number, row in enumerate(rows):
        document = documents[number]
        to_sizes[document + 1] = offsets[row + 1] - offsets[row]
        for field in range(lengths.shape[1]):
            to_lengths[document, field] = lengths[row, field]
        for i in range(title_offsets[row + 1] - title_offsets[row]):
            to_titles[document, i] = letters[title_offsets[row] + i]
