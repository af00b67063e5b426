"""What dispatch asks of our own backends and extensions, beyond the public contract."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from pytest_gpuaccel.backends.contract import Backend, CallHandler, Extension, Verdict, Watch
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.engine.verification.functions import Judge, judge_equal
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import NO_USAGE, Usage


class BuiltInBackend(Backend):
    """A backend with the private methods that dispatch needs. Their defaults do nothing."""

    # Whether it must be prepared before any conftest.py imports scikit-learn.
    starts_early = False
    # The modules whose import makes it add methods to estimators.
    rescans_after: Collection[str] = ()
    # The packages whose classes stand in for scikit-learn's, and so hide their inner calls too.
    packages: tuple[str, ...] = ()
    # Those of scikit-learn's functions, by name, that it is asked about. The rest are CPU calls.
    functions: Collection[str] = ()

    # Whether it can keep data on the device between the calls inside a container.
    keeps_data = False

    def implements(self, estimator: object) -> bool:
        """Return whether it has code for exactly this class, which takes data on the device."""
        return False

    def reads_columns(self, estimator: object) -> bool:
        """Return whether that code needs more of a frame than one matrix and the columns' names."""
        return True

    def takes_placeholder(self, estimator: object, kind: type) -> bool:
        """Return whether it computes with that class of placeholder, such as `FrameRows`."""
        return False

    def on_device(self, work: Callable[[Device], Any]) -> Any:
        """Do a container's own work on the GPU, or raise `Fallback` to leave it to the host."""
        raise NotImplementedError

    def forget_models(self) -> None:
        """Keep no fitted state on the device, until the next call."""

    def release_memory(self) -> None:
        """Give back the memory of data that is no longer kept."""

    @property
    def n_gpus(self) -> int:
        """How many GPUs there are to share work, or 0 if that is not known."""
        return 0

    @property
    def computes(self) -> bool:
        """Whether it runs calls itself, and does not only watch them."""
        return type(self).run is not CallHandler.run

    def predicted(self, call: MethodCall, verdict: Verdict) -> None:
        """Take note of a call that has run in `predict` mode."""

    def repeatable(self, call: MethodCall) -> MethodCall:
        """Return the call, or an equal one whose input a GPU attempt does not use up."""
        return call

    def run_on_cpu(self, call: MethodCall) -> Any:
        """Compute a fallback that needs help, or return NotImplemented to run the original."""
        return NotImplemented

    def verifier(self, estimator: object) -> Verifier:
        """Return the rules by which `--gpu-verify` compares this estimator with scikit-learn's."""
        return Verifier()

    def judge_of(self, function: str) -> Judge:
        """Return the same for one of its `functions`."""
        return judge_equal

    @property
    def startup_seconds(self) -> float:
        """Time spent so far on starting and compiling, which is not charged to calls."""
        return 0.0

    @property
    def own_startup_seconds(self) -> float:
        """The part of `startup_seconds` that this thread spent."""
        return self.startup_seconds

    @property
    def compile_seconds(self) -> float:
        """The part of `startup_seconds` that went on compiling."""
        return 0.0

    def take_usage(self) -> Usage:
        """Return what this thread's calls have moved and held since it last asked."""
        return NO_USAGE

    def begin_range(self, name: str) -> int | None:
        """Begin a range for the GPU's own profilers, and return its handle or None."""
        return None

    def end_range(self, handle: int) -> None:
        """End the range for which `begin_range` returned this handle."""


class BuiltInExtension(Extension):
    """One of our extensions. Its exceptions are internal errors, and never cost a result."""

    # Whether `run_without_gpu` computes with other estimators, which must then not count.
    hides_inner_calls = False

    def imported(self, cls: type) -> None:
        """Take note of one of its `classes` once that is imported. It may be called again."""


class ForeignBackend(BuiltInBackend):
    """Wraps another package's backend, so that none of its names is taken for a private one."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.name = backend, backend.name

    @property
    def computes(self) -> bool:
        return type(self._backend).run is not CallHandler.run

    def start(self, worker_index: int) -> str:
        return self._backend.start(worker_index)

    def prepare(self, *, predicts: bool) -> None:
        self._backend.prepare(predicts=predicts)

    def estimators(self) -> Collection[str]:
        return self._backend.estimators()

    def plan(self, call: MethodCall) -> Verdict:
        return self._backend.plan(call)

    def run(self, call: MethodCall) -> Any:
        return self._backend.run(call)

    def watch(self, call: MethodCall) -> Watch | None:
        return self._backend.watch(call)
