"""Short queries made from the catalog's own words. Generated sentences taught the trees nothing of real ones."""

import random
import re
from collections.abc import Callable, Sequence

import polars as pl

from ltr.index.document_text import field_values
from ltr.index.interface import Index
from ltr.settings import Role
from ltr.text.analyzer import chinese_words, words_of
from ltr.text.folding import HAN, simplify
from ltr.text.identifiers import FUNCTION_WORDS
from ltr.text.passages import Passage, passages_of, without_heading_marks

READ_CHARACTERS = 1000  # of a text
LEADING_VALUES = 3  # of a list
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？\n]")
_CODE = re.compile(r"(?s)```.*?(?:```|\Z)")

Words = list[str]


def generate_queries(index: Index, count: int, seed: int) -> list[str]:
    """About `count` distinct ones, each from one document or passage. A small catalog's are used several times."""
    draw = random.Random(seed)
    documents = index.sample(count, seed)
    titles, texts, keywords = (_values(documents, index, role) for role in ("title", "text", "keyword"))
    queries: dict[str, None] = {}
    for number in range(3 * count if documents.height else 0):
        row = number % documents.height
        title = _words(" ".join(titles[row]))
        own_texts = texts[row]
        if index.signature.passages and (text := documents[index.signature.passages][row]):
            passage = draw.choice(passages_of(text) or [Passage(0, len(text))])
            heading = "".join(passage.headings[-1:])
            if heading.endswith(("?", "？")):  # as in a list of frequent questions
                queries[heading] = None
            title = _words(heading) or title
            own_texts = [_CODE.sub("", without_heading_marks(text[passage.start : passage.end]))]
        sentences = [each for text in own_texts for each in _SENTENCE_END.split(text[:READ_CHARACTERS])]
        sentence = _words(draw.choice(sentences)) if sentences else []
        value = _words(draw.choice(keywords[row])) if keywords[row] else []
        shapes: list[Callable[[], Words]] = _shapes(title, sentence, value, draw)
        if shapes and (words := draw.choice(shapes)()):
            queries[_joined(words)] = None
        if len(queries) >= count:
            break
    return list(queries)[:count]


def _shapes(title: Words, sentence: Words, value: Words, draw: random.Random) -> list[Callable[[], Words]]:
    def span(words: Words) -> Words:
        size = min(draw.randint(1, 3), len(words))
        start = draw.randint(0, len(words) - size)
        return _content_words(words[start : start + size])

    def scattered(words: Words) -> Words:
        content = _content_words(words)
        chosen = sorted(draw.sample(range(len(content)), min(draw.randint(2, 4), len(content))))
        return [content[i] for i in chosen]

    shapes: list[Callable[[], Words]] = []
    if title:
        shapes += [lambda: span(title), lambda: span(title), lambda: scattered(title)]
    if sentence:
        shapes += [lambda: span(sentence), lambda: scattered(sentence)]
    if value:
        shapes += [lambda: value, lambda: value + span(title or sentence)]
    return shapes


def _values(documents: pl.DataFrame, index: Index, role: Role) -> list[list[str]]:
    """Of each document, in the searched columns of one role."""
    columns = [field_values(documents, index.signature, name).to_list() for name in index.signature.searched(role)]
    rows = range(documents.height)
    return [[value for column in columns for value in (column[row] or [])[:LEADING_VALUES]] for row in rows]


def _words(text: str) -> Words:
    words: Words = []
    for word in words_of(simplify(text).lower()):
        words += chinese_words(word) if HAN.match(word) else [word]
    return words


def _content_words(words: Sequence[str]) -> Words:
    return [word for word in words if word not in FUNCTION_WORDS]


def _joined(words: Words) -> str:
    return ("" if all(map(HAN.match, words)) else " ").join(words)
