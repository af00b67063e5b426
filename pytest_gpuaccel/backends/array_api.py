"""Records scikit-learn's array API dispatch, under which a call runs where its input lies."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.utils import all_estimators, get_tags

from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.backends.contract import ON_GPU, Backend, Verdict, Watch
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.lineage import lineage_of
from pytest_gpuaccel.device.arrays import is_on_cuda
from pytest_gpuaccel.device.discovery import describe_gpu
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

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


class ArrayApiBackend(BuiltInBackend):
    """Moves no data, and only watches where scikit-learn computes."""

    name = "array-api"
    is_on_gpu = staticmethod(is_on_cuda)
    # Those that support it for every argument, in every supported release.
    functions = frozenset(
        {"additive_chi2_kernel", "chi2_kernel", "cosine_distances", "cosine_similarity"}
        | {"euclidean_distances", "linear_kernel", "normalize", "paired_cosine_distances"}
        | {"paired_euclidean_distances", "polynomial_kernel", "rbf_kernel", "sigmoid_kernel"}
    )

    def start(self, worker_index: int) -> str:
        return describe_gpu()

    def estimators(self) -> list[str]:
        return [name for name, cls in all_estimators() if _can_support(cls)]

    def plan(self, call: MethodCall) -> Verdict:
        """Check the input's device last, so that `cpu-tensor` means that nothing else is wrong."""
        model, X = call.estimator, call.data
        found = lineage_of(model.__class__)
        if model is not None and (
            reason := found.subclass_reason() or _lack_of_support(call, found.base)
        ):
            return reason
        if not sklearn.get_config()["array_api_dispatch"]:
            return _DISPATCH_OFF
        if isinstance(X, int) or X is None:  # as for `sample`, which works where the model lies
            X = next(_arrays_in(_fitted(model)), None)
        if self.is_on_gpu(X):
            return ON_GPU
        return _CPU_TENSOR if is_tensor(X) else _HOST_INPUT

    def watch(self, call: MethodCall) -> Watch:
        verdict = self.plan(call)
        result = yield
        if verdict is not ON_GPU:
            return verdict
        # Labels that are text can only be on the host, so there too the model tells.
        is_text = isinstance(result, np.ndarray) and result.dtype.kind in "OSU"
        arrays = list(
            _arrays_in(_fitted(call.estimator) if result is call.estimator or is_text else [result])
        )
        return ON_GPU if not arrays or any(map(self.is_on_gpu, arrays)) else _LEFT_THE_DEVICE


def _lack_of_support(call: MethodCall, sklearn_class: type) -> Reason | None:
    model = call.estimator
    if sklearn_class.__name__ == "PCA":
        return _lack_in_pca(model)
    needed = sklearn_private.ARRAY_API_SETTINGS.get(sklearn_class.__name__, {})
    for name, allowed in needed.items() if needed and _can_support(sklearn_class) else ():
        # The last one's tags can depend on more than its value.
        if getattr(model, name) not in allowed or (
            name == [*needed][-1] and not _is_supported(model)
        ):
            return _refusal(model, name, allowed[0])
    if _is_supported(model):
        return None
    return reasons.host_only(call, sklearn_class.__name__) or reasons.no_implementation(
        type(model).__name__
    )


def _lack_in_pca(model: Any) -> Reason | None:
    """Return why PCA would leave the GPU.

    Its tag denies support after any randomized fit but QR's, though only LU leaves the GPU.
    """
    if model.svd_solver == "arpack":
        return _refusal(model, "svd_solver", "full")
    if model.svd_solver == "randomized" and model.power_iteration_normalizer == "LU":
        return _refusal(model, "power_iteration_normalizer", "QR")
    return None


def _refusal(model: object, name: str, better: object) -> Reason:
    setting, hint = f"{name}={getattr(model, name)!r}", f"use {name}={better!r}"
    return Reason("unsupported-parameter", f"{setting} has no array API support", hint, setting)


def _is_supported(model: object) -> bool:
    try:
        return bool(get_tags(model).array_api_support)
    except (AttributeError, TypeError):  # a step that has no tags
        return False


@lru_cache(maxsize=1024)
def _can_support(cls: type) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            needed = sklearn_private.ARRAY_API_SETTINGS.get(cls.__name__, {})
            return _is_supported(cls(**{name: allowed[0] for name, allowed in needed.items()}))
    except TypeError:  # a container, which goes by what it holds
        return False


def _fitted(model: object) -> list[Any]:
    skipped = ("classes_", "feature_names_in_")
    return [
        v for k, v in getattr(model, "__dict__", {}).items() if k.endswith("_") and k not in skipped
    ]


def _arrays_in(values: Iterable[object]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _arrays_in(value)
        elif getattr(value, "ndim", 0) or sparse.issparse(value):
            yield value


def is_tensor(X: object) -> bool:
    """Return whether `X` is from an array library that has devices, such as PyTorch."""
    library = type(X).__module__.partition(".")[0]
    return hasattr(X, "__dlpack__") and library not in ("numpy", "pandas", "polars", "pyarrow")


@hookimpl
def gpuaccel_backend() -> Backend:
    return ArrayApiBackend()
