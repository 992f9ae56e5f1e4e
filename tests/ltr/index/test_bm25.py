import math
import random

import numpy as np
import pytest
from rank_bm25 import BM25Okapi

from ltr.features.model.assembly import assemble
from ltr.index.interface import EVERYTHING, TermSearch

WORDS = ["red", "blue", "green", "lamp", "desk", "chair", "oak", "steel", "soft", "tall", "mat", "rug", "pan", "pot"]


class Lucene(BM25Okapi):
    def _calc_idf(self, frequencies):
        self.idf = {term: math.log(1 + (self.corpus_size - n + 0.5) / (n + 0.5)) for term, n in frequencies.items()}

    def get_scores(self, query):
        return super().get_scores(query) / (self.k1 + 1)


@pytest.mark.parametrize(("seed", "k1", "b", "boost"), [(0, 1.2, 0.75, 1), (1, 0.9, 0.4, 3), (2, 2.0, 1.0, 2)])
def test_scores_equal_those_of_rank_bm25(make_workspace, seed, k1, b, boost):
    draw = random.Random(seed)
    titles = [draw.choices(WORDS, k=draw.randint(1, 4)) for _ in range(60)]
    bodies = [draw.choices(WORDS, range(1, 15), k=draw.randint(1, 30)) for _ in range(60)]
    documents = [{"title": " ".join(title), "body": " ".join(body)} for title, body in zip(titles, bodies, strict=True)]
    workspace = make_workspace(documents, bm25={"k1": k1, "b": b, "boosts": {"title": boost}}, recall={"bm25_depth": 7})
    retriever = assemble(workspace).retriever
    together = [title * boost + body for title, body in zip(titles, bodies, strict=True)]

    for _ in range(20):
        query = draw.sample(WORDS, draw.randint(1, 4))
        candidates = retriever.gather(" ".join(query), [str(n) for n in range(60)])
        rows = [int(doc_id) for doc_id in candidates.ids]
        expected = Lucene(together, k1=k1, b=b).get_scores(query)
        assert candidates.bm25 == pytest.approx(expected[rows])
        assert candidates.bm25[: candidates.recalled] == pytest.approx(np.sort(expected)[::-1][:7])
        by_field = candidates.evidence.field_bm25(candidates.term_weights, workspace.settings.bm25)
        for column, corpus in enumerate((bodies, titles)):
            assert by_field[:, column] == pytest.approx(Lucene(corpus, k1=k1, b=b).get_scores(query)[rows])


@pytest.mark.parametrize("seed", range(3))
def test_a_shallow_search_gives_the_start_of_a_full_one(make_workspace, seed):
    """Only a shallow one passes over documents that cannot be among the best."""
    random = np.random.default_rng(seed)
    words = [f"w{letter}{other}" for letter in "bcdfgh" for other in "klmnp"]
    chances = 1 / np.arange(1, len(words) + 1) ** 1.5
    texts = [" ".join(random.choice(words, random.integers(1, 12), p=chances / chances.sum())) for _ in range(1500)]
    index = assemble(make_workspace(texts)).retriever.index

    def best(weights, depth):
        return index.recall({"bm25": TermSearch(weights, depth)}, EVERYTHING)["bm25"]

    for _ in range(100):
        weights = {str(word): random.uniform(0.3, 1) for word in random.choice(words, random.integers(1, 7))}
        everything = best(weights, len(texts))
        assert everything
        for depth in (1, 5, 40):
            assert best(weights, depth) == everything[:depth]
