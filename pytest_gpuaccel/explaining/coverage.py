"""Lists the estimators that each backend and extension covers. It needs no GPU."""

from __future__ import annotations

from pytest_gpuaccel.backends.contract import CallHandler
from pytest_gpuaccel.backends.registry import all_backends, extensions_for
from pytest_gpuaccel.dispatch import backend_calls
from pytest_gpuaccel.errors import GpuAccelError


def coverage() -> tuple[dict[str, set[str]], dict[str, str]]:
    """Return each backend's estimators; and for those that cannot say, why."""
    covered, problems = {}, {}
    for name, backend in all_backends().items():
        try:
            covered[name] = backend_calls.guarded(backend, "estimators", _names, backend)
        except GpuAccelError as error:
            problems[name] = str(error)
    return covered, problems


def extension_coverage() -> dict[str, set[str]]:
    """Return each extension's estimators."""
    found = (each for backend in all_backends() for each in extensions_for(backend))
    return {each.name: backend_calls.guarded(each, "estimators", _names, each) for each in found}


def _names(handler: CallHandler) -> set[str]:
    return set(map(str, handler.estimators()))
