"""Shopify's product CSV. A product's rows share its handle; the first has its text, and each a variant or an image."""

from urllib.parse import quote

from ltr.catalog.cells import comma_list
from ltr.catalog.shops.export import Export, Row
from ltr.catalog.shops.products import Product, Products, Spelling, Variant, all_filled, first_filled
from ltr.files.tables import Table
from ltr.files.values import is_yes
from ltr.settings import Role

_OPTIONS = ("Option1", "Option2", "Option3")
# The older export's name, and then today's.
_NAMES = {
    "Handle": ["Handle", "URL handle"],
    "Title": ["Title"],
    "Description": ["Body (HTML)", "Description"],
    "Vendor": ["Vendor"],
    "Category": ["Product Category", "Standardized Product Type", "Google Shopping / Google Product Category"],
    "Type": ["Type", "Custom Product Type"],
    "Tags": ["Tags"],
    "published": ["Published", "Published on online store"],
    "status": ["Status"],
    "SKU": ["Variant SKU", "SKU"],
    "barcode": ["Variant Barcode", "Barcode", "Variant Barcodes"],
    "price": ["Variant Price", "Price"],
    "tracker": ["Variant Inventory Tracker", "Inventory tracker"],
    "quantity": ["Variant Inventory Qty", "Inventory quantity"],
    "policy": ["Variant Inventory Policy", "Continue selling when out of stock"],
    "Image": ["Image Src", "Product image URL"],
    "variant image": ["Variant Image", "Variant image URL"],
    **{f"{option} {part}": [f"{option} {part}"] for option in _OPTIONS for part in ("Name", "Value")},
}
_ROLES: dict[str, Role] = {
    "Title": "title",
    "Description": "text",
    **dict.fromkeys(["Vendor", "Category", "Type", "Tags", "SKU"], "keyword"),
    **dict.fromkeys(["Image", "Link"], "stored"),
}
_NO_CHOICE = "default title"


def fits(table: Table) -> bool:
    return Export(table, _NAMES).has("Handle", "Title", "Option1 Value", "price")


def read(table: Table) -> Products:
    export = Export(table, _NAMES)
    by_handle: dict[str, list[Row]] = {}
    for row in export.rows(["Handle"], ["price", "quantity"]):
        by_handle.setdefault(row["Handle"], []).append(row)
    return Products(export, [_product(*each) for each in by_handle.items()], Spelling("Handle"), _ROLES)


def _product(handle: str, rows: list[Row]) -> Product:
    cells = {name: first_filled(rows, name) for name in ("Title", "Description", "Vendor", "Category", "Type", "Image")}
    cells["Image"] = cells["Image"] or first_filled(rows, "variant image")
    cells["Tags"] = comma_list(first_filled(rows, "Tags") or "")
    cells["SKU"] = all_filled(rows, "SKU", "barcode")
    cells["Link"] = f"/products/{quote(handle, safe='')}"
    names = {option: first_filled(rows, f"{option} Name") or option for option in _OPTIONS}
    variants = [_variant(row, names) for row in rows if row["Option1 Value"] or row["price"] is not None]
    is_active = (first_filled(rows, "status") or "active").lower() == "active"
    is_published = is_active and is_yes(first_filled(rows, "published") or "true")
    return Product(handle, rows[0]["number"], cells, variants, is_published=is_published)


def _variant(row: Row, names: dict[str, str]) -> Variant:
    chosen = {name: row[f"{option} Value"] for option, name in names.items()}
    options = {name: value for name, value in chosen.items() if value and value.lower() != _NO_CHOICE}
    policy = (row["policy"] or "deny").lower()
    is_counted = row["tracker"] and row["quantity"] is not None and not (policy == "continue" or is_yes(policy))
    return Variant(row["SKU"], options, row["price"], not is_counted or row["quantity"] > 0, row["variant image"])
