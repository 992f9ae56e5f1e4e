import random
from zoneinfo import ZoneInfo

import pytest

import ltr
from ltr.filters import BOUNDS, parse_filter
from ltr.index.interface import Scope, Selection
from ltr.ranking.selecting import Selector

COLUMNS = {"title": "title", "tags": "keyword", "team": "private", "price": "number", "added": "date"}
DATES = ["2024-01-31", "2024-01-31T23:30:00Z", "2024-02-01T00:00:00+08:00", "2023-06-01"]


@pytest.mark.parametrize("seed", range(3))
def test_rules_select_what_the_indexs_own_filters_do(make_workspace, seed):
    draw = random.Random(seed)
    values = {"tags": ["a", "B", "c"], "team": ["x", "Y"], "price": [1, 2.5, 3], "added": DATES}
    rows = [{"title": "lamp"} | {name: draw.choice([*each, None]) for name, each in values.items()} for _ in range(30)]
    rows = [row | {"tags": draw.sample(values["tags"], draw.randint(0, 3))} for row in rows]
    workspace = make_workspace(rows, columns=COLUMNS, catalog={"timezone": "Asia/Shanghai"})
    index = ltr.load(workspace.root).cascade.retriever.index
    ids = [str(number) for number in range(30)]

    def wanted(name):
        if name in ("price", "added") and draw.random() < 0.6:
            return {bound: draw.choice(values[name]) for bound in draw.sample(BOUNDS, draw.randint(1, 2))}
        return draw.sample(values[name], draw.randint(1, 2))

    def selection():
        written = {name: wanted(name) for name in draw.sample(list(values), draw.randint(0, 2))}
        named = tuple(draw.sample(ids, draw.choice([0, 0, 15])))
        return Selection(parse_filter(written, COLUMNS, ZoneInfo("Asia/Shanghai")), named)

    selections = [selection() for _ in range(100)]
    for each, flags in zip(selections, Selector(selections).selected(ids, index.measures(ids), index), strict=True):
        assert [doc_id for doc_id, flag in zip(ids, flags, strict=True) if flag] == index.admit(ids, Scope(only=each))
