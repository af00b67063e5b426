"""Finds a call's handler: the extension that claims it, or else the backend."""

from __future__ import annotations

from pytest_gpuaccel.backends.contract import Backend, CallHandler
from pytest_gpuaccel.backends.registry import extensions_for
from pytest_gpuaccel.compat.functions import kind_of
from pytest_gpuaccel.dispatch import backend_calls
from pytest_gpuaccel.method_call import MethodCall


def handler_of(backend: Backend, call: MethodCall) -> CallHandler | None:
    """Return the handler, or None for a function that only another backend's extension counts."""
    if call.estimator is not None:
        return handler_of_class(backend, call.estimator.__class__)
    return handler_of_function(backend, call.module, call.method)


def handler_of_class(backend: Backend, cls: type) -> CallHandler:
    """Return the handler of the calls on this class's instances."""
    extensions = extensions_for(backend.name)
    return next(
        (each for each in extensions if backend_calls.guarded(each, "claims", each.claims, cls)),
        backend,
    )


def handler_of_function(backend: Backend, module: str, name: str) -> CallHandler | None:
    """Return the handler, or None if the function does not count with this backend."""
    for extension in extensions_for(backend.name):
        if f"{module}.{name}" in extension.functions:
            return extension
    return backend if kind_of(module, name) else None
