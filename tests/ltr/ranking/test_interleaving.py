from random import Random

from hypothesis import given
from hypothesis import strategies as st

from ltr.ranking.interleaving import team_draft

ORDERS = st.lists(st.integers(0, 15), unique=True)


@given(ORDERS, ORDERS, st.integers(0, 99))
def test_each_pick_is_its_teams_best_that_is_left(a, b, seed):
    order, teams = team_draft(a, b, Random(seed))
    assert sorted(order) == sorted({*a, *b})
    assert teams.count("a") == teams.count("b")
    for i, (item, team) in enumerate(zip(order, teams, strict=True)):
        best = {name: next((x for x in own if x not in order[:i]), None) for name, own in (("a", a), ("b", b))}
        assert item == best[team] if team != "-" else set(best.values()) - {None} == {item}


def test_either_team_is_as_likely_to_hold_a_place():
    drafts = [team_draft([1, 2, 3, 4], [4, 3, 2, 1], Random(seed))[1] for seed in range(2000)]
    assert all(900 < sum(teams[i] == "a" for teams in drafts) < 1100 for i in range(4))
