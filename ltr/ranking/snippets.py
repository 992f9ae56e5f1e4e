"""The stretch of a document's text that shows best why it matched."""

from collections.abc import Mapping

import regex

from ltr.text.analyzer import analyze

SNIPPET_CHARACTERS = 200
_SENTENCES_READ = 200
_SENTENCE = regex.compile(rf"\S.{{0,{SNIPPET_CHARACTERS - 2}}}?(?:[.!?](?=\s)|[。！？\n]|$)|\S.{{0,99}}", regex.S)


def snippet(text: str, weights: Mapping[str, float]) -> str:
    """Plain text, from the sentence with the most and rarest query terms onwards."""
    if len(text) <= SNIPPET_CHARACTERS:
        return text
    best, start = 0.0, 0
    for _, sentence in zip(range(_SENTENCES_READ), _SENTENCE.finditer(text), strict=False):
        weight = sum(weights.get(term, 0.0) for term in {token.term for token in analyze(sentence[0])})
        if weight > best + 1e-9:
            best, start = weight, sentence.start()
    window = text[start : start + SNIPPET_CHARACTERS]
    if start + SNIPPET_CHARACTERS < len(text):
        window = regex.sub(r"\s+\S{0,20}$", "", window) + "…"
    return "…" + window if start else window
