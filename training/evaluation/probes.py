"""A check that needs no judgments: does a document come back for its own identifier or rare word?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from ltr.catalog.documents import ID
from ltr.index.document_text import field_values
from ltr.index.interface import Index
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker
from ltr.runtime.progress import track
from ltr.text.analyzer import WORD, tokens_of, whole_term
from ltr.text.folding import HAN, normalize
from ltr.text.identifiers import is_identifier

ProbeKind = Literal["identifier", "rare term"]

PROBES_A_KIND = 200
_DOCUMENTS_READ = 3000
_MIN_RARE_LETTERS = 5
_MISSES_KEPT = 10


@dataclass(frozen=True)
class Probe:
    kind: ProbeKind
    query: str
    doc_id: str


class Miss(BaseModel, frozen=True):
    query: str
    expected: str
    rank: int | None


class ProbeScores(BaseModel, frozen=True):
    probes: int
    first: float
    first_page: float
    misses: list[Miss]


def draw_probes(index: Index, count: int = PROBES_A_KIND) -> list[Probe]:
    """Words that exactly one document has, as that document spells them; one of each kind at most from each."""
    documents = index.sample(_DOCUMENTS_READ, seed=0)
    columns = [field_values(documents, index.signature, field).to_list() for field in index.signature.fields]
    probes: dict[ProbeKind, dict[str, Probe]] = {"identifier": {}, "rare term": {}}
    for doc_id, *cells in zip(documents[ID], *columns, strict=True):
        for kind, query, term in _searchable_words(" ".join(value for cell in cells for value in cell)):
            if len(probes[kind]) < count and doc_id not in probes[kind] and index.document_frequency(term) == 1:
                probes[kind][doc_id] = Probe(kind, query, doc_id)
        if all(len(drawn) == count for drawn in probes.values()):
            break
    return [probe for drawn in probes.values() for probe in drawn.values()]


def _searchable_words(text: str) -> Iterator[tuple[ProbeKind, str, str]]:
    for typed in dict.fromkeys(WORD.findall(text)):
        word = normalize(typed)
        if HAN.match(word):
            yield from (("rare term", token.term, token.term) for token in tokens_of(word) if len(token.term) == 2)
        elif is_identifier(word):
            yield "identifier", typed, whole_term(word)
        elif word.isalpha() and len(word) >= _MIN_RARE_LETTERS:
            yield "rare term", typed, whole_term(word)


def run_probes(cascade: Cascade, probes: list[Probe], ranker: Ranker = "auto") -> dict[ProbeKind, ProbeScores]:
    found: dict[ProbeKind, list[Miss]] = {}
    for probe in track(probes, "Probing"):
        candidates = cascade.retriever.gather(probe.query)
        ids = [candidates.ids[i] for i in cascade.rank(candidates, ranker).order]
        rank = ids.index(probe.doc_id) + 1 if probe.doc_id in ids else None
        found.setdefault(probe.kind, []).append(Miss(query=probe.query, expected=probe.doc_id, rank=rank))
    return {
        kind: ProbeScores(
            probes=len(results),
            first=sum(result.rank == 1 for result in results) / len(results),
            first_page=sum(result.rank is not None and result.rank <= 10 for result in results) / len(results),
            misses=[result for result in results if result.rank != 1][:_MISSES_KEPT],
        )
        for kind, results in found.items()
    }
