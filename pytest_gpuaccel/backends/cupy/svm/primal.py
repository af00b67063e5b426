"""Minimising what liblinear minimises for LinearSVC and LinearSVR.

Its own steps take one row or one column at a time. These are Newton's, and for a loss with a kink,
Newton's within the method of multipliers, until the duality gap has closed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.backends.cupy.job import RefusedInput
from pytest_gpuaccel.backends.cupy.numerics import curvature, newton
from pytest_gpuaccel.backends.cupy.numerics.sparse import (
    Matrix,
    scores_by_sample,
    sums_over_samples,
)
from pytest_gpuaccel.backends.cupy.svm.directions import Directions
from pytest_gpuaccel.backends.cupy.svm.margin_loss import Goals, MarginLoss
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
# The gap closes in step with the error in the margins, and not with its square.
_GAP_PER_TOLERANCE = 0.01
# The multipliers are renewed once a step gains under this share of the gap.
_RENEWAL_SHARE = 0.1
# At each renewal; and in all, past which the slopes would be mostly rounding.
_NARROWING, _NARROWEST = 0.2, 1e-7
# Renewals or steps in a row that get nowhere, after which only rounding is left.
_PATIENCE = 5
_FIRST_STRIDES = 2.0 ** np.arange(-28, 4)
_MOST_SEARCHES, _FLAT_ENOUGH = 4, 0.01


class Fit(NamedTuple):
    # A row for each problem.
    weights: HostArray
    # The most that any took.
    steps: int


def with_l2(device: Device, X: Matrix, goals: Goals, tolerance: float, most_steps: int) -> Fit:
    loss, directions, problems = (
        MarginLoss(device, goals),
        Directions(device, X),
        len(goals.problems),
    )
    state = device.xp.zeros((3, problems, X.shape[1]))
    weights, gradients, heading = state
    precision = min(tolerance**2 if goals.is_squared else _GAP_PER_TOLERANCE * tolerance, 0.01)
    is_open, slack = np.ones(problems, bool), np.full(problems, 0.1)
    penalty, stalls, least_gap = np.zeros(problems), np.zeros(problems), np.full(problems, np.inf)
    steps = 0
    while steps < most_steps and is_open.any():
        steps += 1
        totals = loss.move_to(scores_by_sample(device, X, weights))
        gradients[...] = weights + sums_over_samples(X, loss.slopes)
        heading[...] = directions.at(gradients, loss.curvatures, is_open, slack)
        along, slope, length = device.download((state * heading).sum(axis=2))
        if not np.isfinite(slope + totals.loss).all():
            raise RefusedInput
        strides = _search(loss, scores_by_sample(device, X, heading), slope, length, is_open)
        weights += device.upload(strides[:, None]) * heading

        objective, gain = penalty + totals.loss, -slope
        penalty += strides * (along + strides * length / 2)
        negligible = precision * objective + _ROUNDING * (objective + totals.size)
        is_open &= gain + totals.gap > negligible
        is_stuck = strides * gain <= _ROUNDING * objective
        renews = is_open & (is_stuck | (gain <= _RENEWAL_SHARE * totals.gap))
        is_sharpest = loss.widths <= _NARROWEST * goals.scale
        stalls += renews & is_sharpest & (totals.gap >= 0.9 * least_gap)
        least_gap = np.where(renews, np.minimum(totals.gap, least_gap), least_gap)
        is_open &= stalls < _PATIENCE
        if renews.any() and not goals.is_squared:
            loss.sharpen(renews, loss.widths * np.where(is_sharpest, 1, _NARROWING))
    return Fit(device.download(weights), steps)


def _search(
    loss: MarginLoss, moves: DeviceArray, slope: HostArray, length: HostArray, wanted: HostArray
) -> HostArray:
    """Where each objective's slope along its heading, which only grows, comes to zero."""
    wanted = wanted & (slope < 0)
    each, trials = np.arange(len(slope)), len(_FIRST_STRIDES)
    low, at_low, strides = np.zeros(len(slope)), slope, np.tile(_FIRST_STRIDES, (len(slope), 1))
    for _ in range(_MOST_SEARCHES):
        slopes = slope[:, None] + strides * length[:, None] + loss.growth(moves, strides)
        falling = np.minimum((slopes < 0).sum(axis=1), trials - 1)
        high, at_high = strides[each, falling], slopes[each, falling]
        low = np.where(falling, strides[each, falling - 1], low)
        at_low = np.where(falling, slopes[each, falling - 1], at_low)
        if (np.minimum(-at_low, at_high) <= -_FLAT_ENOUGH * slope)[wanted].all():
            break
        strides = low[:, None] + (high - low)[:, None] * (np.arange(1, trials + 1) / trials)
    shares = np.where(at_high > 0, at_low / (at_low - at_high), 1)
    return np.where(wanted, low + shares * (high - low), 0)


def with_l1(device: Device, X: Matrix, goals: Goals, tolerance: float, most_steps: int) -> Fit:
    """For a squared loss and one problem."""
    loss, width = MarginLoss(device, goals), X.shape[1]

    def smooth(point: HostArray) -> tuple[float, HostArray]:
        totals = loss.move_to(scores_by_sample(device, X, device.upload(point[None])))
        return float(totals.loss[0]), device.download(sums_over_samples(X, loss.slopes))[0]

    found = newton.minimise(
        smooth,
        # It asks only at the point that it has last tried.
        lambda _: curvature.hessian_of_rows(device, X, loss.curvatures),
        newton.Penalty(np.ones(width), np.zeros(width)),
        np.zeros(width),
        tolerance,
        most_steps,
    )
    return Fit(found.point[None], found.steps)
