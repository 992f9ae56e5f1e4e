"""Ranking quality on public data, with default settings: `python -m benchmarks.quality`.

Workspaces are kept under --work and reused, so delete one (or all) to measure a change to the code.
"""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Annotated

import polars as pl
import typer

from benchmarks.recipes import CLICK_AS_LABEL, POSITION, train_recipes
from benchmarks.workspaces import WORK, Data, fresh_copy, indexed, judgments
from ltr.demo.visitors import BEHAVIOURS, simulate
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import EventLog, by_query_key
from ltr.features.model.assembly import assemble, with_model
from ltr.features.model.model import Model
from ltr.measures.metrics import ndcg
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker, SearchRequest
from ltr.releases import promote, read_release
from ltr.runtime.progress import note, track
from ltr.training.data.judged import judged_queries
from ltr.training.train import train
from ltr.workspace import Workspace

CASCADE, CASCADE_SEARCHES = "clicks-cascade", 20_000
TRAINED_ON = {
    "hardware": ["judgments-train"],
    "health-zh": ["judgments-train"],
    "games": ["clicks"],
    "movies": ["clicks-steady", "clicks-small", "clicks-noisy", CASCADE, "clicks-only", "judgments-train"],
    "scifact": ["judgments-train"],
    "captions-zh": [],
}
UNTRAINED: dict[str, Ranker] = {
    "BM25": "bm25",
    "Vectors": "vector",
    "RRF": "rrf",
    "Blend": "blend",
    "Cross-encoder": "cross-encoder",
}
CROSS_ENCODER_QUERIES = 800
Entry = tuple[str, str]  # (trained on, column)


def main(
    data: Data,
    work: Path = WORK,
    catalog: Annotated[list[str] | None, typer.Option(help="Only these catalogs.")] = None,
) -> None:
    columns = [*UNTRAINED, CLICK_AS_LABEL, POSITION, "ltr"]
    print(f"| Catalog, trained on | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name in catalog or TRAINED_ON:
        scores = measure(data / name, work / name)
        for source in TRAINED_ON[name] or ["nothing"]:
            cells = [scores.get((source, column)) or scores.get(("", column), "") for column in columns]
            print(f"| {name}, {source} | {' | '.join(cells[:-1])} | **{cells[-1] or cells[4]}** |", flush=True)


def measure(data: Path, work: Path) -> dict[Entry, str]:
    untrained = assemble(base := indexed(data, work))
    entries = {("", column): (untrained, ranker) for column, ranker in UNTRAINED.items()}
    logs = {}
    for source in TRAINED_ON[data.name]:
        workspace = trained(base, work / source, data, untrained)
        model = Model.read(workspace.models / str(read_release(workspace).model))
        note(f"{data.name}, {source}: {model.manifest.kind}, {model.manifest.reason}")
        entries[source, "ltr"] = with_model(untrained, model), "auto"
        shown = EventLog(workspace.events).impressions().filter(~pl.col("click_only"))
        if shown.height:
            logs[source] = shown
    if logs:
        entries |= {entry: (cascade, "auto") for entry, cascade in train_recipes(logs, untrained).items()}
    return score(entries, judgments(data, "test"))


def trained(base: Workspace, folder: Path, data: Path, untrained: Cascade) -> Workspace:
    """A fresh event log, and the trained model live even if the gate wanted more evidence."""
    if folder.exists() and read_release(Workspace.open(folder)).model:
        return Workspace.open(folder)
    workspace = fresh_copy(base, folder)
    if folder.name == CASCADE:
        truth = judgments(data, "train")

        def bm25(query: str) -> list[str]:
            return [hit.id for hit in untrained.search(SearchRequest(query=query, ranker="bm25")).hits]

        simulate([bm25], truth, CASCADE_SEARCHES, BEHAVIOURS["cascade"]).write_csv(file := folder / "simulated.csv")
    else:
        file = next(data.glob(f"{folder.name}.*"))
    ingest(workspace, [file], judgments=folder.name.startswith("judgments"))
    promote(workspace, str(train(workspace).model), "promoted by the benchmark")
    return workspace


def score(entries: Mapping[Entry, tuple[Cascade, Ranker]], test: pl.DataFrame) -> dict[Entry, str]:
    """nDCG@10 over the catalog and, where irrelevant documents were judged too, over the judged pool."""
    pooled = (test["grade"] == 0).any()
    found: dict[Entry, list[list[float]]] = {entry: [] for entry in entries}
    # Each model recalls from its own clicks.
    retrievers = {entry: cascade.retriever_for(ranker) for entry, (cascade, ranker) in entries.items()}
    for number, query in enumerate(track(judged_queries(by_query_key(test)), "Scoring")):
        recalled = {each: each.gather(query.text, list(query.grades)) for each in set(retrievers.values())}
        for entry, (cascade, ranker) in entries.items():
            candidates = recalled[retrievers[entry]]
            if ranker == "cross-encoder" and number >= CROSS_ENCODER_QUERIES:
                continue
            pools = [None, sorted(query.grades)] if pooled and ranker != "cross-encoder" else [None]
            orders = [cascade.rank(candidates, ranker, given).order[:10] for given in pools]
            found[entry].append([ndcg([candidates.ids[i] for i in order], query.grades) for order in orders])
    return {
        entry: " / ".join(f"{fmean(each):.3f}" for each in zip(*rows, strict=True)) for entry, rows in found.items()
    }


if __name__ == "__main__":
    typer.run(main)
