from datetime import UTC, datetime

import polars as pl
import pytest

from ltr.catalog.documents import schema_of
from ltr.catalog.recasting import recast

DAY = datetime(2024, 5, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("role", "values", "other", "expected"),
    [
        ("keyword", [["12.50"], ["on request"], []], "number", [12.5, None, None]),
        ("number", [12.0, 0.5, None], "keyword", [["12"], ["0.5"], []]),
        ("keyword", [["oak", "ash"], []], "text", ["oak, ash", None]),
        ("date", [DAY, None], "keyword", [["2024-05-01"], []]),
        ("keyword", [["2024-05-01"], ["soon"]], "date", [DAY, None]),
        ("text", ["oak"], "title", ["oak"]),
        ("text", ["oak"], "vector", [None]),
        ("number", [], "keyword", []),
    ],
)
def test_a_value_is_kept_under_another_role_where_that_can_hold_it(role, values, other, expected):
    documents = pl.DataFrame({"_id": list(map(str, range(len(values)))), "x": values}, schema_of({"x": role}))
    changed = recast(documents, {"x": other})
    assert (changed.schema, changed["x"].to_list()) == (schema_of({"x": other}), expected)
