"""What ranking asks of an index. Nothing above this file knows how one is stored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import polars as pl

from ltr.filters import Condition, Filter
from ltr.index.evidence import Evidence
from ltr.index.signature import Signature
from ltr.neural.identity import QueryVector, Stage
from ltr.runtime.arrays import Floats, Ints
from ltr.runtime.lazy import lazy
from ltr.text.identifiers import Phrase

_MAX_KEY_BYTES = 5000  # a caller may filter by thousands of keywords, and a cache counts only its entries
_STRING_OVERHEAD_BYTES = 50  # about what Python adds to each


@dataclass(frozen=True)
class Selection:
    """The documents that pass `filter` and, if there are any `ids`, are among them."""

    filter: Filter = ()
    ids: tuple[str, ...] = ()


class Selections(tuple[Selection, ...]):
    """The documents that any of them selects. Every request hashes it, and there may be hundreds."""

    @classmethod
    def of(cls, selections: Iterable[Selection]) -> Self:
        """Those that only list ids become one."""
        every = list(selections)
        ids = tuple(doc_id for each in every if not each.filter for doc_id in each.ids)
        return cls([*(each for each in every if each.filter), *([Selection(ids=ids)] if ids else [])])

    def __hash__(self) -> int:
        return self._hash

    @lazy
    def _hash(self) -> int:
        return tuple.__hash__(self)


@dataclass(frozen=True)
class Scope:
    """Which documents may be returned."""

    filter: Filter = ()
    only: Selection | None = None
    hidden: tuple[Selection, ...] = ()
    within: Filter = ()  # of the caller's key; unlike `filter`, it keeps other documents secret
    required: tuple[Phrase, ...] = ()
    excluded: tuple[Phrase, ...] = ()

    @property
    def hides_something(self) -> bool:
        return bool(self.hidden or self.within)

    @property
    def visible(self) -> "Scope":
        """The documents that the caller may know to exist. No other may shape any part of its reply."""
        return Scope(hidden=self.hidden, within=self.within)

    @property
    def is_small(self) -> bool:
        """Whether a cache may keep it as a key."""
        keywords = (keyword for condition in self.filter + self.within for keyword in condition.keywords or ())
        return sum(len(keyword) + _STRING_OVERHEAD_BYTES for keyword in keywords) < _MAX_KEY_BYTES


EVERYTHING = Scope()
EXACT_DEPTH = 30  # the most that each of a term search's exact phrases adds


@dataclass(frozen=True)
class TermSearch:
    """The best `depth` documents by BM25, then the best that have each of `exact`.

    An identifier's parts may be so common that near misses would fill the whole depth.
    """

    weights: Mapping[str, float]  # by term
    depth: int
    exact: Sequence[Phrase] = ()
    head: str | None = None  # and the best that have this term, since a product's accessories may fill it too


@dataclass(frozen=True)
class VectorSearch:
    """The `depth` documents whose best passage is nearest."""

    vector: QueryVector
    depth: int


@dataclass(frozen=True)
class SparseSearch:
    """The `depth` documents whose learnt term weights have the largest product with the query's."""

    weights: Floats  # for each term of the model's vocabulary
    depth: int


IndexSearch = TermSearch | VectorSearch | SparseSearch


@dataclass(frozen=True)
class QueryWord:
    """One word of a query. A document has it if it has the terms of any spelling side by side."""

    weight: float
    spellings: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Matches:
    """The documents whose parts weigh at least `share` of the most that a visible one's do, and those in `ids`."""

    weights: Mapping[str, float] = field(default_factory=dict)  # for BM25, which breaks ties
    parts: tuple[QueryWord, ...] = ()
    share: float = 1
    ids: tuple[str, ...] = ()
    needed: tuple[QueryWord, ...] = ()  # by any match
    barred: tuple[str, ...] = ()  # terms that no match has


Extent = tuple[float, float]  # the least and the greatest, as `Index.measures` gives them


@dataclass(frozen=True)
class Counts:
    total: int
    facets: dict[str, list[tuple[str, int]]]  # for keyword columns
    extents: dict[str, Extent | None]  # for numbers and dates
    matching: set[str]  # of the ids that were asked about


@dataclass(frozen=True)
class Similarities:
    """Cosines to the query, and the vectors behind them."""

    best_passage: Floats
    title: Floats
    vectors: Floats  # of each document's first passage
    title_vectors: Floats


class Index(Protocol):
    @property
    def version(self) -> str: ...

    @property
    def signature(self) -> Signature: ...

    @property
    def edits_applied(self) -> int:
        """The last of the service's queued edits that it holds."""

    @property
    def is_remote(self) -> bool:
        """Whether each look-up waits for a round trip."""

    @property
    def fresh_seconds(self) -> float:
        """How long what it recalls stays true, under one version."""

    @property
    def shortfalls(self) -> Sequence[str]:
        """Which of a reader's answers were incomplete, and why."""

    def reader(self) -> "Index":
        """For one request. A remote index keeps in it what it has fetched."""

    def __len__(self) -> int: ...

    def __contains__(self, doc_id: str) -> bool: ...

    def document_frequency(self, term: str) -> int: ...

    def joint_frequencies(self, groups: Sequence[Sequence[str]], scope: Scope = EVERYTHING) -> list[int]:
        """For each group, how many documents in scope hold all of its terms."""

    def idf(self, term: str) -> float: ...

    def near_words(self, word: str, edits: int) -> list[str]:
        """The catalog's closest words within `edits`."""

    def completions(self, beginning: str) -> list[str]:
        """The commonest of the catalog's longer words that begin so."""

    def fields_with(self, term: str) -> set[str]: ...

    def recall(self, searches: Mapping[str, IndexSearch], scope: Scope) -> dict[str, list[str]]:
        """Each search's ids under its name, best first. A remote index answers them all in one round trip."""

    def fetch(self, recalled: list[str], named: Sequence[str], scope: Scope) -> tuple[list[str], list[str]]:
        """Those of each that can be ranked: `recalled` under this scope a moment ago, and `named` by a caller."""

    def admit(self, ids: Sequence[str], scope: Scope) -> list[str]:
        """Those of `ids` that exist and are in scope."""

    def select(
        self, matches: Matches | None, scope: Scope, keys: Sequence[str], count: int, *, in_turn: bool = False
    ) -> list[str]:
        """The first matches by `keys` such as `-rating`: `in_turn`, or by the sum of their ranks. None matches all."""

    def count(
        self, matches: Matches | None, scope: Scope, facets: Sequence[str], values: int, ids: Sequence[str]
    ) -> Counts: ...

    def range_counts(self, matches: Matches | None, scope: Scope, ranges: Sequence[Condition]) -> list[int]:
        """How many of the matches are in each."""

    def evidence(self, ids: Sequence[str], terms: Sequence[str]) -> Evidence: ...

    def similarities(self, ids: Sequence[str], vector: QueryVector) -> Similarities: ...

    def passage_cosines(self, ids: Sequence[str], vector: QueryVector) -> list[Floats]:
        """To each of a document's vectors but its title's. There is at least one."""

    def vectors_of(self, ids: Sequence[str]) -> Floats:
        """Unit vectors for comparing documents: the catalog's own, or else the encoder's, or else of no dimensions."""

    def encodings(self, ids: Sequence[str], stage: Stage) -> tuple[Ints, Ints]:
        """The documents' records under an optional encoder, one document after another, and how many each has."""

    def measures(self, ids: Sequence[str]) -> Floats:
        """[document, the signature's `measures`]. A date is in microseconds from 1970, and a blank is NaN."""

    def keywords(self, ids: Sequence[str], column: str) -> list[list[str]]:
        """Each document's, in lower case, with the categories above them."""

    def fields(self, doc_id: str, columns: Sequence[str]) -> dict[str, Any]:
        """Those of the columns that it stores. For a few documents this is far quicker than `documents`."""

    def documents(self, ids: Sequence[str], columns: Sequence[str] | None = None) -> pl.DataFrame: ...

    def sample(self, count: int, seed: int) -> pl.DataFrame:
        """Up to `count` documents, drawn evenly."""
