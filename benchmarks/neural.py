"""What each neural stage gains and costs, beside the default: `python -m benchmarks.neural`.

Workspaces are kept under --work and reused, so delete one (or all) to measure a change to the code.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.quality import score, trained
from benchmarks.workspaces import WORK, Data, fresh_copy, indexed, judgments
from ltr import Pipeline
from ltr.features.model.assembly import assemble
from ltr.ranking.messages import Ranker, SearchRequest
from ltr.releases import read_release
from ltr.runtime.progress import note
from ltr.settings import Part
from ltr.training.trained import Trained
from ltr.workspace import Workspace

TIMED_QUERIES = 60
SOURCES = {"movies": "clicks-steady", "hardware": "judgments-train"}
Row = tuple[str, Workspace, Ranker]


def first_day(data: Path, work: Path) -> Iterator[Row]:
    base = indexed(data, work)
    yield "default", base, "blend"
    yield "first-day trees", _after(base, work / "first-day", Pipeline.train), "auto"


def cross_encoder(data: Path, work: Path) -> Iterator[Row]:
    yield "default", indexed(data, work), "cross-encoder"


def tuned(part: Part) -> Callable[[Path, Path], Iterator[Row]]:
    def rows(data: Path, work: Path) -> Iterator[Row]:
        base = indexed(data, work)
        before = trained(base, work / SOURCES[data.name], data, assemble(base))
        after = _after(before, work / f"tuned-{part}", lambda pipeline: pipeline.finetune(part))
        rankers: list[Ranker] = ["cross-encoder"] if part == "cross-encoder" else ["vector", "auto"]
        for ranker in rankers:
            yield "trained", before, ranker
            yield f"tuned: {part}", after, ranker

    return rows


def late_interaction(data: Path, work: Path) -> Iterator[Row]:
    base = indexed(data, work)
    yield "default", base, "blend"
    yield "ColBERTv2", _with_model(base, work / "late", late_interaction="colbert-ir/colbertv2.0"), "late-interaction"


def sparse(data: Path, work: Path) -> Iterator[Row]:
    if not (model := work / "small-splade").exists():
        files = [next(data.glob(pattern)) for pattern in ("catalog.*", "judgments-train.*")]
        subprocess.run([sys.executable, "-m", "benchmarks.small_splade", *files, model], check=True)
    base = indexed(data, work)
    workspace = _with_model(base, work / "sparse", sparse=str(model))
    yield "default", base, "blend"
    yield "a small SPLADE", workspace, "sparse"
    yield "a small SPLADE", workspace, "blend"


STAGES: dict[str, tuple[Callable[[Path, Path], Iterator[Row]], list[str]]] = {
    "first-day": (first_day, ["movies", "hardware", "scifact", "captions-zh"]),
    "cross-encoder": (cross_encoder, ["movies", "hardware", "scifact", "captions-zh"]),
    "tuned-query": (tuned("query"), ["movies", "hardware"]),
    "tuned-both": (tuned("both"), ["hardware"]),
    "tuned-cross-encoder": (tuned("cross-encoder"), ["hardware"]),
    "late-interaction": (late_interaction, ["scifact"]),
    "sparse": (sparse, ["hardware"]),
}


def main(
    data: Data,
    work: Path = WORK,
    stage: Annotated[list[str] | None, typer.Option(help=f"Only these, of {', '.join(STAGES)}.")] = None,
    catalog: Annotated[list[str] | None, typer.Option(help="Only these catalogs.")] = None,
) -> None:
    print("| Catalog | Workspace | Ranker | nDCG@10 | Time over the blend's | Disk, MB |\n|---|---|---|---|---|---|")
    for rows, catalogs in (STAGES[name] for name in stage or STAGES):
        for name in filter(lambda each: not catalog or each in catalog, catalogs):
            test = judgments(data / name, "test")
            queries = test["query"].unique(maintain_order=True)[:TIMED_QUERIES].to_list()
            for label, workspace, ranker in rows(data / name, work / name):
                (quality,) = score({("", label): (assemble(workspace), ranker)}, test).values()
                ratio = _time_over_blend(workspace, ranker, Workspace.open(work / name / "indexed"), queries)
                print(
                    f"| {name} | {label} | {ranker} | {quality} | {ratio:.1f} | {_megabytes(workspace):.0f} |",
                    flush=True,
                )


def _after(base: Workspace, folder: Path, learn: Callable[[Pipeline], Trained]) -> Workspace:
    """As the gate leaves it."""
    if not folder.exists():
        started = time.perf_counter()
        outcome = learn(Pipeline(fresh_copy(base, folder).root))
        note(f"{folder.name}, in {time.perf_counter() - started:.0f} s: {outcome.reason}. {'; '.join(outcome.notes)}")
    return Workspace.open(folder)


def _with_model(base: Workspace, folder: Path, **models: str) -> Workspace:
    if not folder.exists():
        fresh_copy(base, folder, models=models)
    Pipeline(folder).index()
    return Workspace.open(folder)


def _time_over_blend(workspace: Workspace, ranker: Ranker, base: Workspace, queries: list[str]) -> float:
    """Taken in turns, each query once, on cascades with empty caches."""
    sides: list[tuple[Workspace, Ranker]] = [(workspace, ranker), (base, "blend")]
    cascades = [assemble(each, threads=1) for each, _ in sides]
    seconds: list[list[float]] = [[], []]
    for query in queries:
        for cascade, (_, its_ranker), its_seconds in zip(cascades, sides, seconds, strict=True):
            started = time.process_time()
            cascade.search(SearchRequest(query=query, ranker=its_ranker))
            its_seconds.append(time.process_time() - started)
    return statistics.median(seconds[0]) / statistics.median(seconds[1])


def _megabytes(workspace: Workspace) -> float:
    """Of the live index and model."""
    release = read_release(workspace)
    folders = [workspace.indexes / str(release.index), workspace.models / str(release.model)]
    return sum(path.stat().st_size for folder in folders for path in folder.rglob("*")) / 1e6


if __name__ == "__main__":
    typer.run(main)
