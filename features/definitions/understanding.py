"""What the query's quantities and head word say of a document."""

from collections.abc import Iterator

from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, feature
from ltr.ranking.candidates import Candidates


@feature
def quantities(candidates: Candidates, history: History) -> Iterator[Column]:
    yield Column("quantities_matched", candidates.quantities_matched, RISING)
    yield Column("quantities_contradicted", candidates.quantities_contradicted, FALLING)


@feature
def product_or_accessory(candidates: Candidates, history: History) -> Iterator[Column]:
    if candidates.title_field is not None:
        yield Column("title_is_product", candidates.is_product, RISING)
        yield Column("title_is_accessory", candidates.is_accessory, FALLING)
