"""Work that a server does between requests, for as long as it lives."""

import logging
import time
from collections.abc import Callable
from typing import NoReturn

RETRY_SECONDS = 5


def run_forever(task: Callable[[], None], seconds: float) -> NoReturn:
    while True:
        time.sleep(seconds)
        try:
            task()
        except Exception as error:  # or the server would miss every later release, a rollback included
            logging.getLogger("ltr").warning("Will try again: %s", error)
            time.sleep(RETRY_SECONDS)
