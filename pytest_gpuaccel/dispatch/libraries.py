"""Whose code implements a call, and under which module's name it is recorded."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.backends.contract import Extension, Placer
from pytest_gpuaccel.backends.lineage import descent
from pytest_gpuaccel.dispatch import nesting
from pytest_gpuaccel.dispatch.callers import package_of
from pytest_gpuaccel.dispatch.context import Library


def library_of(
    estimator: Any, held: list[Any], placer: Placer, backend: BuiltInBackend
) -> Library | None:
    """For a call that is no container's. None where no library that we know computes it."""
    if placer is not backend:
        return _of_extension(placer)
    if estimator is None:
        return Library(backend.packages)
    cls = estimator.__class__
    if held and nesting.held_estimators(estimator, descent(cls).stock):
        return None  # a container's subclass, whose steps must count
    return _of_class(cls, backend.packages)


def is_sklearns_computation(function: Any) -> bool:
    """The mixins' methods are not, since they only call others."""
    module = getattr(function, "__module__", None)
    return package_of(module) == "sklearn" and module != "sklearn.base"


@lru_cache(maxsize=1024)
def module_of(cls: type[Any]) -> str:
    """With the functions and classes around it. Empty for scikit-learn's own."""
    if package_of(cls.__module__) == "sklearn":
        return ""
    module = str(cls.__module__).replace("__mp_main__", "__main__")
    around = (part for part in cls.__qualname__.split(".")[:-1] if part != "<locals>")
    return ".".join([module, *around])


@lru_cache(maxsize=1024)
def _of_class(cls: type, packages: tuple[str, ...]) -> Library | None:
    stock = descent(cls).stock
    if stock is object and not any(package_of(base.__module__) in packages for base in cls.__mro__):
        return None
    names = [base.__name__ for base in stock.__mro__ if is_sklearns_computation(base)]
    return Library(packages, tuple(names))


@lru_cache(maxsize=64)
def _of_extension(extension: Extension) -> Library:
    paths = [extension.name, *extension.functions, *extension.classes]
    return Library(tuple(sorted(set(map(package_of, paths)))), extension=extension.name)
