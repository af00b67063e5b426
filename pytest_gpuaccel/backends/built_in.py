"""What dispatch asks of a backend beyond the public contract. Only our own have answers."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from pytest_gpuaccel.backends.contract import Backend, CallHandler, Extension, Verdict, Watch
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import NO_USAGE, Usage


class BuiltInBackend(Backend):
    # Whether it must be prepared before any conftest.py imports scikit-learn.
    starts_early = False
    # The modules whose import makes it add methods to estimators.
    rescans_after: Collection[str] = ()
    # The packages whose classes stand in for scikit-learn's, and so hide their inner calls too.
    packages: tuple[str, ...] = ()
    # Those of scikit-learn's functions, by name, that it is asked about. The rest are CPU calls.
    functions: Collection[str] = ()

    @property
    def computes(self) -> bool:
        """And does not only watch."""
        return type(self).run is not CallHandler.run

    def predicted(self, call: MethodCall, verdict: Verdict) -> None:
        """Told of each call that has run in `predict` mode."""

    def run_on_cpu(self, call: MethodCall) -> Any:
        """Compute a fallback that needs help, or return NotImplemented to leave it to stock."""
        return NotImplemented

    def verifier(self, estimator: Any) -> Verifier:
        """How `--gpu-verify` compares this estimator's results with scikit-learn's."""
        return Verifier()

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
        """What this thread's calls have moved and held since it last asked."""
        return NO_USAGE

    def begin_range(self, name: str) -> int | None:
        """Mark a stretch of time for the GPU's own profilers. None where nothing was marked."""
        return None

    def end_range(self, handle: int) -> None:
        """End the stretch for which `begin_range` gave this."""


class BuiltInExtension(Extension):
    """One of ours. Its exceptions are internal errors, and never cost the user a result."""

    # Whether `run_without_gpu` computes with other estimators, which must then not count.
    hides_inner_calls = False

    def imported(self, cls: type) -> None:
        """Told of each of its `classes` once that is imported, and maybe again."""


class ForeignBackend(BuiltInBackend):
    """Another package's, none of whose other names can then be taken for one of ours."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.name = backend, backend.name

    @property
    def computes(self) -> bool:
        return type(self._backend).run is not CallHandler.run

    def start(self, turn: int) -> str:
        return self._backend.start(turn)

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
