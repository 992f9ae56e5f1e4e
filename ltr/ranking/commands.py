"""Telling a pasted command, such as `rm -rf build`, from a query that excludes a word."""

from dataclasses import replace
from itertools import islice

import regex

from ltr.index.interface import EVERYTHING, Index, Scope, TermSearch
from ltr.index.passages import titles_and_bodies
from ltr.ranking.legs.leg import BM25
from ltr.text.analyzer import words_of
from ltr.text.identifiers import Phrase

FLAGS_TRIED = 3  # each costs a search
DOCUMENTS_READ = 10  # for each flag
CLUSTER_FLAG_LETTERS = 4  # there each look-up costs a round trip, and a longer word is mostly an exclusion
_FLAG = regex.compile(r"(?<=\s)-([a-zA-Z]+)(?![^\s=])")


def is_command(typed: str, index: Index, visible: Scope) -> bool:
    """Some document has one of its flags, dash and all, after the same word."""
    flags = (flag for flag in _FLAG.finditer(typed) if not index.is_remote or len(flag[1]) <= CLUSTER_FLAG_LETTERS)
    for flag in islice(flags, FLAGS_TRIED):
        before = words_of(typed[: flag.start()])
        if before and _is_in_a_document(before[-1], flag[0], index.reader(), visible):
            return True
    return False


def _is_in_a_document(word: str, flag: str, index: Index, visible: Scope) -> bool:
    """The index keeps no dashes, so the documents that have both words together must be read."""
    phrase = Phrase.of([word, *words_of(flag)])
    search = TermSearch(dict.fromkeys(phrase.terms, 1.0), DOCUMENTS_READ)
    ids = index.recall({BM25: search}, replace(visible, required=(phrase,)))[BM25]
    if not ids:
        return False
    documents = index.documents(index.fetch([], ids, EVERYTHING)[1])
    pairs = titles_and_bodies(documents, index.signature)
    return any(regex.search(rf"\s{flag}\b", text) for pair in pairs for text in pair)
