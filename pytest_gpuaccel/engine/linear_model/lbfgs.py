"""L-BFGS for LogisticRegression, with the loss on the GPU.

SciPy's optimiser runs on the host, unless there are so many parameters that it would be most of the
work. The objective and its gradient are scikit-learn's,

    loss(w) + sum(l2 * w^2) / 2        grad loss(w) + l2 * w

where `loss` is the weighted mean in log_loss.py, and `l2` is `1 / (C * total weight)` for a
coefficient and 0 for an intercept.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import optimize

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.linear_model import _sklearn
from pytest_gpuaccel.engine.linear_model.log_loss import LogLoss
from pytest_gpuaccel.engine.linear_model.newton import Loss, Solution
from pytest_gpuaccel.engine.primitives import lbfgs


def minimize(loss: LogLoss, l2: HostArray, start: HostArray, tol: float, max_iter: int) -> Solution:
    """Return a point in the shape of `start`, and warn as scikit-learn does if it is unfinished."""
    if lbfgs.suits(loss.device, start.size):
        result = optimum_on_device(loss, l2, start, tol, max_iter)
    else:
        result = optimum(partial(loss.of_flat, start.shape), l2, start, tol, max_iter)
    n_iter = _sklearn.check_lbfgs_result(result, max_iter)
    return Solution(result.x.reshape(start.shape), n_iter, result.success, result.fun)


def optimum(
    loss: Loss, l2: HostArray, start: HostArray, tol: float, max_iter: int
) -> optimize.OptimizeResult:
    """Return SciPy's own result, with no warning."""

    def objective(flat: HostArray) -> tuple[float, HostArray]:
        (value, gradient), penalty_gradient = loss(flat), l2 * flat
        return value + penalty_gradient @ flat / 2, gradient + penalty_gradient

    options = _options(tol, max_iter)._asdict()
    return optimize.minimize(objective, start.ravel(), method="L-BFGS-B", jac=True, options=options)


def optimum_on_device(
    loss: LogLoss, l2: HostArray, start: HostArray, tol: float, max_iter: int
) -> optimize.OptimizeResult:
    """As `optimum`, with the optimiser's vectors on the device."""
    strengths = loss.device.upload(l2)

    def objective(flat: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        (value, gradient), penalty_gradient = (
            loss.on_device(flat.reshape(start.shape)),
            strengths * flat,
        )
        return value + (penalty_gradient * flat).sum() / 2, gradient.ravel() + penalty_gradient

    return lbfgs.minimize(loss.device, objective, start.ravel(), _options(tol, max_iter))


def _options(tol: float, max_iter: int) -> lbfgs.Options:
    """With these, the same data takes the same steps as in scikit-learn."""
    return lbfgs.Options(max_iter, gtol=tol, ftol=64 * float(np.finfo(float).eps), maxls=50)
