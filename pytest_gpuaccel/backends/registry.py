"""Finds backends and extensions, with a pluggy manager of their own, so without pytest."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from importlib import metadata
from typing import Any, TypeVar

import pluggy

from pytest_gpuaccel.backends import array_api, cuml, cupy, hookspecs, imbalanced_learn, skorch
from pytest_gpuaccel.backends.boosters import catboost, lightgbm, xgboost
from pytest_gpuaccel.backends.built_in import BuiltInBackend, ForeignBackend
from pytest_gpuaccel.backends.contract import Backend, Extension
from pytest_gpuaccel.errors import BackendError
from pytest_gpuaccel.settings import parse_choice

T = TypeVar("T", Backend, Extension)


def find_backend(name: str, source: str = "backend") -> BuiltInBackend:
    """Return the backend of this name. `source` names the setting in the error."""
    backends = all_backends()
    return backends[parse_choice(name, sorted(backends), source)]


@cache
def all_backends() -> dict[str, BuiltInBackend]:
    """Return our backends and those of installed packages, by name."""
    backends: dict[str, BuiltInBackend] = {}
    for provided in _provided(Backend, "gpuaccel_backend"):  # type: ignore[type-abstract]
        backend = provided if isinstance(provided, BuiltInBackend) else ForeignBackend(provided)
        if backends.setdefault(backend.name, backend) is not backend:
            raise BackendError(f"two backends are named {backend.name!r}: uninstall one")
    return backends


@cache
def extensions_for(backend: str) -> tuple[Extension, ...]:
    """Return the backend's extensions, other packages' first, so that one can replace ours."""
    found = _provided(Extension, "gpuaccel_extension", backend=backend)  # type: ignore[type-abstract]
    for each in found:
        owner = f"the extension {each.name!r}"
        _check_names(each.functions, f"{owner} must give functions as", "module.function")
        _check_names(each.classes, f"{owner} must give classes as", "module.Class")
        _check_names(each.methods, f"{owner} must give methods as", "method")
    return tuple(reversed(found))


@cache
def declared_containers() -> tuple[str, ...]:
    """Return the containers that hooks declare, each as `module.Class`."""
    found: list[str] = []
    for source, paths in _hook_results("gpuaccel_containers"):
        _check_names(paths, f"{source} must return", "module.Class")
        found += paths
    return tuple(found)


def _check_names(names: object, requirement: str, form: str) -> None:
    if not isinstance(names, tuple | list) or not all(
        isinstance(name, str) and ("." in name) == ("." in form) for name in names
    ):
        raise BackendError(f"{requirement} a list of {form!r}")


def _hook_results(hook: str, **arguments: object) -> Iterator[tuple[str, Any]]:
    """Yield each plugin's name and result. Each is called alone, so that an error can name it."""
    for plugin in getattr(_manager().hook, hook).get_hookimpls():
        source = f"{hook} of {plugin.plugin_name!r}"
        try:
            result = plugin.function(*(arguments[name] for name in plugin.argnames))
        except Exception as error:
            raise BackendError(f"{source} raised {error!r}") from error
        if result is not None:
            yield source, result


def _provided(kind: type[T], hook: str, **arguments: object) -> list[T]:
    found = []
    for source, provided in _hook_results(hook, **arguments):
        if not isinstance(provided, kind):
            raise BackendError(f"{source} returned {provided!r:.60}, which is no {kind.__name__}")
        if not (isinstance(name := getattr(provided, "name", None), str) and name):
            raise BackendError(f"{source} returned a {type(provided).__name__} with no name")
        found.append(provided)
    return found


@cache
def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    for built_in in (cupy, cuml, array_api, xgboost, lightgbm, catboost, skorch, imbalanced_learn):
        manager.register(built_in)
    for entry in metadata.entry_points(group=hookspecs.PROJECT):
        try:
            manager.register(entry.load(), entry.name)
            manager.check_pending()
        except Exception as error:
            where = f"{entry.name!r}, in the entry point group {hookspecs.PROJECT!r},"
            raise BackendError(f"{where} did not load: {error!r}") from error
    return manager
