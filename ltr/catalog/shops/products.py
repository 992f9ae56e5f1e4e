"""Products with their variants, as rows of a catalog."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import polars as pl

from ltr.catalog.rows import CatalogRows
from ltr.catalog.shops.export import Export
from ltr.errors import InputError
from ltr.files.conventions import Conventions
from ltr.files.headers import header_key, match_headers, usable_names
from ltr.settings import Role

MOST_OPTIONS = 20  # that `ltr init` takes, the commonest first; each is searched, and so is a few features
MOST_OPTION_NAMES = 500


@dataclass(frozen=True)
class Variant:
    id: str | None
    options: dict[str, str]
    price: float | None
    in_stock: bool
    image: str | None = None


@dataclass
class Product:
    id: str
    row: int  # its first in the export
    cells: dict[str, Any]  # text, a number or a list of texts
    variants: list[Variant]  # one with no options, where there is no choice
    options: dict[str, list[str]] = field(default_factory=dict)  # beside those of its variants
    is_published: bool = True

    def option_values(self) -> dict[str, list[str]]:
        values = {name: list(own) for name, own in self.options.items()}
        for variant in self.variants:
            for name, value in variant.options.items():
                values.setdefault(name, []).append(value)
        return values


class Spelling(NamedTuple):
    """Of the columns that every shop's products get."""

    id: str
    price: str = "Price"
    in_stock: str = "In stock"
    variants: str = "Variants"


@dataclass(frozen=True)
class Products:
    export: Export
    products: list[Product]
    spelling: Spelling
    roles: Mapping[str, Role]  # of the products' cells
    guessed: Sequence[str] = ()  # further columns of the export, whose roles `ltr init` infers

    def as_rows(self, expect: Sequence[str]) -> CatalogRows:
        """A column that is expected and missing is blank, since an option goes with the last product that had it."""
        table = self.export.table
        published = [product for product in self.products if product.is_published]
        if not published and not expect[1:]:
            raise InputError(f"{table.path} has no published product. Export the products that the shop shows.")
        spelling = self.spelling
        roles: dict[str, Role] = {**self.roles, spelling.price: "number", spelling.in_stock: "keyword"}
        roles[spelling.variants] = "stored"
        rows = [product.cells | self._from_variants(product) for product in published]
        columns = {name: _series([row.get(name) for row in rows]) for name in (spelling.id, *roles)}
        options = self._options(published, taken=columns)
        columns |= options
        firsts = pl.Series([product.row for product in published], dtype=pl.Int64)
        taken = _keys([*columns, *self.export.columns.values()])
        others = table.frame[firsts].drop(name for name in table.frame.columns if header_key(name) in taken)
        frame = pl.DataFrame(columns | others.to_dict())
        frame = frame.rename(match_headers(table.path, frame.columns, expect))
        frame = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in expect if name not in frame.columns)
        joined = replace(table.with_frame(frame, firsts), separator="", conventions=Conventions())

        offered = list(options)[:MOST_OPTIONS]
        roles |= dict.fromkeys(offered, "keyword")
        filled = {name for name in roles if name in columns and columns[name].count()}
        unpublished = [product.id for product in self.products if not product.is_published]
        hidden = f"left out what the shop has hidden or not published: {len(unpublished):,} of its products"
        return CatalogRows(
            tables=iter([joined]),
            id_column=spelling.id,
            roles=roles,
            options=offered,
            unwanted=set(frame.columns) - filled - set(self.guessed),
            sources=self.export.columns,
            unpublished=unpublished,
            notes=[hidden] if unpublished else [],
        )

    def _from_variants(self, product: Product) -> dict[str, Any]:
        """Its price is the least that a shopper can have it for."""
        variants = product.variants
        on_offer = [each for each in variants if each.in_stock and each.price is not None] or variants
        choices = [vars(each) for each in variants if each.options or len(variants) > 1]
        return {
            self.spelling.id: product.id,
            self.spelling.price: min((each.price for each in on_offer if each.price is not None), default=None),
            self.spelling.in_stock: "yes" if any(each.in_stock for each in variants) else "no",
            self.spelling.variants: json.dumps(choices, ensure_ascii=False) if choices else None,
        }

    def _options(self, products: list[Product], taken: Iterable[str]) -> dict[str, pl.Series]:
        """A column for each, the commonest first. `Size` and `size` are one."""
        by_product = [product.option_values() for product in products]
        spelt: dict[str, str] = {}
        for name, _ in Counter(name for values in by_product for name in values).most_common(MOST_OPTION_NAMES):
            spelt.setdefault(_option_key(name), name)
        cells: dict[str, list[list[str] | None]] = {key: [None] * len(products) for key in spelt}
        for row, values in enumerate(by_product):
            for name, own in values.items():
                if (column := cells.get(_option_key(name))) is not None:
                    column[row] = list(dict.fromkeys([*(column[row] or ()), *own]))
        reserved = _keys([*taken, "_id", "_content"])
        names = usable_names([f"Option {name}" if key in reserved else name for key, name in spelt.items()])
        return dict(zip(names, map(_series, cells.values()), strict=True))


def _option_key(name: str) -> str:
    return header_key(name).replace("colour", "color")


def _keys(names: Iterable[str]) -> set[str]:
    return set(map(header_key, names))


def _series(cells: list[Any]) -> pl.Series:
    if any(isinstance(cell, list) for cell in cells):
        lists = [json.dumps([cell] if isinstance(cell, str) else cell or None) for cell in cells]
        return pl.Series(lists, dtype=pl.String).str.json_decode(pl.List(pl.String))
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def first_filled(rows: Iterable[Mapping[str, Any]], name: str) -> Any:
    return next((row[name] for row in rows if row[name] is not None), None)


def all_filled(rows: Iterable[Mapping[str, Any]], *names: str) -> list[str]:
    return list(dict.fromkeys(row[name] for row in rows for name in names if row[name]))
