"""Progress for people, on standard error so that `--json` output stays one object."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track as rich_track

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

T = TypeVar("T")


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return rich_track(items, description, total, console=console, transient=True, disable=not console.is_terminal)


def note(message: str) -> None:
    console.print(message, style="dim")
