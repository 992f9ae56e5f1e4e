"""Running one of ltr's modules as a process of its own."""

import sys
from pathlib import Path


def python_running(module: str, *arguments: object) -> list[str]:
    """With the current folder off its import path, and this very ltr on it, which in a Bento is not installed."""
    home = str(Path(__file__).parents[2])
    finding = f"import runpy, sys; {home!r} in sys.path or sys.path.insert(0, {home!r})"
    start = f"{finding}; runpy.run_module({module!r}, run_name='__main__')"
    return [sys.executable, "-P", "-c", start, *map(str, arguments)]
