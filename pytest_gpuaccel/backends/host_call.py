"""Runs a call on the CPU although it was given CuPy arrays, which scikit-learn refuses."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import GeneratorType
from typing import Any

import numpy as np
import sklearn

from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.method_call import MethodCall


def needs_host_copies(call: MethodCall) -> bool:
    """Return whether it has CuPy arrays that scikit-learn would refuse.

    It takes them under `array_api_dispatch`.
    """
    return (
        "cupy" in sys.modules
        and any(map(is_cupy_array, (*call.args, *call.kwargs.values())))
        and not sklearn.get_config()["array_api_dispatch"]
    )


def call_on_host(call: MethodCall, download: Callable[[Any], Any] | None = None) -> Any:
    """Run the original method on copies of the CuPy arrays, by default made by CuPy itself."""

    def moved(value: object) -> Any:
        if not is_cupy_array(value):
            return value
        return download(value) if download else value.get()

    kwargs = {name: moved(value) for name, value in call.kwargs.items()}
    return call.run_stock(*map(moved, call.args), **kwargs)


def to_device(result: Any, upload: Callable[[Any], Any] | None = None) -> Any:
    """Return the result with its numeric arrays on the GPU, as a GPU call would leave them."""
    if type(result) is GeneratorType:
        return (to_device(stage, upload) for stage in result)
    if type(result) in (tuple, list):
        return type(result)(to_device(part, upload) for part in result)
    if isinstance(result, np.ndarray) and result.dtype.kind in "biuf":
        return (upload or sys.modules["cupy"].asarray)(result)
    return result
