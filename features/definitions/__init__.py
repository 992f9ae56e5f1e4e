"""Every feature, defined once. To add one, write a generator in one of these files and mark it `@feature`."""

from ltr.features.definitions import behaviour, engine, leaders, lexical, quality, semantic, title, visitor

__all__ = ["behaviour", "engine", "leaders", "lexical", "quality", "semantic", "title", "visitor"]
