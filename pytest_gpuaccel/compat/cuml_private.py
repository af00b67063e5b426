"""Every use of cuML's private names. `tox -e cuml` tests them on each release in `TESTED`."""

from __future__ import annotations

import importlib
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

TESTED = ("26.10",)
# The packages that it accelerates beside scikit-learn.
OTHER_LIBRARIES = ("hdbscan", "umap")

# Its words, where a call has no reason of its own; and where the method is the reason.
NOT_FITTED_ON_GPU = "Estimator not fit on GPU"
NO_SUCH_METHOD = "Method is not implemented in cuml"

HOW_TO_LEAVE_OFF = "leave out -p cuml.accel, cuml.accel.install() and CUML_ACCEL_ENABLED"

_captured = threading.local()
# Warning filters are the whole process's, and must be restored in order.
_filters = threading.RLock()


def is_switched_on() -> bool:
    """Return whether cuml.accel is enabled, without importing it."""
    accel = sys.modules.get("cuml.accel")
    return bool(accel and hasattr(accel, "enabled") and accel.enabled())


def is_proxy(estimator: Any) -> bool:
    """Return whether this is one of the estimators that cuml.accel puts in place of another."""
    return bool(sys.modules["cuml.accel"].is_proxy(estimator))


def inner_estimator(proxy: Any) -> Any:
    """Return the scikit-learn estimator that holds a proxy's parameters."""
    return proxy._cpu


@cache
def proxies(library: str = "sklearn") -> dict[type, Any]:
    """Return the proxy classes, by the class that each replaces. This switches nothing on."""
    from cuml.accel.core import _OVERRIDES

    found = {}
    for name in sorted(name for name in _OVERRIDES if name.partition(".")[0] == library):
        importlib.import_module(name)
        overrides = importlib.import_module(f"cuml.accel._overrides.{name}")
        for proxy in (getattr(overrides, each) for each in overrides.__all__):
            if is_proxy(proxy):
                found[proxy._cpu_class] = proxy
    return found


def refused_parameters(proxy_class: Any, estimator: Any) -> str | None:
    """Return cuML's message if it refuses the estimator's parameters."""
    from cuml.internals.interop import UnsupportedOnGPU

    try:
        with _quietly():
            proxy_class._gpu_class._params_from_cpu(estimator)
    except UnsupportedOnGPU as refusal:
        return str(refusal) or "its parameters are not supported"
    return None


def refused_call(
    proxy_class: Any, estimator: Any, method: str, args: Any, kwargs: Any
) -> str | None:
    """Run its own checks, up to where the GPU would begin. One that needs a GPU raises."""
    from cuml.internals.interop import UnsupportedOnGPU

    proxy, gpu_class = proxy_class.__new__(proxy_class), proxy_class._gpu_class
    try:
        with _quietly():
            proxy._cpu, proxy._synced = estimator, True
            proxy._gpu = _CallDetector(gpu_class(**gpu_class._params_from_cpu(estimator)))
            proxy._call_gpu_method(method, *args, **kwargs)
    except UnsupportedOnGPU as refusal:
        return str(refusal) or "Method parameters not supported"
    except _Reached:
        return None
    raise RuntimeError("it never reached its GPU estimator")


def unfitted_counterpart(estimator: Any) -> Any:
    """Return the CPU estimator to which cuML would convert one of its own, or None."""
    from cuml.internals.interop import InteropMixin, UnsupportedOnCPU

    if not isinstance(estimator, InteropMixin):
        return None
    try:
        return estimator._get_cpu_class()(**estimator._params_to_cpu())
    except (UnsupportedOnCPU, ImportError):
        return None


def give_numpy_attributes(estimator: Any) -> None:
    """Have cuML return fitted attributes as NumPy arrays, as after a fit on NumPy input."""
    estimator._input_type = "numpy"


class _Reached(BaseException):
    """The call reached the GPU estimator. As a `BaseException`, it passes cuML's handlers."""


class _CallDetector:
    """A cuML estimator whose methods only tell that they were called."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def __sklearn_tags__(self) -> Any:
        return self._estimator.__sklearn_tags__()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._estimator, name)
        return self._raise_reached if callable(found) else found

    @staticmethod
    def _raise_reached(*args: Any, **kwargs: Any) -> None:
        raise _Reached


@contextmanager
def _quietly() -> Iterator[None]:
    """Ignore warnings, since the original call that follows gives them."""
    with _filters, warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def capturing_dispatch() -> Iterator[dict[str, str | None]]:
    """Collect each `Estimator.method` that ends on this thread: why it fell back, or None."""
    _join_profilers()
    outer, _captured.calls = getattr(_captured, "calls", {}), {}
    try:
        yield _captured.calls
    finally:
        _captured.calls = outer


@cache
def _join_profilers() -> None:
    from cuml.accel import profilers

    class Listener(profilers.Callback):
        def _on_gpu_call(self, qualname: str, duration: float) -> None:
            getattr(_captured, "calls", {})[qualname] = None

        def _on_cpu_call(self, qualname: str, duration: float, reason: str | None = None) -> None:
            getattr(_captured, "calls", {})[qualname] = reason or NOT_FITTED_ON_GPU

    profilers._CALLBACKS.append(Listener())
