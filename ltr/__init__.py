"""Learning to rank: a catalog and a click log in, a better search API out."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ltr.features.engine import Engine

__all__ = ["load"]

# Both libraries read these at import, and send usage data unless they say exactly "true".
os.environ["BENTOML_DO_NOT_TRACK"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def load(folder: str | Path = ".") -> "Engine":
    """Open a workspace: `ltr.load("shop").search("red kettle")` gives what the service would."""
    from ltr.features.engine import Engine

    return Engine(folder)
