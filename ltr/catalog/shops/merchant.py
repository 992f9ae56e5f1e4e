"""A Google Merchant feed. Each item is a variant, and those of one product share an `item_group_id`."""

import re

from ltr.catalog.cells import comma_list
from ltr.catalog.shops.export import Export, Row
from ltr.catalog.shops.products import Product, Products, Spelling, Variant, all_filled, first_filled
from ltr.files.headers import header_key
from ltr.files.tables import Table
from ltr.settings import Role

_OPTIONS = ("color", "size", "material", "pattern", "gender", "age_group")
_SHARED = ("title", "description", "brand", "condition", "image_link", "link")
_OTHERS = ("id", "item_group_id", "price", "sale_price", "sale_price_effective_date", "availability", "gtin", "mpn")
_NAMES = {name: [name] for name in (*_OPTIONS, *_SHARED, *_OTHERS, "sku", "product_type", "google_product_category")}
_NAMES |= {"description": ["description", "summary"], "color": ["color", "colour"]}  # Atom's, and a British feed's
_ROLES: dict[str, Role] = {
    "title": "title",
    "description": "text",
    **dict.fromkeys(["brand", "product_type", "google_product_category", "condition", "sku"], "keyword"),
    **dict.fromkeys(["image_link", "link"], "stored"),
}
# The rest of Google's attributes, which are for its advertisements.
_FOR_GOOGLE = re.compile(
    "custom(?:label|number)|shipping|tax(?:category)?$|ads(?:redirect|grouping|labels)|adwords|(?:ex|in)cludeddest"
    "|identifierexists|additionalimage|mobilelink|expirationdate|unitpricing|installment|promotionid|loyalty|adult$"
    "|isbundle|multipack|sizetype|sizesystem|availability|minhandling|maxhandling|costof"
)
_ON_OFFER = ("instock", "preorder", "backorder", "availablefororder", "limitedavailability", "buildtoorder")
_SOLD_OUT = ("outofstock", "discontinued")


def fits(table: Table) -> bool:
    """Many catalogs have these columns, but not Google's words for availability."""
    export = Export(table, _NAMES)
    if not export.has("id", "title", "link", "price"):
        return False
    written = export.text("availability").drop_nulls().head(1000)
    in_googles_words = sum(header_key(each) in (*_ON_OFFER, *_SOLD_OUT) for each in written)
    return in_googles_words > len(written) / 2 if len(written) else export.has("item_group_id")


def read(table: Table) -> Products:
    export = Export(table, _NAMES)
    period = export.text("sale_price_effective_date").str.extract_groups(r"^(?P<starts>.+?)\s*/\s*(?P<ends>.+)$").struct
    on_sale = export.is_current(period["starts"], period["ends"])
    by_group: dict[str, list[Row]] = {}
    for row in export.rows(["id", "item_group_id"], ["price", "sale_price"], ["product_type"]):
        if on_sale[row["number"]] and row["sale_price"] is not None:
            row["price"] = row["sale_price"]
        if not isinstance(types := row["product_type"], list):  # a text feed puts commas between them
            row["product_type"] = comma_list(types) if types and table.separator else list(filter(None, [types]))
        by_group.setdefault(row["item_group_id"] or row["id"], []).append(row)
    own = [name for name in table.frame.columns if not _FOR_GOOGLE.match(header_key(name.removeprefix("g:")))]
    products = [_product(*each) for each in by_group.items()]
    return Products(export, products, Spelling("id", "price", "in_stock", "variants"), _ROLES, own)


def _product(product_id: str, rows: list[Row]) -> Product:
    cells = {name: first_filled(rows, name) for name in _SHARED}
    cells["product_type"] = list(dict.fromkeys(each for row in rows for each in row["product_type"]))
    categories = all_filled(rows, "google_product_category")
    cells["google_product_category"] = [each for each in categories if not each.isdigit()]  # a number names nothing
    cells["sku"] = [each for each in all_filled(rows, "id", "sku", "gtin", "mpn") if each != product_id]
    return Product(product_id, rows[0]["number"], cells, list(map(_variant, rows)))


def _variant(row: Row) -> Variant:
    options = {name: row[name] for name in _OPTIONS if row[name]}
    in_stock = header_key(row["availability"] or "in stock") in _ON_OFFER
    return Variant(row["id"], options, row["price"], in_stock, row["image_link"])
