"""All that ranking needs of a document but its vectors, as 64-bit words that are stored with it on the cluster.

In order: its measures as doubles, the size of each field and of its title, each token, and the title's letters.
A token is its term's key and its marks. A term's number would not do: it belongs to one index version, and a
server may be a version behind the cluster.
"""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.index.embedded.segments.tokens import Analysed
from ltr.index.lexicon import SPARE_NUMBERS, spare_number
from ltr.index.signature import Signature
from ltr.runtime.arrays import Floats, Ints
from ltr.runtime.kernels import kernel
from ltr.text.analyzer import OVERLAY, SPELLING_LETTERS

_WORD = np.dtype("<i8")
_MARK_BITS = 8


def term_key(term: str) -> int:
    """55 bits, so that two of ten million terms share one in about a thousand catalogs."""
    digest = hashlib.blake2b(term.encode(errors="replace"), digest_size=5).digest()
    return (int.from_bytes(digest) >> 1) * SPARE_NUMBERS + spare_number(term)


def write_term_keys(folder: Path, terms: Sequence[str]) -> None:
    """`terms` is by number. Beside the frequencies, which tell those that no live document has."""
    keys = np.fromiter(map(term_key, terms), np.int64, len(terms))
    table = np.full(2 << len(keys).bit_length(), -1, np.int32)  # at most half full
    _fill(table, keys, np.flatnonzero(load_array(folder, "frequencies")[:, -1]))
    np.save(folder / "term_keys.npy", keys)
    np.save(folder / "term_table.npy", table)


class Packing:
    def __init__(self, folder: Path, signature: Signature) -> None:
        self._keys = load_array(folder, "term_keys")
        self._table = load_array(folder, "term_table")
        self._measures = len(signature.measures)
        self._fields = len(signature.fields)
        self._blank = np.full(self._measures, np.nan, "<f8").tobytes() + np.zeros(self._fields + 1, _WORD).tobytes()

    def pack(self, index: EmbeddedIndex, ids: Sequence[str]) -> Iterator[bytes]:
        evidence = index.evidence(ids, [])
        tokens = evidence.tokens
        words = self._keys[tokens.term] << _MARK_BITS | tokens.marks
        sizes = np.bincount(tokens.cell, minlength=len(ids) * self._fields).reshape(len(ids), self._fields)
        for row, measures in enumerate(index.measures(ids).astype("<f8")):
            letters = np.trim_zeros(evidence.titles[row], "b")
            own = words[evidence.starts[row] : evidence.starts[row + 1]]
            yield measures.tobytes() + np.concatenate([sizes[row], [len(letters)], own, letters], dtype=_WORD).tobytes()

    def measures(self, documents: Sequence[bytes]) -> Floats:
        """Here and below, an empty one is a document that is gone."""
        size = self._measures * _WORD.itemsize
        joined = bytearray().join([(each or self._blank)[:size] for each in documents])
        return np.frombuffer(joined, "<f8").reshape(len(documents), self._measures)

    def analysed(self, documents: Sequence[bytes]) -> Analysed:
        """With this version's numbers, as `Lexicon.any_number` gives them."""
        words = np.frombuffer(b"".join([each or self._blank for each in documents]), _WORD)
        return Analysed(*_unpacked(words, len(documents), self._measures, self._fields, self._keys, self._table))


@kernel
def _fill(table: Ints, keys: Ints, numbers: Ints) -> None:
    """A hash table with linear probing."""
    last = len(table) - 1
    for number in numbers:
        slot = keys[number] & last
        while table[slot] >= 0:
            slot = (slot + 1) & last
        table[slot] = number


@kernel
def _unpacked(
    words: Ints, documents: int, measures: int, fields: int, keys: Ints, table: Ints
) -> tuple[tuple[Ints, Ints, Ints, Ints], Floats, tuple[Ints, Ints]]:
    offsets = np.zeros(documents + 1, np.int64)
    terms = np.empty(len(words), np.int32)
    field_of = np.empty(len(words), np.uint16)
    marks = np.empty(len(words), np.uint8)
    lengths = np.zeros((documents, fields), np.float32)
    title_offsets = np.zeros(documents + 1, np.int64)
    letters = np.empty(len(words), np.uint32)
    last = len(table) - 1
    at = token = 0
    for document in range(documents):
        sizes = words[at + measures : at + measures + fields + 1]
        at += measures + fields + 1
        if len(sizes) <= fields or sizes.min() < 0 or sizes[fields] > SPELLING_LETTERS or at + sizes.sum() > len(words):
            raise ValueError("A document on the cluster is damaged")
        for field in range(fields):
            placed = 0
            for word in words[at : at + sizes[field]]:
                key = word >> _MARK_BITS
                slot = key & last
                while table[slot] >= 0 and keys[table[slot]] != key:
                    slot = (slot + 1) & last
                terms[token] = table[slot] if table[slot] >= 0 else len(keys) + key % SPARE_NUMBERS
                field_of[token] = field
                marks[token] = word & 0xFF
                placed += word & OVERLAY == 0
                token += 1
            lengths[document, field] = placed
            at += sizes[field]
        offsets[document + 1] = token
        title_offsets[document + 1] = title_offsets[document] + sizes[fields]
        for letter in range(sizes[fields]):
            letters[title_offsets[document] + letter] = words[at + letter]
        at += sizes[fields]
    return (offsets, terms, field_of, marks), lengths, (title_offsets, letters)
