"""Getting a process ready to dispatch."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from pytest_gpuaccel.backends.registry import declared_containers, extensions_for, find_backend
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.dispatch import answers, cached_steps, functions, logs, router, wrapping  # noqa: F401  (wrappers find router)
from pytest_gpuaccel.dispatch.engine import Engine, settle_mode
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.settings import Mode


def prepare(origin: Origin, root: Path, source: tuple[str, ...] = ()) -> Engine:
    """Plant the wrappers. They do nothing until a scope holds the returned engine."""
    engine = Engine(origin, root, source)
    logs.ensure_level()
    prepare_backend(origin)
    wrap_for(origin.backend)
    return engine


def wrap_for(backend: str) -> None:
    sklearn_private.check_common_names()
    declared_containers()  # a faulty hook is an error now, and not in some call
    wrapping.wrap_all()
    functions.wrap_sklearns()
    for module in find_backend(backend).rescans_after:
        functions.once_imported(module, wrapping.wrap_all, key=module)
    for extension in extensions_for(backend):
        functions.wrap_extensions(extension)
    _patch_launchers()


def prepare_early(mode: Mode, backend: str) -> None:
    if find_backend(backend).starts_early and not (origin := settle_mode(mode, backend)).predicted:
        prepare_backend(origin)


def prepare_backend(origin: Origin) -> None:
    backend = find_backend(origin.backend)
    answers.ask(backend, "prepare", backend.prepare, predicts=origin.predicted)
    sklearn_private.check_common_names()


@cache
def _patch_launchers() -> None:
    # Imported here because a worker, in its turn, calls `prepare`.
    from pytest_gpuaccel.dispatch.workers import pools, processes

    pools.patch_pools()
    processes.patch_processes()
    cached_steps.patch_memory()
