"""Making the ways in which one word can be written alike."""

import unicodedata
from functools import cache

import opencc
import regex
from anyascii import anyascii

HAN = regex.compile(r"\p{Han}")
SILENT = regex.compile(r"(?<=[a-z])['’](?:s\b|(?=[a-z]))|(?<=\d),(?=\d{3}(?!\d))")
_ACCENT = regex.compile(r"(?<=\p{Latin})\p{Mn}+")
_SPECIAL_LATIN = regex.compile(r"[\p{Latin}--\p{ASCII}]", regex.V1)  # œ, ł and ø have no accent to take off
# With a space first, or 1½ would become 11/2.
_FRACTIONS = {each: " " + unicodedata.normalize("NFKD", each).replace("⁄", "/") for each in "½⅓⅔¼¾⅛⅜⅝⅞"}
_SPELT_FRACTIONS = str.maketrans(_FRACTIONS | {"⁄": "/", "″": '"', "′": "'", "×": "x", "−": "-"})
_TYPOGRAPHY = _SPELT_FRACTIONS | str.maketrans(
    {"™": " ", "℠": " ", "\u2010": "-", "\u2011": "-", "\u00ad": "", "\u200b": "", "\ufe0f": ""}
)


def normalize(text: str) -> str:
    """Fold case, width, accents and Traditional characters."""
    if not text.isascii():
        text = simplify(fold_forms(text))
    return str(SILENT.sub("", text.casefold().replace(" & ", " and ")))


def fold_forms(text: str) -> str:
    """Fold only width, accents and typography."""
    plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text.translate(_TYPOGRAPHY))))
    return str(_SPECIAL_LATIN.sub(lambda letter: anyascii(letter[0]), plain))


def simplify(text: str) -> str:
    """Fold only width and Traditional characters: what the neural models should read."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    return str(_to_simplified().convert(text.replace("\0", " "))) if HAN.search(text) else text


def simplify_query(typed: str) -> str:
    """As `simplify`, but its numbers can still be read afterwards."""
    return " ".join(simplify(spell_numbers(typed)).split())


def spell_numbers(text: str) -> str:
    return text if text.isascii() else text.translate(_SPELT_FRACTIONS)


@cache
def _to_simplified() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")
