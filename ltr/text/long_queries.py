"""Cutting a pasted stack trace, or a very long question, to its key parts."""

import re
from collections import Counter

LONGEST_WHOLE = 2000  # characters; a longer query is cut
KEPT_CHARACTERS = 400  # about what the encoder and the cross-encoder read of a query
LEAST_FRAMES = 2
_SHORTEST_TRACE = 60
_LONGEST_PART = 200

_FRAME = re.compile(
    r'File "[^"\n]{1,300}", line \d+(?:, in \S+)?(?:\n {2,}(?!File ")[^\n]*)*'  # Python, with its lines of source
    r"|Traceback \(most recent call last\):"
    r"|\bat (?:async |new )?[\w$.<>/`\[\]]{1,300} ?\([^()\n]{0,300}[:.][^()\n]{0,40}\)"  # Java and JavaScript
    r"|(?m:^[ \t]+(?:at |from )?\S{1,300}:\d+[^\n]*|^[ \t]+at [^\n]*|^#\d+ [^\n]*)"  # Go, Ruby, C#, PHP and gdb
)
_PART = re.compile(
    rf"\S[^\n]{{0,{_LONGEST_PART}}}?(?:[.!?](?=\s)|[。！？]|(?=\n)|\Z)|\S[^\n]{{0,{_LONGEST_PART}}}(?=\s)|\S{{1,{_LONGEST_PART}}}"
)
_ERROR = re.compile(
    r"\w(?:Error|Exception)\b|(?i:\b(?:error|errno|fatal|panic|failed|denied|caused by)\b)|错误|报错|失败|异常"
)
_QUESTION = re.compile(r"[?？]$|^(?i:how|why|what|where|which|when)\b|怎么|如何|为什么")
_CODE = re.compile(r"[A-Za-z][-_]?\d|[a-z]_[a-z]|[A-Z]_[A-Z]|[a-z][A-Z]|[a-z]\.[a-z]{2}")
_WORD = re.compile(r"[^\W\d]{4,12}")
_OPERATORS = re.compile(r'["“”()]|(?<!\S)-+(?=\S)')


def key_parts(query: str) -> str:
    """Any other query is returned as it is, and so is one that was cut already."""
    if len(query) < _SHORTEST_TRACE:
        return query
    without_frames, frames = _FRAME.subn("\n", query)
    if frames < LEAST_FRAMES and len(query) <= LONGEST_WHOLE:
        return query
    parts = list(dict.fromkeys(each.strip() for each in _PART.findall(without_frames.strip() or query)))
    weights = _weights(parts)
    kept: list[int] = []
    room = KEPT_CHARACTERS
    for number in sorted(range(len(parts)), key=lambda number: -weights[number]):
        if len(parts[number]) < room and weights[number] >= max(weights) / 2:
            kept.append(number)
            room -= len(parts[number]) + 1
    # Its quotes and dashes were pasted, and are no operators. With no brackets, nothing is left that reads as a frame.
    return " ".join(_OPERATORS.sub(" ", " ".join(parts[number] for number in sorted(kept))).split())


def _weights(parts: list[str]) -> list[float]:
    """An error or a question counts most, then a code or words that are not repeated, then the first or last place."""
    words = [set(_WORD.findall(part.lower())) for part in parts]
    parts_with = Counter(word for each in words for word in each)
    weights = []
    for number, part in enumerate(parts):
        weight = sum(1 / parts_with[word] for word in words[number]) / max(len(words[number]), 1)
        weight += 2 * bool(_ERROR.search(part)) + 2 * bool(_QUESTION.search(part)) + bool(_CODE.search(part))
        weights.append(weight + 0.5 * (number in (0, len(parts) - 1)))
    return weights
