"""Work that a server does between requests, for as long as it lives."""

import logging
import sys
import time
from collections.abc import Callable
from typing import NoReturn

RETRY_SECONDS = 5


def repeat(duty: Callable[[], None], seconds: float) -> NoReturn:
    while True:
        time.sleep(seconds)
        try:
            duty()
        except Exception as error:  # or the server would miss every later release, a rollback included
            logging.getLogger("ltr").warning("Will try again: %s", error)
            time.sleep(RETRY_SECONDS)


def python_running(module: str, *arguments: object) -> list[str]:
    """A command that finds ltr where this process did. A Bento has it on the path, and not installed."""
    start = f"import runpy, sys; sys.path[:] = {sys.path!r}; runpy.run_module({module!r}, run_name='__main__')"
    return [sys.executable, "-P", "-c", start, *map(str, arguments)]
