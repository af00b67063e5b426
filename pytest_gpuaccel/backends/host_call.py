"""Runs a call on host copies of data that is on a GPU, which scikit-learn refuses."""

from __future__ import annotations

from collections.abc import Callable
from types import GeneratorType
from typing import Any

import numpy as np
import sklearn

from pytest_gpuaccel.device import interchange
from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.residency import Computed
from pytest_gpuaccel.method_call import MethodCall


def needs_host_copies(
    call: MethodCall, is_refused: Callable[[object], bool] = interchange.is_on_a_gpu
) -> bool:
    """Return whether it has data on a GPU, which scikit-learn takes only as array API input."""
    for value in (*call.args, *call.kwargs.values()) if call.kwargs else call.args:
        if type(value) not in (np.ndarray, Computed) and is_refused(value):
            return not sklearn.get_config()["array_api_dispatch"]
    return False


def with_host_copies(call: MethodCall, device: Device | None = None) -> MethodCall:
    """Return the call on copies. A run that has started no device leaves them to their library."""

    def moved(value: object) -> Any:
        if device and is_cupy_array(value) and interchange.gpu_of(value) == device.index:
            return device.download(value)
        return interchange.to_host(value) if interchange.is_on_a_gpu(value) else value

    return call.with_each_argument(moved)


def call_on_host(call: MethodCall, device: Device | None = None) -> Any:
    """Run the original method on those copies."""
    call = with_host_copies(call, device)
    return call.run_stock(*call.args, **call.kwargs)


def beside_input(result: Any, given: object, device: Device | None = None) -> Any:
    """Return a host result with its numeric arrays where a GPU call would leave them."""

    def moved(part: object) -> Any:
        if not (type(part) is np.ndarray and part.dtype.kind in "biuf"):
            return part
        if device and is_cupy_array(given) and interchange.gpu_of(given) == device.index:
            return device.upload(part)
        return interchange.upload_beside(part, given)

    return map_parts(moved, result) if interchange.is_on_a_gpu(given) else result


def map_parts(function: Callable[[Any], Any], result: Any) -> Any:
    """Apply a function to a result, or to each part of a tuple, a list or a generator."""
    if type(result) is GeneratorType:
        return (map_parts(function, stage) for stage in result)
    if type(result) in (tuple, list):
        return type(result)(map_parts(function, part) for part in result)
    return function(result)
