"""What can be suggested before anyone has searched: the phrases of titles, and brands and categories."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import regex

from ltr.catalog.documents import ID
from ltr.features.suggestions.completions import Completion
from ltr.index.interface import Index
from ltr.text.analyzer import chinese_words
from ltr.text.folding import HAN, simplify
from ltr.text.identifiers import FUNCTION_WORDS

SAMPLED_DOCUMENTS = 10_000  # a phrase that they all lack is too rare to be offered before others
LONGEST_PHRASE = 3  # words
LONGEST_NAME = 6  # words of a title or keyword that is offered whole
READ_CHARACTERS = 120
SOURCES_KEPT = 20
MOST_PHRASES = 60_000
NAME_WEIGHT = 2  # a whole title, brand or category, or the end of a title, is likelier to be what is meant
_PUNCTUATION = regex.compile(r"\s[-–—|/]+\s|[,;:()\[\]\"“”!?，。；：（）【】、！？《》]")
_WORD = regex.compile(r"[\p{L}\p{N}].*[\p{L}\p{N}+#]|[\p{L}\p{N}]")
_BETWEEN_CHINESE = regex.compile(r"(?<=\p{Han}) (?=\p{Han})")
_FLAGS = ("yes", "no", "true", "false")
_CODE = regex.compile(r"\S*\d\S*")


def catalog_phrases(index: Index, open_columns: Collection[str]) -> list[Completion]:
    """Only from columns whose values callers are shown anyway."""
    signature = index.signature
    columns = [column for column in signature.searched("title", "keyword") if column in open_columns]
    weights = Counter[str]()
    sources: dict[str, list[str]] = defaultdict(list)
    for doc_id, *cells in index.sample(SAMPLED_DOCUMENTS, 0).select(ID, *columns).iter_rows():
        own: dict[str, int] = {}
        for cell in filter(None, cells):
            own |= dict(_of_keywords(cell) if isinstance(cell, list) else _of_title(cell))
        weights.update(own)
        for phrase in own:
            if len(sources[phrase]) < SOURCES_KEPT:
                sources[phrase].append(doc_id)
    # Several words that only one title has, and that do not end it, are seldom a phrase.
    kept = [(text, weight) for text, weight in weights.items() if weight > 1 or len(_words(text)) == 1]
    kept.sort(key=lambda each: (-each[1], len(each[0]), each[0]))
    return [Completion(text, weight, sources[text]) for text, weight in kept[:MOST_PHRASES]]


def _of_title(title: str) -> Iterator[tuple[str, int]]:
    for clause in _PUNCTUATION.split(simplify(title[:READ_CHARACTERS]).lower()):
        words = _words(clause)
        for start in range(len(words)):
            for end in range(start + 1, min(start + LONGEST_PHRASE, len(words)) + 1):
                if _can_start_or_end(words[start]) and _can_start_or_end(words[end - 1]):
                    yield _joined(words[start:end]), NAME_WEIGHT if end == len(words) else 1
    if len(title) < READ_CHARACTERS and len(words := _words(simplify(title).lower())) <= LONGEST_NAME and words:
        yield _joined(words), NAME_WEIGHT


def _of_keywords(values: list[str]) -> Iterator[tuple[str, int]]:
    for value in values:
        for name in simplify(value[:READ_CHARACTERS]).lower().split(">"):
            words = _words(name)
            if 0 < len(words) <= LONGEST_NAME and not _CODE.fullmatch(name) and name not in _FLAGS:
                yield _joined(words), NAME_WEIGHT


def _words(text: str) -> list[str]:
    pieces = chinese_words(text) if HAN.search(text) else text.split()
    return [word[0] for word in map(_WORD.search, pieces) if word]


def _can_start_or_end(word: str) -> bool:
    return len(word) > 1 and word not in FUNCTION_WORDS and any(map(str.isalpha, word))


def _joined(words: list[str]) -> str:
    """With no space between Chinese words."""
    text = " ".join(words)
    return text if text.isascii() else str(_BETWEEN_CHINESE.sub("", text))
