import pytest

from ltr.features.model.assembly import assemble
from ltr.ranking.messages import SearchRequest
from ltr.serving.worker import is_quick


@pytest.mark.parametrize(
    ("options", "quick"),
    [({}, True), ({"budget": 4000}, False), ({"cross_encoder": True}, False), ({"ranker": "cross-encoder"}, False)],
)
def test_no_quick_search_queues_behind_the_cross_encoder(champion_shop, options, quick):
    assert is_quick(SearchRequest(query="kettle", **options), assemble(champion_shop)) == quick
