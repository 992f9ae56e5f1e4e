"""One search at a time, in process. Each query is new, and the recall cache is off."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import faiss
import numpy as np

from ltr.ranking.messages import SearchRequest
from ltr.serving.searcher import Searcher
from ltr.workspace import Workspace

WARMING = 100  # queries that are not counted
TURN = 50  # queries; the stacks take turns, so that both meet the machine in the same state
LEAST_BY_TREES = 0.95  # of the queries, or the times would be those of some simpler ranker


@dataclass(frozen=True)
class Times:
    p50: float  # milliseconds
    p99: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Times":
        p50, p99 = np.percentile(seconds, [50, 99]) * 1000
        return cls(p50, p99)

    def __str__(self) -> str:
        return f"p50 {self.p50:.1f} ms, p99 {self.p99:.1f} ms"


class Ours:
    """The whole funnel, down to the reply's JSON and the event on disk."""

    def __init__(self, workspace: Workspace) -> None:
        self.searcher = Searcher(workspace.root)
        self.rankers = Counter[str]()
        self._stages: dict[str, list[float]] = defaultdict(list)

    def __call__(self, query: str) -> None:
        reply, trace = self.searcher.answer(SearchRequest(query=query))
        reply.model_dump_json()
        self.rankers[reply.ranker] += 1
        rest = time.perf_counter() - trace.started - sum(trace.seconds.values())
        for stage, seconds in (trace.seconds | {"the rest": rest}).items():
            self._stages[stage].append(seconds)

    def with_lightgbm(self) -> Self:
        """As it would be with LightGBM's own `predict` in place of `Forest`'s."""
        stage = self.searcher.cascade.trained.scorer.general
        vars(stage)["_forest"] = SimpleNamespace(predict=partial(stage.booster.predict, num_threads=1))
        return self

    def breakdown(self) -> str:
        share = self.rankers["lambdamart"] / self.rankers.total()
        if share < LEAST_BY_TREES:
            raise SystemExit(f"Only {share:.0%} of the queries reached LambdaMART.")
        medians = ", ".join(f"{stage} {np.median(each) * 1000:.2f}" for stage, each in self._stages.items())
        return f"{medians} (median ms; {share:.1%} reached LambdaMART)"


def in_turn(stacks: Sequence[Callable[[str], Any]], queries: Sequence[str]) -> list[Times]:
    seconds: list[list[float]] = [[] for _ in stacks]
    for start in range(0, len(queries), TURN):
        for stack, taken in zip(stacks, seconds, strict=True):
            for query in queries[start : start + TURN]:
                began = time.perf_counter()
                stack(query)
                taken.append(time.perf_counter() - began)
    return [Times.of(taken[WARMING:]) for taken in seconds]


class Limit:
    """The calls that no search can do without, and nothing between them. Their inputs are made beforehand."""

    def __init__(self, searcher: Searcher, queries: Sequence[str], *, lightgbm: bool) -> None:
        retriever = searcher.cascade.retriever
        trees = searcher.cascade.trained.scorer
        self._encoder = retriever.encoder
        self._depth = retriever.vector_depth
        self._inputs = {query: next(trees.inputs(retriever.gather(query)))[1] for query in queries}
        files = (retriever.index.folder / each.name / "passages.faiss" for each in retriever.index.manifest.segments)
        self._vectors, *later = (faiss.read_index(str(file)) for file in files)
        for vectors in later:
            self._vectors.merge_from(vectors)
        booster = trees.general.booster
        self._trees = (lambda rows: booster.predict(rows, num_threads=1)) if lightgbm else trees.general.predict

    def __call__(self, query: str) -> None:
        self._vectors.search(self._encoder.encode_query(query).values[None], self._depth)
        self._trees(self._inputs[query])
