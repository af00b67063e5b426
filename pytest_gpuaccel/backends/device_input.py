"""Gives the engine CuPy arrays on its own GPU, whatever library or GPU holds the user's data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytest_gpuaccel.backends.host_call import beside_input, map_parts, needs_host_copies
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device import interchange
from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.registry import spec_of
from pytest_gpuaccel.method_call import MethodCall


def for_planning(call: MethodCall) -> MethodCall:
    """Return the call with host data of the same kind in place of other libraries' data."""
    if not needs_host_copies(call, interchange.is_foreign):
        return call
    return call.with_each_argument(
        lambda value: interchange.placeholder(value) if interchange.is_foreign(value) else value
    )


def needs_converting(device: Device, call: MethodCall) -> bool:
    """Return whether it has data of another library, or on another GPU."""

    def is_elsewhere(value: object) -> bool:
        if is_cupy_array(value):
            return interchange.gpu_of(value) != device.index
        return interchange.is_foreign(value)

    return needs_host_copies(call, is_elsewhere)


def run(device: Device, call: MethodCall, execute: Callable[[MethodCall, Any], Any]) -> Any:
    """Convert the arguments, call `execute`, and return its result as the first argument lies.

    `execute` also gets a pandas frame with the first argument's columns, or None.
    """
    given, is_matrix = call.data, _reads_frame_as_matrix(call)
    # By id, so that an array that is given twice stays one object.
    converted: dict[int, Any] = {}
    gpus: dict[int, int] = {}

    def convert(value: object) -> Any:
        if id(value) in converted or not interchange.is_on_a_gpu(value):
            return converted.get(id(value), value)
        if interchange.is_cudf(value) and not (value is given and is_matrix):
            return converted.setdefault(id(value), interchange.to_host(value))
        array = interchange.as_cupy(value)
        gpus[id(value)] = interchange.gpu_of(array)
        return converted.setdefault(id(value), device.move(array, device.index))

    def hand_back(part: object) -> Any:
        if not is_cupy_array(part):
            return part
        with device.session():
            return interchange.as_result(device.move(part, gpus[id(given)]), given)

    with device.on_stream(interchange.stream_of(given, device.index)):
        with device.session():
            call = call.with_each_argument(convert)
        result = execute(call, interchange.placeholder(given) if is_matrix else None)
        if id(given) in gpus:
            return map_parts(hand_back, result)
    return beside_input(result, given)


def _reads_frame_as_matrix(call: MethodCall) -> bool:
    """Return whether it needs no more of a cuDF frame than one matrix and the columns' names."""
    if interchange.frame_dtype(call.data) is None:
        return False
    if (model := call.estimator) is None:
        return True
    spec = spec_of(model)
    return not (
        spec is None or spec.reads_columns(model) or sklearn_private.wants_data_frames(model)
    )
