"""Team-draft interleaving (Radlinski, Kurup and Joachims, 2008)."""

import random
from collections.abc import Sequence
from typing import TypeVar

NO_TEAM = "-"
Item = TypeVar("Item")


def team_draft(a: Sequence[Item], b: Sequence[Item], coins: random.Random) -> tuple[list[Item], str]:
    """The merged order, and for each place the team (`a`, `b` or none) that a click there speaks for.

    Teams pick in pairs, a coin deciding who goes first, so each is as likely as the other to hold any place.
    A result that both want next, or one picked after the other team ran out, speaks for neither.
    """
    teams: dict[Item, str] = {}
    left = {team: (item for item in order if item not in teams) for team, order in (("a", a), ("b", b))}
    while True:
        wanted = [(next(rest, None), team) for team, rest in left.items()]
        picks = [(item, team) for item, team in wanted if item is not None]
        if not picks:
            break
        if len(dict(picks)) == 1:
            picks = [(picks[0][0], NO_TEAM)]
        elif coins.random() < 0.5:
            picks.reverse()
        teams.update(picks)
    return list(teams), "".join(teams.values())
