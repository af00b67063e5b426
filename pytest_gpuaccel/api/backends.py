"""What each backend covers. Needs no GPU."""

from __future__ import annotations

from pytest_gpuaccel.backends.contract import Backend
from pytest_gpuaccel.backends.registry import all_backends, extensions_for
from pytest_gpuaccel.dispatch import answers
from pytest_gpuaccel.errors import GpuAccelError


def coverage() -> tuple[dict[str, set[str]], dict[str, str]]:
    """Each backend's estimators; and for those that cannot say, why."""
    covered, problems = {}, {}
    for name, backend in all_backends().items():
        try:
            covered[name] = answers.ask(backend, "estimators", _names, backend)
        except GpuAccelError as error:
            problems[name] = str(error)
    return covered, problems


def extension_names() -> list[str]:
    return sorted({each.name for backend in all_backends() for each in extensions_for(backend)})


def _names(backend: Backend) -> set[str]:
    return set(map(str, backend.estimators()))
