"""A Bento's requirements hold all that serving imports, and none of what only training needs."""

import sys
from importlib import metadata

import grimp
import pytest
from packaging.utils import canonicalize_name

from ltr.errors import InputError
from ltr.serving.bento.requirements import SERVING, pinned_requirements, with_dependencies

# The service, the two processes that it starts, and the features, which are imported by name.
ENTRIES = [
    "ltr.serving.service",
    "ltr.serving.replica.__main__",
    "ltr.index.build.catch_up",
    "ltr.features.definitions",
]
# Imports inside functions that a Bento never calls.
NEVER_RUN = {
    ("ltr", "ltr.pipeline"),
    ("ltr.neural.network", "ltr.neural.original"),  # `ltr bento` refuses a model that needs it
    ("ltr.neural.bulk", "sentence_transformers"),  # for a GPU
    ("ltr.index.cluster.client", "botocore"),  # added by --with
    ("ltr.runtime.ray_tasks", "ray"),  # a service's edits never use it
    ("ltr.files.workbooks", "openpyxl"),  # a service reads no catalog
}


def libraries_that_serving_imports():
    """Each with a module that imports it, at its top or inside a function."""
    graph = grimp.build_graph("ltr", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None)
    waiting = [*ENTRIES, *graph.find_children(ENTRIES[-1])]
    seen = set(waiting)
    libraries = {}
    while waiting:
        module = waiting.pop()
        for imported in {*graph.find_modules_directly_imported_by(module), module.rpartition(".")[0] or module}:
            if imported in seen or imported in sys.stdlib_module_names or (module, imported) in NEVER_RUN:
                continue
            seen.add(imported)
            if imported.partition(".")[0] == "ltr":
                waiting.append(imported)
            else:
                libraries[imported] = module
    return libraries


def test_serving_imports_nothing_outside_the_requirements():
    libraries = libraries_that_serving_imports()
    assert {"bentoml", "lightgbm", "mlflow", "pypinyin"} <= set(libraries)
    required = set(with_dependencies(SERVING))
    providers = metadata.packages_distributions()
    outside = {
        library: module
        for library, module in libraries.items()
        if required.isdisjoint(map(canonicalize_name, providers.get(library, [])))
    }
    assert outside == {}


def test_the_requirements_are_pinned_and_leave_out_training():
    pins = dict(each.split("==") for each in pinned_requirements())
    assert (pins["numba"], pins["llvmlite"]) == (metadata.version("numba"), metadata.version("llvmlite"))
    heavy = {
        "torch",
        "triton",
        "transformers",
        "sentence-transformers",
        "onnx",
        "optuna",
        "matplotlib",
        "mlflow",
        "ray",
    }
    assert heavy.isdisjoint(pins)
    assert [name for name in pins if name.startswith(("nvidia", "cuda"))] == ["nvidia-ml-py"]  # BentoML's, pure Python


def test_a_package_of_the_users_comes_with_its_dependencies_but_not_with_ltrs():
    added = set(pinned_requirements(["openpyxl", "ltr"])) - set(pinned_requirements())
    assert {each.partition("==")[0] for each in added} == {"openpyxl", "et-xmlfile"}


@pytest.mark.parametrize(
    ("package", "message"),
    [("no-such-package", "pip install no-such-package"), ("./folder", "not the name"), ("numba<0.1", "not numba<0.1")],
)
def test_a_package_that_cannot_be_pinned_is_refused(package, message):
    with pytest.raises(InputError, match=message):
        pinned_requirements([package])
