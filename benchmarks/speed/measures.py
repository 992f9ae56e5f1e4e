"""Each group of the table's rows."""

import gc
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow.parquet
from sentence_transformers import SentenceTransformer

from benchmarks.quality import trained
from benchmarks.service import LTR, server, service
from benchmarks.speed import plain
from benchmarks.speed.generated import CATALOG, large_log, large_workspace, live_model
from benchmarks.speed.latency import Limit, Ours, in_turn
from benchmarks.speed.load import under_load
from benchmarks.speed.rows import Row
from benchmarks.workspaces import fresh_copy, indexed, judgments
from ltr.catalog.setup import create_workspace
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import by_query_key
from ltr.features.model.assembly import assemble
from ltr.filters import parse_filter
from ltr.index.build.update import update_index
from ltr.index.interface import Scope, VectorSearch
from ltr.releases import promote
from ltr.training.data.judged import judged_queries
from ltr.training.train import train
from ltr.workspace import Workspace

ENCODED_SAMPLE = 1000  # films, from which the time to encode them all is estimated
ENCODED_TITLES = 4000
RECALL_QUERIES = 200
RECALL_DEPTH = 100
MAX_P99_MS = 150  # a rate of requests counts only if the answers stay this quick
_MEASURED = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
UNCACHED = {"recall": {"cached_queries": 0}}


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path

    @cached_property
    def untrained(self) -> Workspace:
        return indexed(self.data / "movies", self.work / "movies")

    @cached_property
    def movies(self) -> Workspace:
        steady = trained(
            self.untrained, self.work / "movies" / "clicks-steady", self.data / "movies", assemble(self.untrained)
        )
        return fresh_copy(steady, self.work / "movies" / "timed", **UNCACHED)

    @cached_property
    def queries(self) -> list[str]:
        """Those that no log has."""
        return judgments(self.data / "movies", "test")["query"].unique(maintain_order=True).to_list()

    @cached_property
    def plain_trees(self) -> Path:
        queries = judged_queries(by_query_key(judgments(self.data / "movies", "train")))
        return plain.train_trees(
            plain.export(self.movies, self.work / "movies" / "plain"), queries, live_model(self.movies)
        )

    def generated(self, size: int) -> Workspace:
        return large_workspace(self.movies, self.work / f"generated-{size}", size)

    def search(self) -> Iterator[Row | str]:
        ours = Ours(self.movies)
        queries = self.queries[:1100]
        # On an engine of their own, so that making their inputs warms nothing of ours.
        limits = [Limit(Ours(self.movies).searcher, queries, lightgbm=each) for each in (False, True)]
        theirs = plain.Plain.load(self.plain_trees.parent, self.plain_trees).search
        us, them, with_lightgbm, limit, libraries = in_turn(
            [ours, theirs, Ours(self.movies).with_lightgbm(), *limits], queries
        )
        yield Row("Search p50, movies, against the plain stack", them.p50 / us.p50, 4.4, 7, "x", f"{us}; plain {them}")
        # With the same tree call on both sides, the ratio is of what ltr adds, and a faster kernel does not flatter it.
        behind = f"{with_lightgbm.p50:.1f} ms; limit {libraries.p50:.1f} ms"
        yield Row(
            "Our p50 over the limit, with LightGBM in both", with_lightgbm.p50 / libraries.p50, 2, 1.3, "x", behind
        )
        shipped = f"As shipped, with our tree kernel, p50 is {us.p50 / libraries.p50:.2f} times that limit"
        yield f"{shipped}, and {us.p50 / limit.p50:.2f} times a limit of {limit.p50:.1f} ms that has the kernel too"
        yield f"Stages on the movies: {ours.breakdown()}"

    def larger(self) -> Iterator[Row | str]:
        workspace = self.generated(100_000)
        ours = Ours(workspace)
        theirs = plain.Plain.load(plain.export(workspace, workspace.root / "plain"), self.plain_trees)
        us, them = in_turn([ours, theirs.search], self.queries[:350])
        yield Row("The same at 100,000 documents", them.p50 / us.p50, 15, 30, "x", f"{us}; plain {them}")
        yield f"Stages at 100,000 documents: {ours.breakdown()}"

    def http(self) -> Iterator[Row | str]:
        with service(self.movies, workers=2) as running:
            under_load(running.port, self.queries[:360])
            ours, us = under_load(running.port, self.queries[360:])
        command = [
            sys.executable,
            "-m",
            "bentoml",
            "serve",
            "benchmarks.speed.plain_service:PlainSearch",
            "--host",
            "127.0.0.1",
        ]
        home = str(self.work / "bentoml")
        with server(
            command, PLAIN_FOLDER=str(self.plain_trees.parent), BENTOML_HOME=home, OMP_NUM_THREADS="1"
        ) as running:
            under_load(running.port, self.queries[:360])
            theirs, _ = under_load(running.port, self.queries[360:1160])
        ratio = ours / theirs if us.p99 < MAX_P99_MS else 0
        yield Row(
            "HTTP requests a second, two workers", ratio, 4, 8, "x", f"{ours:.0f} a second, {us}; plain {theirs:.0f}"
        )

    def indexing(self) -> Iterator[Row | str]:
        texts = plain.texts_to_embed(self.untrained, ENCODED_SAMPLE)
        model = SentenceTransformer(self.untrained.settings.models.encoder, device="cpu")
        folder = self.work / "movies" / "built"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        films = pl.read_ndjson(self.untrained.catalog)
        films.write_ndjson(folder / "catalog.jsonl")
        workspace = create_workspace(folder, folder / "catalog.jsonl")
        theirs = _seconds(model.encode, texts) * films.height / len(texts)
        build = _seconds(update_index, workspace)
        changed = pl.when(pl.int_range(pl.len()) % 100 == 0).then("Restored. " + pl.col("body")).otherwise("body")
        films.with_columns(body=changed).write_ndjson(workspace.catalog)
        update = _seconds(update_index, workspace)
        yield Row(
            "Indexing the movies, against `encode` alone",
            theirs / build,
            2,
            3,
            "x",
            f"{build:.0f} s; {theirs:.0f} s, from {len(texts):,} films",
        )
        yield Row("Updating 1% of the movies, over a full build", 100 * update / build, 5, 2, "%", f"{update:.1f} s")

    def titles(self) -> Iterator[Row | str]:
        folder = self.work / "hardware" / "built"
        shutil.rmtree(folder, ignore_errors=True)
        workspace = create_workspace(folder, next((self.data / "hardware").glob("catalog.*")))
        titles = pl.read_csv(workspace.catalog, infer_schema=False)["title"]
        model = SentenceTransformer(workspace.settings.models.encoder, device="cpu")
        sample = titles.sample(ENCODED_TITLES, seed=0).to_list()
        model.encode(sample[:100])
        theirs = _seconds(model.encode, sample) * len(titles) / len(sample)
        build = _seconds(update_index, workspace)
        behind = f"{build:.0f} s; {theirs:.0f} s, from {len(sample):,} titles"
        yield Row("Indexing hardware's short titles, against batched `encode`", theirs / build, 1.5, 3, "x", behind)

    def million(self) -> Iterator[Row | str]:
        workspace = self.generated(1_000_000)
        small = Ours(self.generated(10_000))
        large = Ours(workspace)
        few, many = in_turn([small, large], self.queries)
        yield Row("p50 at 1,000,000 documents over p50 at 10,000", many.p50 / few.p50, 1.8, 1.3, "x", "")
        yield Row("p99 at 1,000,000 documents over p99 at 10,000", many.p99 / few.p99, 4, 2, "x", f"{many}; {few}")
        yield f"Stages at 1,000,000 documents: {large.breakdown()}"
        recalls = _recalls(large, workspace, self.queries[:RECALL_QUERIES])
        behind = ", ".join(f"{name} {recall:.3f}" for name, recall in recalls.items())
        yield Row("Recall@100 at 1,000,000, at its worst", min(recalls.values()), 0.97, 0.98, "", behind)
        del small, large  # or this process would be charged a share of the mapped files
        gc.collect()
        with service(workspace, workers=2) as running:
            rate, _ = under_load(running.port, self.queries)
            root = psutil.Process(running.pid)
            family = [root, *root.children(recursive=True)]
            used = sum(each.memory_full_info().pss for each in family) / 1e9
        yield Row(
            "Memory of two workers at 1,000,000",
            used,
            5,
            2.5,
            " GB",
            f"PSS after {len(self.queries):,} searches, at {rate:.0f} a second",
        )

    def logs(self) -> Iterator[Row | str]:
        truth = judgments(self.data / "movies", "train")
        seconds, peaks = [], []
        for searches in (100_000, 1_000_000):
            log = large_log(self.untrained, truth, self.work / f"searches-{searches}.csv", searches)
            root = fresh_copy(self.untrained, self.work / "movies" / "logged").root
            runs = [_run(LTR, "-C", root, *command) for command in (["ingest", log], ["train"])]
            seconds.append([taken for taken, _ in runs])
            peaks = [peak for _, peak in runs]
        yield Row(
            "Peak memory to ingest and train on 1,000,000 searches",
            max(peaks),
            6,
            2,
            " GB",
            f"ingest {peaks[0]:.1f} GB, train {peaks[1]:.1f} GB",
        )
        behind = "; ".join(f"ingest {each[0]:.0f} s, train {each[1]:.0f} s" for each in seconds[::-1])
        yield Row("Time for that, over 100,000 searches", sum(seconds[1]) / sum(seconds[0]), 12, 5, "x", behind)

    def starting(self) -> Iterator[Row | str]:
        def ready() -> float:
            began = time.perf_counter()
            with service(self.movies, workers=1):
                return time.perf_counter() - began

        rounds = [
            (_run(sys.executable, "-c", "import sentence_transformers")[0], _run(LTR, "--help")[0], ready())
            for _ in range(3)
        ]
        imported, helped, served = np.median(rounds, axis=0)
        yield Row(
            "`ltr --help`, over importing sentence-transformers",
            helped / imported,
            0.15,
            0.08,
            "x",
            f"{helped:.2f} s; {imported:.1f} s",
        )
        yield Row("`ltr serve` until ready, over the same", served / imported, 2, 1, "x", f"{served:.1f} s")

    def chinese(self) -> Iterator[Row | str]:
        """The captions have no training file, so this model learns the test grades. It is only timed."""
        data = self.data / "captions-zh"
        workspace = fresh_copy(
            indexed(data, self.work / data.name),
            self.work / data.name / "timed",
            models={"cross_encoder": ""},
            **UNCACHED,
        )
        ingest(workspace, [next(data.glob("judgments-test.*"))], judgments=True)
        promote(workspace, str(train(workspace).model), "promoted by the benchmark")
        ours = Ours(workspace)
        queries = judgments(data, "test")["query"].unique(maintain_order=True).to_list()
        (times,) = in_turn([ours], queries)
        yield f"The multilingual encoder, on the Chinese captions: {times}; {dict(ours.rankers)}"


def _recalls(ours: Ours, workspace: Workspace, queries: list[str]) -> dict[str, float]:
    """Against exact search of the catalog's own vectors, at full precision."""
    retriever = ours.searcher.cascade.retriever
    vectors = [retriever.encoder.encode_query(query) for query in queries]
    filters = {
        "no filter": {},
        "1% at random": {"draw": {"lt": 100}},
        "1% in clusters": {"lot": 7},
        "0.01%": {"draw": 7},
    }
    tests = [pl.lit(True), pl.col("draw") < 100, pl.col("lot") == 7, pl.col("draw") == 7]
    ids, cosines, passing = [], [], []
    for batch in pyarrow.parquet.ParquetFile(workspace.root / CATALOG).iter_batches(
        50_000, columns=["id", "lot", "draw", "vector"]
    ):
        part = pl.DataFrame(batch)
        ids += part["id"].to_list()
        cosines.append(np.array([each.values for each in vectors]) @ part["vector"].to_numpy().T)
        passing.append(
            part.with_columns(test.alias(name) for name, test in zip(filters, tests, strict=True))[list(filters)]
        )
    every = np.hstack(cosines)  # [query, document]
    masks = pl.concat(passing)
    catalog = workspace.settings.catalog
    recalls = {}
    for name, asked in filters.items():
        rows = masks[name].arg_true().to_numpy()
        scope = Scope(parse_filter(asked, catalog.stored, catalog.timezone))
        found = []
        for vector, by_document in zip(vectors, every, strict=True):
            best = np.argpartition(-by_document[rows], min(RECALL_DEPTH, len(rows) - 1))[:RECALL_DEPTH]
            exact = {ids[row] for row in rows[best]}
            nearest = retriever.index.recall({"vector": VectorSearch(vector, RECALL_DEPTH)}, scope)["vector"]
            found.append(len(exact & set(nearest)) / len(exact))
        recalls[name] = float(np.mean(found))
    return recalls


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def _run(*command: str | Path) -> tuple[float, float]:
    """Seconds, and peak memory in GB. A small parent measures it, since a child inherits its parent's peak."""
    done = subprocess.run([sys.executable, "-c", _MEASURED, *command], stdout=subprocess.PIPE, check=True, text=True)
    seconds, kilobytes = map(float, done.stdout.split())
    return seconds, kilobytes * 1024 / 1e9
