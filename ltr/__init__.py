"""Learning to rank: a catalog and a click log in, a better search API out."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ltr.pipeline import Pipeline
    from ltr.serving.searcher import Searcher

__all__ = ["Pipeline", "load"]
__version__ = "0.3.0"

# Each library reads its own at import, and sends usage data unless it has exactly this value.
os.environ["BENTOML_DO_NOT_TRACK"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def load(folder: str | Path = ".") -> "Searcher":
    """Open a workspace: `ltr.load("shop").search("red kettle")` gives what the service would."""
    from ltr.serving.searcher import Searcher

    return Searcher(folder)


def __getattr__(name: str) -> "type[Pipeline]":
    """On first use, so that `ltr --help` and a serving process import nothing of training."""
    if name != "Pipeline":
        raise AttributeError(f"module 'ltr' has no attribute {name!r}")
    from ltr.pipeline import Pipeline

    return Pipeline
