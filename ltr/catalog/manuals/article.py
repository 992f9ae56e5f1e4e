"""What a file says, whatever it was written in."""

from dataclasses import dataclass, field

Cell = str | list[str]


@dataclass(frozen=True)
class Article:
    text: str  # with Markdown's headings, fences and table rows, which passages follow
    title: str | None = None
    fields: dict[str, Cell] = field(default_factory=dict)  # its front matter, by lower-case name
