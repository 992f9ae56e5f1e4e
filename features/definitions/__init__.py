"""Every feature, defined once. To add one, write a generator in any file here and mark it `@feature`."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
