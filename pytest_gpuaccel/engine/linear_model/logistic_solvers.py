"""LogisticRegression's objective for each value of `solver`, and the method that minimises it.

`lbfgs` takes scikit-learn's own steps, in lbfgs.py. newton.py stands in for the rest: their steps
take one row or one column at a time, or are Newton's already.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.linear_model import _sklearn, hessians, lbfgs, newton
from pytest_gpuaccel.engine.linear_model.log_loss import LogLoss
from pytest_gpuaccel.engine.linear_model.newton import Penalty, Solution
from pytest_gpuaccel.engine.parameters import parameter
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression


class Settings(NamedTuple):
    """What one solve minimises, and how."""

    solver: str
    # The strengths of the two penalties, relative to the summed loss.
    l1: float
    l2: float
    fit_intercept: bool
    intercept_scaling: float
    tol: float
    max_iter: int

    def penalty(self, shape: tuple[int, ...], total_weight: float) -> Penalty:
        """Return the penalty on each flattened parameter, relative to the mean loss."""
        scales = np.ones(shape)
        if self.fit_intercept:
            # To liblinear the intercept is one more feature, and is penalised like the others.
            scales[:, -1] = 1 / self.intercept_scaling if self.solver == "liblinear" else 0
        flat = scales.ravel()
        return Penalty(self.l1 / total_weight * flat, self.l2 / total_weight * flat**2)


def solve(model: LogisticRegression, loss: LogLoss, start: HostArray) -> Solution:
    """Minimise the model's penalised loss, as `solve_path` does."""
    scaling = 1 if model.intercept_scaling == "deprecated" else model.intercept_scaling
    options = model.fit_intercept, scaling, model.tol, model.max_iter
    settings = Settings(chosen_solver(model), *penalty_strengths(model), *options)
    return solve_path([settings], loss, start)[0]


def solve_path(path: Sequence[Settings], loss: LogLoss, start: HostArray) -> list[Solution]:
    """Minimise with each of the penalties from the last solution, and release the loss's memory.

    `start` and a solution's point have a row for each score, with any intercept last.
    """
    try:
        if not loss.total_weight:
            raise RefusedInput
        is_lbfgs, solutions = path[0].solver == "lbfgs", []
        means = None if is_lbfgs else _center_columns(path[0], loss)
        with one_blas_thread():
            for each in path:
                penalty = each.penalty(start.shape, loss.total_weight)
                if means is None:
                    found = lbfgs.minimize(loss, penalty.l2, start, each.tol, each.max_iter)
                else:
                    found = _solve_by_newton(each, loss, penalty, start, means)
                solutions.append(found)
                start = found.point
        return solutions
    finally:
        loss.release()


def intercepts(parameters: HostArray, n_features: int) -> HostArray:
    """Return the parameters' column of intercepts, or zeros if they have none."""
    has_intercepts = parameters.shape[1] > n_features
    return parameters[:, n_features] if has_intercepts else np.zeros(len(parameters))


def chosen_solver(model: LogisticRegression) -> str:
    """Return the solver that this fit uses, where `solver` may be "auto"."""
    return model.solver_ if _sklearn.LOGISTIC_CHOOSES_SOLVER else model.solver


def penalty_strengths(model: LogisticRegression) -> tuple[float, float]:
    """Return the strengths of the L1 and the L2 penalty, relative to the summed loss."""
    penalty_name = parameter(model, "penalty", "deprecated")
    l1_ratio = {"l1": 1.0, "l2": 0.0}.get(penalty_name, model.l1_ratio or 0.0)
    strength = 0.0
    if penalty_name is not None:
        strength = model.alpha if model.C == "deprecated" else 1 / model.C
    return strength * l1_ratio, strength * (1 - l1_ratio)


def _solve_by_newton(
    settings: Settings,
    loss: LogLoss,
    penalty: Penalty,
    start: HostArray,
    means: HostArray,
) -> Solution:
    if loss.has_negative_weight:  # the loss need not be convex
        raise RefusedInput
    start = start.astype(np.float64)
    n_features = len(means)
    start[:, n_features:] += start[:, :n_features] @ means[:, None]
    solution = newton.minimize(
        partial(loss.of_flat, start.shape),
        lambda flat: hessians.of_log_loss(loss, flat.reshape(start.shape)),
        penalty,
        start.ravel(),
        settings.tol,
        settings.max_iter,
    )
    parameters = solution.point.reshape(start.shape)
    parameters[:, n_features:] -= parameters[:, :n_features] @ means[:, None]
    # What is unpenalised can shift alike in every class. scikit-learn's adds up to zero.
    if len(parameters) > 1:
        is_free = (penalty.l1 + penalty.l2).reshape(start.shape)[0] == 0
        parameters[:, is_free] -= parameters[:, is_free].mean(axis=0)
    return solution._replace(point=parameters)


def _center_columns(settings: Settings, loss: LogLoss) -> HostArray:
    """Centre the columns in place, if a free intercept makes up for it. Return what was taken off.

    A column far from zero nearly repeats the intercept, and would hide its own effect.
    """
    if (
        not settings.fit_intercept
        or settings.solver == "liblinear"
        or isinstance(loss.X, CsrMatrix)
    ):
        return np.zeros(loss.X.shape[1])
    means = columns.mean(loss.device, loss.X)
    loss.X -= loss.device.upload(means)
    return means
