"""faiss's HNSW against ltr's product codes, with and without cells: `python -m benchmarks.vectors`.

Each is tuned on 200 real queries and measured on 200 others. The electronics are embedded by their names, and
searched with the games' queries, which come from the same shop.
"""

import csv
import gzip
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import faiss
import numpy as np
import polars as pl
import typer
from threadpoolctl import threadpool_limits

from benchmarks.speed.measures import Bench
from benchmarks.workspaces import WORK, Data, indexed, judgments
from ltr.features.model.assembly import assemble
from ltr.index.embedded.segments.codes import CHECKED_DEPTH, WANTED_RECALL_WITH_CELLS, Codes, batches, write_codes
from ltr.index.embedded.segments.vectors import cosines_of
from ltr.runtime.arrays import Flags, Floats, Ints
from ltr.workspace import Workspace

QUERIES = 200
KEPT_SHARES = (1, 0.1, 0.01)  # by a random filter
Search = Callable[[Floats, Flags | None], Ints]


def main(
    data: Data,
    work: Path = WORK,
    catalog: Annotated[list[str] | None, typer.Option(help="hardware, electronics, or a number to generate.")] = None,
) -> None:
    print("| Vectors | Method | Build, s | Bytes a vector | Recall@100 and median ms: no filter | 10% | 1% |")
    print("|---|---|---|---|---|---|---|")
    for name in catalog or ["hardware", "electronics", "250000", "1000000"]:
        vectors, queries = _vectors_and_queries(name, data, work)
        tuning, measured = queries[:QUERIES], queries[QUERIES:]
        draw = np.random.default_rng(0).random(len(vectors))
        filters = [None if share == 1 else draw < share for share in KEPT_SHARES]
        thresholds = [_thresholds(vectors, measured, allowed) for allowed in filters]
        for method, build in {"codes": _flat, "codes in cells": _in_cells, "HNSW": _hnsw}.items():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "index"
                started = time.process_time()
                search = build(path, vectors, tuning)
                costs = f"{time.process_time() - started:.0f} | {path.stat().st_size / len(vectors):.0f}"
                cells = [_measure(search, vectors, measured, *each) for each in zip(thresholds, filters, strict=True)]
            figures = " | ".join(f"{recall:.3f}, {ms:.2f}" for recall, ms in cells)
            print(f"| {name} | {method} | {costs} | {figures} |", flush=True)


def _vectors_and_queries(name: str, data: Path, work: Path) -> tuple[Floats, Floats]:
    if name.isdigit():
        workspace = Bench(data, work).generated(int(name))
        texts = judgments(data / "movies", "train")["query"]
    else:
        workspace = indexed(data / "hardware", work / "hardware")
        texts = judgments(data / "hardware", "train")["query"]
    encoder = assemble(workspace).retriever.encoder
    if name == "electronics":
        with gzip.open(data / name / "catalog.csv.gz", "rt", encoding="utf-8") as file:  # a few rows are ragged
            names = sorted({row["name"] for row in csv.DictReader(file) if row["name"]})
        vectors = encoder.encode_passages(names).astype(np.float16)
        texts = pl.read_csv(data / "games" / "clicks.csv.gz", infer_schema=False)["query"]
    else:
        vectors = _stored(workspace)
    drawn = texts.unique().sort().sample(2 * QUERIES, shuffle=True, seed=0)
    return vectors, np.array([encoder.encode_query(text).values for text in drawn])


def _stored(workspace: Workspace) -> Floats:
    index = assemble(workspace).retriever.index
    (segment,) = index.manifest.segments
    stored = faiss.read_index(str(index.folder / segment.name / "passages.faiss"))
    return faiss.vector_to_array(stored.codes).view(np.float16).reshape(-1, stored.d)


def _flat(path: Path, vectors: Floats, queries: Floats) -> Search:
    return _by_codes(path, vectors, queries, cells_from=len(vectors) + 1)


def _in_cells(path: Path, vectors: Floats, queries: Floats) -> Search:
    return _by_codes(path, vectors, queries, cells_from=0)


def _by_codes(path: Path, vectors: Floats, queries: Floats, cells_from: int) -> Search:
    approximation = write_codes(path, vectors, queries, cells_from)
    codes = Codes(path, approximation)

    def search(query: Floats, allowed: Flags | None) -> Ints:
        kept = len(vectors) if allowed is None else int(np.count_nonzero(allowed))
        shortlist = codes.search(query, min(approximation.shortlist, kept), allowed, kept)
        return shortlist[np.argsort(-cosines_of(vectors.view(np.int16), shortlist, query))[:CHECKED_DEPTH]]

    return search


def _hnsw(path: Path, vectors: Floats, queries: Floats) -> Search:
    """On 8-bit vectors, with its beam widened until it has the recall that the cells are built for."""
    graph = faiss.IndexHNSWSQ(vectors.shape[1], faiss.ScalarQuantizer.QT_8bit, 32, faiss.METRIC_INNER_PRODUCT)
    graph.hnsw.efConstruction = 64
    graph.train(vectors[:: len(vectors) // 10_000].astype(np.float32))
    for _, batch in batches(vectors):
        graph.add(batch)
    faiss.write_index(graph, str(path))
    beam = CHECKED_DEPTH

    def search(query: Floats, allowed: Flags | None) -> Ints:
        bits = None if allowed is None else np.packbits(allowed, bitorder="little")
        options = {} if bits is None else {"sel": faiss.IDSelectorBitmap(bits)}
        parameters = faiss.SearchParametersHNSW(efSearch=beam, **options)
        found = graph.search(query[None], CHECKED_DEPTH + 10, params=parameters)[1][0]
        return found[found >= 0]

    thresholds = _thresholds(vectors, queries, None)
    while _measure(search, vectors, queries, thresholds, None)[0] < WANTED_RECALL_WITH_CELLS and beam < 5000:
        beam = round(beam * 1.5)
    return search


def _thresholds(vectors: Floats, queries: Floats, allowed: Flags | None) -> Floats:
    """The cosine of each query's hundredth nearest."""
    nearest = faiss.ResultHeap(len(queries), CHECKED_DEPTH, keep_max=True)
    for _, batch in batches(vectors if allowed is None else vectors[allowed]):
        nearest.add_result(*faiss.knn(queries, batch, CHECKED_DEPTH, faiss.METRIC_INNER_PRODUCT))
    return nearest.D.min(axis=1) - 1e-5


def _measure(
    search: Search, vectors: Floats, queries: Floats, thresholds: Floats, allowed: Flags | None
) -> tuple[float, float]:
    hits, seconds = [], []
    with threadpool_limits(1):
        for query, threshold in zip(queries, thresholds, strict=True):
            started = time.thread_time()
            found = search(query, allowed)
            seconds.append(time.thread_time() - started)
            hits.append(min((vectors[found] @ query >= threshold).sum(), CHECKED_DEPTH))
    return float(np.mean(hits)) / CHECKED_DEPTH, 1000 * float(np.median(seconds))


if __name__ == "__main__":
    typer.run(main)
