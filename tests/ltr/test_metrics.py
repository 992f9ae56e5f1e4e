import json
import os
import random
import subprocess
import sys
from math import log2

import pytest

from ltr.measures import metrics


def test_ndcg_has_linear_gain_and_a_log_discount():
    expected = (1 + 3 / log2(4)) / (3 + 2 / log2(3) + 1 / log2(4))
    assert metrics.ndcg(["a", "x", "b"], {"a": 1, "b": 3, "c": 2}) == pytest.approx(expected)


def test_a_query_with_nothing_relevant_scores_zero():
    assert metrics.ndcg(["a"], {"a": 0}) == metrics.recall(["a"], {"a": 0}, 10) == 0


def test_metrics_equal_those_of_trec_eval(public_data):
    def lines(name):
        return [line.split() for line in (public_data / "formats/trec" / name).read_text().splitlines()]

    measures = {"recip_rank": metrics.reciprocal_rank}
    for depth in (5, 10, 100, 1000):
        measures[f"ndcg_cut_{depth}"] = lambda run, grades, depth=depth: metrics.ndcg(run, grades, depth)
        measures[f"recall_{depth}"] = lambda run, grades, depth=depth: metrics.recall(run, grades, depth)
    measures["success_10"] = metrics.hit_rate

    expected = [line for line in lines("out.test.aq") if line[0] in measures and line[1] != "all"]
    assert len(expected) == 3 * len(measures)
    for name, query, value in expected:
        grades = {doc: int(grade) for qid, _, doc, grade in lines("qrels.test") if qid == query}
        scored = [(float(line[4]), line[2]) for line in lines("results.test") if line[0] == query]
        run = [doc for _, doc in sorted(scored, reverse=True)]
        assert measures[name](run, grades) == pytest.approx(float(value), abs=5e-5), (name, query)


RANX = """
import json, sys, ranx
for grades, ranked in json.load(sys.stdin):
    run = ranx.Run({"q": {doc: float(100 - rank) for rank, doc in enumerate(ranked)}})
    found = ranx.evaluate(ranx.Qrels({"q": grades}), run, ["ndcg@10", "mrr", "recall@10", "hit_rate@10"])
    print(*found.values())
"""


def test_metrics_equal_those_of_ranx():
    draw, ids, cases = random.Random(0), [f"d{n}" for n in range(40)], []
    for _ in range(30):
        grades = {doc: draw.randint(0, 3) for doc in draw.sample(ids, 12)} | {draw.choice(ids): 1}
        cases.append((grades, draw.sample(ids, draw.randint(1, 30))))
    # Compiling ranx takes a minute. Only a process of its own can do without, since ltr's loops need numba.
    uncompiled = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    theirs = subprocess.check_output([sys.executable, "-c", RANX], input=json.dumps(cases), text=True, env=uncompiled)
    for (grades, ranked), line in zip(cases, theirs.splitlines(), strict=True):
        ours = [
            metrics.ndcg(ranked, grades),
            metrics.reciprocal_rank(ranked, grades),
            metrics.recall(ranked, grades, 10),
            metrics.hit_rate(ranked, grades),
        ]
        assert ours == pytest.approx(list(map(float, line.split())))
