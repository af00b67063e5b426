"""The primal problem of LinearSVC and LinearSVR, which liblinear solves too.

    minimise  |w|^2 / 2 + loss(X w),   or with an L1 penalty  |w|_1 + loss(X w)

The losses are in hinge_loss.py. liblinear's own steps take one row or one column at a time. These
are Newton's, on the smoothed loss with its first derivatives s and second derivatives c:

    g = w + X's        (I + X' diag(c) X) d = -g        w += t d, with t from a line search

Where the loss has a kink or the data is wide, they run within the method of multipliers. When the
smoothed problem is nearly solved, each sample's multiplier becomes its slope, and the smoothing may
narrow. It ends when the duality gap has closed. An L1 penalty uses linear_model/newton.py instead.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.linear_model import hessians, newton
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    scores_by_sample,
    sums_over_samples,
)
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.svm.hinge_loss import HingeLoss, LossSpec, LossTotals
from pytest_gpuaccel.engine.svm.line_search import find_step_sizes
from pytest_gpuaccel.engine.svm.newton_directions import NewtonDirections

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
# The gap closes in step with the error in the margins, and not with its square.
_GAP_PER_TOL = 0.01
# The fraction of the objective under which a step has gained nothing.
_NO_GAIN = 1e-18
# What a typical row adds to the Hessian at first, beside the identity.
_FIRST_CURVATURE = 10
# The smoothing narrows where an update of the multipliers followed few steps, but did not cut the
# squared error to this fraction.
_FEW_STEPS, _FAST_DECREASE = 3, 0.25
# Its factor at one update; and in all, past which the slopes would be mostly rounding.
_NARROWING, _MIN_SMOOTHING = 0.2, 1e-7
# Updates that get nowhere, after which only rounding is left.
_MAX_STALLS = 5
# With L1 the optimum is often flat in some direction, along which rounding would wander.
_L1_DAMPING = 1e-8


class PrimalSolution(NamedTuple):
    """A row of weights for each problem, and the most iterations that any of them took."""

    weights: HostArray
    n_iter: int


def solve_l2(
    device: Device, X: Matrix, spec: LossSpec, tol: float, max_iter: int
) -> PrimalSolution:
    """Solve all the problems together, with an L2 penalty."""
    solver, n_problems = NewtonDirections(device, X), len(spec.problems)
    loss = HingeLoss(device, spec, _first_smoothing(device, X, spec, solver.is_exact))
    schedule = _MultiplierSchedule(loss, spec.scale)
    state = device.xp.zeros((3, n_problems, X.shape[1]))
    weights, gradients, directions = state
    rtol = min(tol**2 if spec.is_squared else _GAP_PER_TOL * tol, 0.01)
    is_active, penalty, n_iter = np.ones(n_problems, bool), np.zeros(n_problems), 0
    while n_iter < max_iter and is_active.any():
        n_iter += 1
        totals = loss.evaluate(scores_by_sample(device, X, weights))
        gradients[...] = weights + sums_over_samples(X, loss.slopes)
        directions[...] = solver.solve(gradients, loss.curvatures, is_active)
        # w.d, g.d and d.d
        penalty_slope, slope, squared_norm = device.download((state * directions).sum(axis=2))
        if not np.isfinite(slope + totals.loss).all():
            raise RefusedInput
        # An inexact direction can understate what is left to gain, which the gradient cannot.
        remaining = (
            -slope if solver.is_exact else device.download((gradients * gradients).sum(axis=1))
        )
        step_sizes = find_step_sizes(
            loss, scores_by_sample(device, X, directions), slope, squared_norm, is_active
        )
        weights += device.upload(step_sizes[:, None]) * directions

        objective = penalty + totals.loss
        penalty += step_sizes * (penalty_slope + step_sizes * squared_norm / 2)
        max_gap = rtol * objective + _ROUNDING * (objective + totals.magnitude)
        is_active &= remaining + totals.gap > max_gap
        is_stuck = -slope * step_sizes <= _NO_GAIN * objective
        is_due = is_active & (is_stuck | (-slope <= totals.multiplier_change))
        is_active &= schedule.after_step(totals, is_due, is_stuck)
    return PrimalSolution(device.download(weights), n_iter)


def _first_smoothing(device: Device, X: Matrix, spec: LossSpec, is_exact: bool) -> HostArray:
    """Return widths that give conjugate gradients a well-conditioned start, whatever the costs."""
    smoothing = np.full(len(spec.problems), 0.0 if spec.is_squared else spec.scale)
    if is_exact:
        return smoothing
    squares = X.squared_lengths if isinstance(X, CsrMatrix) else (X * X).sum(axis=1)
    weighted = squares if spec.weights is None else squares * spec.weights
    typical = float(device.download(weighted.sum())) / len(X) * spec.problems[:, 1:].mean(axis=1)
    return np.where(
        typical > _FIRST_CURVATURE, np.maximum(typical / _FIRST_CURVATURE, smoothing), smoothing
    )


class _MultiplierSchedule:
    """Updates the multipliers, and narrows the smoothing.

    Narrower smoothing needs fewer updates, but more of Newton's steps for each.
    """

    def __init__(self, loss: HingeLoss, scale: float) -> None:
        self._loss, self._scale, self._min_smoothing = loss, scale, _MIN_SMOOTHING * scale
        self._n_steps, self._n_stalls = np.zeros((2, len(loss.smoothing)))
        self._least_gap, self._last_error = np.full((2, len(loss.smoothing)), np.inf)

    def after_step(self, totals: LossTotals, is_due: HostArray, is_stuck: HostArray) -> HostArray:
        """Update the problems that are due. Return False for those with only rounding to gain."""
        self._n_steps += 1
        if is_due.any():
            smoothing, gap = self._loss.smoothing, np.maximum(totals.gap, 0)
            error = totals.multiplier_change * smoothing
            is_narrowest = smoothing <= self._min_smoothing
            # One column of huge values starts the smoothing so wide that no step gains anything.
            is_too_wide = is_stuck & (smoothing > self._scale)
            can_stall = is_due & (is_narrowest | is_stuck) & ~is_too_wide
            self._n_stalls += can_stall & (gap >= 0.9 * self._least_gap)
            is_slow = (self._n_steps <= _FEW_STEPS) & (error >= _FAST_DECREASE * self._last_error)
            narrows = (is_slow | is_too_wide) & ~is_narrowest
            narrowed = np.where(narrows, _NARROWING * smoothing, smoothing)
            self._loss.update_multipliers(is_due, narrowed)
            self._least_gap[is_due] = np.minimum(gap, self._least_gap)[is_due]
            self._last_error[is_due], self._n_steps[is_due] = error[is_due], 0
        return self._n_stalls < _MAX_STALLS


def solve_l1(
    device: Device, X: Matrix, spec: LossSpec, tol: float, max_iter: int
) -> PrimalSolution:
    """Solve one problem, with a squared loss and an L1 penalty."""
    loss, n_features = HingeLoss(device, spec, np.zeros(1)), X.shape[1]

    def loss_and_gradient(point: HostArray) -> tuple[float, HostArray]:
        totals = loss.evaluate(scores_by_sample(device, X, device.upload(point[None])))
        return float(totals.loss[0]), device.download(sums_over_samples(X, loss.slopes))[0]

    solution = newton.minimize(
        loss_and_gradient,
        # It asks only at the point that it has last tried.
        lambda _: hessians.from_curvatures(device, X, loss.curvatures),
        newton.Penalty(np.ones(n_features), np.zeros(n_features)),
        np.zeros(n_features),
        tol,
        max_iter,
        _L1_DAMPING,
    )
    return PrimalSolution(solution.point[None], solution.n_iter)
