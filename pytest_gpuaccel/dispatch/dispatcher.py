"""Resolves the mode, and pairs it with a backend in a `Dispatcher`."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

from pytest_gpuaccel.backends.contract import Backend, CallHandler
from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.clock import now
from pytest_gpuaccel.dispatch import backend_calls, forking, logs
from pytest_gpuaccel.dispatch.sites import SiteFinder
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.errors import GpuUnavailableError, NoDriverError, SettingError
from pytest_gpuaccel.method_call import Fallback, MethodCall
from pytest_gpuaccel.results.records import Reason
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.settings import Mode, Settings

_PREDICT_INSTEAD = "or predict without a GPU (--gpu-mode=predict, GPUACCEL_MODE=predict)"


def resolve_mode(
    mode: Mode, backend_name: str, worker_index: int = 0, *, may_fork: bool = False
) -> Origin:
    """Start the GPU where the mode asks for it. Only a missing driver lets `auto` predict.

    With `may_fork`, the GPU is only tried, in another process, and the first GPU call starts it.
    """
    backend = find_backend(backend_name)
    # cuml.accel, which starts early, starts CUDA as it is switched on.
    if backend.starts_early or not may_fork:
        forking.claim_cuda(even_in_fork_server=backend.starts_early)
    if mode == "predict":
        return Origin("predict", backend_name)
    if forking.is_cuda_unclaimed():
        return forking.call_in_fork(lambda: _start_gpu(mode, backend, worker_index))
    return _start_gpu(mode, backend, worker_index)


def _start_gpu(mode: Mode, backend: Backend, worker_index: int) -> Origin:
    try:
        return Origin("gpu", backend.name, device=backend_calls.start(backend, worker_index))
    except NoDriverError as error:
        if mode == "auto":
            return Origin("predict", backend.name, note=str(error))
        problem = error.with_fix
    except GpuUnavailableError as error:
        problem = str(error)
    raise GpuUnavailableError(f"no usable GPU in mode {mode!r}: {problem}; {_PREDICT_INSTEAD}")


def with_repeats(origin: Origin, settings: Settings, prefix: str) -> Origin:
    """Return the origin with the repeats on the CPU that the settings ask for.

    Raise if there can be none, naming the option, which begins with `prefix`.
    """
    origin = origin._replace(verified=settings.verify, timed=settings.wants("speedup"))
    if not origin.repeated:
        return origin
    option = prefix + ("verify" if origin.verified else "report=speedup")
    if not find_backend(origin.backend).computes:
        raise SettingError(
            f"{option} cannot repeat calls that the {origin.backend} backend only watches"
        )
    if origin.predicted:
        why = f" ({origin.note})" if origin.note else ""
        raise SettingError(f"{option} needs a GPU to compare with, and this run only predicts{why}")
    return origin


class _OnThread(threading.local):
    seconds = 0.0


class Dispatcher:
    """A backend in a resolved mode: it plans each call, and in `gpu` mode runs it."""

    def __init__(self, origin: Origin, root: Path, source: tuple[str, ...], factory: str) -> None:
        self.origin = origin
        # The function with which another process makes one like this, as `module:function`.
        self.factory = factory
        self.backend = find_backend(origin.backend)
        self.sites = SiteFinder(root, source)
        self.runs_on_gpu = not origin.predicted
        # In a worker process, its number, which chooses its GPU.
        self.worker_index = 0
        # In a worker process, the policy that came with its work, as `Policy.packed` gives it.
        self.parents_policy = ""
        self.repeating = _OnThread()
        self._started = False
        if self.backend.starts_early:  # a worker has resolved no mode
            forking.claim_cuda(even_in_fork_server=True)

    def clock(self) -> float:
        """Return the time, without this thread's starting the GPU, compiling or repeating calls."""
        return now() - self.untimed_seconds()

    def untimed_seconds(self) -> float:
        """Return the time that `clock` has left out on this thread."""
        return self.backend.own_startup_seconds + self.repeating.seconds

    def plan(self, handler: CallHandler, call: MethodCall) -> Reason | None:
        """Return why the call must run on the CPU, or None if it can run on the GPU."""
        reason = backend_calls.plan(handler, call) or forking.claim_cuda()
        if logs.is_on(logs.DEBUG):
            logs.planned(call, reason)
        return reason

    def start_gpu(self) -> None:
        """Start it now that there is work for it, unless that is done. Raise `Fallback`."""
        if self._started:
            return
        if refusal := forking.claim_cuda():
            raise Fallback(refusal)
        try:
            backend_calls.start(self.backend, self.worker_index)
        except GpuUnavailableError as error:
            raise Fallback(reasons.device_error(str(error))) from None
        self._started = True

    def run(self, handler: CallHandler, call: MethodCall) -> Any:
        """Run a planned call."""
        self.start_gpu()
        return backend_calls.run(handler, call)
