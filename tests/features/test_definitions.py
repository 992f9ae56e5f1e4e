from dataclasses import replace
from functools import partial
from math import log
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz import fuzz

from ltr.features.definitions.title import edit_similarity, trigram_similarity
from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.features.model.assembly import assemble
from ltr.features.registry import Subject
from ltr.ranking.context import Context, EngineScores
from ltr.ranking.retriever import visitor_with

ROWS = [
    {"title": "Iron Man", "cast": ["Robert Downey", "Jeff Bridges"], "year": 2008, "votes": 900},
    {"title": "Man of Iron", "cast": ["Robert Smith", "Ann Downey"], "year": 1981, "votes": None},
    {"title": "Spider-Man", "cast": [], "year": 2002, "votes": 500},
]


@pytest.fixture(scope="module")
def features_of(make_workspace):
    columns = {"title": "title", "cast": "keyword", "year": "date", "votes": "number"}
    retriever = assemble(make_workspace(ROWS, columns=columns, neural=True)).retriever

    def compute(query):
        candidates = retriever.gather(query, ["0", "1", "2"])
        matrix = compute_features(candidates, History())
        return dict(zip(matrix.names, matrix.values[np.argsort(candidates.ids)].T, strict=True))

    return compute


def test_coverage_weighs_terms_by_rarity(features_of):
    man, iron = log(1 + 0.5 / 3.5), log(1 + 1.5 / 2.5)
    assert features_of("iron man")["coverage.title"] == pytest.approx([1, 1, man / (man + iron)])


def test_word_order_tells_equal_bags_of_words_apart(features_of):
    features = features_of("iron man")
    assert features["title_pairs"].tolist() == [1, 0, 0]
    assert (features["title_trigrams"][0], features["title_edit_similarity"][0]) == (1, 100)
    assert features["title_trigrams"][1] < 1


def test_a_name_must_be_one_value_of_a_list(features_of):
    features = features_of("robert downey")
    assert features["coverage.cast"].tolist() == [1, 1, 0]
    assert features["named.cast"][0] == 1 > features["named.cast"][1]
    assert features_of("downey jeff")["pairs"].tolist() == [0, 0, 0]


def test_a_joined_word_names_its_parts(features_of):
    assert features_of("spiderman")["named.title"].tolist() == [0, 0, 1]


def test_numbers_and_dates_are_features_and_a_blank_is_unknown(features_of):
    features = features_of("man 2008")
    assert features["coverage.year"][0] > 0 == features["coverage.year"][1]
    assert features["value.year"] == pytest.approx([2008, 1981, 2002], abs=0.01)
    np.testing.assert_array_equal(features["value.votes"], [900, np.nan, 500])


def test_every_query_has_the_same_features(features_of):
    assert list(features_of("")) == list(features_of("!!")) == list(features_of("iron 钢铁侠"))


@given(*[st.text("ab é猫\x7f", max_size=64)] * 2)
def test_spelling_is_compared_as_rapidfuzz_and_a_set_of_trigrams_would(query, title):
    letters, titles = np.array([*map(ord, query)], np.uint32), np.zeros((1, 64), np.uint32)
    titles[0, : len(title)] = [*map(ord, title)]
    assert edit_similarity(letters, titles)[0] == pytest.approx(fuzz.ratio(query, title))
    ours, theirs = ([f" {text} "[n : n + 3] for n in range(len(text))] for text in (query, title))
    dice = 2 * len(set(ours) & set(theirs)) / (len(set(ours)) + len(theirs) or 1)
    assert trigram_similarity(letters, titles)[0] == pytest.approx(dice)


def test_every_feature_is_described_in_both_languages(trained_shop):
    cascade = assemble(trained_shop)
    trees = cascade.trained.scorer
    blank = cascade.retriever.gather("kettle")
    context = Context(partial(visitor_with, {}, blank.index), EngineScores.of({"es": {"1": 1}}), {"device": "phone"})
    history = replace(trees.history, judgments=trees.history.clicks, context_clicks=trees.history.clicks)
    names = [
        n for each in get_args(Subject) for n in compute_features(replace(blank, context=context), history, each).names
    ]
    described = {name: trees.features.describe(name) for name in names}
    assert [name for name, each in described.items() if not each or each.zh.isascii() or "{" in each.en + each.zh] == []
    assert described["bm25.title"].en == "Its title matches the words"
