"""What is asked of the process that tunes a model, and starting that process."""

import subprocess
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from ltr.errors import LtrError
from ltr.neural.bulk import accelerator
from ltr.neural.network import NetworkManifest
from ltr.runtime.arrays import Floats
from ltr.runtime.cores import CORES
from ltr.runtime.processes import python_running
from ltr.settings import Part

JOB = "job.json"
VECTORS = "vectors.npy"
OUTCOME = "outcome.json"


class Example(BaseModel, frozen=True):
    """Documents go by their number in the job's texts or vectors."""

    query: str
    gains: dict[int, float]  # of the relevant documents, from 0 to 1
    negatives: list[int]  # recalled, but not relevant
    blend: dict[int, float] = {}  # for a cross-encoder: the z-scores that its own are mixed with


class TuningJob(BaseModel, frozen=True):
    part: Part
    stock: NetworkManifest
    query_prefix: str = ""
    document_prefix: str = ""
    examples: dict[str, list[Example]]  # a model is tuned on each list, and prepared in a folder of that name
    averaged_as: str | None = None  # a further folder, for the mean of their weights
    texts: list[str] = []
    seconds: float  # for learning, over all the models
    seed: int
    device: str = accelerator() or "cpu"
    threads: int = CORES


class TuningOutcome(BaseModel, frozen=True):
    planned_steps: int
    steps: int  # fewer, if time ran out
    first_loss: float  # the mean over the first tenth of the steps
    last_loss: float


def run_tuning(job: TuningJob, folder: Path, vectors: Floats | None = None) -> TuningOutcome:
    """In a process of its own, so that torch never shares one with LightGBM's or faiss's OpenMP."""
    (folder / JOB).write_text(job.model_dump_json(), encoding="utf-8")
    if vectors is not None:
        np.save(folder / VECTORS, vectors)
    done = subprocess.run(python_running("ltr.neural.tuning", folder), capture_output=True, text=True, check=False)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or "its process was killed, perhaps for lack of memory"
        raise LtrError(f"Tuning {job.stock.name} failed, and nothing was changed. {cause}")
    return TuningOutcome.model_validate_json((folder / OUTCOME).read_bytes())
