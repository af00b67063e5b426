"""Who places a call: the extension that claims it, or else the backend."""

from __future__ import annotations

from functools import lru_cache

from pytest_gpuaccel.backends.contract import Backend, MethodCall, Placer
from pytest_gpuaccel.backends.registry import extensions_for
from pytest_gpuaccel.dispatch import answers


def placer_of(backend: Backend, call: MethodCall) -> Placer | None:
    """None for a function that only another backend's extension counts."""
    if call.estimator is not None:
        return _placer_of_class(backend, call.estimator.__class__)
    return next(
        (each for each in extensions_for(backend.name) if call.name in each.functions), None
    )


@lru_cache(maxsize=1024)
def _placer_of_class(backend: Backend, cls: type) -> Placer:
    extensions = extensions_for(backend.name)
    return next(
        (each for each in extensions if answers.ask(each, "claims", each.claims, cls)), backend
    )
