"""The default backend, which runs calls with our own engine."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial
from itertools import chain
from types import GeneratorType
from typing import Any

from pytest_gpuaccel.backends import device_input
from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.backends.contract import ON_GPU, Backend, Verdict
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.backends.host_call import beside_input, call_on_host, needs_host_copies
from pytest_gpuaccel.compat import cuml_private, releases
from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.discovery import open_device
from pytest_gpuaccel.device.interface import Device, DeviceFaultError, DeviceMemoryError
from pytest_gpuaccel.engine import access_tracking, planner, reasons, residency
from pytest_gpuaccel.engine.execution import execute
from pytest_gpuaccel.engine.feature_extraction import with_documents_listed
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.registry import spec_of, supported_estimators, supported_functions
from pytest_gpuaccel.engine.resident_models import ResidentModels
from pytest_gpuaccel.engine.streaming import Streaming
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.engine.verification.functions import Judge, judge_equal
from pytest_gpuaccel.errors import BackendError, GpuUnavailableError
from pytest_gpuaccel.method_call import Fallback, MethodCall
from pytest_gpuaccel.results.records import NO_USAGE, Usage
from pytest_gpuaccel.settings import float64_speed_from_environment, model_memory_from_environment


class CupyBackend(BuiltInBackend):
    """Starts the GPU, gives calls to the engine, and turns its failures into fallbacks."""

    name = "cupy"
    keeps_data = True

    def __init__(self, find_device: Callable[[int], Device] = open_device) -> None:
        self._find_device = find_device
        self._device: Device | None = None
        self._starting = threading.Lock()
        self._is_lost = False

    @cached_property
    def models(self) -> ResidentModels:
        """The fitted state that stays on the GPU."""
        return ResidentModels(self._started_device(), model_memory_from_environment())

    def prepare(self, *, predicts: bool) -> None:
        releases.check_installed()
        if cuml_private.is_switched_on():
            raise BackendError(
                f"cuml.accel is on, and hides its calls from the {self.name} backend: "
                f"choose the cuml backend, or {cuml_private.HOW_TO_LEAVE_OFF}"
            )
        model_memory_from_environment()  # so that a bad value raises here
        float64_speed_from_environment()
        supported_estimators()  # so that the first call is not charged for their imports

    def estimators(self) -> list[str]:
        releases.check_installed()
        return list(supported_estimators())

    @cached_property
    def functions(self) -> Collection[str]:  # type: ignore[override]
        return supported_functions().keys()

    def plan(self, call: MethodCall) -> Verdict:
        try:
            return planner.plan(device_input.for_planning(call)) or ON_GPU
        except Exception:
            # A rule may stumble on a value of the wrong type, which is no fault of ours.
            if reason := planner.unknown_parameter(call.estimator):
                return reason
            raise

    def verifier(self, estimator: object) -> Verifier:
        spec = spec_of(estimator)
        return spec.verifier if spec else Verifier()

    def judge_of(self, function: str) -> Judge:
        spec = supported_functions().get(function)
        return spec.judge if spec else judge_equal

    def start(self, worker_index: int) -> str:
        releases.check_installed()
        return self._started_device(worker_index).description

    @property
    def startup_seconds(self) -> float:
        return self._device.startup_seconds if self._device else 0.0

    @property
    def own_startup_seconds(self) -> float:
        return self._device.own_startup_seconds if self._device else 0.0

    @property
    def compile_seconds(self) -> float:
        return self._device.compile_seconds if self._device else 0.0

    def take_usage(self) -> Usage:
        return self._device.meter.take() if self._device else NO_USAGE

    def begin_range(self, name: str) -> int | None:
        return self._device.begin_range(name) if self._device else None

    def end_range(self, handle: int) -> None:
        self._started_device().end_range(handle)

    def repeatable(self, call: MethodCall) -> MethodCall:
        return with_documents_listed(call)

    def run(self, call: MethodCall) -> Any:
        if self._is_lost:
            raise Fallback(reasons.DEVICE_LOST)
        try:
            return self._run(partial(self._attempt, call, Streaming(), alone=False))
        except Fallback as fallback:
            if fallback.reason is not reasons.OUT_OF_MEMORY:
                raise
        # Models, earlier steps or other workers may have held the memory.
        self.models.clear()
        if call.known_vectors:
            call.known_vectors.close()
        residency.spill_all()
        self.release_memory()
        call, first = call._replace(keeps_output=False), Streaming()
        for streaming in chain([first], first.further_attempts()):
            try:
                return self._run(partial(self._attempt, call, streaming, alone=True))
            except Fallback as fallback:
                if fallback.reason is not reasons.OUT_OF_MEMORY:
                    raise
        raise Fallback(reasons.OUT_OF_MEMORY)

    def implements(self, estimator: object) -> bool:
        return sklearn_class_of(estimator) is type(estimator) and spec_of(estimator) is not None

    def reads_columns(self, estimator: object) -> bool:
        spec = spec_of(estimator)
        return spec is None or spec.reads_columns(estimator)

    def takes_placeholder(self, estimator: object, kind: type) -> bool:
        spec = spec_of(estimator)
        return spec is not None and kind in spec.placeholders

    def on_device(self, work: Callable[[Device], Any]) -> Any:
        device = self._device
        if device is None or self._is_lost:
            raise Fallback(reasons.DEVICE_LOST)

        def attempt(undo: list[Callable[[], None]]) -> Any:
            with device.session():
                return work(device)

        return self._run(attempt)

    def forget_models(self) -> None:
        if self._device:
            self.models.clear()
        access_tracking.stop()

    def release_memory(self) -> None:
        if self._device and not self._is_lost:
            self._device.release_memory()

    @property
    def n_gpus(self) -> int:
        return self._device.n_gpus if self._device else 0

    def _in_stages(self, stages: Iterator[Any]) -> Iterator[Any]:
        """Yield each stage as an attempt of its own, since a generator computes as it is read."""

        def attempt(undo: list[Callable[[], None]]) -> Any:
            with self._started_device().session():
                return next(stages, None)

        while (stage := self._run(attempt)) is not None:
            yield stage

    def _run(self, attempt: Callable[[list[Callable[[], None]]], Any]) -> Any:
        undo: list[Callable[[], None]] = []
        try:
            return attempt(undo)
        except Warning:
            raise  # the user's filter made it an error, as it would on the CPU
        except DeviceMemoryError:
            reason = reasons.OUT_OF_MEMORY
        except (DeviceFaultError, GpuUnavailableError) as error:
            reason = reasons.device_error(str(error))
        except RefusedInput as refusal:
            reason = refusal.reason
        except MemoryError:
            reason = reasons.device_error("the host ran out of memory")
        except Exception as error:
            # scikit-learn now gets the same input. Where that is bad, it raises in its
            # own words, and this reason is never recorded.
            reason = reasons.internal_error(error)
        for step in reversed(undo):
            step()
        # Outside the handler, whose traceback would keep the attempt's GPU memory.
        if self._device and self._device.is_lost():
            if self._is_lost:  # another thread has met it first
                raise Fallback(reasons.DEVICE_LOST)
            self._is_lost = True
        elif self._device:
            self._device.release_memory()
        raise Fallback(reason)

    def run_on_cpu(self, call: MethodCall) -> Any:
        """Copy data on a GPU to the host, since scikit-learn refuses it and our engine does not."""
        if residency.is_resident(call.data):
            call = call._replace(args=(residency.to_host(call.data), *call.args[1:]))
            return call_on_host(call, self._device)
        # Dispatch asks only about the functions that the engine has.
        if not (needs_host_copies(call) and (call.estimator is None or spec_of(call.estimator))):
            return NotImplemented
        # A run that only predicts has started no device, and must not.
        return beside_input(call_on_host(call, self._device), call.data, self._device)

    def _started_device(self, worker_index: int = 0) -> Device:
        if self._device is None:
            with self._starting:  # a server's first requests come at once
                self._device = self._device or self._find_device(worker_index)
        return self._device

    def _attempt(
        self, call: MethodCall, streaming: Streaming, undo: list[Callable[[], None]], *, alone: bool
    ) -> Any:
        device = self._started_device()

        def run(call: MethodCall, frame: Any) -> Any:
            return execute(device, self.models, call, undo, streaming, alone=alone, frame=frame)

        needs_converting = device_input.needs_converting(device, call)
        result = device_input.run(device, call, run) if needs_converting else run(call, None)
        return self._in_stages(result) if isinstance(result, GeneratorType) else result


@hookimpl
def gpuaccel_backend() -> Backend:
    return CupyBackend()
