"""Getting a process ready to dispatch."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from pytest_gpuaccel.dispatch import logs, router, wrapping  # noqa: F401  (wrappers find router)
from pytest_gpuaccel.dispatch.engine import Engine
from pytest_gpuaccel.results.run import Origin


def prepare(origin: Origin, root: Path) -> Engine:
    """Plant the wrappers. They do nothing until a scope holds the returned engine."""
    engine = Engine(origin, root)
    logs.ensure_level()
    wrapping.wrap_all()
    _patch_launchers()
    return engine


@cache
def _patch_launchers() -> None:
    # Imported here because a worker, in its turn, calls `prepare`.
    from pytest_gpuaccel.dispatch.workers import pools, processes

    pools.patch_pools()
    processes.patch_processes()
