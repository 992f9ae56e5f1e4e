"""Text to terms, the same way for documents and queries, in English and Chinese at once.

A word such as `RTX-4090` gives its parts (`rtx`, `4090`) and then an overlay, the parts joined
(`rtx4090`). Chinese gives each character, and each pair and each dictionary word as an overlay. Overlays are searched
like any term, but have no position in a phrase and do not count towards a document's length.
"""

import threading
import zlib
from functools import lru_cache
from typing import NamedTuple

import regex
import Stemmer

from ltr.text.folding import HAN, normalize, spell_numbers
from ltr.text.numbers import AFTER_A_WHOLE_NUMBER, DECIMAL_COMMA, FRACTION, NUMBER_PATTERN, number_term

# Raise this with any change to the terms. A stored index is then analysed again, and keeps its vectors and its model.
ANALYZER_VERSION = 3

OVERLAY, WORD_START, WORD_END, VALUE_START = 1, 2, 4, 8
STOP = 16  # a sentence's punctuation follows it, which no quoted phrase may cross
NUMBER = 32
FRAGMENT = 64  # an overlay that is less than its word, and so is never an exact match
PASSAGE_START = 128  # in a column of the role text

# These lead terms that no text spells.
CHINESE_WORD = "="
ACCESSORY_FOR = ">"
HEAD = "<"
NO_WORDS = "¶"  # stands for a passage that has none, so that it can be marked

_RUN = r"[[\p{L}\p{N}\p{M}]--\p{Han}]+"
_EMOJI = r"\p{Regional_Indicator}{2}|[\p{Extended_Pictographic}--[©®]]"
_AMPERSAND = r"(?<=\b[a-z]{1,2})&(?=[a-z]{1,2}\b)"  # AT&T, but not Black&Decker
_SLASH = rf"/(?<=(?<![\d/.])(?={FRACTION})\d+/)"
_MIXED = rf"{AFTER_A_WHOLE_NUMBER} {{1,2}}(?={FRACTION})"
_JOINER = rf"[-_.]+|::|{_AMPERSAND}|{_SLASH}|{_MIXED}|{DECIMAL_COMMA}|(?<=\d)\*(?=\d)"
_PREFIX = r"(?<![^\s(])-(?=[a-z\d])|(?<![\w.])\.(?=\d)"  # -40, -k and .5
_LENGTH_MARK = r"""(?<=\d)(?:''|["”]|['’](?![a-wyz]))"""
_SUFFIX = rf"(?<=[a-zA-Z])(?:\+\+|#(?!\w))|\+(?![\w+])|{_LENGTH_MARK}"
WORD = regex.compile(rf"\p{{Han}}+|(?:{_PREFIX})?{_RUN}(?:(?:{_JOINER}){_RUN})*(?:{_SUFFIX})?|{_EMOJI}", regex.V1)
PART = regex.compile(rf"{NUMBER_PATTERN}|[\p{{L}}\p{{M}}&]+(?:\+\+|#)?|{_LENGTH_MARK}|[+*]|{_EMOJI}", regex.V1)
HUMP = regex.compile(r"(?<=[a-z])[A-Z][a-z]{2,}|[A-Z]?[a-z]{3,}(?=[A-Z])|(?<=[A-Z]{2})[A-Z][a-z]{2,}")
HAS_HUMP = regex.compile(r"[a-z][A-Z]|[A-Z]{3}[a-z]{2}")
_SYMBOLS = {'"': "in", "”": "in", "''": "in", "'": "ft", "’": "ft", "+": "plus", "*": "x"}
_SPACE = regex.compile(rf"(?<! )(?!{_MIXED}) +")
_STOP = regex.compile(r"[®©)\]\"”]*(?:[,;:!?。、…\n]|(?<=[a-z\d]{3}\W?)\.)")  # in. and Dr. end nothing
_HAN_NUMERALS = frozenset("一二两三四五六七八九十半")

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
    form: str = ""  # before stemming, which is what quotes match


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
    return [token for piece in pieces_of(text) for token in analyze_piece(piece)]


def pieces_of(text: str) -> list[str]:
    """No word reaches from one to the next, so each can be analysed once for all the texts that have it."""
    text = text.replace(" & ", " and ")
    return text.split(" ") if text.isascii() and "/" not in text else list(_SPACE.split(spell_numbers(text)))


def analyze_piece(piece: str) -> list[Token]:
    text = normalize(piece)
    tokens: list[Token] = []
    for word in WORD.finditer(text):
        own = list(tokens_of(word[0]))
        placed = [number for number, token in enumerate(own) if not token.marks & OVERLAY]
        if placed and _is_at_a_stop(text, word.end()):
            own[placed[-1]] = own[placed[-1]]._replace(marks=own[placed[-1]].marks | STOP)
        tokens += own
    if HAS_HUMP.search(piece):  # maxRetryCount
        tokens += [Token(stem(hump.lower()), OVERLAY | WORD_START | FRAGMENT) for hump in HUMP.findall(piece)]
    return tokens


def phrase_of(text: str) -> tuple[str, ...]:
    """The terms that have a position, in order."""
    return tuple(token.term for word in words_of(text) for token in tokens_of(word) if not token.marks & OVERLAY)


def is_worth_caching(word: str) -> bool:
    """Long words seldom come again. A run of Chinese is a whole clause."""
    return len(word) <= (30 if word.isascii() else 4)


def tokens_of(word: str) -> tuple[Token, ...]:
    """The tokens of one normalised word."""
    return _tokens_of(word) if is_worth_caching(word) else _tokens_of.__wrapped__(word)


@lru_cache(maxsize=100_000)
def _tokens_of(word: str) -> tuple[Token, ...]:
    if HAN.match(word):
        return _chinese_tokens(word)
    parts = _parts_of(word)
    is_code = any(part.isalpha() for part in parts)
    tokens = []
    for i, part in enumerate(parts):
        marks = WORD_START if i == 0 else 0
        if i == len(parts) - 1:
            marks |= WORD_END
        term = _NUMERALS.get(word) or stem(part)
        if is_code and part.isdigit():  # ORA-00942 is ORA-942
            term = part.lstrip("0") or "0"
        tokens.append(Token(term, marks | NUMBER * term[0].isdigit(), part))
    joined = "".join(parts).replace("&", "")
    if parts != [joined] and joined and not (joined.isdigit() and len(joined) < MIN_CODE_DIGITS):
        tokens.append(Token(stem(joined), OVERLAY, joined))
    if word.startswith("-"):
        tokens.append(Token(f"-{joined}", OVERLAY | WORD_START | FRAGMENT))
    for version in (part.split(".") for part in parts if part.count(".") > 1):
        tokens += [
            Token(".".join(version[:n]), OVERLAY | WORD_START | FRAGMENT) for n in range(2, min(len(version), 4))
        ]
    return tuple(tokens)


def form_code(form: str) -> int:
    """Sixteen bits tell apart the few words that share a stem."""
    return zlib.crc32(form.encode(errors="replace")) & 0xFFFF


def chinese_words(run: str, *, with_parts: bool = False) -> list[str]:
    import rjieba  # its dictionary takes a moment to load, which English need not wait for

    return list(rjieba.cut_for_search(run) if with_parts else rjieba.cut(run))


def whole_term(word: str) -> str:
    """The one term that stands for a normalised word, however its parts are separated."""
    return stem(whole_form(word))


def whole_form(word: str) -> str:
    return word if word.isalpha() else "".join(_parts_of(word)).replace("&", "")


def openings_of(term: str) -> list[str]:
    """Every word that spells `term` in letters and digits has one of these in it, once its punctuation is taken out."""
    letters = "".join(filter(str.isalnum, term))
    # Stemming changes at most the last two letters that it keeps: dying is die, and possibility is possibl.
    unchanged = min(len(letters) - 2, 4)
    shortest = 1 if term[1:] == "ie" else 2
    numerals = [word for word, number in _NUMERALS.items() if number == term]
    return [letters[: max(unchanged, shortest)], *numerals]


def stem(part: str) -> str:
    if not part.isalpha():
        return part
    if not hasattr(_thread, "stemmer"):  # a stemmer may not be shared between threads
        _thread.stemmer = Stemmer.Stemmer("english", 0)  # its cache takes longer than stemming does
    return str(_thread.stemmer.stemWord(part))


def _parts_of(word: str) -> list[str]:
    return [number_term(part) if part[-1].isdigit() else _SYMBOLS.get(part, part) for part in PART.findall(word)]


def _chinese_tokens(run: str) -> tuple[Token, ...]:
    """Pairs find what the dictionary lacks. Its words tell 本田 from the same pair in 日本田径队."""
    tokens = []
    for i, character in enumerate(run):
        tokens.append(Token(character, WORD_START | WORD_END | NUMBER * (character in _HAN_NUMERALS), character))
        if i:
            tokens.append(Token(run[i - 1 : i + 1], OVERLAY))
    words = [word for word in chinese_words(run, with_parts=True) if len(word) > 1] if len(run) > 1 else []
    return (*tokens, *(Token(CHINESE_WORD + word, OVERLAY | WORD_START | FRAGMENT) for word in words))


def _is_at_a_stop(text: str, end: int) -> bool:
    """Chinese has no spaces, so there a space is a stop."""
    return bool(_STOP.match(text, end) or (end == len(text) and HAN.match(text, end - 1)))
