"""Each Chinese page has the code and the figures of its English page, so that neither can change alone."""

import re
from decimal import Decimal
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ORIGINALS = {
    "README.md": "README.md",
    "shop.md": "docs/shop.md",
    "documents.md": "docs/documents.md",
    "existing-engine.md": "docs/existing-engine.md",
}
BLOCK = re.compile(r"(?:^`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMENT = re.compile(r" +# .*")  # after a command; a `#` that starts a line is a Markdown heading
LINK_TARGET = re.compile(r"\]\([^)]*\)")
FIGURE = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?) ?(million|万)?")
MULTIPLES = {"": 1, "million": 1_000_000, "万": 10_000}


def code_of(page):
    return [(file, language, COMMENT.sub("", text)) for file, language, text in BLOCK.findall(page)]


def inline_code_of(page):
    return sorted(re.findall(r"`([^`\n]+)`", BLOCK.sub("", page)))


def figures_of(page):
    """In order, so that two swapped cells differ. Only digits count, so these pages write measurements in digits."""
    prose = LINK_TARGET.sub("", BLOCK.sub("", page))
    return [Decimal(digits.replace(",", "")) * MULTIPLES[word] for digits, word in FIGURE.findall(prose)]


def test_every_chinese_page_is_compared():
    assert {path.name for path in ROOT.glob("docs/zh/*.md")} == set(ORIGINALS)


@pytest.mark.parametrize("part_of", [code_of, inline_code_of, figures_of])
@pytest.mark.parametrize("name", ORIGINALS)
def test_a_chinese_page_agrees_with_the_english(name, part_of):
    chinese = (ROOT / "docs" / "zh" / name).read_text(encoding="utf-8")
    english = (ROOT / ORIGINALS[name]).read_text(encoding="utf-8")
    assert part_of(chinese) == part_of(english) != []


def test_figures_are_compared_by_value():
    assert figures_of("19 ms on 1 million, or [9,750](a-2.md).") == [19, 1_000_000, 9750]
    assert figures_of("100 万篇文档的得分是 0.410。") == [1_000_000, Decimal("0.41")]
