"""Gets a process ready to dispatch."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from pytest_gpuaccel.backends.registry import declared_containers, extensions_for, find_backend
from pytest_gpuaccel.child_start import entry_point_of
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.dispatch import (
    backend_calls,
    cached_steps,
    functions,
    logs,
    router,
    wrapper_hooks,
    wrapping,
)
from pytest_gpuaccel.dispatch.containers import seams
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher, resolve_mode
from pytest_gpuaccel.dispatch.workers import pools, processes
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.settings import Mode


def create_dispatcher(origin: Origin, root: Path, source: tuple[str, ...] = ()) -> Dispatcher:
    """Return a new dispatcher, and install the wrappers. They do nothing until a scope holds it."""
    dispatcher = Dispatcher(origin, root, source, factory=entry_point_of(create_dispatcher))
    logs.ensure_level()
    prepare_backend(origin)
    install_wrappers(origin.backend)
    return dispatcher


def install_wrappers(backend: str) -> None:
    """Wrap all that counts with this backend, and patch what starts threads and processes."""
    sklearn_private.check_common_names()
    declared_containers()  # a faulty hook is an error now, and not in some call
    wrapper_hooks.enter_method = router.enter
    wrapper_hooks.enter_function = router.enter_function
    wrapper_hooks.wrap_new_class = wrapping.wrap_new_class
    wrapping.wrap_all()
    functions.wrap_sklearn_functions()
    for module in find_backend(backend).rescans_after:
        functions.once_imported(module, wrapping.wrap_all, key=module)
    for extension in extensions_for(backend):
        functions.wrap_extension(extension)
    _patch_launchers()


def prepare_early(mode: Mode, backend: str) -> None:
    """Prepare a backend that must be on before anything imports scikit-learn's classes."""
    if find_backend(backend).starts_early and not (origin := resolve_mode(mode, backend)).predicted:
        prepare_backend(origin)


def prepare_backend(origin: Origin) -> None:
    """Call the backend's `prepare`, and check that scikit-learn has the names that we need."""
    backend = find_backend(origin.backend)
    backend_calls.guarded(backend, "prepare", backend.prepare, predicts=origin.predicted)
    sklearn_private.check_common_names()


@cache
def _patch_launchers() -> None:
    pools.patch_pools()
    processes.patch_processes()
    cached_steps.patch_memory()
    seams.patch_containers()
