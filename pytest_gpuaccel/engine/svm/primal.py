"""Minimising what liblinear minimises for LinearSVC and LinearSVR.

Its own steps take one row or one column at a time. These are Newton's, within the method of
multipliers where the loss has a kink or the data is wide, until the duality gap has closed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.linear_model import hessians, newton
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    scores_by_sample,
    sums_over_samples,
)
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.svm.directions import Directions
from pytest_gpuaccel.engine.svm.margin_loss import Goals, MarginLoss, Totals

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
# The gap closes in step with the error in the margins, and not with its square.
_GAP_PER_TOLERANCE = 0.01
# The share of the objective under which a step has gained nothing.
_NO_GAIN = 1e-18
# What a typical row adds to the Hessian at first, beside the identity.
_FIRST_CURVATURE = 10
# A width narrows where a renewal took few steps, but did not cut the squared error to this share.
_FEW_STEPS, _FAST_FALL = 3, 0.25
# At one renewal; and in all, past which the slopes would be mostly rounding.
_NARROWING, _NARROWEST = 0.2, 1e-7
# Renewals that get nowhere, after which only rounding is left.
_PATIENCE = 5
# With L1 the optimum is often flat in some direction, along which rounding would wander.
_L1_DAMPING = 1e-8
_FIRST_STRIDES = 2.0 ** np.arange(-28, 4)
_MAX_SEARCHES, _FLAT_ENOUGH = 4, 0.01
# Searches of ever shorter strides, as a column of timestamps needs, while all of them overshoot.
_MAX_DESCENTS = 8


class Fit(NamedTuple):
    # A row for each problem.
    weights: HostArray
    # The most that any took.
    steps: int


def with_l2(device: Device, X: Matrix, goals: Goals, tolerance: float, most_steps: int) -> Fit:
    directions, problems = Directions(device, X), len(goals.problems)
    loss = MarginLoss(device, goals, _first_widths(device, X, goals, directions.is_exact))
    renewals = _Renewals(loss, goals.scale)
    state = device.xp.zeros((3, problems, X.shape[1]))
    weights, gradients, heading = state
    precision = min(tolerance**2 if goals.is_squared else _GAP_PER_TOLERANCE * tolerance, 0.01)
    is_open, penalty, steps = np.ones(problems, bool), np.zeros(problems), 0
    while steps < most_steps and is_open.any():
        steps += 1
        totals = loss.move_to(scores_by_sample(device, X, weights))
        gradients[...] = weights + sums_over_samples(X, loss.slopes)
        heading[...] = directions.at(gradients, loss.curvatures, is_open)
        along, slope, length = device.download((state * heading).sum(axis=2))
        if not np.isfinite(slope + totals.loss).all():
            raise RefusedInput
        # A rough direction can understate what is left to gain, which the gradient cannot.
        left = (
            -slope if directions.is_exact else device.download((gradients * gradients).sum(axis=1))
        )
        strides = _search(loss, scores_by_sample(device, X, heading), slope, length, is_open)
        weights += device.upload(strides[:, None]) * heading

        objective = penalty + totals.loss
        penalty += strides * (along + strides * length / 2)
        is_open &= left + totals.gap > precision * objective + _ROUNDING * (objective + totals.size)
        is_stuck = -slope * strides <= _NO_GAIN * objective
        is_open &= renewals.consider(
            totals, is_open & (is_stuck | (-slope <= totals.drift)), is_stuck
        )
    return Fit(device.download(weights), steps)


def _first_widths(device: Device, X: Matrix, goals: Goals, is_exact: bool) -> HostArray:
    """Conjugate gradients need a well-conditioned start, however large the costs."""
    widths = np.full(len(goals.problems), 0.0 if goals.is_squared else goals.scale)
    if is_exact:
        return widths
    squares = X.squared_lengths if isinstance(X, CsrMatrix) else (X * X).sum(axis=1)
    weighted = squares if goals.weights is None else squares * goals.weights
    typical = float(device.download(weighted.sum())) / len(X) * goals.problems[:, 1:].mean(axis=1)
    return np.where(
        typical > _FIRST_CURVATURE, np.maximum(typical / _FIRST_CURVATURE, widths), widths
    )


class _Renewals:
    """Of the multipliers. Narrower widths need fewer of them, but more steps for each."""

    def __init__(self, loss: MarginLoss, scale: float) -> None:
        self._loss, self._scale, self._narrowest = loss, scale, _NARROWEST * scale
        self._steps, self._stalls = np.zeros((2, len(loss.widths)))
        self._least_gap, self._last_error = np.full((2, len(loss.widths)), np.inf)

    def consider(self, totals: Totals, is_due: HostArray, is_stuck: HostArray) -> HostArray:
        """After each step. False for the problems that have only rounding left to gain."""
        self._steps += 1
        if is_due.any():
            widths, gap = self._loss.widths, np.maximum(totals.gap, 0)
            error, is_narrowest = totals.drift * widths, widths <= self._narrowest
            # One column of huge values starts a width so wide that no step gains anything.
            is_idle = is_stuck & (widths > self._scale)
            can_stall = is_due & (is_narrowest | is_stuck) & ~is_idle
            self._stalls += can_stall & (gap >= 0.9 * self._least_gap)
            narrows = (self._steps <= _FEW_STEPS) & (error >= _FAST_FALL * self._last_error)
            narrows |= is_idle
            self._loss.renew(is_due, np.where(narrows & ~is_narrowest, _NARROWING * widths, widths))
            self._least_gap[is_due] = np.minimum(gap, self._least_gap)[is_due]
            self._last_error[is_due], self._steps[is_due] = error[is_due], 0
        return self._stalls < _PATIENCE


def _search(
    loss: MarginLoss, moves: DeviceArray, slope: HostArray, length: HostArray, wanted: HostArray
) -> HostArray:
    """Where each objective's slope along its heading, which only grows, comes to zero."""
    wanted = wanted & (slope < 0)
    each, trials = np.arange(len(slope)), len(_FIRST_STRIDES)
    low, at_low, strides = np.zeros(len(slope)), slope, np.tile(_FIRST_STRIDES, (len(slope), 1))
    searches = 0
    for _ in range(_MAX_DESCENTS + _MAX_SEARCHES):
        slopes = slope[:, None] + strides * length[:, None] + loss.growth(moves, strides)
        falling = np.minimum((slopes < 0).sum(axis=1), trials - 1)
        high, at_high = strides[each, falling], slopes[each, falling]
        low = np.where(falling, strides[each, falling - 1], low)
        at_low = np.where(falling, slopes[each, falling - 1], at_low)
        searches += bool(low[wanted].all())
        is_flat = np.minimum(-at_low, at_high) <= -_FLAT_ENOUGH * slope
        if searches == _MAX_SEARCHES or is_flat[wanted].all():
            break
        even = low[:, None] + (high - low)[:, None] * (np.arange(1, trials + 1) / trials)
        strides = np.where(low[:, None], even, high[:, None] * _FIRST_STRIDES / _FIRST_STRIDES[-1])
    shares = np.where(at_high > 0, at_low / (at_low - at_high), 1)
    return np.where(wanted, low + shares * (high - low), 0)


def with_l1(device: Device, X: Matrix, goals: Goals, tolerance: float, most_steps: int) -> Fit:
    """For a squared loss and one problem."""
    loss, width = MarginLoss(device, goals, np.zeros(1)), X.shape[1]

    def smooth(point: HostArray) -> tuple[float, HostArray]:
        totals = loss.move_to(scores_by_sample(device, X, device.upload(point[None])))
        return float(totals.loss[0]), device.download(sums_over_samples(X, loss.slopes))[0]

    found = newton.minimise(
        smooth,
        # It asks only at the point that it has last tried.
        lambda _: hessians.hessian_of_rows(device, X, loss.curvatures),
        newton.Penalty(np.ones(width), np.zeros(width)),
        np.zeros(width),
        tolerance,
        most_steps,
        _L1_DAMPING,
    )
    return Fit(found.point[None], found.steps)
