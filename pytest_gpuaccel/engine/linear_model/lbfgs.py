"""L-BFGS for LogisticRegression: SciPy's optimiser on the host, with the loss on the GPU.

The objective and its gradient are scikit-learn's,

    loss(w) + sum(l2 * w^2) / 2        grad loss(w) + l2 * w

where `loss` is the weighted mean in log_loss.py, and `l2` is `1 / (C * total weight)` for a
coefficient and 0 for an intercept.
"""

from __future__ import annotations

import numpy as np
from scipy import optimize

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.linear_model import _sklearn
from pytest_gpuaccel.engine.linear_model.newton import Loss, Solution

# With these, the same data takes the same steps as in scikit-learn.
_OPTIONS = {"maxls": 50, "ftol": 64 * np.finfo(float).eps}


def minimize(loss: Loss, l2: HostArray, start: HostArray, tol: float, max_iter: int) -> Solution:
    """Return a point in the shape of `start`, and warn as scikit-learn does if it is unfinished."""
    result = optimum(loss, l2, start, tol, max_iter)
    n_iter = _sklearn.check_lbfgs_result(result, max_iter)
    return Solution(result.x.reshape(start.shape), n_iter, result.success, result.fun)


def optimum(
    loss: Loss, l2: HostArray, start: HostArray, tol: float, max_iter: int
) -> optimize.OptimizeResult:
    """Return SciPy's own result, with no warning."""

    def objective(flat: HostArray) -> tuple[float, HostArray]:
        (value, gradient), penalty_gradient = loss(flat), l2 * flat
        return value + penalty_gradient @ flat / 2, gradient + penalty_gradient

    options = {**_OPTIONS, "maxiter": max_iter, "gtol": tol}
    return optimize.minimize(objective, start.ravel(), method="L-BFGS-B", jac=True, options=options)
