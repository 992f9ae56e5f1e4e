"""WooCommerce's product CSV. A variation is a row that names its parent, by SKU or as `id:12`."""

import re
from typing import Any

from ltr.catalog.cells import comma_list
from ltr.catalog.shops.export import Export, Names, Row
from ltr.catalog.shops.products import Product, Products, Spelling, Variant, all_filled
from ltr.errors import InputError
from ltr.files.tables import Table
from ltr.files.values import is_yes
from ltr.settings import Role

# Its headers are in the shop's language.
_NAMES = {
    "ID": ["ID"],
    "type": ["Type", "类型"],
    "SKU": ["SKU"],
    "barcode": ["GTIN, UPC, EAN, or ISBN"],
    "Name": ["Name", "名称"],
    "published": ["Published", "已发布"],
    "visibility": ["Visibility in catalog", "Visibility in catalogue", "在列表页可见"],
    "Short description": ["Short description", "简短描述"],
    "Description": ["Description", "描述"],
    "sale starts": ["Date sale price starts", "促销开始日期"],
    "sale ends": ["Date sale price ends", "促销截止日期"],
    "in stock": ["In stock?", "有货？"],
    "sale price": ["Sale price", "促销价格"],
    "regular price": ["Regular price", "常规售价"],
    "Categories": ["Categories", "分类"],
    "Tags": ["Tags", "标签"],
    "Brands": ["Brands", "品牌"],
    "images": ["Images", "图片"],
    "parent": ["Parent", "父级"],
    "members": ["Grouped products", "分组产品"],
}
_ATTRIBUTE = re.compile(r"(?i)(?:attribute|属性)[\s_]*(\d+)[\s_]*(?:name|名称)")
_LISTS = ("Categories", "Tags", "Brands")
_ROLES: dict[str, Role] = {
    "Name": "title",
    **dict.fromkeys(["Short description", "Description"], "text"),
    **dict.fromkeys([*_LISTS, "SKU"], "keyword"),
    **dict.fromkeys(["Image", "Link"], "stored"),
}
_SEARCHABLE = ("visible", "search")  # and not `catalog`, which is for the shop's lists alone, or `hidden`


def fits(table: Table) -> bool:
    return Export(table, _NAMES).has("ID", "type", "Name", "published", "regular price")


def read(table: Table) -> Products:
    attributes = [match[1] for match in map(_ATTRIBUTE.fullmatch, table.frame.columns) if match]
    export = Export(table, {**_NAMES, **_attribute_names(attributes)})
    rows = list(export.rows(["ID"], ["sale price", "regular price"]))
    for row, is_on in zip(rows, export.is_current(export.text("sale starts"), export.text("sale ends")), strict=True):
        row["price"] = row["sale price"] if is_on and row["sale price"] is not None else row["regular price"]
        row["attributes"] = [tuple(row[f"{part} {n}"] for part in ("name", "values", "visible")) for n in attributes]
    named = {name: row for row in rows for name in (row["SKU"], f"id:{row['ID']}") if name}
    variations: dict[str, list[Row]] = {row["ID"]: [] for row in rows if not _is_variation(row)}
    for row in filter(_is_variation, rows):
        parent = named.get(row["parent"])
        if parent is None or _is_variation(parent):
            raise InputError(
                f"{table.where(row['number'])}: this variation's parent, {row['parent']!r}, is not in the file. "
                "Export all products, or remove the row."
            )
        variations[parent["ID"]].append(row)
    products = [_product(row, variations[row["ID"]], named) for row in rows if not _is_variation(row)]
    return Products(export, products, Spelling("ID"), _ROLES)


def _attribute_names(numbers: list[str]) -> Names:
    parts = {"name": ("name", "名称"), "values": ("value(s)", "值"), "visible": ("visible", "可见")}
    return {
        f"{part} {number}": [f"Attribute {number} {english}", f"属性 {number} {chinese}"]
        for number in numbers
        for part, (english, chinese) in parts.items()
    }


def _product(row: Row, variations: list[Row], named: dict[str, Row]) -> Product:
    enabled = list(filter(_is_published, variations))
    cells: dict[str, Any] = {name: comma_list(row[name] or "") for name in _LISTS}
    texts = {name: row[name] and row[name].replace("\\n", "\n") for name in ("Short description", "Description")}
    cells |= texts | {"Name": row["Name"], "SKU": all_filled([row, *enabled], "SKU", "barcode")}
    cells |= {"Image": _image(row), "Link": f"/?p={row['ID']}"}
    variants = [_variant(each, _choices(each)) for each in enabled]
    if not variations:
        members = [named[name] for name in comma_list(row["members"] or "") if name in named]
        prices = [each["price"] for each in [row, *filter(_is_published, members)] if each["price"] is not None]
        variants = [_variant(row | {"price": min(prices, default=None)}, {})]
    # A variation that leaves an attribute blank comes in any of its values.
    left_open = {name for each in enabled for name, values, _ in each["attributes"] if not values}
    chosen = {name for each in variations for name, _, _ in each["attributes"]}
    options = {
        name: comma_list(values)
        for name, values, visible in row["attributes"]
        if name and values and (name in left_open or (name not in chosen and is_yes(visible or "1")))
    }
    is_shown = _is_published(row) and (row["visibility"] or "visible").lower() in _SEARCHABLE
    return Product(row["ID"], row["number"], cells, variants, options, is_shown)


def _variant(row: Row, options: dict[str, str]) -> Variant:
    stock = (row["in stock"] or "1").lower()
    return Variant(row["ID"], options, row["price"], stock == "backorder" or is_yes(stock), _image(row))


def _choices(variation: Row) -> dict[str, str]:
    return {name: value.replace("\\,", ",") for name, value, _ in variation["attributes"] if name and value}


def _image(row: Row) -> str | None:
    """An address may have commas of its own."""
    return re.split(r",(?:\s+|(?=https?://))", row["images"])[0] if row["images"] else None


def _is_variation(row: Row) -> bool:
    return "variation" in (row["type"] or "").lower()


def _is_published(row: Row) -> bool:
    """0 is private, and -1 a draft."""
    return is_yes(row["published"] or "1")
