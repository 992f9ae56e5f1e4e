"""Recall from what visitors chose. The clicks are made up."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from ltr.features.counters import ClickCounts
from ltr.features.history import History, PairRecord
from ltr.features.model.assembly import assemble, with_history
from ltr.features.spellings import Spellings
from ltr.ranking.exact import hold_down_strangers
from ltr.ranking.messages import SearchRequest

TODAY = datetime(2025, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def games(make_workspace):
    rows = [{"title": f"Boxed title {letter}", "price": price} for price, letter in enumerate("abcd")]
    hidden = [{"action": "hide", "ids": ["3"]}]
    return assemble(make_workspace(rows, columns={"title": "title", "price": "number"}, rules=hidden))


def record_of(clicks, vectors=None):
    """Each click is (query, document, user, days ago)."""
    rows = [(*click[:3], TODAY - timedelta(click[3])) for click in clicks]
    shown = pl.DataFrame(rows, ["key", "doc_id", "user_id", "timestamp"], orient="row").with_row_index("search")
    shown = shown.with_columns(clicked=True, session_id=pl.lit(None, pl.String), source=pl.lit(None, pl.String))
    counts = ClickCounts.of(shown, np.ones(shown.height))
    return PairRecord.build(counts.pairs, vectors or {}, counts.typed_by_several)


def chosen_by(users, query, doc_id, days_ago=0):
    return [(query, doc_id, user, days_ago) for user in users]


def found(cascade, clicks, query, **options):
    with_clicks = with_history(cascade, History(clicks=record_of(clicks)))
    return [hit.id for hit in with_clicks.search(SearchRequest(query=query, **options)).hits]


@pytest.mark.parametrize("query", ["mw3", "MW 3", "mw3 game"])
def test_what_several_chose_is_found_with_no_matching_text(games, query):
    assert found(games, chosen_by("abc", "mw3", "1"), query) == ["1"]


def test_what_several_chose_is_a_confident_answer(games):
    with_clicks = with_history(games, History(clicks=record_of(chosen_by("abcdef", "mw3", "1"))))
    request = SearchRequest(query="mw3", min_confidence=0.5)
    assert [hit.id for hit in with_clicks.search(request).hits] == ["1"]


def test_an_untrained_ranker_does_not_recall_from_clicks(games):
    assert found(games, chosen_by("abc", "mw3", "1"), "mw3", ranker="blend") == []


def test_a_popular_stranger_stays_under_the_titles_asked_for_unless_it_is_chosen(make_workspace):
    cascade = assemble(make_workspace(["Madden 11", "Madden 12", "FIFA Soccer"]))

    def order(clicks):
        candidates = with_history(cascade, History(clicks=record_of(clicks))).retriever.gather("madden", ["2"])
        by_popularity = np.array(list(map(float, candidates.ids)))
        return [candidates.ids[i] for i in np.argsort(-hold_down_strangers(candidates, by_popularity))]

    assert order(chosen_by("abc", "fifa", "2")) == ["1", "0", "2"]
    assert order(chosen_by("abc", "madden", "2")) == ["2", "1", "0"]


def test_an_unrelated_query_finds_nothing(games):
    assert found(games, chosen_by("abc", "mw3", "1"), "tennis") == []


def test_two_people_are_too_few_however_many_ways_they_ask(games):
    spellings = ["skyrim", "skyrim 5", "skyrim v", "sky rim", "skyrims"]
    clicks = [click for query in spellings * 3 for click in chosen_by("ab", query, "1")]
    assert found(games, clicks, "skyrim") == []
    assert found(games, clicks + chosen_by("c", "skyrim", "1"), "skyrim") == ["1"]


def test_recent_clicks_count_for_more(games):
    clicks = chosen_by("abcdefgh", "madden", "0", days_ago=40) + chosen_by("xyz", "madden", "1")
    assert found(games, clicks, "madden") == ["1", "0"]


def test_filters_and_hide_rules_hold_and_a_deleted_document_stays_away(games):
    clicks = [click for doc_id in ("0", "2", "3", "gone") for click in chosen_by("abc", "halo", doc_id)]
    assert sorted(found(games, clicks, "halo")) == ["0", "2"]
    assert found(games, clicks, "halo", filters={"price": {"gt": 1}}) == ["2"]


def test_a_stored_record_recalls_alike_and_lacks_what_one_person_typed(games, tmp_path):
    record_of(chosen_by("abc", "mw3", "1") + chosen_by("a", "jane doe", "2")).save(tmp_path / "clicks")
    stored = PairRecord.load(tmp_path / "clicks")
    assert with_history(games, History(clicks=stored)).retriever.gather("mw 3").ids == ["1"]
    assert stored.spellings.postings["query"].unique().to_list() == [stored.number_of("mw3")]


def test_spellings_agree_with_scikit_learns_ngrams():
    random = np.random.default_rng(0)
    keys = sorted({"".join(random.choice(list("abcde猫"), random.integers(2, 9))) for _ in range(60)})
    counts = CountVectorizer(analyzer="char", ngram_range=(2, 4), binary=True).fit_transform(f" {key} " for key in keys)
    vectors = counts.toarray() * np.log1p(len(keys) / counts.toarray().sum(axis=0))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    spellings = Spellings.build({key: number for number, key in enumerate(keys)})
    for number, key in enumerate(keys):
        nearest, cosines = spellings.nearest(key, 5)
        assert cosines == pytest.approx(vectors[nearest] @ vectors[number])
        assert cosines == pytest.approx(np.sort(vectors @ vectors[number])[::-1][:5])


def test_a_record_without_a_query_is_as_if_it_had_never_been_typed():
    vectors = dict(zip(["mw3", "ann lee", "halo"], np.eye(3), strict=True))
    others = chosen_by("abc", "mw3", "0") + chosen_by("def", "halo", "1")
    scrubbed = record_of(others + chosen_by("ghij", "ann lee", "2"), vectors).without(["ann lee"])
    never = record_of(others, vectors)
    assert scrubbed.pairs.equals(never.pairs)
    assert scrubbed.spellings.postings.equals(never.spellings.postings)
    assert np.array_equal(scrubbed.nearest(np.array([0.1, 1, 0.5])), never.nearest(np.array([0.1, 1, 0.5])))
