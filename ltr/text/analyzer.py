"""Text to terms, the same way for documents and queries, in English and Chinese at once.

A word such as `RTX-4090` gives its parts (`rtx`, `4090`) and then an overlay, the parts joined
(`rtx4090`). Chinese gives each character, and each pair as an overlay. Overlays are searched like any
term, but have no position in a phrase and do not count towards a document's length.
"""

import threading
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

import opencc
import regex
import Stemmer

# Raise this with any change to the terms: indexes are then rebuilt, and older models set aside.
ANALYZER_VERSION = 1

OVERLAY, WORD_START, WORD_END, VALUE_START = 1, 2, 4, 8

HAN = regex.compile(r"\p{Han}")
_RUN = r"[[\p{L}\p{N}\p{M}]--\p{Han}]+"
WORD = regex.compile(rf"\p{{Han}}+|{_RUN}(?:(?:[-_.]+|::){_RUN})*(?:(?<=[a-zA-Z])(?:\+\+|#(?!\w)))?", regex.V1)
PART = regex.compile(r"\d+(?:\.\d+)*|[\p{L}\p{M}]+(?:\+\+|#)?")
_ACCENT = regex.compile(r"(?<=\p{Latin})\p{Mn}+")
SILENT = regex.compile(r"(?<=[a-z])['’](?:s\b|(?=[a-z]))|(?<=\d),(?=\d{3}(?!\d))")
_TYPOGRAPHY = str.maketrans({"™": " ", "℠": " ", "\u2010": "-", "\u2011": "-", "\u00ad": "", "\u200b": ""})

# "Rocky II", "Rocky Two" and "Rocky 2" are one name. Lone I, V and X are too often something else.
_NUMERALS = {
    word: str(number)
    for number, words in enumerate(
        ["two ii", "three iii", "four iv", "five", "six vi", "seven vii", "eight viii", "nine ix", "ten"], start=2
    )
    for word in words.split()
}
# Shorter runs of digits are years, sizes and sequels.
MIN_CODE_DIGITS = 5
SPELLING_LETTERS = 64  # edit distances are fastest up to one machine word

_thread = threading.local()


class Token(NamedTuple):
    term: str
    marks: int


def normalize(text: str) -> str:
    """Fold case, width, accents and Traditional characters."""
    if not text.isascii():
        text = simplify(fold_forms(text))
    return str(SILENT.sub("", text.casefold().replace(" & ", " and ")))


def fold_forms(text: str) -> str:
    """Fold only width, accents and typography."""
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text.translate(_TYPOGRAPHY))))


def simplify(text: str) -> str:
    """Fold only width and Traditional characters: what the neural models should read."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    return str(_to_simplified().convert(text.replace("\0", " "))) if HAN.search(text) else text


def words_of(text: str) -> list[str]:
    if text.isascii():
        lowered = text.lower()
        if lowered.replace(" ", "").isalnum():
            return lowered.split()  # as most queries and words are, for a tenth of the time
    return list(WORD.findall(normalize(text)))


def plain_spelling(text: str) -> str:
    """A title or a query, for comparing the two letter by letter."""
    return " ".join(words_of(text[: 4 * SPELLING_LETTERS])).replace("-", " ").removeprefix("the ")[:SPELLING_LETTERS]


def analyze(text: str) -> list[Token]:
    return [token for word in words_of(text) for token in tokens_of(word)]


def phrase_of(text: str) -> tuple[str, ...]:
    """The terms that have a position, in order."""
    return tuple(token.term for token in analyze(text) if not token.marks & OVERLAY)


def is_worth_caching(word: str) -> bool:
    """Long words seldom come again. A run of Chinese is a whole clause."""
    return len(word) <= (30 if word.isascii() else 4)


def tokens_of(word: str) -> tuple[Token, ...]:
    """The tokens of one normalised word."""
    return _tokens_of(word) if is_worth_caching(word) else _tokens_of.__wrapped__(word)


@lru_cache(maxsize=100_000)
def _tokens_of(word: str) -> tuple[Token, ...]:
    tokens = []
    if HAN.match(word):
        for i, character in enumerate(word):
            tokens.append(Token(character, WORD_START | WORD_END))
            if i:
                tokens.append(Token(word[i - 1 : i + 1], OVERLAY))
        return tuple(tokens)
    parts = PART.findall(word)
    for i, part in enumerate(parts):
        marks = WORD_START if i == 0 else 0
        if i == len(parts) - 1:
            marks |= WORD_END
        tokens.append(Token(_NUMERALS.get(word) or _stem(part), marks))
    joined = "".join(parts)
    if len(parts) > 1 and not (joined.isdigit() and len(joined) < MIN_CODE_DIGITS):
        tokens.append(Token(_stem(joined), OVERLAY))
    return tuple(tokens)


def whole_term(word: str) -> str:
    """The one term that stands for a normalised word, however its parts are separated."""
    return _stem(word if word.isalpha() else "".join(PART.findall(word)))


def openings_of(term: str) -> list[str]:
    """Every word that gives `term` has one of these in it, once its punctuation is taken out."""
    letters = "".join(filter(str.isalnum, term))
    # Stemming changes at most the last two letters that it keeps: dying is die, and possibility is possibl.
    unchanged = min(len(letters) - 2, 4)
    shortest = 1 if term[1:] == "ie" else 2
    numerals = [word for word, number in _NUMERALS.items() if number == term]
    return [letters[: max(unchanged, shortest)], *numerals]


def _stem(part: str) -> str:
    if not part.isalpha():
        return part
    if not hasattr(_thread, "stemmer"):  # a stemmer may not be shared between threads
        _thread.stemmer = Stemmer.Stemmer("english", 0)  # its cache takes longer than stemming does
    return str(_thread.stemmer.stemWord(part))


@cache
def _to_simplified() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")
