"""Running a planned call on the GPU, so that a failure leaves nothing changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from types import GeneratorType, MethodType
from typing import Any

from sklearn.utils.validation import check_is_fitted

from pytest_gpuaccel import cuml_private, sklearn_private
from pytest_gpuaccel.backends import reasons
from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.backends.comparison import Agreement
from pytest_gpuaccel.backends.contract import ON_GPU, Fallback, MethodCall, Verdict
from pytest_gpuaccel.backends.cupy import planner
from pytest_gpuaccel.backends.cupy.job import Job
from pytest_gpuaccel.backends.cupy.refusals import RefusedInput
from pytest_gpuaccel.backends.cupy.support import supported_estimators
from pytest_gpuaccel.backends.host_call import call_on_host, needs_host_copies, to_device
from pytest_gpuaccel.compat import releases
from pytest_gpuaccel.device.discovery import open_device
from pytest_gpuaccel.device.interface import (
    Device,
    DeviceFaultError,
    DeviceMemoryError,
    is_cupy_array,
)
from pytest_gpuaccel.errors import BackendError, GpuUnavailableError
from pytest_gpuaccel.results.records import NO_USAGE, Usage, is_fit_method


class CupyBackend(BuiltInBackend):
    name = "cupy"

    def __init__(self, find_device: Callable[[int], Device] = open_device) -> None:
        self._find_device = find_device
        self._device: Device | None = None
        self._is_lost = False

    def prepare(self, *, predicts: bool) -> None:
        releases.check_installed()
        if cuml_private.is_switched_on():
            raise BackendError(
                f"cuml.accel is on, and hides its calls from the {self.name} backend: "
                f"choose the cuml backend, or {cuml_private.HOW_TO_LEAVE_OFF}"
            )
        supported_estimators()  # so that the first call is not charged for their imports

    def estimators(self) -> list[str]:
        releases.check_installed()
        return list(supported_estimators())

    def plan(self, call: MethodCall) -> Verdict:
        try:
            return planner.plan(call) or ON_GPU
        except Exception:
            # A rule may stumble on a value of the wrong type, which is no fault of ours.
            if reason := planner.unknown_parameter(call.estimator):
                return reason
            raise

    def agreement(self, estimator: Any) -> Agreement:
        support = planner.lineage(estimator).support
        return support.agreement if support else Agreement()

    def start(self, turn: int) -> str:
        releases.check_installed()
        return self._started_device(turn).description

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

    def run(self, call: MethodCall) -> Any:
        if self._is_lost:
            raise Fallback(reasons.DEVICE_LOST)
        try:
            return self._run(partial(self._attempt, call, alone=False))
        except Fallback as fallback:
            if fallback.reason is not reasons.OUT_OF_MEMORY:
                raise
        # Other workers may have held the memory.
        return self._run(partial(self._attempt, call, alone=True))

    def _in_stages(self, stages: Iterator[Any]) -> Iterator[Any]:
        """A generator computes as it is read, so each stage is an attempt of its own."""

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
            # Stock scikit-learn now gets the same input. Where that is bad, stock raises in its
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
        """Stock scikit-learn refuses the CuPy arrays that a supported estimator accepts."""
        if not needs_host_copies(call) or planner.lineage(call.estimator).support is None:
            return NotImplemented
        # A run that only predicts has started no device, and must not.
        device = self._device
        result = call_on_host(call, device.download if device else None)
        if is_cupy_array(call.data):
            return to_device(result, device.upload if device else None)
        return result

    def _started_device(self, turn: int = 0) -> Device:
        if self._device is None:
            self._device = self._find_device(turn)
        return self._device

    def _attempt(self, call: MethodCall, undo: list[Callable[[], None]], *, alone: bool) -> Any:
        estimator = call.estimator
        support = planner.lineage(estimator).support
        assert support is not None
        fits = is_fit_method(call.method)
        if fits:
            sklearn_private.validate_parameters(estimator)
        else:
            check_is_fitted(estimator)
        model = _draft_of(estimator) if fits else estimator
        as_frame = call.method in ("transform", "fit_transform") and (
            sklearn_private.wants_data_frames(model)
        )
        device = self._started_device()
        job = Job(device, model, undo, stays_on_device=is_cupy_array(call.data) and not as_frame)
        with device.session(alone=alone):
            args, kwargs = _on_host(call, device, but=call.data)
            result = support.methods[call.method](job, *args, **kwargs)
        if type(result) is GeneratorType:
            return self._in_stages(result)
        if fits:
            for name, value in vars(model).items():
                is_bound = type(value) is MethodType and value.__self__ is model
                vars(estimator)[name] = MethodType(value.__func__, estimator) if is_bound else value
            for name in vars(estimator).keys() - vars(model).keys():
                del vars(estimator)[name]
        if as_frame:
            return sklearn_private.as_configured_output(estimator, result, call.data)
        return estimator if call.method in ("fit", "partial_fit") else result


def _draft_of(estimator: Any) -> Any:
    """A shallow copy to fit. Algorithms replace its attributes and never write into them."""
    draft = object.__new__(type(estimator))
    vars(draft).update(vars(estimator))
    return draft


def _on_host(call: MethodCall, device: Device, but: Any) -> tuple[list[Any], dict[str, Any]]:
    def moved(value: Any) -> Any:
        return device.download(value) if is_cupy_array(value) else value

    args = [arg if i == 0 and arg is but else moved(arg) for i, arg in enumerate(call.args)]
    kwargs = {k: v if k == "X" and v is but else moved(v) for k, v in call.kwargs.items()}
    return args, kwargs
