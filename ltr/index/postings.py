"""Writing the inverted index. Only documents whose text changed are analysed."""

from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ltr.arrays import Ints, spans
from ltr.batches import write_parquet
from ltr.catalog.documents import ID
from ltr.index import bm25
from ltr.index.interface import Signature
from ltr.index.lexical import field_values, load_array
from ltr.progress import track
from ltr.text.analyzer import OVERLAY, VALUE_START, tokens_of, whole_term, words_of
from ltr.text.identifiers import is_identifier


@dataclass(frozen=True)
class _Tokens:
    terms: list[str]
    words: set[str]  # as spelt, for correcting queries
    term_of: Ints
    marks_of: Ints
    cell_of: Ints  # row * number of fields + field


def write_lexical(
    folder: Path, documents: pl.DataFrame, signature: Signature, earlier: Path | None, rows: Ints
) -> None:
    """`rows` gives each document's row in the `earlier` index, or -1 if it has none with the same text."""
    from scipy import sparse

    fields, size = signature.fields, documents.height
    kept = _carried_over(earlier, rows, len(fields))
    new = _analysed(documents, np.flatnonzero(rows < 0), signature, kept.terms)
    cell_of = np.concatenate([kept.cell_of, new.cell_of])
    order = np.argsort(cell_of, kind="stable")
    cell_of, marks_of = cell_of[order], np.concatenate([kept.marks_of, new.marks_of])[order]
    term_of = np.concatenate([kept.term_of, new.term_of])[order]
    in_use = np.bincount(term_of, minlength=len(new.terms)) > 0
    terms, term_of = pl.Series("term", new.terms, pl.String).filter(in_use), (in_use.cumsum() - 1)[term_of]

    row_of, field_of = np.divmod(cell_of, len(fields))
    boosted = bm25.boosts_of(signature.bm25, fields)[field_of].astype(np.float32)
    postings = sparse.csr_array((boosted, (term_of, row_of)), shape=(len(terms), size))
    in_cells = sparse.csr_array((boosted, (term_of, cell_of)), shape=(len(terms), size * len(fields))).tocoo()
    frequencies = np.bincount(in_cells.row * len(fields) + in_cells.col % len(fields), None, len(terms) * len(fields))
    lengths = np.bincount(cell_of[marks_of & OVERLAY == 0], minlength=size * len(fields))
    arrays = {
        "token_terms": term_of.astype(np.int32),
        "token_marks": marks_of,
        "token_fields": field_of.astype(np.uint16),
        "token_offsets": np.searchsorted(row_of, np.arange(size + 1)),
        "lengths": lengths.reshape(-1, len(fields)).astype(np.float32),
        "posting_offsets": postings.indptr.astype(np.int64),
        "posting_rows": postings.indices.astype(np.int32),
        "posting_counts": postings.data,
        "field_frequencies": frequencies.reshape(-1, len(fields)).astype(np.int32),
    }
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    write_parquet(folder / "terms.parquet", terms.to_frame())
    gone = {new.terms[number] for number in np.flatnonzero(~in_use)}
    words = sorted(word for word in kept.words | new.words if not gone or whole_term(word) not in gone)
    write_parquet(folder / "words.parquet", pl.DataFrame({"word": words}, {"word": pl.String}))


def _carried_over(earlier: Path | None, rows: Ints, fields: int) -> _Tokens:
    kept = np.flatnonzero(rows >= 0)
    if earlier is None or not len(kept):
        return _Tokens([], set(), np.zeros(0, np.int32), np.zeros(0, np.uint8), np.zeros(0, np.int64))
    places, owners = spans(load_array(earlier, "token_offsets"), rows[kept])
    return _Tokens(
        terms=pl.read_parquet(earlier / "terms.parquet", glob=False)["term"].to_list(),
        words=set(pl.read_parquet(earlier / "words.parquet", glob=False)["word"]),
        term_of=load_array(earlier, "token_terms")[places],
        marks_of=load_array(earlier, "token_marks")[places],
        cell_of=kept[owners] * fields + load_array(earlier, "token_fields")[places],
    )


def _analysed(documents: pl.DataFrame, rows: Ints, signature: Signature, known_terms: list[str]) -> _Tokens:
    terms = {term: number for number, term in enumerate(known_terms)}
    spelled: dict[str, tuple[array[int], bytes]] = {}
    tokens, marks, cell_ends = array("i"), bytearray(), [0]

    def add(text: str) -> None:
        start = len(marks)
        for word in words_of(text):
            if word not in spelled:
                parts = tokens_of(word)
                numbers = array("i", [terms.setdefault(token.term, len(terms)) for token in parts])
                spelled[word] = numbers, bytes(token.marks for token in parts)
            tokens.extend(spelled[word][0])
            marks.extend(spelled[word][1])
        if len(marks) > start:
            marks[start] |= VALUE_START

    fields, chosen = signature.fields, documents[rows]
    id_field = fields.index(signature.title or fields[0])
    texts = pl.DataFrame([chosen[ID], *(field_values(chosen, signature, field) for field in fields)])
    for doc_id, *cells in track(texts.iter_rows(), "Analysing", texts.height):
        for field, values in enumerate(cells):
            for value in values:
                add(value)
            # An id that is a code, such as a SKU, finds its document when typed whole.
            if field == id_field and len(words := words_of(doc_id)) == 1 and is_identifier(words[0]):
                tokens.append(terms.setdefault(whole_term(words[0]), len(terms)))
                marks.append(OVERLAY)
            cell_ends.append(len(tokens))
    return _Tokens(
        terms=list(terms),
        words={word for word in spelled if word.isascii() and word.isalpha()},
        term_of=np.array(tokens, np.int32),
        marks_of=np.array(marks, np.uint8),
        cell_of=np.repeat((rows[:, None] * len(fields) + np.arange(len(fields))).ravel(), np.diff(cell_ends)),
    )
