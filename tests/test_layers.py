"""Imports point down the layers with no circle, and private names stay in their modules."""

import ast
import importlib
import re
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest
import sklearn
from source_graph import NAME, import_graph, imported_names, sources

LAYERS = [
    {"", "__main__"},
    {"plugin", "cli", "magics"},
    {"api", "hooks"},
    {"profiling", "explaining", "benchmarking"},
    {"dispatch"},
    {"backends"},
    {"engine"},
    {"device"},
    {"compat", "method_call"},
    {"reports"},
    {"results"},
    {"settings", "child_start"},
    {"errors", "clock", "child_site"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
ABOVE_SKLEARN = {"explaining", "backends", "engine", "compat"}
# Who alone may import each library.
USERS = {
    "pytest": {"plugin"},
    "_pytest": set(),
    "cupy": {"device"},
    "cupyx": {"device"},
    "cuml": {"compat"},
    "IPython": {"magics"},
    "sklearn": ABOVE_SKLEARN | {"dispatch", "benchmarking"},
    "scipy": ABOVE_SKLEARN,
    "numpy": ABOVE_SKLEARN | {"dispatch", "benchmarking", "device"},
}
# Of the layers below it, the engine needs only the coded reasons for falling back.
UNKNOWN_TO_THE_ENGINE = re.compile(rf"{NAME}\.(reports|settings|results\.(?!records))")
SHARED_BY_FAMILIES = {"primitives", "verification"}


def part(name, index):
    return [*name.split("."), "", ""][index]


def family_of(name):
    folder = ".".join(name.split(".")[:3])
    is_package = any(module.startswith(f"{folder}.") for module in sources())
    is_family = part(name, 1) == "engine" and part(name, 2) not in {"", *SHARED_BY_FAMILIES}
    return folder if is_family and is_package else None


def wrong_imports(module, source):
    layer = part(module, 1)
    for name in imported_names(source):
        library = part(name, 0)
        if library != NAME:
            is_wrong = layer not in USERS.get(library, {layer})
        elif part(name, 1) != layer:
            is_wrong = DEPTH.get(part(name, 1), 0) <= DEPTH[layer]
            is_wrong |= layer == "engine" and bool(UNKNOWN_TO_THE_ENGINE.match(name))
        else:
            is_wrong = False
        if is_wrong or (library == NAME and goes_around_a_family(module, name)):
            yield name


def goes_around_a_family(module, name):
    """From outside, only what a family's `__init__` lists may be imported."""
    family = family_of(name)
    if family in (None, family_of(module), name):
        return False
    exported = getattr(importlib.import_module(family), "__all__", ())
    return name.removeprefix(f"{family}.") not in exported


@cache
def sklearns_private_names():
    """Its private functions, methods and attributes."""
    definition = re.compile(r"(?:def |class |self\.|^ *)(_[a-zA-Z]\w*)\b *[(:=]", re.MULTILINE)
    files = (path for path in Path(sklearn.__path__[0]).rglob("*.py") if "tests" not in path.parts)
    files = (path for path in files if "externals" not in path.parts)
    found = {name for path in files for name in definition.findall(path.read_text("utf-8"))}
    return found - {"_asdict", "_fields", "_replace", "_repr_html_"}  # Python's and IPython's


def private_uses(module, source):
    """Private imports; and private attributes of anything but `self`, by a dot or by a string."""
    if part(module, 1) == "compat" or module.endswith("._sklearn"):
        return
    for name in imported_names(source):
        if part(name, 0) == "sklearn" and "._" in name:
            yield name
    nodes = list(ast.walk(ast.parse(source)))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.attr for node in attributes if ast.unparse(node.value) in ("self", "cls")}
    names = [node.attr for node in attributes if node.attr not in own]
    names += [node.value for node in nodes if isinstance(node, ast.Constant)]
    yield from (name for name in names if name in sklearns_private_names())


def found_by(check):
    assert len(sources()) > 50
    found = {module: list(check(module, source)) for module, source in sources().items()}
    return {module: names for module, names in found.items() if names}


def circle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_imports_point_down():
    assert found_by(wrong_imports) == {}


def test_private_names_of_scikit_learn_stay_in_their_modules():
    assert found_by(private_uses) == {}


def test_no_import_goes_in_a_circle():
    graph = import_graph(sources())
    # The registry imports every family, by a name that it finds in the folder.
    graph[f"{NAME}.engine.registry"] |= set(filter(None, map(family_of, sources())))
    assert circle_in(graph) is None


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("results.run", "import numpy"),
        ("results.run", "from pytest_gpuaccel import reports"),
        ("device.cuda", "def f():\n from pytest_gpuaccel.engine.job import x"),
        ("device.cuda", "import_module('pytest_gpuaccel.dispatch.router')"),
        ("dispatch.calls", "import cupy"),
        ("engine.job", "from pytest_gpuaccel.results.gates import Gate"),
        ("engine.svm.dual", "from pytest_gpuaccel.engine.neighbors.search import Search"),
        ("engine.svm.dual", "from pytest_gpuaccel.engine.neighbors import _sklearn"),
    ],
)
def test_a_wrong_import_is_noticed(module, source):
    assert list(wrong_imports(f"{NAME}.{module}", source))


@pytest.mark.parametrize(
    "source",
    ["from sklearn.utils._set_output import x", "model._fit_X", "getattr(model, '_fit_X', None)"],
)
def test_a_private_name_is_noticed(source):
    assert list(private_uses(f"{NAME}.engine.svm.dual", source))
    assert not list(private_uses(f"{NAME}.engine.svm._sklearn", source))


def test_a_circle_through_a_string_is_noticed():
    modules = {f"{NAME}.a": f"from {NAME}.b import f", f"{NAME}.b": f"sys.modules['{NAME}.a']"}
    assert circle_in(import_graph(modules))
