"""Gives the engine CuPy arrays on its own GPU, whatever library or GPU holds the user's data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytest_gpuaccel.backends.host_call import beside_input, map_parts, needs_host_copies
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device import interchange
from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.device.interface import Device, DeviceMemoryError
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
    with device.on_stream(interchange.stream_of(given, device.index)):
        # Outside a session, which would change the current GPU under cuDF.
        converted = _converted(call, as_matrix=given if is_matrix else None)
        source = converted.get(id(given))
        with device.session():
            for key, value in converted.items():
                converted[key] = device.move(value, device.index) if is_cupy_array(value) else value
        call = call.with_each_argument(lambda value: converted.get(id(value), value))
        result = execute(call, interchange.placeholder(given) if is_matrix else None)

        def hand_back(part: object) -> Any:
            if not is_cupy_array(part):
                return part
            with device.session():
                return interchange.as_result(device.move(part, interchange.gpu_of(source)), given)

        if is_cupy_array(source):
            return map_parts(hand_back, result)
    return beside_input(result, given)


def _converted(call: MethodCall, as_matrix: object) -> dict[int, Any]:
    """Return CuPy's or pandas' form of each argument on a GPU, by id, since one can come twice."""
    found = {id(v): v for v in (*call.args, *call.kwargs.values()) if interchange.is_on_a_gpu(v)}
    try:
        return {
            key: interchange.to_host(value)
            if interchange.is_cudf(value) and value is not as_matrix
            else interchange.as_cupy(value)
            for key, value in found.items()
        }
    except Exception as error:
        if interchange.is_out_of_memory(error):  # cuDF and torch use allocators of their own
            raise DeviceMemoryError from error
        raise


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
