"""Imports point down the layers only, and private names stay in one module."""

import ast
from pathlib import Path

import pytest

import pytest_gpuaccel

PACKAGE = Path(pytest_gpuaccel.__file__).parent
LAYERS = [
    {"__init__", "__main__"},
    {"plugin", "cli", "magics"},
    {"api", "hooks"},
    {"profiling", "explaining", "benchmarking"},
    {"dispatch"},
    {"backends"},
    {"sklearn_private", "cuml_private", "device"},
    {"compat"},
    {"reports"},
    {"results"},
    {"settings", "child_start"},
    {"errors", "clock", "child_site"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
ABOVE_SKLEARN = {"explaining", "backends", "sklearn_private"}
# Who alone may import each library.
USERS = {
    "pytest": {"plugin"},
    "_pytest": set(),
    "cupy": {"device"},
    "cupyx": {"device"},
    "cuml": {"cuml_private"},
    "IPython": {"magics"},
    "sklearn": ABOVE_SKLEARN | {"dispatch", "benchmarking", "compat"},
    "scipy": ABOVE_SKLEARN,
    "numpy": ABOVE_SKLEARN | {"dispatch", "benchmarking", "device"},
}


def imported_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "write imports in full"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def violations(layer, source):
    for library, *rest in imported_names(source):
        ours = library == "pytest_gpuaccel" and rest and rest[0] != layer
        upward = ours and DEPTH.get(rest[0], 0) <= DEPTH[layer]
        private = library == "sklearn" and any(part.startswith("_") for part in rest)
        if (
            upward
            or layer not in USERS.get(library, {layer})
            or (private and layer != "sklearn_private")
        ):
            yield ".".join([library, *rest])


def test_imports_point_down():
    found = {}
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        found[path] = list(violations(layer, path.read_text(encoding="utf-8")))
    assert len(found) > 50
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("layer", "source"),
    [
        ("results", "import numpy"),
        ("results", "from pytest_gpuaccel import reports"),
        ("device", "def f():\n from pytest_gpuaccel.sklearn_private import x"),
        ("dispatch", "import cupy"),
        ("backends", "from sklearn.utils._set_output import x"),
    ],
)
def test_a_wrong_import_is_noticed(layer, source):
    assert list(violations(layer, source))
