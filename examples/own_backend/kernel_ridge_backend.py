"""A backend of one estimator: `KernelRidge` with the RBF kernel, computed with CuPy.

It takes the place of the built-in backend, so any other kernel falls back to the CPU.
"""

from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.validation import check_is_fitted, validate_data

from pytest_gpuaccel import hooks


class KernelRidgeBackend(hooks.Backend):
    name = "kernel-ridge"

    def start(self, worker_index: int) -> str:
        gpu = hooks.describe_gpu()
        if not find_spec("cupy"):
            raise hooks.GpuUnavailableError("CuPy is not installed", "gpuaccel doctor")
        return gpu

    def estimators(self) -> list[str]:
        return ["KernelRidge"]

    def plan(self, call: hooks.MethodCall) -> hooks.Verdict:
        if type(call.estimator) is not KernelRidge or call.method not in ("fit", "predict"):
            return hooks.Reason("no-implementation", "it has only KernelRidge", "use that")
        if call.estimator.kernel != "rbf":
            return hooks.Reason("unsupported-parameter", "it has one kernel", "use kernel='rbf'")
        if call.kwargs or len(call.args) > 2 or not isinstance(call.data, np.ndarray):
            return hooks.Reason("unsupported-input", "it takes only arrays", "pass X and y alone")
        return hooks.ON_GPU

    def run(self, call: hooks.MethodCall) -> Any:
        try:
            return (_fit if call.method == "fit" else _predict)(call.estimator, *call.args)
        except (ValueError, TypeError, MemoryError) as error:
            # scikit-learn then makes the call, and words any error in the input.
            reason = hooks.Reason("device-error", type(error).__name__, "check the input")
            raise hooks.Fallback(reason) from None


def _kernel(model: KernelRidge, X: np.ndarray, points: np.ndarray) -> Any:
    import cupy

    a, b = cupy.asarray(X), cupy.asarray(points)
    squares = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
    return cupy.exp(-(1 / X.shape[1] if model.gamma is None else model.gamma) * squares)


def _fit(model: KernelRidge, X: np.ndarray, y: Any) -> KernelRidge:
    import cupy

    X, y = validate_data(model, X, y, dtype=float, multi_output=True, y_numeric=True)
    system = _kernel(model, X, X) + float(model.alpha) * cupy.eye(len(X))
    model.dual_coef_, model.X_fit_ = cupy.linalg.solve(system, cupy.asarray(y, float)).get(), X
    return model


def _predict(model: KernelRidge, X: np.ndarray) -> np.ndarray:
    import cupy

    check_is_fitted(model)
    X = validate_data(model, X, dtype=float, reset=False)
    return (_kernel(model, X, model.X_fit_) @ cupy.asarray(model.dual_coef_)).get()


@hooks.hookimpl
def gpuaccel_backend() -> hooks.Backend:
    return KernelRidgeBackend()
