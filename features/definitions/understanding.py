"""What the query's quantities and head word say of a document."""

from collections.abc import Iterator

from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, Description, feature
from ltr.ranking.candidates import Candidates


@feature(
    about={
        "quantities_matched": Description(
            "words", "Has the size or amount that was asked for", "具有所查询的尺寸或数量"
        ),
        "quantities_contradicted": Description("words", "Has another size or amount", "尺寸或数量不符"),
    }
)
def quantities(candidates: Candidates, history: History) -> Iterator[Column]:
    yield Column("quantities_matched", candidates.quantities_matched, RISING)
    yield Column("quantities_contradicted", candidates.quantities_contradicted, FALLING)


@feature(
    about={
        "title_is_product": Description("product", "Is the product itself", "是商品本身"),
        "title_is_accessory": Description("product", "Is an accessory for the product", "是该商品的配件"),
    }
)
def product_or_accessory(candidates: Candidates, history: History) -> Iterator[Column]:
    if candidates.title_field is not None:
        yield Column("title_is_product", candidates.is_product, RISING)
        yield Column("title_is_accessory", candidates.is_accessory, FALLING)
