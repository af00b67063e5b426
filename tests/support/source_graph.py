"""The package's modules, and what each imports, read from the source."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest_gpuaccel

NAME = "pytest_gpuaccel"
PACKAGE = Path(pytest_gpuaccel.__file__).parent


@cache
def sources():
    """Each module's source, by its dotted name."""
    return {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path.read_text(encoding="utf-8")
        for path in PACKAGE.rglob("*.py")
    }


def imported_names(source):
    """Dotted names, from import statements at any depth, and from strings that name our modules."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "write imports in full"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(rf"^{NAME}(?:\.\w+)+", node.value)


def module_of(name, modules):
    """The module that a dotted name is, or is defined in."""
    while name and name not in modules:
        name = name.rpartition(".")[0]
    return name


def import_graph(modules):
    """What each module needs, with the packages around those unless they are its own too."""
    graph = {}
    for module, source in modules.items():
        graph[module] = needed = set()
        for name in imported_names(source):
            target = module_of(name, modules)
            needed.add(target)
            while (target := target.rpartition(".")[0]) and not f"{module}.".startswith(
                f"{target}."
            ):
                needed.add(target)
        needed -= {"", module}
    return graph
