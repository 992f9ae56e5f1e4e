"""What a query rules out in plain words: `headphones not wireless`, `耳机 不要有线`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import regex

from ltr.text.analyzer import chinese_words, phrase_of, whole_term, words_of
from ltr.text.folding import HAN
from ltr.text.identifiers import FUNCTION_WORDS, Phrase
from ltr.text.spelling import Vocabulary

# A longer query is a sentence, in which `not` is only grammar.
MOST_WORDS = 6
MOST_TERMS = 12
# Of the documents that have the word, those that have it as it was negated. From here, `non stick` is a name.
NAMING_SHARE = 0.1

_LATIN_WORD = r"[a-z\d]+(?:-[a-z\d]+)*"
_NEGATION = regex.compile(
    r"(?<![\w-])(?:but |that (?:is |are )?)?(?P<marker>not|non|no|without|w/o|except|excluding|isn't|aren't)[ -]"
    rf"(?:(?:an?|the|any) )?(?P<word>{_LATIN_WORD})(?![\w'.])"
    rf"|(?P<marker>不要|不含|不带|不是|除了|非)(?P<word>\p{{Han}}+|{_LATIN_WORD})",
    regex.IGNORECASE,
)
_PARTICIPLE = regex.compile(r"\w+(?:ing|ed)|found", regex.IGNORECASE)
# How a document says that it has none.
_WITHOUT = ("{} free", "non {}", "no {}", "not {}", "without {}")
_WITHOUT_IN_CHINESE = ("无{}", "不含{}", "非{}", "不带{}")


class _Negated(NamedTuple):
    written: str
    marker: str
    word: str


def without_negations(text: str, vocabulary: Vocabulary) -> tuple[str, dict[str, Phrase]]:
    """The rest of the text, and a phrase for each word that it rules out."""
    found = list(_negated_words(text))
    if not found or len(words_of(text)) > MOST_WORDS or len(phrase_of(text)) > MOST_TERMS:
        return text, {}
    before, _, after = text.partition(found[0].written)
    wanted = phrase_of(before) or phrase_of(after.partition(found[-1].written)[0])
    others = [term for term in wanted if term not in FUNCTION_WORDS and vocabulary.document_frequency(term)]
    excluded = {}
    for negated in found:
        if others and _rules_out(negated, others, vocabulary):
            forms = _WITHOUT_IN_CHINESE if HAN.match(negated.word) else _WITHOUT
            unless = tuple(Phrase(phrase_of(form.format(negated.word))) for form in forms)
            excluded[negated.word] = replace(Phrase.of(words_of(negated.word)), unless=unless)
            text = text.replace(negated.written, " ")
    return text, excluded


def _rules_out(negated: _Negated, others: list[str], vocabulary: Vocabulary) -> bool:
    terms = phrase_of(negated.word)
    if not terms or negated.word.lower() in FUNCTION_WORDS or negated.word.isdigit():  # Chanel No 5
        return False
    (with_word,) = vocabulary.joint_frequencies([[*others, *terms]])
    as_one_word = whole_term(f"{negated.marker}{terms[0]}".lower())
    as_written = Phrase(phrase_of(f"{negated.marker} {negated.word}"), as_one_word)
    if not with_word or vocabulary.phrase_frequency(as_written, others) >= NAMING_SHARE * with_word:
        return False
    if negated.marker.lower() in ("not", "isn't", "aren't") and _PARTICIPLE.fullmatch(negated.word):
        # Shops have scented candles, but `laptop not charging` tells of a fault.
        return bool(vocabulary.phrase_frequency(Phrase((*terms, others[-1])), others))
    return True


def _negated_words(text: str) -> Iterator[_Negated]:
    for found in _NEGATION.finditer(text):
        marker = found["marker"]
        word = found["word"]
        if HAN.match(word):
            word = chinese_words(word)[0]
            if marker == "非" and (len(word) == 1 or chinese_words(found[0])[0] != marker):  # 非常, 非小细胞
                continue
        end = found.start("word") + len(word)
        yield _Negated(text[found.start() : end + text.startswith("的", end)], marker, word)
