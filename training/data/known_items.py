"""Generated searches for documents that the log says little about, by name and by a few rare words.

The gate asks some of them, since held-out clicks can only judge where there are clicks. Training learns from others.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ltr.catalog.documents import ID
from ltr.index.document_text import field_values
from ltr.index.interface import Index
from ltr.ranking.candidates import WHOLE, Candidates
from ltr.runtime.arrays import Flags
from ltr.text.analyzer import phrase_of, words_of
from ltr.text.folding import HAN
from ltr.text.identifiers import FUNCTION_WORDS
from ltr.text.query import query_key
from ltr.training.data.splits import Purpose, Splits

DOCUMENTS_READ = 4000
FEW_CLICKS = 2
PROBED_UNCLICKED = 160
PROBED_NEWEST = 30
PROBED_A_CATEGORY = 24
MAX_CATEGORIES = 8
LARGE_CATEGORY = 0.05  # of the catalog; a value that nearly all documents have is no category either
MAX_NAME_WORDS = 20
MOST_RARE_WORDS = 3
HAN_WORD = 4  # characters, about two words
UNRELATED_COVERAGE = 0.5  # of the query's IDF; between this and all of it, nobody can say what is relevant


@dataclass(frozen=True)
class KnownItem:
    query: str
    form: Literal["name", "rare words"]
    groups: tuple[str, ...] = ()  # which kinds of document it asks for

    def answers(self, candidates: Candidates) -> Flags:
        """Those with the name, or with all the words. A model may order them as it likes."""
        title = candidates.title_field
        if self.form == "name" and title is not None:
            return np.asarray(candidates.matched[:, title].all(axis=1) & (candidates.named_share[:, title] > WHOLE))
        return candidates.has_all_terms

    def rivals(self, candidates: Candidates) -> Flags:
        """Those that are plainly worse answers."""
        if self.form == "name":
            return ~candidates.has_all_terms & ~self.answers(candidates)
        return candidates.coverage < UNRELATED_COVERAGE


@dataclass(frozen=True)
class KnownItems:
    probes: list[KnownItem]
    for_training: list[KnownItem]  # for other documents than the probes'


def draw_known_items(index: Index, clicks: Mapping[str, int], asked: Collection[str], splits: Splits) -> KnownItems:
    """`clicks` is by document. No query is among the keys that were really `asked`, whose own evidence is better."""
    documents = index.sample(DOCUMENTS_READ, seed=splits.seed)
    items = dict(_items(index, documents, asked, splits))
    in_order = splits.sample(items, len(items))
    unclicked_first = sorted(in_order, key=lambda doc_id: clicks.get(doc_id, 0) > FEW_CLICKS)
    for_gate = unclicked_first[::2]

    unclicked = [doc_id for doc_id in for_gate if clicks.get(doc_id, 0) <= FEW_CLICKS]
    groups = {"documents with few clicks": unclicked[:PROBED_UNCLICKED]}
    for column in index.signature.named("date")[:1]:
        dated = documents.filter(pl.col(ID).is_in(for_gate)).drop_nulls(column).sort(column, ID, descending=True)
        groups["the newest documents"] = dated[ID][:PROBED_NEWEST].to_list()
    for name, members in _large_categories(index, documents):
        groups[name] = [doc_id for doc_id in for_gate if doc_id in members][:PROBED_A_CATEGORY]

    probes = []
    for doc_id in for_gate:
        if its_groups := tuple(name for name, members in groups.items() if doc_id in members):
            probes.append(KnownItem(items[doc_id].query, items[doc_id].form, its_groups))
    return KnownItems(probes, [items[doc_id] for doc_id in unclicked_first[1::2]])


def _items(
    index: Index, documents: pl.DataFrame, asked: Collection[str], splits: Splits
) -> Iterator[tuple[str, KnownItem]]:
    signature = index.signature
    fields = [*signature.searched("title"), *signature.searched("text")]
    if not fields:
        return
    taken = set()
    for doc_id, values in zip(documents[ID], field_values(documents, signature, fields[0]).to_list(), strict=True):
        words = words_of(" ".join(values or ())[:500])
        draw = splits.draw(doc_id, Purpose.KNOWN_ITEM)
        if draw % 2 and signature.title and len(words) <= MAX_NAME_WORDS:
            item = KnownItem(" ".join(words), "name")
        else:
            item = KnownItem(_rare_words(index, words, 1 + draw // 2 % MOST_RARE_WORDS), "rare words")
        key = query_key(item.query)
        if key and key not in asked and key not in taken:
            taken.add(key)
            yield doc_id, item


def _rare_words(index: Index, words: list[str], count: int) -> str:
    """The rarest words that other documents have too. A word of one document's own is settled by the exact match."""
    pieces = [piece for word in words for piece in _pieces(word) if piece not in FUNCTION_WORDS]
    frequencies = {piece: min(map(index.document_frequency, phrase_of(piece)), default=0) for piece in pieces}
    shared = sorted((piece for piece in frequencies if frequencies[piece] > 1), key=lambda piece: frequencies[piece])
    return " ".join(piece for piece in frequencies if piece in shared[:count])


def _pieces(word: str) -> list[str]:
    if HAN.match(word):
        return [word[start : start + HAN_WORD] for start in range(0, len(word) - 1, HAN_WORD)]
    return [word] if word.isalpha() and len(word) > 2 else []


def _large_categories(index: Index, documents: pl.DataFrame) -> Iterator[tuple[str, set[str]]]:
    members: dict[str, set[str]] = {}
    for column in index.signature.searched("keyword"):
        for doc_id, values in zip(documents[ID], documents[column].to_list(), strict=True):
            for value in values or ():
                members.setdefault(f"{column} {value}", set()).add(doc_id)
    shares = Counter({name: len(ids) for name, ids in members.items()})
    least = LARGE_CATEGORY * documents.height
    large = [name for name, size in shares.most_common() if least <= size <= documents.height - least]
    return ((name, members[name]) for name in large[:MAX_CATEGORIES])
