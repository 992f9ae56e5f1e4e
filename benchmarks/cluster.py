"""The movies on a real OpenSearch of two nodes, with two shards and a copy of each: `python -m benchmarks.cluster`.

`quality` runs the whole loop there. `costs` measures what sizing rests on, and `ratios` compares a search with the
embedded index's; both need a quiet machine. With no k-NN plugin named, vectors are local.
"""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import typer

from benchmarks.opensearch import Nodes, opensearch
from benchmarks.quality import trained
from benchmarks.service import service
from benchmarks.speed.latency import TURN, Ours, in_turn
from benchmarks.speed.load import under_load
from benchmarks.workspaces import WORK, Data, fresh_copy, indexed, judgments, live_ndcg
from ltr.features.events.feedback import Feedback
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.shipping.collecting import collect
from ltr.features.events.shipping.indexes import EventIndexes
from ltr.features.events.shipping.sending import send
from ltr.features.events.shipping.spool import Spool
from ltr.features.model.assembly import assemble
from ltr.index.build.update import update_index
from ltr.index.cluster.client import Cluster
from ltr.index.manifest import SUMMARY
from ltr.ranking.messages import SearchRequest
from ltr.releases import read_release
from ltr.training.train import train
from ltr.workspace import Workspace

Home = Annotated[Path, typer.Option(envvar="LTR_TEST_OPENSEARCH", help="An OpenSearch to start.")]
Plugin = Annotated[Path | None, typer.Option(envvar="LTR_TEST_OPENSEARCH_KNN", help="Its k-NN plugin, unpacked.")]
NO_CACHE = {"cached_queries": 0}
app = typer.Typer(add_completion=False)


@app.command()
def quality(data: Data, home: Home, plugin: Plugin = None, work: Path = WORK) -> None:
    movies = data / "movies"
    work = work / "movies"
    base = indexed(movies, work)
    embedded = live_ndcg(trained(base, work / "clicks-steady", movies, assemble(base)), movies)
    with on_cluster(base, work / "cluster", home, plugin) as (workspace, _):
        ingest(workspace, list(movies.glob("clicks-steady.*")))
        outcome = train(workspace)
        print(f"Promoted: {outcome.promoted}, {outcome.reason}")
        print(f"Test nDCG@10: {live_ndcg(workspace, movies):.4f} on the cluster, {embedded:.4f} embedded")


@app.command()
def ratios(data: Data, home: Home, plugin: Plugin = None, work: Path = WORK) -> None:
    """With the model that `benchmarks.quality` or `quality` has trained on the embedded index."""
    queries = _test_queries(data)
    base = Workspace.open(work / "movies" / "clicks-steady")
    embedded = Ours(fresh_copy(base, work / "movies" / "embedded-timed", recall=NO_CACHE))
    with on_cluster(base, work / "movies" / "cluster-timed", home, plugin) as (workspace, nodes):
        ours = Ours(workspace)
        filtered = partial(_filtered, ours)
        in_turn([ours, filtered], queries[1100:1600])  # for Java's compiler
        in_turn([embedded], queries[1100:1300])
        turns = [queries[start : start + TURN] for start in range(700, 1100, TURN)]
        used = [[_processor_ms(nodes, stack, turn)[0] for stack in (ours, embedded)] for turn in turns]
        clustered, alone = np.mean(used, axis=0)
        print(
            f"Processor time over the embedded index's: {clustered / alone:.1f}x ({clustered:.1f} ms, {alone:.1f} ms)"
        )
        (times,) = in_turn([filtered], queries[:700])
        print(f"p99 over p50 under a filter: {times.p99 / times.p50:.1f}x ({times})")


@app.command()
def costs(data: Data, home: Home, plugin: Plugin = None, work: Path = WORK) -> None:
    queries = _test_queries(data)
    base = Workspace.open(work / "movies" / "clicks-steady")
    with on_cluster(base, work / "movies" / "cluster-timed", home, plugin) as (workspace, nodes):
        _storage(workspace, nodes)
        _latency(workspace, nodes, queries)
        _events(workspace, nodes, queries)
        _losing_a_node(workspace, nodes, queries)


@contextmanager
def on_cluster(base: Workspace, folder: Path, home: Path, plugin: Path | None) -> Iterator[tuple[Workspace, Nodes]]:
    with opensearch(home, 2, plugin=plugin, brief=False) as nodes:
        cluster = {"hosts": nodes.hosts, "index": "movies", "shards": 2, "copies": 1}
        workspace = fresh_copy(base, folder, cluster=cluster, recall=NO_CACHE)
        began = time.perf_counter()
        report = update_index(workspace)
        seconds = time.perf_counter() - began
        print(f"Loaded {report.documents:,} films in {seconds:.0f} s, with their vectors made already")
        nodes.start()
        yield workspace, nodes


def _test_queries(data: Path) -> list[str]:
    return judgments(data / "movies", "test")["query"].unique(maintain_order=True).to_list()


def _filtered(ours: Ours, query: str) -> None:
    ours.searcher.answer(SearchRequest(query=query, filters={"genres": "Drama"}))


def _storage(workspace: Workspace, nodes: Nodes) -> None:
    summary = workspace.indexes / str(read_release(workspace).index) / SUMMARY
    files = [path for path in summary.rglob("*") if path.is_file()]
    films = len(assemble(workspace).retriever.index)
    stored = _stored_bytes(nodes, "movies") / films
    vectors = sum(path.stat().st_size for path in files if path.suffix == ".faiss") / films
    rest = sum(path.stat().st_size for path in files if path.suffix != ".faiss") / films
    on_replica = f"{vectors:,.0f} of vectors and {rest:,.0f} besides"
    print(f"Bytes a film: {stored:,.0f} in the cluster for one copy; on a replica, {on_replica}")


def _latency(workspace: Workspace, nodes: Nodes, queries: list[str]) -> None:
    cluster = Cluster(nodes.hosts)
    index = assemble(workspace).retriever.index
    films = index.sample(len(index), seed=0).select("_id", "title", "body")
    cluster.call("PUT", "/plain", {"settings": {"number_of_shards": 2}})
    sources = {doc_id: {"title": title, "body": body} for doc_id, title, body in films.rows()}
    cluster.write([{"_index": "plain", "_id": doc_id, "_source": source} for doc_id, source in sources.items()])
    cluster.call("POST", "/plain/_refresh")
    nodes.start()

    def bare(query: str) -> None:
        match = {"multi_match": {"query": query, "fields": ["title", "body"]}}
        cluster.call("POST", "/plain/_search", {"query": match})

    ours = Ours(workspace)
    filtered = partial(_filtered, ours)
    stacks = {"ltr": ours, "ltr, filtered": filtered, "bare": bare}
    for _ in range(2):  # for Java's compiler
        in_turn([ours, filtered, bare], queries[1100:1900])
    for name, times in zip(stacks, in_turn(list(stacks.values()), queries[:700]), strict=True):
        here, there = _processor_ms(nodes, stacks[name], queries[700:1100])
        print(f"{name}: {times}; of processor time, {here:.1f} ms here and {there:.1f} ms in the cluster")
    print(f"Stages: {ours.breakdown()}")


def _events(workspace: Workspace, nodes: Nodes, queries: list[str]) -> None:
    workspace = fresh_copy(workspace, workspace.root.with_name("cluster-events"), cluster={"publish": True})
    searcher = Ours(workspace).searcher
    indexes = EventIndexes(workspace.settings.cluster)
    searcher.events = spool = Spool(workspace.spool)
    indexes.prepare()
    for number, query in enumerate(queries):
        reply = searcher.search(query, user_id=f"visitor-{number // 5}", session_id=f"session-{number // 3}", log=True)
        for hit in reply["hits"][:1]:
            spool.record_feedback(Feedback(search_id=reply["search_id"], doc_id=hit["id"], action="click"))
    here, there = (each / len(queries) for each in _processor_ms(nodes, lambda _: send(spool, indexes), [""]))
    began = time.perf_counter()
    count = collect(workspace)
    rate = count / (time.perf_counter() - began)
    pattern = f"{indexes.pattern('queries')},{indexes.pattern('events')}"
    size = _stored_bytes(nodes, pattern) / count
    print(f"A search and its click: {here:.2f} ms here and {there:.2f} ms in the cluster; {size:.0f} bytes a copy")
    print(f"Collected {rate:,.0f} searches a second")
    shutil.rmtree(workspace.root)


def _losing_a_node(workspace: Workspace, nodes: Nodes, queries: list[str]) -> None:
    with service(workspace, workers=1) as running, ThreadPoolExecutor() as pool:
        loading = pool.submit(under_load, running.port, queries[:1000])  # which stops at any failed search
        time.sleep(8)
        nodes.kill(0)
        print(f"With a node killed under load, all 1,000 searches were answered: {loading.result()[1]}")
        root = psutil.Process(running.pid)
        family = [root, *root.children(recursive=True)]
        print(f"The worker's memory: {max(each.memory_info().rss for each in family) / 1e9:.2f} GB")
        nodes.kill()
        began = time.perf_counter()
        status = running.client.post("/search", json={"query": "alien"}).status_code
        print(f"With both down: {status} in {(time.perf_counter() - began) * 1000:.0f} ms")


def _stored_bytes(nodes: Nodes, pattern: str) -> int:
    cluster = Cluster(nodes.hosts)
    cluster.call("POST", f"/{pattern}/_flush")
    time.sleep(11)  # a node keeps its count for ten seconds
    return cluster.call("GET", f"/{pattern}/_stats")["_all"]["primaries"]["store"]["size_in_bytes"]


def _processor_ms(nodes: Nodes, work: Callable[[str], object], queries: Sequence[str]) -> tuple[float, float]:
    """For each query: in this process, and in the nodes."""

    def used() -> tuple[float, float]:
        times = [psutil.Process(node.pid).cpu_times() for node in nodes.processes.values()]
        return time.process_time(), sum(each.user + each.system for each in times)

    before = used()
    for query in queries:
        work(query)
    here, there = ((end - start) * 1000 / len(queries) for start, end in zip(before, used(), strict=True))
    return here, there


if __name__ == "__main__":
    app()
