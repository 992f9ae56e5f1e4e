"""Shops' own exports, in which a product has a row for each variant."""

from collections.abc import Callable
from typing import NamedTuple

from ltr.catalog.shops import merchant, shopify, woocommerce
from ltr.catalog.shops.products import Products
from ltr.files.tables import Table
from ltr.settings import Format


class ShopFormat(NamedTuple):
    id_column: str
    fits: Callable[[Table], bool]
    read: Callable[[Table], Products]


SHOPS: dict[Format, ShopFormat] = {
    "shopify": ShopFormat("Handle", shopify.fits, shopify.read),
    "woocommerce": ShopFormat("ID", woocommerce.fits, woocommerce.read),
    "merchant": ShopFormat("id", merchant.fits, merchant.read),
}
