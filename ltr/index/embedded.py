"""The index that lives in the workspace: one immutable folder for each version."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from ltr.arrays import Flags, Floats, Ints, best_first
from ltr.catalog.documents import ID
from ltr.errors import DamagedError, LtrError
from ltr.index.columns import passing, standing, value_counts
from ltr.index.evidence import Evidence
from ltr.index.interface import Counts, Matches, Scope, Selection, Signature, Similarities
from ltr.index.lexical import LexicalIndex
from ltr.index.own_vectors import unit_vectors
from ltr.index.vectors import VectorIndex
from ltr.neural.encoder import QueryVector
from ltr.storage import checksum
from ltr.text.analyzer import ANALYZER_VERSION
from ltr.workspace import Workspace

MANIFEST, DOCUMENTS, EDITS = "manifest.json", "documents.parquet", "edits.json"
CACHED_MASKS = 64  # rules and popular filters; each takes a byte a document


class IndexManifest(BaseModel, frozen=True):
    format: Literal[1] = 1
    signature: Signature
    documents: int
    catalog: str  # a digest of the catalog's documents, before any edits
    edits_applied: int = 0  # the last of the service's edits that it holds
    checksums: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / MANIFEST).read_bytes())
        except (OSError, ValueError):
            raise DamagedError(f"The index in {folder} has no readable {MANIFEST}. Run `ltr index`.") from None


class EmbeddedIndex:
    def __init__(self, folder: Path) -> None:
        self.version = folder.name
        self.manifest = IndexManifest.read(folder)
        self.signature, self.edits_applied = self.manifest.signature, self.manifest.edits_applied
        try:
            self.table = pl.read_parquet(folder / DOCUMENTS, glob=False).rechunk()
            self._lexical = LexicalIndex(folder, self.signature)
            self.vectors = VectorIndex(folder, self.signature) if self.signature.encoder else None
        except (OSError, ValueError, EOFError, pl.exceptions.PolarsError) as error:
            raise DamagedError(f"The index in {folder} cannot be read ({error}). Run `ltr index`.") from None
        if self.signature.analyzer != ANALYZER_VERSION:
            raise DamagedError(f"The index in {folder} was built by another version of ltr. Run `ltr index`.")
        self._ids: list[str] = self.table[ID].to_list()
        self._row_of = {doc_id: row for row, doc_id in enumerate(self._ids)}
        self._selected = lru_cache(CACHED_MASKS)(self._select)

    def __len__(self) -> int:
        return len(self._ids)

    def __contains__(self, doc_id: str) -> bool:
        return doc_id in self._row_of

    def idf(self, term: str) -> float:
        return self._lexical.idf(term)

    def document_frequency(self, terms: Sequence[str]) -> int:
        return self._lexical.document_frequency(terms)

    def near_words(self, word: str, edits: int) -> list[str]:
        return self._lexical.near_words(word, edits)

    def recall(
        self, weights: Mapping[str, float], vector: QueryVector | None, depths: tuple[int, int], scope: Scope
    ) -> tuple[list[str], list[str]]:
        allowed = self._allowed(scope)
        by_terms = self._lexical.search(weights, depths[0], allowed).tolist()
        by_vector = self._vectors().search(vector, depths[1], allowed).tolist() if vector else []
        return [self._ids[row] for row in by_terms], [self._ids[row] for row in by_vector]

    def admit(self, ids: Sequence[str], scope: Scope) -> list[str]:
        allowed = self._allowed(scope)
        return [doc_id for doc_id in ids if doc_id in self and (allowed is None or allowed[self._row_of[doc_id]])]

    def select(self, matches: Matches | None, scope: Scope, keys: Sequence[str], count: int) -> list[str]:
        rows = np.flatnonzero(self._matching(matches, scope))
        rows = rows[best_first(self._lexical.scores(matches.weights if matches else {})[rows])]
        if keys:
            columns = self.table[list(dict.fromkeys(key.removeprefix("-") for key in keys))]
            rows = rows[best_first(standing(columns[rows], keys), count)]
        return [self._ids[row] for row in rows[:count].tolist()]

    def count(
        self, matches: Matches | None, scope: Scope, facets: Sequence[str], values: int, ids: Sequence[str]
    ) -> Counts:
        mask = self._matching(matches, scope)
        return Counts(
            total=int(mask.sum()),
            facets={column: value_counts(self.table[column].filter(mask), values) for column in facets},
            matching={doc_id for doc_id in ids if doc_id in self and mask[self._row_of[doc_id]]},
        )

    def evidence(self, ids: Sequence[str], terms: Sequence[str]) -> Evidence:
        return self._lexical.evidence(self._rows(ids), terms)

    def similarities(self, ids: Sequence[str], vector: QueryVector) -> Similarities:
        return self._vectors().similarities(self._rows(ids), vector)

    def vectors_of(self, ids: Sequence[str]) -> Floats:
        if own := self.signature.own_vectors:
            return unit_vectors(self.documents(ids), own)
        return self.vectors.first_passages(self._rows(ids)) if self.vectors else np.zeros((len(ids), 0))

    def documents(self, ids: Sequence[str]) -> pl.DataFrame:
        return self.table[self._rows(ids)]

    def sample(self, count: int, seed: int) -> pl.DataFrame:
        return self.table[np.random.default_rng(seed).permutation(len(self))[:count]]

    def _rows(self, ids: Sequence[str]) -> Ints:
        return np.array([self._row_of[doc_id] for doc_id in ids], np.int64)

    def _vectors(self) -> VectorIndex:
        if self.vectors is None:
            raise LtrError("The index has no vectors. Name an encoder in ltr.toml and run `ltr index`.")
        return self.vectors

    def _matching(self, matches: Matches | None, scope: Scope) -> Flags:
        mask = np.ones(len(self), bool)
        if matches is not None:
            mask = self._lexical.covering(matches.parts, matches.share) | self._among(matches.ids)
        return mask if (allowed := self._allowed(scope)) is None else mask & allowed

    def _allowed(self, scope: Scope) -> Flags | None:
        masks = [self._lexical.containing(phrase) for phrase in scope.required]
        masks += [~self._lexical.containing(phrase) for phrase in scope.excluded]
        masks += [~self._selected(selection) for selection in scope.hidden]
        if scope.only:
            masks.append(self._selected(scope.only))
        if scope.filter:
            masks.append(self._selected(Selection(scope.filter)))
        return np.all(masks, axis=0) if masks else None

    def _select(self, selection: Selection) -> Flags:
        return passing(self.table, selection.filter) & (self._among(selection.ids) if selection.ids else True)

    def _among(self, ids: Sequence[str]) -> Flags:
        mask = np.zeros(len(self), bool)
        mask[self._rows([doc_id for doc_id in ids if doc_id in self])] = True
        return mask


def sound_index(workspace: Workspace, version: str | None) -> EmbeddedIndex | None:
    """None if any byte is wrong, so that rebuilding mends an index instead of copying its damage."""
    try:
        return (
            EmbeddedIndex(workspace.indexes / version) if version and is_intact(workspace.indexes / version) else None
        )
    except DamagedError:
        return None


def is_intact(folder: Path) -> bool:
    try:
        return all(checksum(folder / name) == want for name, want in IndexManifest.read(folder).checksums.items())
    except (DamagedError, FileNotFoundError):
        return False


def indexed_ids(folder: Path) -> pl.Series:
    """Without loading the index; none if it is damaged."""
    try:
        return pl.read_parquet(folder / DOCUMENTS, columns=[ID], glob=False)[ID]
    except (OSError, pl.exceptions.PolarsError):
        return pl.Series(ID, dtype=pl.String)
