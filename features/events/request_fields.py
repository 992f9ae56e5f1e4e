"""A request's filters and attributes, found by name among a log's columns or a Metarank ranking's fields."""

import ast
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from ltr.errors import RequestError
from ltr.features.events.requests import as_number
from ltr.files.headers import header_key
from ltr.filters import BOUNDS, FILTERED_ROLES, parse_filter
from ltr.ranking.messages import attribute_value
from ltr.settings import EVENT_COLUMNS, Settings

FILTERS_EXAMPLE = '{"price": {"lt": 80}}'
_FLAGS = {"true": True, "false": False}
_Value = str | bool | int | float
_Range = dict[str, _Value | None]
_Wanted = _Value | _Range | list[_Value | _Range | None] | None
_FILTERS = TypeAdapter(dict[str, _Wanted | dict[str, _Wanted]])


class FilterPart(NamedTuple):
    """What a name such as `filters.price.lt` or `filters.brand` stands for."""

    column: str
    bound: str | None


class RequestFields:
    def __init__(self, names: Iterable[str], settings: Settings, prefix: str = "") -> None:
        """Only the names that start with `prefix` are looked at. Any that is not declared is ignored."""
        self._catalog = settings.catalog
        self.filter_objects: list[str] = []
        self.filter_parts: dict[str, FilterPart] = {}
        self.attributes: dict[str, str] = {}  # the attribute that each name holds
        declared = {header_key(f"context.{name}"): name for name in settings.context.attributes}
        declared |= {header_key(name): name for name in settings.context.attributes}
        mapped = [theirs for theirs, ours in settings.ingest.columns.items() if ours == "filters"]
        filter_keys = set(map(header_key, ["filters", *mapped]))
        for name in names:
            if not name.startswith(prefix):
                continue
            own_name = name.removeprefix(prefix)
            parent, _, child = own_name.partition(".")
            if header_key(parent) in filter_keys and child:
                self.filter_parts[name] = self._part_named(child)
            elif header_key(own_name) in filter_keys:
                self.filter_objects.append(name)
            elif header_key(own_name) in declared and own_name not in EVENT_COLUMNS:
                self.attributes[name] = declared[header_key(own_name)]

    @property
    def names(self) -> list[str]:
        return [*self.filter_objects, *self.filter_parts, *self.attributes]

    def context_in(self, values: Mapping[str, Any]) -> dict[str, Any]:
        context = {}
        for name, attribute in self.attributes.items():
            value = values[name]
            if isinstance(value, list):
                value = ", ".join(map(str, value))
            if text := attribute_value(value):
                context[attribute] = text
        return context

    def filters_in(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A filter on a column that the catalog lacks is kept, since it may have the column by the time of training."""
        filters: dict[str, Any] = {}
        for name in self.filter_objects:
            filters |= _object_in(values[name])
        for name, (column, bound) in self.filter_parts.items():
            if _is_blank(values[name]):
                continue
            wanted = _typed(values[name])
            if bound is None:
                filters[column] = wanted
            elif isinstance(filters.setdefault(column, {}), dict):
                filters[column][bound] = wanted
            else:
                raise RequestError(f"filters.{column}", "has both a value and a range")
        roles = self._catalog.columns
        known = {column: wanted for column, wanted in filters.items() if roles.get(column) in FILTERED_ROLES}
        parse_filter(known, roles, self._catalog.timezone)
        return filters

    def _part_named(self, name: str) -> FilterPart:
        """A column's own name may have dots, as `size.width` has."""
        columns = {header_key(column): column for column in self._catalog.columns}
        parent, _, last = name.rpartition(".")
        bound = header_key(last) if parent and header_key(last) in (*BOUNDS, "not") else None
        column = parent if bound else name
        if column not in self._catalog.columns:
            column = columns.get(header_key(column), column)
        return FilterPart(column, bound)


def _object_in(text: Any) -> dict[str, Any]:
    if _is_blank(text):
        return {}
    for load in (json.loads, ast.literal_eval):  # pandas writes a dictionary as Python spells it
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found = load(text)
            return {} if _is_blank(found) else _without_blanks(_FILTERS.validate_python(found, strict=True))
    raise RequestError("filters", f"is not a JSON object such as {FILTERS_EXAMPLE}")


def _without_blanks(filters: dict[str, Any]) -> dict[str, Any]:
    """An export from typed columns gives every row every key."""
    kept = {}
    for name, value in filters.items():
        wanted = _without_blanks(value) if isinstance(value, dict) else value
        if not _is_blank(wanted):
            kept[name] = wanted
    return kept


def _is_blank(value: Any) -> bool:
    return value in (None, "", [], {})


def _typed(value: Any) -> Any:
    """A file's cells are all text, but `true` and `1` match more spellings of a flag than `"true"` and `"1"` do."""
    if isinstance(value, list):
        return _typed(value[0]) if len(value) == 1 else list(map(_typed, value))
    if not isinstance(value, str):
        return value
    return _FLAGS[value.lower()] if value.lower() in _FLAGS else as_number(value)
