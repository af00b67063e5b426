"""Finds who handles the calls of a class or a function, and whose code computes them."""

from __future__ import annotations

import inspect
from functools import lru_cache
from types import CodeType, FunctionType
from typing import NamedTuple

from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.backends.contract import CallHandler, Extension
from pytest_gpuaccel.compat.lineage import lineage_of
from pytest_gpuaccel.dispatch.callers import package_of
from pytest_gpuaccel.dispatch.context import Library
from pytest_gpuaccel.dispatch.handlers import handler_of_class, handler_of_function


class Provenance(NamedTuple):
    """What is the same for every call on one class, or of one function."""

    handler: CallHandler
    module: str
    # For a call that is no container's. None where no library that we know computes it.
    library: Library | None
    # Whether the class is scikit-learn's own, and no subclass of one.
    is_sklearns_own: bool = False


@lru_cache(maxsize=1024)
def of_class(backend: BuiltInBackend, cls: type) -> Provenance:
    """Return what is known of every call on this class."""
    handler, found = handler_of_class(backend, cls), lineage_of(cls)
    library = _of_class(cls, backend.packages) if handler is backend else _of_extension(handler)
    is_sklearns_own = found.base is not object and not found.additions
    return Provenance(handler, module_of(cls), library, is_sklearns_own)


@lru_cache(maxsize=1024)
def of_function(backend: BuiltInBackend, module: str, name: str) -> Provenance | None:
    """Return the same for a function, or None if only another backend's extension counts it."""
    if (handler := handler_of_function(backend, module, name)) is None:
        return None
    library = Library(backend.packages) if handler is backend else _of_extension(handler)
    return Provenance(handler, module, library)


def is_sklearns_computation(function: object) -> bool:
    """Return whether it is scikit-learn's, and no mixin's method, which only calls others."""
    module = getattr(function, "__module__", None)
    return package_of(module) == "sklearn" and module != "sklearn.base"


@lru_cache(maxsize=1024)
def uses_sklearns_helpers(cls: type) -> bool:
    """Return whether a subclass's code names an inherited private method, which has no wrapper."""
    found = lineage_of(cls)
    helpers = {
        name
        for base in found.base.__mro__
        if is_sklearns_computation(base) and not base.__module__.startswith("sklearn.utils")
        for name, value in vars(base).items()
        if name.startswith("_") and not name.startswith("__") and callable(value)
    }
    functions = (value for base in found.additions for value in vars(base).values())
    codes = [
        code
        for function in functions
        if isinstance(function, FunctionType)
        and (code := getattr(inspect.unwrap(function), "__code__", None))
    ]
    for code in codes:
        if not helpers.isdisjoint(code.co_names):
            return True
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return False


def module_of(cls: type) -> str:
    """Return its module, with the functions and classes around it, or "" for scikit-learn's own."""
    if package_of(cls.__module__) == "sklearn":
        return ""
    module = str(cls.__module__).replace("__mp_main__", "__main__")
    around = (part for part in cls.__qualname__.split(".")[:-1] if part != "<locals>")
    return ".".join([module, *around])


def _of_class(cls: type, packages: tuple[str, ...]) -> Library | None:
    sklearn_class = lineage_of(cls).base
    if sklearn_class is object and not any(
        package_of(base.__module__) in packages for base in cls.__mro__
    ):
        return None
    names = [base.__name__ for base in sklearn_class.__mro__ if is_sklearns_computation(base)]
    return Library(packages, tuple(names))


def _of_extension(extension: CallHandler) -> Library:
    assert isinstance(extension, Extension)
    paths = [extension.name, *extension.functions, *extension.classes]
    return Library(tuple(sorted(set(map(package_of, paths)))), extension=extension.name)
