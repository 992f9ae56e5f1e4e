"""A query split at its quotes and dashes."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import regex

from ltr.text.analyzer import phrase_of, whole_term, words_of
from ltr.text.identifiers import Phrase
from ltr.text.spelling import Vocabulary

MOST_OPERATORS = 20  # each costs a pass over its documents; later ones are read as plain words
FLAG_SHARE = 0.5  # of the documents that have a dashed word and the word before it, those that have the dash too

# A quote that follows a digit is an inch mark; "-40" is a number and "--force" is a flag.
_QUOTED = r"""(?<![0-9A-Za-z])["“「『](?P<words>[^"“”「」『』]+)["”」』]"""
_OPERATOR = regex.compile(rf"(?<!\S)(?P<minus>-)(?:{_QUOTED}|(?P<words>(?=\d*\p{{L}})\w\S*))|{_QUOTED}")
_FLAG = regex.compile(r"(?<=\s)-[a-zA-Z]+(?![^\s=])")


@dataclass(frozen=True)
class Clauses:
    searched: str  # all of it, with its spelling corrected
    wanted: str  # the same without operators and excluded words
    free: str  # only what no operator governs
    required: tuple[Phrase, ...]
    excluded: dict[str, Phrase]  # by its words as typed


def split_clauses(typed: str, correct: Callable[[str, bool], str], *, unquote: bool, flags: set[str]) -> Clauses:
    """`flags` exclude nothing, and a command that has any is not corrected.

    `correct` is told whether its text ends the query."""
    operators = [each for each in _OPERATOR.finditer(typed) if each[0].partition("=")[0] not in flags][:MOST_OPERATORS]
    edges = [0, *(edge for operator in operators for edge in operator.span()), len(typed)]
    spans = zip(edges[::2], edges[1::2], strict=True)
    free = [typed[start:end] if flags else correct(typed[start:end], end == len(typed)) for start, end in spans]
    searched = wanted = free[0]
    required: list[Phrase] = []
    excluded: dict[str, Phrase] = {}
    for operator, after in zip(operators, free[1:], strict=True):
        words = operator["words"]
        if operator["minus"]:
            searched += operator[0] + after
            wanted += after
            excluded[words] = Phrase.exactly(words)
            continue
        wanted += f" {words} {after}"
        if unquote:
            searched += words + after
        else:
            searched += operator[0] + after
            required.append(Phrase.exactly(words))
    return Clauses(
        searched=searched,
        wanted=wanted,
        free=" ".join(free),
        required=tuple(phrase for phrase in dict.fromkeys(required) if phrase.terms),
        excluded={words: phrase for words, phrase in excluded.items() if phrase.terms},
    )


def flags_in(typed: str, vocabulary: Vocabulary) -> set[str]:
    """The dashed words that documents mostly write with their dash, and the letters that they do not have without."""
    dashed = {}
    for flag in islice(_FLAG.finditer(typed), MOST_OPERATORS):
        before = [word for word in words_of(typed[: flag.start()]) if not word.startswith("-")]
        if before and (len(flag[0]) == len("-k") or vocabulary.document_frequency(flag[0].lower())):
            dashed[flag[0]] = whole_term(before[-1])
    if not dashed:
        return set()
    groups = [[command, *terms] for flag, command in dashed.items() for terms in ([flag.lower()], phrase_of(flag))]
    counts = vocabulary.joint_frequencies(groups)
    return {
        flag
        for flag, as_flag, at_all in zip(dashed, counts[::2], counts[1::2], strict=True)
        if as_flag >= FLAG_SHARE * at_all or (as_flag and len(flag) == len("-k"))
    }
