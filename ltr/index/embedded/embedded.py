"""The index that lives in the workspace: one immutable folder for each version."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial, reduce
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from ltr.catalog.documents import ID
from ltr.errors import LtrError
from ltr.filters import Condition
from ltr.index.embedded.columns import Columns
from ltr.index.embedded.lexical import LexicalIndex
from ltr.index.embedded.rows import Rows
from ltr.index.embedded.segments.encodings import gathered
from ltr.index.embedded.segments.segment import Segment
from ltr.index.embedded.segments.vectors import Vectors
from ltr.index.evidence import Evidence
from ltr.index.interface import (
    EVERYTHING,
    EXACT_DEPTH,
    Counts,
    IndexSearch,
    Matches,
    QueryWord,
    Scope,
    Selection,
    Similarities,
    SparseSearch,
    TermSearch,
    VectorSearch,
)
from ltr.index.manifest import LISTING, IndexManifest, opening
from ltr.index.own_vectors import unit_vectors
from ltr.neural.identity import QueryVector, Stage
from ltr.runtime.arrays import Flags, Floats, Ints

CACHED_MASKS = 64  # rules and popular filters; each takes a byte a document
TIE_BREAK = 0.25  # the most that BM25 adds to a sum of ranks, which differ by a half at least


class EmbeddedIndex:
    shortfalls: Sequence[str] = ()
    is_remote = False
    fresh_seconds = math.inf
    rows: Rows
    _last_found: tuple[list[str], Ints]  # a search asks three more things of the candidates that it recalled

    def __init__(self, folder: Path, earlier: object = None) -> None:
        """Segments that `earlier` has open are shared, so taking up an edit costs little however large the index."""
        self.folder = folder
        self.version = folder.name
        self.manifest = IndexManifest.read(folder)
        self.signature = self.manifest.signature
        self.edits_applied = self.manifest.edits_applied
        opened: dict[str, Segment] = {}
        if isinstance(earlier, EmbeddedIndex):
            opened = {segment.manifest.name: segment for segment in earlier.rows.segments}
        with opening(folder, self.manifest):
            segments: list[Segment] = []
            for each in self.manifest.segments:
                terms = sum(len(segment.names.terms) for segment in segments)
                segments.append(opened.get(each.name) or Segment(folder / each.name, each, self.signature, terms))
            self.rows = Rows(folder, segments)
            self._lexical = LexicalIndex(folder, self.rows, self.signature)
            self._columns = Columns(folder, self.rows, self.signature)
        self._last_found = [], np.zeros(0, np.int64)
        # Not a method's cache: that cycle would keep a replaced index, and its deleted files, in memory.
        self._selected = lru_cache(CACHED_MASKS)(partial(_selected, self._columns, self.rows))
        self._unselected = lru_cache(CACHED_MASKS)(partial(_unselected, self._columns, self.rows))

    def reader(self) -> Self:
        return self

    def __len__(self) -> int:
        return self.rows.count

    def __contains__(self, doc_id: str) -> bool:
        return self.rows.find_one(doc_id) >= 0

    def idf(self, term: str) -> float:
        return self._lexical.lexicon.idf(term)

    def document_frequency(self, term: str) -> int:
        return self._lexical.lexicon.frequency(term)

    def joint_frequencies(self, groups: Sequence[Sequence[str]], scope: Scope = EVERYTHING) -> list[int]:
        allowed = self._allowed(scope)
        return [self._lexical.joint_frequency(terms, allowed) for terms in groups]

    def near_words(self, word: str, edits: int) -> list[str]:
        return self._lexical.lexicon.near_words(word, edits)

    def completions(self, beginning: str) -> list[str]:
        return self._lexical.lexicon.completions(beginning)

    def fields_with(self, term: str) -> set[str]:
        return set(compress(self.signature.fields, self._lexical.lexicon.frequencies_by_field(term)))

    def recall(self, searches: Mapping[str, IndexSearch], scope: Scope) -> dict[str, list[str]]:
        allowed = self._allowed(scope)
        found: dict[str, list[str]] = {}
        row_of: dict[str, int] = {}
        for name, search in searches.items():
            if isinstance(search, TermSearch):
                rows = self._search_terms(search, allowed)
            elif isinstance(search, SparseSearch):
                rows = self._search_sparse(search, allowed)
            else:
                rows = self._search_vector(search, allowed)
            found[name] = self.rows.ids(rows)
            row_of.update(zip(found[name], rows.tolist(), strict=True))
        self._last_found = list(row_of), np.fromiter(row_of.values(), np.int64, len(row_of))
        return found

    def fetch(self, recalled: list[str], named: Sequence[str], scope: Scope) -> tuple[list[str], list[str]]:
        return recalled, self.admit(named, scope) if named else []

    def admit(self, ids: Sequence[str], scope: Scope) -> list[str]:
        allowed = self._allowed(scope)
        return [
            doc_id for doc_id, row in zip(ids, self.rows.find(ids).tolist(), strict=True) if row >= 0 and allowed[row]
        ]

    def select(
        self, matches: Matches | None, scope: Scope, keys: Sequence[str], count: int, *, in_turn: bool = False
    ) -> list[str]:
        mask = self._matching(matches, scope)
        rows = np.flatnonzero(mask)
        standing = self._columns.standing(tuple(keys), in_turn=in_turn)
        if keys and len(rows) > count > 0:  # only those that can be among the first need their ties broken
            mask = mask & (standing >= np.partition(standing[rows], -count)[-count])
            rows = np.flatnonzero(mask)
        weights = matches.weights if matches else {}
        scored, scores = self._lexical.search(weights, len(rows) if keys else count, mask)
        bm25 = np.zeros(len(self.rows.live))
        bm25[scored] = scores / (scores.max(initial=0) / TIE_BREAK)
        return self.rows.ids(self.rows.best(rows, standing[rows] + bm25[rows], count))

    def count(
        self, matches: Matches | None, scope: Scope, facets: Sequence[str], values: int, ids: Sequence[str]
    ) -> Counts:
        mask = self._matching(matches, scope)
        measures = [column for column in facets if column in self.signature.measures]
        return Counts(
            total=int(np.count_nonzero(mask)),
            facets={
                column: self._columns.value_counts(column, mask, values) for column in facets if column not in measures
            },
            extents={column: self._columns.extent(column, mask) for column in measures},
            matching={doc_id for doc_id, row in zip(ids, self.rows.find(ids), strict=True) if row >= 0 and mask[row]},
        )

    def range_counts(self, matches: Matches | None, scope: Scope, ranges: Sequence[Condition]) -> list[int]:
        return self._columns.range_counts(ranges, self._matching(matches, scope))

    def evidence(self, ids: Sequence[str], terms: Sequence[str]) -> Evidence:
        return self._lexical.evidence(self._rows(ids), terms)

    def similarities(self, ids: Sequence[str], vector: QueryVector) -> Similarities:
        query = self.signature.checked(vector)
        parts = [
            (indices, _vectors(segment).compare(own, query))
            for segment, indices, own in self.rows.split(self._rows(ids))
        ]
        best, first, titles = (
            _joined([(indices, each[number]) for indices, each in parts], (len(ids), *width))
            for number, width in enumerate([(), query.shape, query.shape])
        )
        return Similarities(best, np.vecdot(titles, query), first, titles)

    def passage_cosines(self, ids: Sequence[str], vector: QueryVector) -> list[Floats]:
        query = self.signature.checked(vector)
        located = map(self.rows.locate, self._rows(ids).tolist())
        return [_vectors(segment).passage_cosines(row, query) for segment, row in located]

    def vectors_of(self, ids: Sequence[str]) -> Floats:
        own = self.signature.own_vectors
        if own and not own.searched:
            return unit_vectors(self.documents(ids, [own.column]), own)
        if not self.signature.encoder or not len(self):
            return np.zeros((len(ids), 0))
        parts = [
            (indices, _vectors(segment).first_passages(rows))
            for segment, indices, rows in self.rows.split(self._rows(ids))
        ]
        return _joined(parts, (len(ids), _vectors(self.rows.segments[0]).size))

    def stored_vectors(self, doc_id: str) -> Floats:
        """Its title's, then each passage's."""
        segment, row = self.rows.locate(self.rows.find_one(doc_id))
        return _vectors(segment).all_of(row)

    def encodings(self, ids: Sequence[str], stage: Stage) -> tuple[Ints, Ints]:
        stores = [segment.encodings[stage] for segment in self.rows.segments]
        return gathered(stores, self.rows.starts, self._rows(ids))

    def measures(self, ids: Sequence[str]) -> Floats:
        return self._columns.measures.take(self._rows(ids), axis=0)

    def keywords(self, ids: Sequence[str], column: str) -> list[list[str]]:
        found: list[list[str]] = [[]] * len(ids)
        for segment, indices, own in self.rows.split(self._rows(ids)):
            for index, keys in zip(indices.tolist(), segment.keywords[column].keys_of(own), strict=True):
                found[index] = keys
        return found

    def fields(self, doc_id: str, columns: Sequence[str]) -> dict[str, Any]:
        roles = self.signature.columns
        row = self.rows.find_one(doc_id)
        segment, own_row = self.rows.locate(row)

        def cell(column: str) -> Any:
            if roles[column] != "number":
                return segment.documents.cell(own_row, column)
            value = self._columns.measures[row, self.signature.measures.index(column)]
            return None if np.isnan(value) else float(value)

        return {column: cell(column) for column in columns if column in roles}

    def documents(self, ids: Sequence[str], columns: Sequence[str] | None = None) -> pl.DataFrame:
        rows = self._rows(ids)
        schema = self.signature.document_schema
        names = schema.names() if columns is None else [ID, *columns]
        stored = [name for name in names if schema[name] != pl.Float64]  # numbers are kept as measures
        order = rows.argsort()
        parts = [segment.documents.frame(own, stored) for segment, _, own in self.rows.split(rows[order])]
        frame = pl.concat(parts or [schema.to_frame()[stored]])[order.argsort()]
        measures = zip(self.signature.measures, self._columns.measures[rows].T, strict=True)
        numbers = [
            pl.Series(name, values, nan_to_null=True)
            for name, values in measures
            if name in names and name not in stored
        ]
        return frame.hstack(numbers)[names]

    def sample(self, count: int, seed: int) -> pl.DataFrame:
        drawn = np.random.default_rng(seed).permutation(len(self))[:count]
        return self.documents(self.rows.ids(self.rows.by_id()[drawn]))

    @cached_property
    def listing(self) -> pl.DataFrame:
        """Of the live documents, as `Documents.listing`."""
        return pl.read_parquet(self.folder / LISTING, glob=False)

    def _search_terms(self, search: TermSearch, allowed: Flags) -> Ints:
        best = self._best_by_bm25(search.weights, search.depth, allowed)
        narrowed = list(map(self._lexical.containing, search.exact))
        if search.head:
            narrowed.append(self._with_term(search.head))
        for among in narrowed:
            more = self._best_by_bm25(search.weights, min(search.depth, EXACT_DEPTH), allowed & among)
            best = np.fromiter(dict.fromkeys(best.tolist() + more.tolist()), np.int64)
        return best

    def _best_by_bm25(self, weights: Mapping[str, float], depth: int, allowed: Flags) -> Ints:
        rows, scores = self._lexical.search(weights, depth, allowed)
        return self.rows.best(rows, scores, depth)

    def _search_vector(self, search: VectorSearch, allowed: Flags) -> Ints:
        if not len(self):
            return np.zeros(0, np.int64)
        query = self.signature.checked(search.vector)
        every_row_is_allowed = allowed is self.rows.live and len(self) == len(allowed)
        rows, cosines = [], []
        for segment, start, mask in self.rows.each(allowed):
            own_rows, own_cosines = _vectors(segment).search(
                query, search.depth, None if every_row_is_allowed else mask
            )
            rows.append(own_rows + start)
            cosines.append(own_cosines)
        return self.rows.best(np.concatenate(rows), np.concatenate(cosines), search.depth)

    def _search_sparse(self, search: SparseSearch, allowed: Flags) -> Ints:
        scores = np.zeros(len(allowed), np.float32)
        for segment, start in zip(self.rows.segments, self.rows.starts, strict=False):
            assert segment.sparse_postings
            segment.sparse_postings.add_products(search.weights, scores[start:])
        rows = np.flatnonzero((scores > 0) & allowed)
        return self.rows.best(rows, scores[rows], search.depth)

    def _rows(self, ids: Sequence[str]) -> Ints:
        asked, rows = self._last_found
        if asked != ids:
            known = len(asked) if ids[: len(asked)] == asked else 0  # other legs' candidates follow the recalled ones
            rows = np.concatenate([rows[:known], self.rows.find(ids[known:])])
            if rows.min(initial=0) < 0:
                raise KeyError(ids[int(rows.argmin())])
            self._last_found = list(ids), rows
        return rows

    def _matching(self, matches: Matches | None, scope: Scope) -> Flags:
        if matches is None:
            return self._allowed(scope)
        covering = self._lexical.covering(matches.parts, matches.share, self._allowed(scope.visible))
        masks = [*map(self._lexical.having, matches.needed), *(~self._with_term(term) for term in matches.barred)]
        return reduce(np.logical_and, masks, self._allowed(scope) & (covering | self.rows.among(matches.ids)))

    def _with_term(self, term: str) -> Flags:
        return self._lexical.having(QueryWord(1, ((term,),)))

    def _allowed(self, scope: Scope) -> Flags:
        if scope == EVERYTHING:
            return self.rows.live
        masks = [self._lexical.containing(phrase) for phrase in scope.required]
        masks += [~self._lexical.containing(phrase) for phrase in scope.excluded]
        if scope.hidden:
            masks.append(self._unselected(scope.hidden))
        if scope.only:
            masks.append(self._selected(scope.only))
        masks += [self._selected(Selection(conditions)) for conditions in (scope.filter, scope.within) if conditions]
        return reduce(np.logical_and, masks, self.rows.live)


def _selected(columns: Columns, rows: Rows, selection: Selection) -> Flags:
    mask = columns.passing(selection.filter)
    return mask & rows.among(selection.ids) if selection.ids else mask


def _unselected(columns: Columns, rows: Rows, selections: Sequence[Selection]) -> Flags:
    return ~reduce(np.logical_or, (_selected(columns, rows, selection) for selection in selections))


def _vectors(segment: Segment) -> Vectors:
    if segment.vectors is None:
        raise LtrError("The index has no vectors. Name an encoder in ltr.toml and run `ltr index`.")
    return segment.vectors


def _joined(parts: list[tuple[Ints, Floats]], shape: tuple[int, ...]) -> Floats:
    if len(parts) == 1:
        return parts[0][1]
    whole = np.empty(shape, np.float32)
    for indices, values in parts:
        whole[indices] = values
    return whole
