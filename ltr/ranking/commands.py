"""Telling a pasted command, such as `rm -rf build`, from a query that excludes a word."""

from itertools import islice

import regex

from ltr.index.interface import EVERYTHING, Index, Scope, TermSearch
from ltr.index.passages import titles_and_bodies
from ltr.ranking.legs.leg import BM25
from ltr.text.analyzer import words_of
from ltr.text.identifiers import Phrase

FLAGS_TRIED, DOCUMENTS_READ = 3, 10
CLUSTER_FLAG_LETTERS = 4  # there each look-up costs a round trip, and a longer word is mostly an exclusion
_FLAG = regex.compile(r"(?<=\s)-([a-zA-Z]+)(?![^\s=])")


def is_command(typed: str, index: Index) -> bool:
    """Some document has one of its flags, dash and all, after the same word."""
    is_local = index.signature.kind == "embedded"
    flags = (flag for flag in _FLAG.finditer(typed) if is_local or len(flag[1]) <= CLUSTER_FLAG_LETTERS)
    for flag in islice(flags, FLAGS_TRIED):
        if not (before := words_of(typed[: flag.start()])[-1:]):
            continue
        phrase, reader = Phrase.of([*before, *words_of(flag[0])]), index.reader()
        search = TermSearch(dict.fromkeys(phrase.terms, 1.0), DOCUMENTS_READ)
        ids = reader.recall({BM25: search}, Scope(required=(phrase,)))[BM25]
        documents = reader.documents(reader.fetch([], ids, EVERYTHING)[1]) if ids else None
        texts = () if documents is None else titles_and_bodies(documents, index.signature)
        if any(regex.search(rf"\s{flag[0]}\b", text) for pair in texts for text in pair):
            return True
    return False
