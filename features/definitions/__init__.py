"""Every feature, defined once. To add one, write a generator in one of these files and mark it `@feature`."""

from ltr.features.definitions import behaviour, leaders, lexical, quality, semantic, title

__all__ = ["behaviour", "leaders", "lexical", "quality", "semantic", "title"]
