"""Minimising what each of LogisticRegression's solvers minimises.

`lbfgs` takes scikit-learn's own steps. Newton's method stands in for the rest: their steps take one
row or one column at a time, or are Newton's already.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.linear_model import _sklearn, newton
from pytest_gpuaccel.engine.linear_model.hessians import hessian_at
from pytest_gpuaccel.engine.linear_model.log_loss import LogLoss
from pytest_gpuaccel.engine.linear_model.newton import Penalty, Solution
from pytest_gpuaccel.engine.parameters import parameter
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.refusals import RefusedInput

# With these, the same data takes the same steps as in scikit-learn.
_LBFGS_OPTIONS = {"maxls": 50, "ftol": 64 * np.finfo(float).eps}


def solve(model: Any, loss: LogLoss, start: HostArray) -> Solution:
    """Its point has a row for each score, with any intercept last."""
    width = loss.X.shape[1]

    def smooth(flat: HostArray) -> tuple[float, HostArray]:
        parameters = flat.reshape(start.shape).astype(np.float64)
        value, by_slope, by_intercept = loss(parameters[:, :width], intercepts(parameters, width))
        return value, np.column_stack([by_slope, by_intercept])[:, : start.shape[1]].ravel()

    try:
        if not loss.total_weight:
            raise RefusedInput
        penalty = penalty_of(model, start.shape, loss.total_weight)
        with one_blas_thread():
            if solver_of(model) == "lbfgs":
                return _by_lbfgs(model, smooth, penalty, start)
            return _by_newton(model, smooth, loss, penalty, start)
    finally:
        loss.release()


def intercepts(parameters: HostArray, width: int) -> HostArray:
    return parameters[:, width] if parameters.shape[1] > width else np.zeros(len(parameters))


def solver_of(model: Any) -> str:
    """The one that the last fit used, where `solver` may be "auto"."""
    return model.solver_ if _sklearn.LOGISTIC_CHOOSES_SOLVER else model.solver


def penalty_strengths(model: Any) -> tuple[float, float]:
    """Those of the L1 and the L2 penalty, beside the summed loss."""
    named = parameter(model, "penalty", "deprecated")
    l1_share = {"l1": 1.0, "l2": 0.0}.get(named, model.l1_ratio or 0.0)
    strength = 0.0 if named is None else model.alpha if model.C == "deprecated" else 1 / model.C
    return strength * l1_share, strength * (1 - l1_share)


def penalty_of(model: Any, shape: tuple[int, ...], total_weight: float) -> Penalty:
    """Beside the mean loss, on flattened parameters."""
    l1, l2 = (strength / total_weight for strength in penalty_strengths(model))
    scales = np.ones(shape)
    if model.fit_intercept:
        # To liblinear the intercept is one more feature, and is penalised like the others.
        scaling = 1 if model.intercept_scaling == "deprecated" else model.intercept_scaling
        scales[:, -1] = 1 / scaling if model.solver == "liblinear" else 0
    flat = scales.ravel()
    return Penalty(l1 * flat, l2 * flat**2)


def _by_lbfgs(model: Any, smooth: newton.Loss, penalty: Penalty, start: HostArray) -> Solution:
    def objective(flat: HostArray) -> tuple[float, HostArray]:
        (value, gradient), pull = smooth(flat), penalty.l2 * flat
        return value + pull @ flat / 2, gradient + pull

    options = {**_LBFGS_OPTIONS, "maxiter": model.max_iter, "gtol": model.tol}
    result = optimize.minimize(
        objective, start.ravel(), method="L-BFGS-B", jac=True, options=options
    )
    steps = _sklearn.lbfgs_iterations(result, model.max_iter)
    return Solution(result.x.reshape(start.shape), steps, result.success, result.fun)


def _by_newton(
    model: Any, smooth: newton.Loss, loss: LogLoss, penalty: Penalty, start: HostArray
) -> Solution:
    if loss.has_negative_weight:  # the loss need not be convex
        raise RefusedInput
    means, start = _center_columns(model, loss), start.astype(np.float64)
    width = len(means)
    start[:, width:] += start[:, :width] @ means[:, None]
    found = newton.minimise(
        smooth,
        lambda flat: hessian_at(loss, flat.reshape(start.shape)),
        penalty,
        start.ravel(),
        model.tol,
        model.max_iter,
    )
    parameters = found.point.reshape(start.shape)
    parameters[:, width:] -= parameters[:, :width] @ means[:, None]
    if len(parameters) > 1:  # what is unpenalised can shift alike in every class; stock's does not
        free = (penalty.l1 + penalty.l2).reshape(start.shape)[0] == 0
        parameters[:, free] -= parameters[:, free].mean(axis=0)
    return found._replace(point=parameters)


def _center_columns(model: Any, loss: LogLoss) -> HostArray:
    """In place, where a free intercept makes up for it. Gives what it took from each.

    A column far from zero nearly repeats the intercept, and would hide its own effect.
    """
    if not model.fit_intercept or model.solver == "liblinear" or isinstance(loss.X, CsrMatrix):
        return np.zeros(loss.X.shape[1])
    means = columns.mean(loss.device, loss.X)
    loss.X -= loss.device.upload(means)
    return means
