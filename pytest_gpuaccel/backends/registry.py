"""Finding backends by name, with a pluggy manager of their own so that pytest is not needed."""

from __future__ import annotations

from functools import cache

import pluggy

from pytest_gpuaccel.backends import cupy, hookspecs
from pytest_gpuaccel.backends.contract import Backend
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.settings import parse_choice


def find_backend(name: str, source: str = "backend") -> Backend:
    backends = _backends()
    return backends[parse_choice(name, sorted(backends), source)]


@cache
def _backends() -> dict[str, Backend]:
    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    manager.register(cupy)
    try:
        manager.load_setuptools_entrypoints(hookspecs.PROJECT)
        manager.check_pending()
        offered: list[Backend] = manager.hook.gpuaccel_backend()
    except Exception as error:
        raise GpuAccelError(
            f"a backend in the entry point group {hookspecs.PROJECT!r} did not load: {error!r}"
        ) from error
    backends: dict[str, Backend] = {}
    for backend in offered:
        if backends.setdefault(backend.name, backend) is not backend:
            raise GpuAccelError(f"two backends are named {backend.name!r}: uninstall one")
    return backends
