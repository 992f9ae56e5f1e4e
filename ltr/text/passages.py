"""Cutting a text into passages. They follow its Markdown headings, and keep a code block or a table whole.

An index marks where each passage starts, so a change here needs a new ANALYZER_VERSION.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

# In bytes of UTF-8, so a Chinese character counts as three. This is about what a small encoder reads at once.
USUAL_SIZE = 700
SHORTEST = 233  # unless its section is
LONGEST_PROSE = 1100
LONGEST_WHOLE = 8000  # characters; a longer code block or table is cut between its lines
HEADING_CHARACTERS = 200  # of each, in a passage's path

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_HEADING = re.compile(r"(#{1,6})[ \t]+\S")
_SECTION_END = re.compile(r"(#{2,6})\s*")  # an empty heading; what follows is under the heading above
_UNDERLINE = re.compile(r"(?:={3,}|-{3,})\s*")
_FENCE = re.compile(r"[ \t]*(`{3,}(?![^\n]*`)|~{3,})")
_TABLE_ROW = re.compile(r"[ \t]*(?:\||\+[-=]|:?-+:? *\|)")
_ANCHOR = re.compile(r"\{:? ?#([^\s{}]+) ?\}$")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
_HEADING_MARKS = re.compile(r"(?m)^#{1,6}(?:[ \t]+|$)| \{#[^\s{}]+\}$")
_CUTS = [re.compile(each) for each in (r"(?s).*(?:[.!?]\s+|[。！？]\s*|\n)", r"(?s).*[\s，；、]")]  # the best first

_Kind = Literal["heading", "section end", "prose", "whole"]


class Passage(NamedTuple):
    start: int
    end: int
    headings: tuple[str, ...] = ()  # the outermost first
    anchor: str | None = None


@dataclass
class _Block:
    kind: _Kind
    start: int
    end: int


def passages_of(text: str) -> list[Passage]:
    """In order. No word lies between them."""
    if "\n" not in text and _size(text) <= LONGEST_PROSE:
        return [Passage(0, len(text))] if text else []
    passages: list[Passage] = []
    outline = _Outline()
    size = 0  # of the last passage, while it may take more
    has_body = False
    for block in _fitting_blocks(text):
        written = text[block.start : block.end]
        if block.kind == "section end":
            outline.leave(len(written.strip()))
            size = 0
            continue
        if block.kind == "heading":
            outline.enter(written)
        start = block.start
        if size and _belongs_to_the_last(block.kind, _size(written), size, has_body=has_body):
            start = passages.pop().start
        else:
            size = 0
        passages.append(Passage(start, block.start + len(written.rstrip()), outline.headings, outline.anchor))
        size += _size(written)
        has_body = block.kind != "heading"
    return passages


def _belongs_to_the_last(kind: _Kind, added: int, size: int, *, has_body: bool) -> bool:
    if kind == "heading":
        return not has_body and size <= USUAL_SIZE
    if not has_body or size <= SHORTEST:
        return True
    # An example stays with the words that introduce it.
    return size + added <= (LONGEST_PROSE if kind == "whole" else USUAL_SIZE)


def slug_of(heading: str) -> str:
    """The anchor that GitHub and most site generators give a heading."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def without_heading_marks(text: str) -> str:
    return _HEADING_MARKS.sub("", text) if "#" in text else text


class _Outline:
    """The headings above the place that has been read to."""

    def __init__(self) -> None:
        self._levels: list[int] = []
        self._anchors: list[str | None] = []
        self._slugs = Counter[str]()
        self.headings: tuple[str, ...] = ()

    @property
    def anchor(self) -> str | None:
        return self._anchors[-1] if self._anchors else None

    def leave(self, level: int) -> None:
        above = sum(each < level for each in self._levels)
        del self._levels[above:], self._anchors[above:]
        self.headings = self.headings[:above]

    def enter(self, written: str) -> None:
        line, _, underline = written.partition("\n")
        if marks := _HEADING.match(line):
            level = len(marks[1])
            line = line[level:].strip()
            without_closing = line.rstrip("#")
            line = without_closing if without_closing.endswith(" ") else line
        else:
            level = 1 if underline.startswith("=") else 2
        line = line.strip()
        named = _ANCHOR.search(line)
        title = _LINK.sub(r"\1", line[: named.start()] if named else line).replace("`", "").strip()
        anchor = named[1] if named else self._numbered(slug_of(title))
        self.leave(level)
        self._levels.append(level)
        self._anchors.append(anchor[:HEADING_CHARACTERS] or None)
        self.headings += (title[:HEADING_CHARACTERS],)

    def _numbered(self, slug: str) -> str:
        earlier = self._slugs[slug]
        self._slugs[slug] += 1
        return f"{slug}-{earlier}" if earlier else slug


def _fitting_blocks(text: str) -> Iterator[_Block]:
    for block in _blocks(text):
        start = block.start
        if block.kind == "prose" or block.end - start > LONGEST_WHOLE:
            while _size(text[start : min(block.end, start + LONGEST_PROSE + 1)]) > LONGEST_PROSE:
                end = _cut(text, start, by_lines=block.kind == "whole")
                if not text[start:end].isspace():
                    yield _Block("prose", start, end)
                start = end
        if not text[start : block.end].isspace():
            yield _Block(block.kind if start == block.start else "prose", start, block.end)


def _cut(text: str, start: int, *, by_lines: bool) -> int:
    """After the last line, sentence or word that fits."""
    window = text[start : start + USUAL_SIZE]
    end = start + USUAL_SIZE * len(window) // _size(window)
    earliest = start + (end - start) // 3
    if by_lines and (line_end := text.rfind("\n", earliest, end)) >= 0:
        return line_end + 1
    found = (pattern.match(text, earliest, end) for pattern in _CUTS)
    return next((each.end() for each in found if each), end)


def _blocks(text: str) -> list[_Block]:
    """A parser of all of Markdown would take too long for a search, which cuts its best documents again."""
    blocks: list[_Block] = []
    fence = ""
    is_open = False  # the last block may take another line
    start = end = 0
    for line in _LINE.findall(text):
        line_before = start
        start = end
        end += len(line)
        if fence:
            blocks[-1].end = end
            if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
                fence = ""
        elif line.isspace():
            is_open = False
        elif line[0] == "#" and ((is_heading := _HEADING.match(line)) or _SECTION_END.fullmatch(line)):
            blocks.append(_Block("heading" if is_heading else "section end", start, end))
            is_open = False
        elif is_open and _UNDERLINE.fullmatch(line) and blocks[-1].start == line_before:
            blocks[-1] = _Block("heading", line_before, end)
            is_open = False
        elif opening := _FENCE.match(line):
            blocks.append(_Block("whole", start, end))
            fence = opening[1]
            is_open = False
        elif is_open:
            blocks[-1].end = end
            if _TABLE_ROW.match(line):
                blocks[-1].kind = "whole"
        elif line.startswith(("    ", "\t")):
            if blocks and blocks[-1].kind == "whole" and text.startswith(("    ", "\t"), blocks[-1].start):
                blocks[-1].end = end  # indented code goes on past a blank line
            else:
                blocks.append(_Block("whole", start, end))
            is_open = True
        else:
            blocks.append(_Block("prose", start, end))
            is_open = True
    return blocks


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
