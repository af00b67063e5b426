"""scikit-learn's own array API dispatch. It moves no data, so a call runs where its input lies."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import sklearn
from scipy import sparse
from sklearn.utils import all_estimators, get_tags

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends import reasons
from pytest_gpuaccel.backends.contract import ON_GPU, Backend, MethodCall, Verdict, Watch
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.backends.lineage import descent
from pytest_gpuaccel.device.discovery import describe_gpu
from pytest_gpuaccel.device.interface import is_on_cuda
from pytest_gpuaccel.results.records import Reason, is_fit_method

_DISPATCH_OFF = Reason(
    "dispatch-off",
    "array_api_dispatch is off",
    "call sklearn.set_config(array_api_dispatch=True), with SCIPY_ARRAY_API=1 in the environment",
)
_HOST_INPUT = Reason(
    "host-input",
    "the input is host data, and this backend moves none",
    "pass a CuPy array or a CUDA tensor",
)
_CPU_TENSOR = Reason(
    "cpu-tensor",
    "the input is a tensor on the CPU",
    "move it to the GPU; where there is none, --gpu-allow='*:cpu-tensor' leaves such calls out",
)
_LEFT_THE_DEVICE = Reason(
    "unsupported-method",
    "its result is on the host, so the work left the GPU",
    "see scikit-learn's list of what supports the array API",
)


class ArrayApiBackend(Backend):
    name = "array-api"
    is_on_gpu = staticmethod(is_on_cuda)

    def start(self, turn: int) -> str:
        return describe_gpu()

    def estimators(self) -> list[str]:
        return [name for name, cls in all_estimators() if _can_support(cls)]

    def plan(self, call: MethodCall) -> Verdict:
        """Where the input lies comes last, so that `cpu-tensor` says that nothing else is amiss."""
        model, X = call.estimator, call.data
        found = descent(model.__class__)
        if reason := found.subclass_reason() or _lack_of_support(call, found.stock):
            return reason
        if not sklearn.get_config()["array_api_dispatch"]:
            return _DISPATCH_OFF
        if isinstance(X, int) or X is None:  # as for `sample`, which works where the model lies
            X = next(_arrays_in(_fitted(model)), None)
        if self.is_on_gpu(X):
            return ON_GPU
        return _CPU_TENSOR if _is_tensor(X) else _HOST_INPUT

    def watch(self, call: MethodCall) -> Watch:
        verdict = self.plan(call)
        result = yield
        if verdict is not ON_GPU:
            return verdict
        made = [] if result is call.estimator else [result]
        if is_fit_method(call.method) or call.method.startswith("predict"):
            # Labels follow `y`, and may be text, so the model tells where the work was done.
            made += _fitted(call.estimator)
        arrays = list(_arrays_in(made))
        return ON_GPU if not arrays or any(map(self.is_on_gpu, arrays)) else _LEFT_THE_DEVICE


def _lack_of_support(call: MethodCall, stock: type) -> Reason | None:
    model = call.estimator
    if _is_supported(model):
        return None
    if reason := reasons.host_only(call, stock.__name__):
        return reason
    needed = sklearn_private.ARRAY_API_SETTINGS.get(stock.__name__, {})
    if not (needed and _can_support(stock)):
        return reasons.no_implementation(type(model).__name__)
    name = next((name for name in needed if getattr(model, name) != needed[name]), "parameters")
    setting = f"{name}={getattr(model, name, None)!r}"
    hint = ", ".join(f"{name}={value!r}" for name, value in needed.items())
    return Reason(
        "unsupported-parameter", f"{setting} has no array API support", f"use {hint}", setting
    )


def _is_supported(model: Any) -> bool:
    try:
        return bool(get_tags(model).array_api_support)
    except (AttributeError, TypeError):  # a step that has no tags
        return False


@lru_cache(maxsize=1024)
def _can_support(cls: type) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _is_supported(cls(**sklearn_private.ARRAY_API_SETTINGS.get(cls.__name__, {})))
    except TypeError:  # a container, which goes by what it holds
        return False


def _fitted(model: Any) -> list[Any]:
    skipped = ("classes_", "feature_names_in_")
    return [
        v for k, v in getattr(model, "__dict__", {}).items() if k.endswith("_") and k not in skipped
    ]


def _arrays_in(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _arrays_in(value)
        elif getattr(value, "ndim", 0) or sparse.issparse(value):
            yield value


def _is_tensor(X: Any) -> bool:
    library = type(X).__module__.partition(".")[0]
    return hasattr(X, "__dlpack__") and library not in ("numpy", "pandas", "polars", "pyarrow")


@hookimpl
def gpuaccel_backend() -> Backend:
    return ArrayApiBackend()
