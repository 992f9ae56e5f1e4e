"""Scoring (query, text) pairs inside a time budget."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ltr.neural.cache import PreparedModel
from ltr.runtime.arrays import Floats
from ltr.runtime.cores import CORES

# Longest first. Past 160 tokens, depth is the better use of the time.
TEXT_LENGTHS = (160, 128, 96, 64, 48)
WHOLE_LENGTHS = (440, 320, 224, 160, 128, 96)  # where every text must be read, and nothing else has read them
WANTED_DEPTH = 20
MIN_DEPTH = 5
BUDGET_SHARE = 0.7  # the plan leaves room for a slower moment
MAX_QUERY_TOKENS = 64
MAX_THREADS = 4
_MAX_CHARACTERS_PER_TOKEN = 20  # so that a long text need not be tokenized whole


class UnavailableError(Exception):
    """The cross-encoder cannot answer this request; the message says why."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class CrossEncoder:
    def __init__(self, model: PreparedModel, budget_ms: int, threads: int = CORES) -> None:
        self._model = model
        self._budget_ms = budget_ms
        self._threads = min(threads, MAX_THREADS)
        self._pool = ThreadPoolExecutor(self._threads)
        self._lock = threading.Lock()
        self._seconds_per_token = self._measure_seconds_per_token()
        affordable = self._threads * BUDGET_SHARE * budget_ms / 1000 / self._seconds_per_token
        self.text_tokens = next((n for n in TEXT_LENGTHS if n * WANTED_DEPTH <= affordable), TEXT_LENGTHS[-1])
        self._tokens_per_request = affordable

    def score(self, query: str, documents: Sequence[Sequence[str]], text_tokens: int | None = None) -> Floats:
        """[document, text], for as many of the leading documents as the budget allows."""
        deadline = time.perf_counter() + self._budget_ms / 1000
        # A second request would halve both, and neither would finish.
        if not self._lock.acquire(blocking=False):
            raise UnavailableError("busy", "the cross-encoder is busy")
        try:
            query, query_tokens = self.cut(query, MAX_QUERY_TOKENS)
            cut = [[self.cut(text, text_tokens or self.text_tokens) for text in texts] for texts in documents]
            costs = np.array([sum(tokens + query_tokens for _, tokens in set(texts)) for texts in cut])
            affordable = int((costs.cumsum() <= self._tokens_per_request).sum())
            min_depth = min(MIN_DEPTH, len(cut))
            depth = max(affordable, min_depth)

            def score_in_time(i: int) -> list[float]:
                if time.perf_counter() + 2 * costs[i] * self._seconds_per_token > deadline:
                    return [np.nan] * len(cut[i])
                # A document with only a title has the same text twice.
                logits = {text: float(self._model.network.run((query, text))[0]) for text, _ in set(cut[i])}
                return [logits[text] for text, _ in cut[i]]

            scores: Floats = np.array(list(self._pool.map(score_in_time, range(depth))))
        except Exception as error:  # onnxruntime raises plain Exceptions, and search must go on
            raise UnavailableError("failed", f"the cross-encoder failed ({type(error).__name__})") from error
        finally:
            self._lock.release()
        done = int(np.isfinite(scores[:, 0].cumsum()).sum())  # those before the first that was skipped
        if done < min_depth:
            raise UnavailableError("timeout", f"the cross-encoder ran out of its {self._budget_ms} ms")
        return scores[:done]

    def affordable_length(self, query: str, texts: Sequence[str]) -> int:
        """The most tokens of each text with which all of them fit the budget."""
        _, query_tokens = self.cut(query, MAX_QUERY_TOKENS)
        left = self._tokens_per_request - len(texts) * query_tokens
        if left >= len(texts):  # or there are too many to be worth counting
            sizes = np.array([self.cut(text, WHOLE_LENGTHS[0])[1] for text in texts])
            for length in WHOLE_LENGTHS:
                if np.minimum(sizes, length).sum() <= left:
                    return length
        raise UnavailableError("budget", f"the cross-encoder cannot read {len(texts):,} texts in {self._budget_ms} ms")

    def cut(self, text: str, limit: int) -> tuple[str, int]:
        """The text's first `limit` tokens, and how many that is."""
        text = text[: limit * _MAX_CHARACTERS_PER_TOKEN]
        offsets = self._model.tokenizer.encode(text, add_special_tokens=False).offsets
        if len(offsets) <= limit:
            return text, len(offsets)
        _, end = offsets[limit - 1]
        return text[:end], limit

    def _measure_seconds_per_token(self) -> float:
        text, tokens = self.cut("The quick brown fox jumps over the lazy dog. " * 20, 100)
        timings = []
        for _ in range(5):
            start = time.perf_counter()
            self._model.network.run(("fox", text))
            timings.append(time.perf_counter() - start)
        return min(timings) / tokens
