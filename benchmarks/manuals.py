"""Whether the answer is in what comes back from a manual: `python -m benchmarks.manuals FOLDER`.

FOLDER holds Debian's packages python3.11-doc and debian-reference-zh-cn, unpacked with `dpkg -x`. The questions in
`questions/` are model-labelled. Each has a few short markers from the paragraphs that answer it.
"""

import json
import re
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer
from rank_bm25 import BM25Okapi

import ltr
from benchmarks.workspaces import WORK
from ltr.ranking.confidence import SUGGESTED_THRESHOLD
from ltr.runtime.arrays import best_first
from ltr.serving.searcher import Searcher
from ltr.text.analyzer import analyze

BUDGET = 4000  # characters
CHUNK = 800
QUESTIONS = Path(__file__).parent / "questions"
MANUALS = {
    "python": ("usr/share/doc/python3.11/html", None, "en"),
    "debian-zh": ("usr/share/debian-reference", "*.zh-cn.html", "zh"),
}
Method = Callable[[str], list[str]]  # the texts that a question gets, best first


def main(unpacked: Path, work: Path = WORK) -> None:
    print("| Manual | Method | Answered | By kind | Median time, over the blend's |\n|---|---|---|---|---|")
    thresholds = []
    for name, (folder, pattern, language) in MANUALS.items():
        searcher = ltr.load(_indexed(unpacked / folder, pattern, work / "manuals" / name))
        questions = _read(f"{name}.jsonl")
        methods = _methods(searcher)
        results = {label: _run(method, questions) for label, method in methods.items()}
        for label, (answered, seconds) in results.items():
            kinds = {each["kind"]: [] for each in questions}
            for question, is_answered in zip(questions, answered, strict=True):
                kinds[question["kind"]].append(is_answered)
            by_kind = ", ".join(f"{kind} {sum(each)}/{len(each)}" for kind, each in kinds.items())
            ratio = seconds / results["budget, blend"][1]
            print(f"| {name} | {label} | {sum(answered)}/{len(answered)} | {by_kind} | {ratio:.1f} |", flush=True)
        off_topic = [each for each in _read("off-topic.jsonl") if each["language"] == language]
        thresholds.append(f"| {name} | {_unanswered(searcher, off_topic)} | {_unanswered(searcher, questions)} |")
    print("\n| Manual | Off-topic questions with no answer | Good ones lost |\n|---|---|---|", *thresholds, sep="\n")


def _indexed(source: Path, pattern: str | None, folder: Path) -> Path:
    pipeline = ltr.Pipeline(folder)
    if not folder.exists():
        folder.mkdir(parents=True)
        if pattern:  # its other languages lie in the same folder
            (folder / "pages").mkdir()
            for page in source.glob(pattern):
                shutil.copy(page, folder / "pages")
        pipeline.init(folder / "pages" if pattern else source)
    pipeline.index()
    return folder


def _methods(searcher: Searcher) -> dict[str, Method]:
    index = searcher.cascade.retriever.index
    pages = dict(index.sample(len(index), 0).select("_id", "text").sort("_id").iter_rows())
    chunks = [text[start : start + CHUNK] for text in pages.values() for start in range(0, len(text), CHUNK)]
    plain = BM25Okapi(list(map(_terms, chunks)))

    def passages(**options: Any) -> Method:
        return lambda question: [hit["passage"]["text"] for hit in searcher.search(question, **options)["hits"]]

    return {
        "whole pages": lambda question: [pages[hit["id"]] for hit in searcher.search(question)["hits"]],
        "BM25 over chunks": lambda question: [chunks[i] for i in best_first(plain.get_scores(_terms(question)), 10)],
        "passages": passages(passages=True, limit=20),
        "budget, blend": passages(budget=BUDGET, ranker="blend"),
        "budget": passages(budget=BUDGET),
    }


def _run(method: Method, questions: list[dict[str, Any]]) -> tuple[list[bool], float]:
    answered = []
    seconds = []
    for question in questions:
        started = time.process_time()
        returned = _compared("".join(method(question["question"]))[:BUDGET])
        seconds.append(time.process_time() - started)
        answered.append(any(_compared(marker) in returned for marker in question["answers"]))
    return answered, statistics.median(seconds)


def _unanswered(searcher: Searcher, questions: list[dict[str, Any]]) -> str:
    replies = [
        searcher.search(each["question"], min_confidence=SUGGESTED_THRESHOLD, ranker="blend") for each in questions
    ]
    return f"{sum(not reply['hits'] for reply in replies)}/{len(replies)}"


def _read(name: str) -> list[dict[str, Any]]:
    return list(map(json.loads, (QUESTIONS / name).read_text(encoding="utf-8").splitlines()))


def _terms(text: str) -> list[str]:
    return [token.term for token in analyze(text)]


def _compared(text: str) -> str:
    return re.sub(r"[\s`*¶]", "", text).lower()


if __name__ == "__main__":
    typer.run(main)
